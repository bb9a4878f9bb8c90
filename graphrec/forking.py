"""Keeping a forked child alive. It has only the thread that forked, and must wait for no other."""

import ctypes
import os
import sys
import threading
from collections.abc import Callable
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

#: The seconds that a fork waits for another thread to leave a lock. That may be a whole epoch.
PATIENCE = 5.0
_OMP_PAUSE_SOFT = 1

#: A dictionary for its order, in which the locks are taken.
_locks: WeakKeyDictionary[Any, None] = WeakKeyDictionary()
_fork = threading.local()


def lock() -> Any:
    """A re-entrant lock that no lost thread holds in a child."""
    made = threading.RLock()
    _locks[made] = None
    return made


def at_fork(**hooks: Callable[[], Any]) -> None:
    """``os.register_at_fork``, on systems that fork."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(**hooks)


def _before() -> None:
    # What a lock guards is then at rest, and so are the native locks that its holder would take.
    locks = [reference() for reference in _locks.keyrefs()]
    _fork.held = [one for one in locks if one and one.acquire(timeout=PATIENCE)]
    _fork.has_team = not _end_openmp_team()


def _end_openmp_team() -> bool:
    """Whether this thread now has no team, for whose members GNU OpenMP would wait in the child.

    Both processes start a new team when they next need one, so both keep their number of threads.
    """
    if (native := sys.modules.get("torch._C")) is None:
        return True
    pause = getattr(ctypes.CDLL(native.__file__), "omp_pause_resource_all", None)
    return pause is not None and pause(_OMP_PAUSE_SOFT) == 0


def _release() -> None:
    while _fork.held:
        _fork.held.pop().release()


def _in_child() -> None:
    for one in set(_locks) - set(_fork.held):
        one._at_fork_reinit()
    _release()
    if _fork.has_team:
        sys.modules["torch"].set_num_threads(1)
    if sys.version_info < (3, 12):
        _renew_property_locks()


def _renew_property_locks() -> None:
    """Until Python 3.12, each ``cached_property`` has one lock for all instances."""
    modules = [one for name, one in sys.modules.items() if name.startswith("graphrec.")]
    classes = [one for module in modules for one in vars(module).values() if isinstance(one, type)]
    for member in (one for owner in classes for one in vars(owner).values()):
        if isinstance(member, cached_property):
            vars(member)["lock"] = threading.RLock()


at_fork(before=_before, after_in_parent=_release, after_in_child=_in_child)

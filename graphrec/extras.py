"""Imports that wait until they are needed."""

import gc
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType
from typing import Any


def require(module: str, extra: str) -> ModuleType:
    """Import ``module``, or say which extra of graphrec brings it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"this needs {module}, which comes with the extra graphrec[{extra}]: "
            f'run pip install ".[{extra}]" in a clone of graphrec',
            name=module,
        ) from error


def on_demand(
    package: str, names: dict[str, str], modules: Iterable[str] = ()
) -> tuple[list[str], Callable[[str], Any]]:
    """``__all__`` and ``__getattr__`` of a ``package``, given the ``names`` in each module.

    Args:
        modules: Those that are offered themselves, each under the last part of its name.
    """
    homes = {name: home for home, own in names.items() for name in own.split()}
    whole = {home.rpartition(".")[2]: home for home in modules}

    def find(name: str) -> Any:
        if (home := homes.get(name) or whole.get(name)) is None:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        with uncollected():
            module = import_module(f"{package}.{home}")
            found = module if name in whole else getattr(module, name)
        setattr(sys.modules[package], name, found)
        return found

    return sorted(homes | whole), find


@contextmanager
def uncollected() -> Iterator[None]:
    """A block without garbage collection, for imports: they make many objects and keep them all.

    Collections would go through those again and again, for a quarter of the time of a start.
    """
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        # This puts all objects in the oldest generation at no cost. It would undo a program's own
        # freeze, which holds far more than the few that Python freezes by itself.
        if enabled and gc.get_freeze_count() < 1000:
            gc.freeze()
            gc.unfreeze()
        if enabled:
            gc.enable()

"""Following the saves to a model's folder."""

import gc
import os
import threading
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Generic, TypeVar

import pyarrow as pa

from graphrec import folders, heap
from graphrec.server.errors import logger
from graphrec.serving import storage

#: The seconds between two looks at the folder. Its files must rest that long before they are read.
POLL = 0.2
#: The seconds until files that failed to load are tried again: memory may have been short.
RETRY = 60.0

_FILES = (storage.MANIFEST, storage.TENSORS, *(f"{name}.parquet" for name in storage.TABLES))

Loaded = TypeVar("Loaded")


class Watcher(Generic[Loaded]):
    """Keeps what ``load(folder, version)`` makes of the latest whole model in ``folder``.

    Attributes:
        current: It is replaced in one step, and only by a model that has loaded.
        stale: Whether the folder holds something else, which could not be loaded.
    """

    current: Loaded
    stale: bool
    _version: str

    def __init__(self, folder: str | os.PathLike[str], load: Callable[[Path, str], Loaded]) -> None:
        # Links are left unresolved, so that one can be turned to another folder.
        self._folder, self._load = Path(folder).expanduser().absolute(), load
        self._stopped, self._thread = threading.Event(), threading.Thread()
        self._tried = self._stamps()
        while not self._take(self._tried):
            self._tried = self._stamps()
        self.keep_watching()

    def keep_watching(self) -> None:
        """Start the thread unless it runs. A forked worker inherits none."""
        if not self._thread.is_alive():
            self._thread = threading.Thread(target=self._watch, name="graphrec-watch", daemon=True)
            self._thread.start()

    def stop(self) -> None:
        """End the thread. An exit in the middle of a load would abort the interpreter."""
        self._stopped.set()
        if self._thread.is_alive() and self._thread is not threading.current_thread():
            self._thread.join()

    def _watch(self) -> None:
        before, retry, due = self._tried, 0.0, False
        while not self._stopped.wait(POLL):
            if due:  # A look later, the last batch of a replaced model is done.
                _give_back_memory()
            stamps = self._stamps()
            wanted = stamps != self._tried or (self.stale and time.monotonic() > retry)
            if due := wanted and stamps == before:
                try:
                    self._take(stamps)
                except Exception as error:
                    self.stale = True
                    logger.warning("model %s stays in service: %s", self._version, error)
                self._tried, retry = stamps, time.monotonic() + RETRY
            before = stamps

    def _take(self, stamps: list[Any]) -> bool:
        """Serve the files that have these ``stamps``, unless they change while they are read."""
        version = self._saved_version()
        loaded = self._load(self._folder, version)
        if stamps != self._stamps():  # It may be a later model than this version.
            return False
        self.current, self._version, self.stale = loaded, version, False
        logger.info("model %s is in service", version)
        return True

    def _saved_version(self) -> str:
        """The manifest holds the checksums of all other files, so its own names the model."""
        with suppress(OSError):
            manifest = folders.current(self._folder) / storage.MANIFEST
            return f"{zlib.crc32(manifest.read_bytes()):08x}"
        return ""

    def _stamps(self) -> list[Any]:
        """What changes with any write to the model's own files, whatever else is in the folder."""
        stamps = []
        for name in _FILES:
            with suppress(OSError):
                stamps.append(folders.stamp(folders.current(self._folder) / name))
        return stamps


def _give_back_memory() -> None:
    """Frames of caught exceptions can hold a replaced model, and allocators keep what it frees."""
    gc.collect()
    pa.default_memory_pool().release_unused()
    heap.trim()

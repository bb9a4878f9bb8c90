"""The state of a run on disk."""

import hashlib
import json
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from graphrec import distributed, folders

FORMAT = 1
_FILE = "checkpoint.safetensors"
#: An epoch is skipped while writing would take more than this share of the time.
MAX_SHARE = 0.1
_LONGER = (
    ". The learning rate falls over the planned epochs, so their number cannot change: "
    "to train on from a finished run, pass its recommender as warm_start"
)


def fingerprint(tensors: Iterable[Tensor]) -> str:
    """A digest of the shapes and contents of ``tensors``."""
    digest = hashlib.sha256()
    for tensor in tensors:
        digest.update(repr(tuple(tensor.shape)).encode())
        digest.update(tensor.detach().cpu().contiguous().numpy().data)
    return digest.hexdigest()


class Checkpoint:
    """One file in ``folder``, which only the leading worker reads and writes.

    Args:
        identity: What the run depends on, by name. A file with another identity is refused.
    """

    def __init__(self, folder: Path, identity: dict[str, str]) -> None:
        self.folder, self.identity = folder, {"format": str(FORMAT)} | identity
        self.next_write = 0.0

    def read(self) -> tuple[list[Tensor], dict[str, Any]] | None:
        """The stored tensors and progress; ``None`` if there are none yet."""
        found: Any = None
        if distributed.rank() == 0:
            try:
                found = self._read()
            except (OSError, ValueError) as error:
                found = error
        found = distributed.from_leader(found)
        if isinstance(found, Exception):
            raise found
        return found

    def write(self, tensors: list[Tensor], progress: dict[str, Any], force: bool) -> None:
        """Replace the stored state, atomically."""
        start = time.monotonic()
        if distributed.rank() > 0 or not (force or start >= self.next_write):
            return
        notes = {"identity": json.dumps(self.identity), "progress": json.dumps(progress)}
        named = {str(n): tensor.detach().cpu().contiguous() for n, tensor in enumerate(tensors)}
        with folders.replacing(self.folder, _FILE) as draft:
            try:
                save_file(named, draft / _FILE, notes)
            except SafetensorError as error:
                raise OSError(f"cannot write the checkpoint in {self.folder}: {error}") from error
        self.next_write = start + (time.monotonic() - start) / MAX_SHARE

    def _read(self) -> tuple[list[Tensor], dict[str, Any]] | None:
        folders.check_replaceable(self.folder, _FILE)
        path = folders.current(self.folder) / _FILE
        if not path.exists():
            return None
        try:
            with safe_open(path, "pt") as file:
                notes = {
                    name: json.loads(file.metadata()[name]) for name in ("identity", "progress")
                }
                count = len(file.keys())
                tensors = [torch.clone(file.get_tensor(str(n))) for n in range(count)]
        except (SafetensorError, KeyError, TypeError, ValueError) as error:
            raise ValueError(
                f"the checkpoint {path} is damaged: delete it to start over"
            ) from error
        names = self.identity.keys() | notes["identity"].keys()
        if other := sorted(n for n in names if notes["identity"].get(n) != self.identity.get(n)):
            raise ValueError(
                f"the checkpoint in {self.folder} is from a run with other {', '.join(other)}: "
                "repeat that run's call, or name another folder"
                + (_LONGER if "epochs" in other else "")
            )
        return tensors, notes["progress"]

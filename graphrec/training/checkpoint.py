"""The state of a run on disk."""

import hashlib
import json
import time
import warnings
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
#: The parts of an identity that can change with the number of epochs.
_BY_LENGTH = {"epochs", "check_every", "earlier stages", "chosen length"}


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
        epochs: The planned length. A shorter run that this one cannot continue is replaced.
    """

    def __init__(self, folder: Path, identity: dict[str, str], epochs: int) -> None:
        self.folder, self.identity = folder, {"format": str(FORMAT)} | identity
        self.epochs, self.next_write = epochs, 0.0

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
        facts = {"identity": self.identity, "epochs": self.epochs, "progress": progress}
        notes = {name: json.dumps(fact) for name, fact in facts.items()}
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
                notes = file.metadata()
                identity, epochs, progress = (
                    json.loads(notes[name]) for name in ("identity", "epochs", "progress")
                )
                count = len(file.keys())
                tensors = [torch.clone(file.get_tensor(str(n))) for n in range(count)]
        except (SafetensorError, KeyError, TypeError, ValueError) as error:
            raise ValueError(
                f"the checkpoint {path} is damaged: delete it to start over"
            ) from error
        names = self.identity.keys() | identity.keys()
        other = {name for name in names if identity.get(name) != self.identity.get(name)}
        if not other:
            return tensors, progress
        if other <= _BY_LENGTH and self.epochs > epochs:
            warnings.warn(
                f"the run in {self.folder} followed a schedule of {epochs} epochs, so one of "
                f"{self.epochs} starts over; warm_start would go on from its weights instead",
                stacklevel=7,
            )
            return None
        raise ValueError(
            f"the checkpoint in {self.folder} is from a run with other {', '.join(sorted(other))}: "
            "repeat that run's call, or name another folder"
        )

"""The state of a run on disk."""

import json
import math
import time
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from graphrec import distributed, folders
from graphrec.data.feedback import Feedback
from graphrec.models import Model
from graphrec.models.objective import Objective
from graphrec.training.identity import fingerprint, settings
from graphrec.training.validation import Validation

FORMAT = 2
_FILE = "checkpoint.safetensors"
#: An epoch is skipped while writing would take more than this share of the time.
MAX_SHARE = 0.1
#: The parts of an identity that can change with the number of epochs.
_BY_LENGTH = {"epochs", "check_every", "patience", "earlier stages"}


@dataclass
class Checkpoint:
    """One file in ``folder``, which only the leading worker reads and writes.

    Attributes:
        identity: What the run depends on, by name. A file with another identity is refused.
        epochs: The planned length. A shorter run that this one cannot continue is replaced.
        falling: Whether the rate is planned over the whole length, which rules out extending it.
        time_limit: The caller's. A run that a tighter one made skip steps is replaced.
        follows: Whether an earlier run chose the length, so that any other length is out of date.
    """

    folder: Path
    identity: dict[str, str]
    epochs: int
    falling: bool
    time_limit: float = math.inf
    follows: bool = False
    next_write: float = 0.0

    @classmethod
    def of(
        cls,
        folder: Path,
        model: Model,
        stages: Sequence[Objective],
        data: Feedback,
        validation: Validation | None,
        warm_start: Model | None,
        seed: int,
        more: Mapping[str, str] | None = None,
        *,
        time_limit: float | None = None,
        follows: bool = False,
    ) -> Self:
        """The checkpoint of the last of ``stages``, to be made once the others have run.

        Args:
            model: As the caller made it, before it was built.
            more: Whatever else the run depends on, by the name that a refusal should give.
        """
        *earlier, stage = stages
        recipe = stage.recipe
        weights = [p for group in stage.parameter_groups() for p in group["params"]]
        rows = [data.histories, *([data.attributes] if data.attributes else [])]
        truth = [validation.query.users, validation.truth.values] if validation else []
        identity = {name: repr(value) for name, value in vars(recipe).items()} | {
            "loss": settings(recipe.loss),
            "model settings": settings(model),
            "weight shapes": repr([tuple(p.shape) for p in weights]),
            "training data": fingerprint(t for row in rows for t in (row.ptr, row.values)),
            "validation data": fingerprint(truth),
            "earlier stages": fingerprint(weights if earlier else []),
            "warm_start": fingerprint(warm_start.parameters() if warm_start else []),
            "seed": str(seed),
            **(more or {}),
        }
        limit = math.inf if time_limit is None else time_limit
        return cls(folder, identity, recipe.epochs, recipe.falling, limit, follows)

    def read(self) -> tuple[list[Tensor], dict[str, Any]] | None:
        """The stored tensors and progress; ``None`` if there are none to go on from."""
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
        plan = {"identity": self.identity, "epochs": self.epochs, "time_limit": self.time_limit}
        facts = json.dumps(plan | {"progress": progress})
        named, storages = {}, set()
        for number, tensor in enumerate(t.detach().cpu().contiguous() for t in tensors):
            # safetensors refuses tensors that share memory, as a buffer and a weight may.
            storage = tensor.untyped_storage().data_ptr()
            named[str(number)] = tensor.clone() if storage in storages else tensor
            storages.add(storage)
        notes = {"format": str(FORMAT), "facts": facts, "sum": fingerprint(named.values(), facts)}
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
        tensors, facts = _verified(path)
        if (reason := self._why_start_over(facts)) is None:
            return tensors, facts["progress"]
        if not self.follows:
            warnings.warn(
                f"the run in {self.folder} {reason} starts over; warm_start would go on from its "
                "weights instead",
                stacklevel=7,
            )
        return None

    def _why_start_over(self, facts: dict[str, Any]) -> str | None:
        """``None`` if this run begins as the stored one did. Raises if it is another run."""
        identity, epochs, progress = facts["identity"], facts["epochs"], facts["progress"]
        names = self.identity.keys() | identity.keys()
        other = {name for name in names if identity.get(name) != self.identity.get(name)}
        if not self.falling:
            other -= {"epochs"}
            if self.identity["patience"] == repr(None):  # Naming the epochs turns patience off.
                other -= {"patience"}
        outdated = self.follows or self.epochs > epochs or other == {"earlier stages"}
        if other and not (outdated and other <= _BY_LENGTH):
            raise ValueError(
                f"the checkpoint in {self.folder} is from a run with other "
                f"{', '.join(sorted(other))}: repeat that run's call, or name another folder"
            )
        if progress["hurried"] and self.time_limit > facts["time_limit"]:
            return f"skipped steps to keep time_limit={facts['time_limit']:g}, so this one"
        is_past = progress["position"] > self.epochs
        if is_past and not self.follows:
            raise ValueError(
                f"the checkpoint is already past epoch {self.epochs}: ask for at least "
                f"{math.ceil(progress['position'])} epochs, or name another folder"
            )
        if not (other or is_past):
            return None
        if epochs == self.epochs:
            return "followed a stage that has since been trained again, so this one"
        return f"followed a schedule of {epochs} epochs, so one of {self.epochs}"


def _verified(path: Path) -> tuple[list[Tensor], dict[str, Any]]:
    damaged = ValueError(f"the checkpoint {path} is damaged: delete it to start over")
    try:
        with safe_open(path, "pt") as file:
            notes = file.metadata() or {}
            tensors = [torch.clone(file.get_tensor(str(n))) for n in range(len(file.keys()))]
    except (SafetensorError, TypeError, ValueError) as error:
        raise damaged from error
    if notes.get("format") != str(FORMAT):
        raise ValueError(
            f"the checkpoint {path} is damaged, or from another version of graphrec: finish the "
            "run with that version, or delete it to start over"
        )
    if notes.get("sum") != fingerprint(tensors, notes.get("facts", "")):
        raise damaged
    return tensors, json.loads(notes["facts"])

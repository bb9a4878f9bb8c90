"""The one training loop."""

import logging
import math
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from tqdm import tqdm

from graphrec import distributed, forking, heap
from graphrec.models import Model
from graphrec.models.objective import Objective
from graphrec.randomness import derived, seeding
from graphrec.training.checkpoint import Checkpoint
from graphrec.training.step import Stepper
from graphrec.training.validation import Validation

logger = logging.getLogger(__name__)


class _Bar(tqdm):
    """A progress bar whose lock survives a fork, as tqdm's own does not."""

    _lock = forking.lock()


@dataclass
class Progress:
    """How far a stage has come. Positions are in planned epochs, which a time limit shortens.

    Attributes:
        hurried: Whether a time limit has moved the position ahead of the steps that were taken.
    """

    position: float = 0.0
    steps: int = 0
    hurried: bool = False
    best_score: float = -math.inf
    best_position: float = 0.0
    history: list[dict[str, Any]] = field(default_factory=list)


@dataclass
class Loop:
    """Trains ``model`` on one objective, and leaves it with its best weights, ready to score.

    Each epoch's batches and dropout follow from the seed and the epoch's number alone, so a
    checkpoint needs no random state.

    Attributes:
        seconds: A time within which the schedule must be run through.
    """

    model: Model
    objective: Objective
    name: str
    seed: int
    validation: Validation | None = None
    checkpoint: Checkpoint | None = None
    seconds: float | None = None
    show_progress: bool | None = None
    on_epoch: Callable[[dict[str, Any]], None] | None = None

    def run(self) -> Progress:
        """Train from the checkpoint, or from the start."""
        self.recipe, self.stepper = self.objective.recipe, Stepper(self.objective)
        names = (name for name, _ in self.model.named_buffers())
        self.buffers = [name for name in names if name not in self.objective.published]
        self.best = [x.detach().clone() for x in self.weights] if self.validation else []
        self.progress, self.published = self._resumed(), False
        self._validate_last()
        self.origin = time.monotonic(), self.progress.position
        steps = self.objective.steps_per_epoch
        hidden = None if self.show_progress is None else not self.show_progress
        title = f"{type(self.model).__name__} ({self.name})"
        first = len(self.progress.history) + 1
        logger.info(
            "%s: epochs %d to %d, of %d steps each", title, first, self.recipe.epochs, steps
        )
        # A grouped softmax is quick enough for the faults of its large temporaries to count.
        reuses = self.recipe.draws and self.stepper.device.type == "cpu"
        with (
            heap.reusing() if reuses else nullcontext(),
            _Bar(
                desc=title,
                initial=self.progress.steps,
                total=self.recipe.epochs * steps,
                disable=True if distributed.rank() else hidden,
                unit="step",
            ) as bar,
        ):
            while not self._finished():
                row = self._epoch(bar)
                if self.checkpoint:
                    self.checkpoint.write(self._state(), vars(self.progress), self._finished())
                self._validate_last()
                self._log(title, row)
                if self.on_epoch:
                    self.on_epoch(dict(row))
        if not self.published:
            with self.stepper.averaged():
                final = self.best or [weight.detach() for weight in self.weights]
            _copy(self.weights, final)
            self._publish()
        self.model.eval()
        return self.progress

    @property
    def weights(self) -> list[Tensor]:
        """All that training changes in the model. A layer may replace a buffer in any step."""
        return [*self.model.parameters(), *map(self.model.get_buffer, self.buffers)]

    def _finished(self) -> bool:
        progress, patience = self.progress, self.recipe.patience
        if patience is not None and self.validation and progress.best_score > -math.inf:
            checked = not math.isnan(progress.history[-1][self.validation.name])
            if checked and progress.position - progress.best_position >= patience:
                return True
        return progress.position >= self.recipe.epochs

    def _epoch(self, bar: tqdm) -> dict[str, Any]:
        progress, every = self.progress, self.recipe.check_every
        epoch, before, start = len(progress.history) + 1, progress.position, time.perf_counter()
        loss = self._train(epoch, bar)
        row = {"stage": self.name, "epoch": epoch, "loss": loss}
        row["seconds"] = time.perf_counter() - start
        if not math.isfinite(loss):
            raise ValueError(
                f"the loss is not finite ({loss}) in epoch {epoch}: lower lr, which is "
                f"{self.recipe.lr}, or check the loss and any layers of your own"
            )
        self.published = False
        if self.validation:
            due = progress.position // every > before // every
            row[self.validation.name] = self._validate(self.validation) if due else math.nan
        best = {self.validation.name: progress.best_score} if self.validation else {}
        bar.set_postfix({"loss": loss} | {k: v for k, v in best.items() if v >= 0}, refresh=False)
        progress.history.append(row)
        return row

    def _log(self, title: str, row: dict[str, Any]) -> None:
        """An epoch that was neither validated nor the last is only a detail."""
        name = self.validation.name if self.validation else ""
        score = "" if math.isnan(row.get(name, math.nan)) else f", {name} {row[name]:.4f}"
        level = logging.INFO if score or self._finished() else logging.DEBUG
        logger.log(level, "%s: epoch %d, loss %.4f%s", title, row["epoch"], row["loss"], score)

    def _train(self, epoch: int, bar: tqdm) -> float:
        progress, recipe, losses = self.progress, self.recipe, []
        self.model.train()
        with seeding(derived(self.seed, epoch, distributed.rank() + 1), self.stepper.device):
            for batch in self.objective.batches(derived(self.seed, epoch), distributed.shard()):
                factor = 1 - progress.position / recipe.epochs if recipe.falling else 1.0
                losses.append(self.stepper(batch, factor))
                progress.steps += 1
                done = min(len(losses) / self.objective.steps_per_epoch, 1.0)
                clock = self._clock()
                progress.hurried |= clock > epoch - 1 + done
                progress.position = max(epoch - 1 + done, clock)
                bar.update()
                if clock >= recipe.epochs:
                    break
        progress.position = max(progress.position, epoch)
        # The only wait for the device in an epoch.
        return float(torch.stack(losses).mean()) if losses else 0.0

    def _clock(self) -> float:
        """The position that the time limit calls for by now."""
        if self.seconds is None:
            return 0.0
        start, position = self.origin
        used = (time.monotonic() - start) / max(self.seconds, 1e-9)
        end = self.recipe.epochs
        return distributed.from_leader(min(position + used * (end - position), end))

    def _validate_last(self) -> None:
        """Score the last epoch. A longer run may not, so the checkpoint is written before this."""
        if self.validation and self.progress.position >= self.recipe.epochs:
            row = self.progress.history[-1]
            if math.isnan(row[self.validation.name]):
                row[self.validation.name] = self._validate(self.validation)

    def _validate(self, validation: Validation) -> float:
        with self.stepper.averaged():
            self._publish()
            score = validation(self.model)
            # A tie goes to the later weights: on a tiny log, all scores can be equal.
            if score >= self.progress.best_score:
                self.progress.best_score = score
                self.progress.best_position = self.progress.position
                _copy(self.best, self.weights)
                self.published = not self.stepper.averages
        return score

    @torch.no_grad()
    def _publish(self) -> None:
        self.model.eval()
        self.objective.publish()

    def _state(self) -> list[Tensor]:
        return [*self.weights, *self.best, *self.stepper.state()]

    def _resumed(self) -> Progress:
        stored = self.checkpoint.read() if self.checkpoint else None
        if stored is None:
            # Machines that round differently would otherwise start from different weights.
            distributed.copy_from_leader(self.weights)
            return Progress()
        progress = Progress(**stored[1])
        _copy(self._state(), stored[0])
        self.stepper.count = progress.steps
        return progress


@torch.no_grad()
def _copy(targets: list[Tensor], sources: list[Tensor]) -> None:
    for target, source in zip(targets, sources, strict=True):
        if target.shape == source.shape:
            target.copy_(source)
        else:  # A buffer may be empty until it is filled.
            target.data = source.to(target.device, copy=True)

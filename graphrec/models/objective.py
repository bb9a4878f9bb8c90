"""What a model tells the training loop."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from graphrec.losses import Loss

#: The items that a group of similar queries draws, where a recipe has a grouped softmax.
DRAWS = 960


@dataclass(frozen=True)
class Recipe:
    """How to train. A model proposes one for the log, and the arguments of ``fit`` override it.

    Attributes:
        weight_decay: L2, as Adam's ``weight_decay``.
        falling: Whether the learning rate falls linearly to 0, rather than staying constant.
        average: The decay a step of a running average of the weights, which is what gets
            validated and kept; 0 for none.
        sam: The radius ρ of sharpness-aware minimisation; 0 for none.
        check_every: Epochs between validations. The last epoch is always validated.
        patience: Epochs without a better validation score after which training stops.
        large: Whether to sample, so that a step's cost has a bound however large the log is.
        draws: The items that each group of similar queries draws for a softmax; 0 for all.
        betas: Adam's decays of the mean gradient and of its square.
    """

    loss: Loss
    epochs: int
    lr: float
    batch_size: int
    weight_decay: float = 0.0
    falling: bool = True
    average: float = 0.0
    sam: float = 0.0
    check_every: int = 1
    patience: int | None = None
    large: bool = False
    draws: int = 0
    betas: tuple[float, float] = (0.9, 0.999)


class Objective(ABC):
    """One stage of training: a model, its data, and the way from them to a loss.

    Attributes:
        name: Labels the stage in ``Recommender.history``.
        replayable: Whether :meth:`loss` can be recorded as a CUDA graph: it never waits for the
            device, and its batches are tuples of device tensors that come in few shapes.
        published: The model's buffers that :meth:`publish` fills. All others count as weights:
            they are checkpointed, and those of the best epoch are kept.
    """

    recipe: Recipe
    steps_per_epoch: int
    name: str = "train"
    replayable: bool = False
    published: tuple[str, ...] = ()

    @abstractmethod
    def parameter_groups(self) -> list[dict[str, Any]]:
        """Adam's groups: ``params`` and their ``lr``."""

    @abstractmethod
    def batches(self, seed: int, shard: slice = slice(None)) -> Iterator[Any]:
        """One epoch, with negatives and augmentations, as a function of ``seed`` and the weights.

        Every worker draws the same global batch and keeps the examples ``shard`` of it (perhaps
        none), weighted so that the workers' losses add up to the loss of the global batch.
        """

    @abstractmethod
    def loss(self, batch: Any) -> Tensor:
        """The loss of a batch. Dropout, from torch's global generator, is its only randomness."""

    def inputs(self) -> list[Tensor]:
        """What the loss reads besides the histories and the model, for a checkpoint's identity."""
        return []

    def publish(self) -> None:  # noqa: B027
        """Bring what the model scores with up to date with its parameters, in eval mode."""

"""How long and how fast a sequence model trains, by its loss and the size of the log."""

import math

from graphrec.losses import Loss
from graphrec.models.objective import DRAWS, Recipe
from graphrec.models.sequential.sequences import Windows

#: From this many items on, groups of predictions draw their items for a softmax on cosines.
GROUPED_CATALOGUE = 8192
#: From this many on they do so for any softmax, and only a batch's rows are updated.
LARGE_CATALOGUE = 40_000
#: A batch has at most this many windows, and about this many predictions at most.
MAX_WINDOWS, MAX_PREDICTIONS = 256, 2048
#: A small log gets small batches and more epochs, to reach about this many steps.
MIN_STEPS_PER_EPOCH, MIN_STEPS = 16, 200
#: Validating costs about half an epoch of a softmax on cosines, which has only this many checks.
COSINE_CHECKS = 5


def propose(
    windows: Windows, num_items: int, loss: Loss, large: bool | None, effort: float
) -> Recipe:
    """Adam at a constant rate, for about as many epochs as the loss takes to reach its best.

    So the recipe serves without validation too. ``effort`` multiplies the epochs.
    """
    count = len(windows.lengths)
    predictions = int(windows.lengths.sum()) - count
    largest = min(MAX_WINDOWS, max(MAX_PREDICTIONS * count // predictions, 1))
    batch_size = min(largest, max(count // MIN_STEPS_PER_EPOCH, 16))
    steps = math.ceil(count / batch_size)
    epochs = math.ceil(max(effort * _passes(loss, predictions, steps), MIN_STEPS / steps))
    large = num_items >= LARGE_CATALOGUE if large is None else large
    pays = loss.cosine and loss.is_softmax and num_items >= GROUPED_CATALOGUE
    return Recipe(
        loss,
        epochs,
        lr=1e-3 if steps >= 4 * MIN_STEPS_PER_EPOCH else 2e-3,
        batch_size=batch_size,
        falling=False,
        average=0.998 if loss.cosine else 0.0,
        check_every=max(epochs // (COSINE_CHECKS if loss.cosine else 20), 1),
        patience=max(epochs // 3, 3),
        large=large,
        draws=DRAWS if not loss.pairwise and (large or pays) else 0,
    )


def _passes(loss: Loss, predictions: int, steps: int) -> float:
    """The epochs of SASRec. A log with more than ``enough`` predictions needs fewer."""
    if loss.pairwise:  # One negative a prediction teaches far less than the whole catalogue does.
        passes, enough = 150.0, 200_000
    elif loss.cosine:
        passes, enough = min(max(1300 / steps, 15), 40), 1_000_000
    else:
        passes, enough = 30, 200_000
    return passes * min(1, math.sqrt(enough / predictions))

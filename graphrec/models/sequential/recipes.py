"""How long and how fast a sequence model trains, by its loss and the size of the log."""

import math

from graphrec.losses import Loss
from graphrec.models.objective import Recipe
from graphrec.models.sequential.sequences import Windows

#: From this many items on, the softmax is sampled and only a batch's rows are updated.
LARGE_CATALOGUE = 40_000
#: A batch has at most this many windows, and about this many predictions at most.
MAX_WINDOWS, MAX_PREDICTIONS = 256, 2048
#: A log with more predictions than this needs fewer epochs.
FULL_SCHEDULE = 200_000
#: A small log gets small batches and more epochs, to reach about this many steps.
MIN_STEPS_PER_EPOCH, MIN_STEPS = 16, 200


def propose(windows: Windows, loss: Loss, large: bool, effort: float) -> Recipe:
    """Adam at a constant rate, for about as many epochs as the loss takes to reach its best.

    So the recipe serves without validation too. ``effort`` multiplies the epochs.
    """
    count = len(windows.lengths)
    predictions = int(windows.lengths.sum()) - count
    largest = min(MAX_WINDOWS, max(MAX_PREDICTIONS * count // predictions, 1))
    batch_size = min(largest, max(count // MIN_STEPS_PER_EPOCH, 16))
    steps = math.ceil(count / batch_size)

    # One negative a prediction teaches far less than the whole catalogue does.
    passes: float = 150 if loss.pairwise else 40 if loss.cosine else 30
    passes *= effort * min(1, math.sqrt(FULL_SCHEDULE / predictions))
    epochs = math.ceil(max(passes, MIN_STEPS / steps))
    return Recipe(
        loss,
        epochs,
        lr=1e-3 if steps >= 4 * MIN_STEPS_PER_EPOCH else 2e-3,
        batch_size=batch_size,
        falling=False,
        average=0.998 if loss.cosine else 0.0,
        check_every=max(epochs // 20, 1),
        patience=max(epochs // 3, 3),
        large=large,
    )

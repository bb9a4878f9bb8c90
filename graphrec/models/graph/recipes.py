"""How graph models train by default, from the size of the log."""

import math

import numpy as np

from graphrec import losses
from graphrec.data.feedback import Feedback
from graphrec.models.objective import Recipe

#: Past either of these, a step over the whole graph and catalogue is too slow.
MAX_WHOLE_EDGES = 3_000_000
MAX_WHOLE_ITEMS = 100_000
#: Validating costs about as much as an epoch of the softmax, so it happens only this often.
CHECKS = 10


def scaled_softmax(data: Feedback) -> losses.Softmax:
    """The softmax for this log: the more edges there are, the sharper it can afford to be."""
    size, known = math.log(len(data.seen.values)), np.log([200_000, 700_000])
    temperature, kappa = (np.interp(size, known, ends) for ends in ([0.15, 0.09], [1.1, 1.24]))
    return losses.Softmax(round(float(temperature), 3), round(float(kappa), 2))


def graph_recipe(data: Feedback, loss: losses.Loss, large: bool | None, l2: float) -> Recipe:
    """Training under ``loss``; ``l2`` is the weight decay of a pairwise loss summed over edges."""
    edges = len(data.seen.values)
    if large is None:
        large = edges > MAX_WHOLE_EDGES or data.num_items > MAX_WHOLE_ITEMS
    # Lengths are planned in steps: an epoch is one step on a small log and hundreds on a large one.
    if loss.pairwise:
        batch_size = int(np.clip(edges // 8, 256, 16_384))
        steps, lr, decay = int(np.clip(edges // 100, 400, 4000)), 1e-2, l2 / edges
        epochs = math.ceil(steps / math.ceil(edges / batch_size))
    else:
        batch_size = 2048 if large else 4096
        steps, lr, decay = 300 if large else 100, 1e-2, 0.0
        epochs = math.ceil(steps / math.ceil(data.num_users / batch_size))
    epochs = max(epochs, 2)
    grouped = not loss.pairwise and (large or (loss.is_softmax and data.num_items > 8192))
    checks = math.ceil(epochs / CHECKS)
    return Recipe(
        loss, epochs, lr, batch_size, decay, check_every=checks, large=large, draws=960 * grouped
    )

"""How graph models train by default, from the size of the log."""

import math
from dataclasses import replace

import numpy as np

from graphrec import losses
from graphrec.data.feedback import Feedback
from graphrec.models.objective import DRAWS, Recipe

#: Past either of these, a step over the whole graph is too slow.
MAX_WHOLE_EDGES = 3_000_000
MAX_WHOLE_ITEMS = 100_000
#: Up to this many items, the exact softmax is about as quick as the grouped one. Up to this many
#: users times items, it takes seconds anyway.
MAX_EXACT_ITEMS, MAX_EXACT_LOGITS = 4096, 50_000_000
#: Validating costs about as much as an epoch of the softmax, so it happens only this often.
CHECKS = 10
#: A brisk schedule has about this many steps, unless they would visit more users than this.
BRISK_STEPS, BRISK_VISITS = 40, 600_000


def scaled_softmax(data: Feedback) -> losses.Softmax:
    """The softmax for this log, by rules that were fitted to the validation rows of seven logs.

    More edges afford a sharper one, and a κ further above 1, which shrinks the vectors. Items with
    many edges each need less of that, and being liked by all sorts, a softer softmax.
    """
    edges = len(data.seen.values)

    def by(size: float, known: dict[int, float]) -> float:
        return float(np.interp(math.log(size), np.log(list(known)), list(known.values())))

    each = edges / data.num_items
    temperature = max(
        by(edges, {100_000: 0.14, 700_000: 0.09}), by(each, {20: 0.09, 30: 0.115, 200: 0.15})
    )
    kappa = min(by(edges, {200_000: 1.15, 700_000: 1.24}), by(each, {20: 1.24, 30: 1.13, 70: 1.03}))
    return losses.Softmax(round(temperature, 3), round(kappa, 2))


def graph_recipe(
    data: Feedback, loss: losses.Loss, large: bool | None, l2: float, brisk: bool
) -> Recipe:
    """Training under ``loss``.

    Args:
        l2: The weight decay of a pairwise loss, summed over edges.
        brisk: Whether the model is about its table, which a cosine softmax then trains quickly.
    """
    edges = len(data.seen.values)
    if large is None:
        large = edges > MAX_WHOLE_EDGES or data.num_items > MAX_WHOLE_ITEMS
    # Lengths are planned in steps: an epoch is one step on a small log and hundreds on a large one.
    if loss.pairwise:
        batch_size, steps = int(np.clip(edges // 8, 256, 16_384)), np.clip(edges // 100, 400, 4000)
        recipe = Recipe(loss, _epochs(steps, edges, batch_size), 1e-2, batch_size, l2 / edges)
    elif brisk and loss.is_softmax and loss.cosine:
        recipe = _brisk(data, loss, large)
    else:
        epochs = _epochs(150 if large else 100, data.num_users, 4096)
        recipe = Recipe(loss, epochs, 1e-2, 4096, draws=DRAWS * large)
    return replace(recipe, check_every=math.ceil(recipe.epochs / CHECKS), large=large)


def _brisk(data: Feedback, loss: losses.Loss, large: bool) -> Recipe:
    """Few long steps, with next to no momentum.

    An epoch teaches a table as much in two steps as in eight. Larger batches make closer groups,
    and share the cost of the layers.
    """
    users = data.num_users
    batch_size = int(np.clip(math.ceil(users / 5), 16_384, 65_536))
    epochs = min(_epochs(BRISK_STEPS, users, batch_size), max(round(BRISK_VISITS / users), 3))
    exact = data.num_items <= max(MAX_EXACT_ITEMS, MAX_EXACT_LOGITS / users) and not large
    draws = 0 if exact else DRAWS
    return Recipe(loss, epochs, 0.015, batch_size, draws=draws, betas=(0.2, 0.9))


def _epochs(steps: float, examples: int, batch_size: int) -> int:
    return max(math.ceil(steps / math.ceil(examples / batch_size)), 2)

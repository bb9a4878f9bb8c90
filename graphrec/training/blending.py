"""Fitting a blend: each member by itself, then the weights on validation."""

import logging
import time
from collections.abc import Sequence
from dataclasses import replace

import pandas as pd
import torch
from torch import Tensor

from graphrec import distributed
from graphrec.data.feedback import Query
from graphrec.models import Blend, Model, Ranker
from graphrec.models.composite import Scale
from graphrec.training.holdout import Aim, Fold, hold_out
from graphrec.training.learning import Fitted, learn, learn_twice
from graphrec.training.members import Members, joined_history
from graphrec.training.options import Options
from graphrec.training.validation import Validation

logger = logging.getLogger(__name__)

#: The shares of the whole that are tried for each member.
SHARES = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0)
#: A shortlist has each member's best items, to this multiple of the metric's cut-off.
REACH = 4
#: Scores of one member that are held at a time.
PIECE = 2**24


@learn.register
def learn_blend(model: Blend, fold: Fold, options: Options) -> Fitted:
    """Without validation rows or weights, some rows are held out to choose the weights on."""
    weights, count = model.weights, len(model.members)
    members = Members(model, fold, options)
    if fold.validation is None and weights is None and options.start is not None:
        # The old members have seen whatever could be held out, so the old weights stay.
        weights = options.start.model.settings()["weights"]
    elif fold.val is None and weights is None:
        parts = hold_out(fold.train, aim_of(model, fold), options.task, options.seed)
        if (trial := Fold(*parts, options)).validation is not None:
            return learn_twice(model, trial, fold, options)

    step = "refit" if options.again else "fit"
    fitted = [members.fit(number, fold, step, members.start(number)) for number in range(count)]
    if fold.validation is None:
        return blended(fitted, weights or [1 / count] * count)
    start = time.perf_counter()
    shortlists = Shortlists([member.model for member in fitted], fold)
    weights, score = (weights, shortlists.score(weights)) if weights else shortlists.best_weights()
    row = {"member": "Blend", "stage": "blend", "epoch": 1, "seconds": time.perf_counter() - start}
    logger.info("Blend: weights %s, %s %.4f", list(weights), options.metric, score)
    blend = blended(fitted, weights)
    history = pd.concat(
        [blend.history, pd.DataFrame([row | {options.metric: score}])], ignore_index=True
    )
    return replace(blend, history=history, score=score)


def blended(members: Sequence[Fitted], weights: Sequence[float]) -> Fitted:
    """One model from several that were fitted to the same rows."""
    model = Blend([(member.model, member.arguments) for member in members], weights).eval()
    choice = Blend([member.choice for member in members], weights)
    return Fitted(model, joined_history(members), (choice, {}))


def aim_of(model: Model, fold: Fold) -> Aim:
    """What to hold out so that ``model`` is judged on what it is meant for."""
    clock, repeats = fold.data.histories.clock, fold.data.task.repeats
    dated = any(
        isinstance(part, Ranker) or getattr(part, "half_life", None) for part in model.modules()
    )
    if clock is not None and clock.kind != "positions" and (dated or (repeats and clock.real)):
        return "future"
    return "next-item" if model.needs_time else "top-n"


class Shortlists:
    """Fitted members' scaled scores on validation, for the items that any of them ranks high.

    A blend's lists hardly ever hold another item, so trying a set of weights takes no model.

    Args:
        models: Fitted to the training rows of ``fold``.
    """

    def __init__(self, models: Sequence[Model], fold: Fold) -> None:
        self.validation = validation = fold.judging
        query, step = validation.query, max(PIECE // fold.data.num_items // 64, 1) * 64
        pieces = [
            _shortlist(models, query.between(start, start + step), validation)
            for start in range(0, len(query), step)
        ]
        self.items, self.scores = (torch.cat(parts, -2) for parts in zip(*pieces, strict=True))

    def score(self, weights: Sequence[float]) -> float:
        """The validation score of the blend with ``weights``."""
        total = torch.tensordot(self.scores.new_tensor(weights), self.scores, dims=1)
        lists = self.validation.lists_among(self.items, total)
        return float(self.validation.per_user(lists).mean())

    def best_weights(self) -> tuple[list[float], float]:
        """Weights that add up to 1, and their score, which is at least each member's own.

        From equal weights, one member's share is changed at a time while that helps.
        """
        count = len(self.scores)
        best = (1 / count,) * count
        tried = {best: self.score(best)}
        for member in [*range(count)] * 2 if count > 2 else range(count - 1):
            rest = sum(best) - best[member]
            others = [w / rest for w in best] if rest > 1e-9 else [1 / (count - 1)] * count
            for share in SHARES:
                line = (share if m == member else w * (1 - share) for m, w in enumerate(others))
                if (weights := tuple(round(w, 6) for w in line)) not in tried:
                    tried[weights] = self.score(weights)
            best = max(tried, key=tried.__getitem__)
        return distributed.from_leader((list(best), tried[best]))


@torch.no_grad()
def _shortlist(
    models: Sequence[Model], query: Query, validation: Validation
) -> tuple[Tensor, Tensor]:
    """Sorted ``items [people, n]``, -1 for a repeat, and their ``scores [members, people, n]``."""
    scores = [model.scores(query) for model in models]
    scales = [Scale.of(own, query.hidden, validation.ties) for own in scores]
    depth = REACH * validation.depth
    items = torch.cat([scale.best[:, :depth] for scale in scales], 1).sort(1).values
    scaled = [
        (own.gather(1, items.clamp(min=0)) - scale.zero) / scale.unit
        for own, scale in zip(scores, scales, strict=True)
    ]
    items[:, 1:].masked_fill_(items[:, 1:] == items[:, :-1], -1)
    return items, torch.stack(scaled)

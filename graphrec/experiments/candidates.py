"""The models that ``auto`` may try for top-n and next-item lists."""

from typing import Any, NamedTuple

from graphrec import models
from graphrec.data.feedback import Feedback
from graphrec.models import (
    EASE,
    AttributeKNN,
    BuyAgain,
    ChebyCF,
    Model,
    Ranker,
    SASRec,
    TransitionGraph,
)
from graphrec.models.closed_form.linear import typical_degree
from graphrec.training.backtest import HEAD, settled

#: A ranker solves its members for each of its lessons, which take about as long again.
RANKER_SOLVES = 8


class Form(NamedTuple):
    """A model with the settings from which its tuning starts.

    Attributes:
        least: The least share of its training with which it is worth trying.
        large: As in ``fit``.
        solves: How often a fit does the work that the model's cost counts once.
    """

    model: Model
    least: float = 1.0
    large: bool | None = None
    solves: float = 1.0


class Family(NamedTuple):
    """Forms of one model, best first, and the share of the budget that one of them may take."""

    forms: list[Form]
    share: float


def families(data: Feedback, next_item: bool) -> list[Family]:
    """What to try, in order: closed forms first, then trained models with the time that is left."""
    rules = [Family([Form(BuyAgain())], 0.02)] if data.task.repeats or data.task.target else []
    if data.task.target:  # Only a ranker learns what a view or a cart is worth.
        rankers = [settled(Ranker(), data, head) for head in (HEAD, HEAD // 2, HEAD // 8)]
        rules.append(Family([Form(ranker, solves=RANKER_SOLVES) for ranker in rankers], 0.7))
    described = data.catalogue.attributes("item") is not None
    rules += [Family([Form(AttributeKNN())], 0.05)] if described else []
    if next_item:
        sizes = (256, 1, None), (128, 0.7, None), (64, 0.2, None), (64, 0.03, True)
        return [
            *rules,
            Family(_transitions(data), 0.2),
            Family(_filters(data), 0.08),
            Family([Form(SASRec(dim), *how) for dim, *how in sizes], 1),
        ]
    l2 = _ridge(data, 8)
    # For top-n lists, times still say which of a user's items belong together.
    nearby = [Family(_transitions(data, recency=0.999, backward=1.0), 0.08)] if data.timed else []
    # Only the narrowest table, or its sampled form, is worth having with part of its training.
    sizes = (256, 1, None), (128, 1, None), (64, 0.3, None), (64, 0.05, True)
    # With attributes the attentive model is far ahead, and worth having in any size.
    attentive = [
        Form(models.AttentiveGCN(dim), *how) for dim, *how in sizes[: 4 if described else 1]
    ]
    trained = [
        Family([Form(models.MF(dim), *how) for dim, *how in sizes], 0.8),
        Family(attentive, 1),
    ]
    return [
        *rules,
        Family([Form(EASE(l2)), Form(EASE(l2, "iterative"))], 0.15),
        Family(_filters(data), 0.12),
        *nearby,
        *(trained[::-1] if described else trained),
    ]


def _filters(data: Feedback) -> list[Form]:
    usual = ChebyCF().rank_for(data)
    sizes = (8, usual), (8, usual // 4), (4, usual // 4), (2, usual // 16)
    forms = [ChebyCF(order, rank=max(rank, 1), alpha=0.25, beta=0.3) for order, rank in sizes]
    return [*map(Form, forms), Form(ChebyCF(2, rank=0, beta=0.3))]


def _transitions(data: Feedback, **settings: Any) -> list[Form]:
    sizes = ("dense", 14), ("iterative", 14), ("sparse", 14), ("sparse", 3)
    return [
        Form(TransitionGraph(_ridge(data, 30), window, solver=solver, **settings))
        for solver, window in sizes
    ]


def _ridge(data: Feedback, multiple: float) -> float:
    return float(f"{multiple * typical_degree(data):.2g}")

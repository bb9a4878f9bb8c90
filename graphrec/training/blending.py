"""Fitting a blend: each member by itself, then the weights on validation."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from graphrec import distributed, memory, ranking
from graphrec.data import Interactions, split
from graphrec.data.feedback import Feedback, Query
from graphrec.models import Blend, Model
from graphrec.models.blend import Scale
from graphrec.serving import Recommender
from graphrec.training.validation import Validation

#: The shares of the whole that are tried for each member.
SHARES = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0)
#: A shortlist has each member's best items, to this multiple of the metric's cut-off.
REACH = 4
#: Scores of one member that are held at a time.
PIECE = 2**24


def hold_out(
    log: Interactions, next_item: bool, seed: int, users: int = 10_000
) -> tuple[Interactions, Interactions]:
    """``(train, val)``: the last row, or a random fifth of the items, of at most ``users`` users.

    That many tell models apart, and the others' rows are better spent on training.
    """
    if next_item:
        train, val, _ = split.leave_last_out(log, val=1, test=0)
        if len(train) == train.num_users:  # Some users must keep a pair to learn from.
            users = min(users, val.num_users // 2)
    else:
        train, val, _ = split.per_user(log, val=0.2, test=0, seed=seed)
    if val.num_users <= users:
        return train, val
    drawn = (np.random.default_rng(seed).permutation(val.num_users) < users)[val.user_numbers]
    return train + val.take(~drawn), val.take(drawn)


def chosen_length(rec: Recommender, metric: str) -> dict[str, int]:
    """The argument of ``fit`` that repeats the length that validation chose for ``rec``, if any."""
    if rec.recipe is None or metric not in rec.history:
        return {}
    rows = rec.history.dropna(subset=metric)[::-1]  # A tie went to the later epoch.
    return {"epochs": int(rows["epoch"].iloc[int(rows[metric].argmax())])}


def chosen_score(rec: Recommender, metric: str) -> float:
    """The validation score of what ``fit`` kept, or NaN if it had nothing to validate on."""
    if metric not in rec.history:
        return math.nan
    final = rec.history[rec.history["stage"] == "blend"][-1:]
    return float((final if len(final) else rec.history)[metric].max())


def blended(members: Sequence[Recommender], weights: Sequence[float]) -> Recommender:
    """One recommender from several that were fitted to the same rows."""
    first = members[0]
    for other in members[1:]:
        if not (
            other.users.ids.equals(first.users.ids) and other.items.ids.equals(first.items.ids)
        ):
            raise ValueError("the members know different users or items: fit all to the same logs")
    model = Blend([member.model for member in members], weights).eval()
    return Recommender(model, first.items, first.timeline, joined_history(members), first.sizes)


class Shortlists:
    """Fitted members' scaled scores on validation, for the items that any of them ranks high.

    A blend's lists hardly ever hold another item, so trying a set of weights takes no model.

    Args:
        members: Recommenders that were fitted to ``train``.
        validation: Of ``train`` and the held-out rows.
    """

    def __init__(
        self, members: Sequence[Recommender], train: Interactions, validation: Validation
    ) -> None:
        self.validation, query = validation, validation.query
        models = []
        for member in members:
            # Enrolling afresh keeps out the validation rows, which a recommender counts as history.
            numbers = torch.from_numpy(member.users.numbers(train.users)).to(query.users.device)
            with torch.no_grad():
                models.append(member.model.enrol(Query(numbers[query.users], query.histories)))
        query = Query(torch.arange(len(query), device=query.users.device), query.histories)
        step = max(PIECE // train.num_items // 64, 1) * 64
        pieces = [
            _shortlist(models, query.between(start, start + step), REACH * validation.depth)
            for start in range(0, len(query), step)
        ]
        self.items, self.scores = (torch.cat(parts, -2) for parts in zip(*pieces, strict=True))

    def score(self, weights: Sequence[float]) -> float:
        """The validation score of the blend with ``weights``."""
        total = torch.tensordot(self.scores.new_tensor(weights), self.scores, dims=1)
        total.masked_fill_(self.items < 0, -math.inf)
        # The items are sorted, so the scorer's ties go to the lower item here too.
        places = ranking.top_k(total, self.validation.depth).items
        lists = self.items.gather(1, places.clamp(min=0)).masked_fill(places < 0, -1)
        return self.validation.score_lists(lists.cpu())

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
def _shortlist(models: Sequence[Model], query: Query, depth: int) -> tuple[Tensor, Tensor]:
    """Sorted ``items [people, n]``, -1 for a repeat, and their ``scores [members, people, n]``."""
    scores = [model.scores(query) for model in models]
    scales = [Scale.of(own, query.histories) for own in scores]
    items = torch.cat([scale.best[:, :depth] for scale in scales], 1).sort(1).values
    scaled = [
        (own.gather(1, items.clamp(min=0)) - scale.zero) / scale.unit
        for own, scale in zip(scores, scales, strict=True)
    ]
    items[:, 1:].masked_fill_(items[:, 1:] == items[:, :-1], -1)
    return items, torch.stack(scaled)


def fit_blend(
    model: Any,
    train: Interactions,
    val: Interactions | None,
    *,
    fit: Callable[..., Recommender],
    refit: bool,
    **shared: Any,
) -> Recommender:
    """What ``fit`` does for a :class:`~graphrec.Blend`. ``shared`` are its other arguments."""
    metric, device = shared["metric"], shared["device"]
    asked = {name: shared[name] for name in ("loss", "large")}
    entries = zip(model.members, (asked | own for own in model.arguments), strict=True)
    needed, advice = Blend(entries).memory(Feedback.from_log(train), None)
    memory.require(needed, device, f"a member of {model!r}", advice)
    fitter, weights = _Fitter(model, fit, shared), model.weights
    whole = train + val if refit and val is not None else train
    if val is None and weights is None and shared["warm_start"] is not None:
        # The old members have seen whatever could be held out, so the old weights stay.
        weights = shared["warm_start"].model.weights
    if val is None and weights is None:
        (train, val), refit = hold_out(whole, model.needs_time, shared["seed"]), True
    validation = Validation(train, val, metric, device) if val is not None and len(val) else None
    if validation is None or not validation.reachable:
        members = fitter.all(whole, None if refit else val)
        return blended(members, weights or [1 / len(members)] * len(members))

    fitter.fits_left *= 1 + refit
    members = fitter.all(train, val)
    start, shortlists = time.perf_counter(), Shortlists(members, train, validation)
    weights, score = (weights, shortlists.score(weights)) if weights else shortlists.best_weights()
    row = {"stage": "blend", "epoch": 1, "seconds": time.perf_counter() - start, metric: score}
    history = [joined_history(members), pd.DataFrame([{"member": "Blend"} | row])]
    if refit:
        lengths = [chosen_length(member, metric) for member in members]
        del members  # A dense model would otherwise be in memory twice.
        members = [fitter.one(n, whole, None, "refit", **own) for n, own in enumerate(lengths)]
        again = joined_history(members)
        stages = ("refit-" + again["stage"]).replace("refit-train", "refit")
        history.append(again.assign(stage=stages))
    return replace(blended(members, weights), history=pd.concat(history, ignore_index=True))


class _Fitter:
    """Fits members, each with its own arguments, checkpoint, warm start and share of the time."""

    def __init__(
        self, blend: Blend, fit: Callable[..., Recommender], shared: dict[str, Any]
    ) -> None:
        self.blend, self.fit, self.shared = blend, fit, shared
        self.started, self.fits_left = time.monotonic(), len(blend.members)
        if fixed := {"refit", "metric", "device"} & {k for own in blend.arguments for k in own}:
            raise ValueError(f"all members share {', '.join(sorted(fixed))}: pass that to fit")

    def all(self, train: Interactions, val: Interactions | None) -> list[Recommender]:
        return [self.one(n, train, val, "fit") for n in range(len(self.blend.members))]

    def one(
        self, number: int, train: Interactions, val: Interactions | None, step: str, **last: Any
    ) -> Recommender:
        arguments = dict(self.shared)
        if (folder := arguments["checkpoint"]) is not None:
            arguments["checkpoint"] = Path(folder) / f"member-{number}-{step}"
        if (old := arguments["warm_start"]) is not None:
            arguments["warm_start"] = old.with_model(old.model.members[number])
        if (limit := arguments["time_limit"]) is not None:
            left = limit - (time.monotonic() - self.started)
            arguments["time_limit"] = max(left / self.fits_left, 1e-3)
        self.fits_left -= 1
        arguments |= self.blend.arguments[number] | last
        return self.fit(self.blend.members[number], train, val, **arguments)


def joined_history(members: Sequence[Recommender]) -> pd.DataFrame:
    """The members' histories, each under its number and kind in a column ``member``."""
    histories = [
        member.history.assign(member=f"{number}: {type(member.model).__name__}")
        for number, member in enumerate(members)
    ]
    return pd.concat(histories, ignore_index=True)

"""Scoring in two stages."""

import math
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from graphrec import checks, ranking
from graphrec.data.clock import Duration, duration
from graphrec.data.events import Events, product
from graphrec.data.feedback import Feedback, Query, Sizes
from graphrec.data.ragged import Ragged
from graphrec.models.added import Added
from graphrec.models.base import Model, Rest
from graphrec.models.blend import Blend
from graphrec.models.closed_form.linear import LinearModel
from graphrec.models.composite import Composite, Entry, Scale
from graphrec.models.cost import Cost, Speed
from graphrec.models.objective import Recipe
from graphrec.models.ranker import features
from graphrec.models.ranker.judge import Judge, Slate
from graphrec.models.ranker.kinds import Reads, answered
from graphrec.models.sparse import Sparse
from graphrec.ops.selection import Ties
from graphrec.scoring import Scorer

#: The half-lives, in horizons, of a person's recent taste and of their own items' list.
RECENT, OWN = 0.5, 4.0
#: A list that votes is this long, as a share of the nominees.
LIST_SHARE = 0.625
#: People are scored at most this many at a time, and fewer if that makes more scores than this.
MAX_PEOPLE, MAX_SCORES = 128, 2**22
#: Sorting and counting one row, which one core of the processor does whatever the device.
ROW_SECONDS = 5e-7


class Ranker(Composite):
    r"""Members nominate items, and a small network orders them by what came next in the past.

    .. math::
        v_{ui} = \sum_\text{lists} \frac{1}{10 + \text{place}}, \qquad
        s_{ui} = \ln a_u + \ln \operatorname{softmax}_i \big(\ln v_{ui} + \mathrm{MLP}(x_{ui})\big)

    The softmax is over the items with the most votes :math:`v`; all others follow them.
    :math:`x` is the members' scores and features of the item, the pair and the user. The network
    learns at earlier cut-offs, at each of which the members and the features know only what came
    before. Without times, it learns from hidden rows. :math:`a` is 1 plus the user's faded count of
    rows. It changes no list, and makes scores comparable between users.

    Args:
        members: As in :class:`Blend`. By default, closed-form models that suit the log.
        horizon: How far ahead it predicts, such as ``"7D"``, which is also the features' unit of
            time. By default, the span of the last tenth of the rows.
        nominees: How many items the network orders for each person.
    """

    #: The features of the items, as of the latest row.
    items: Tensor

    def __init__(
        self,
        members: Iterable[Entry] | None = None,
        horizon: Duration | None = None,
        nominees: int = 240,
    ) -> None:
        super().__init__([] if members is None else members)
        if members is not None and not len(self.members):
            raise ValueError("a Ranker needs at least one member: leave members out for its own")
        self.horizon = None if horizon is None else duration("horizon", horizon)
        self.nominees = checks.whole("nominees", nominees)

    def cost(self, data: Feedback, recipe: Recipe | None, speed: Speed) -> Cost:
        """Of its closed-form work at one cut-off."""
        costs = [one.cost(data, one.recipe(data, None, None), speed) for one in self.members]
        views = sum(n * cost.person for n, cost in zip(self._view_counts, costs, strict=True))
        solve = sum(cost.solve for cost in costs) + ROW_SECONDS * len(data.histories.values)
        return Cost(solve, views + 2 * speed.listing(data) + 1000 * self.nominees * speed.touch)

    def build(self, sizes: Sizes) -> None:
        super().build(sizes)
        self.register_buffer("items", torch.empty(0))
        self.judge = self.new_judge(sizes)

    def new_judge(self, sizes: Sizes) -> Judge:
        """An untrained judge of the right shape."""
        reads = Reads.of(sizes)
        width = sum(self._view_counts) + 1 + features.OF_PAIR + features.OF_ITEM + reads.of_nominee
        return Judge(width, features.OF_PERSON + reads.of_person, reads)

    def assembled(self, members: list[Model], judge: Judge, events: Events, num_items: int) -> Self:
        """This ranker with fitted parts, which have learned from ``events``."""
        ranker = self.altered({"members": zip(members, self.arguments, strict=True)})
        ranker.judge = judge
        ranker.register_buffer("items", ranker._of_items(events, num_items))
        return ranker.eval()

    def extended(self, added: Added) -> Self:
        extended = super().extended(added)
        extended.items = torch.nn.functional.pad(self.items, (0, 0, 0, len(added)))
        return extended

    def keeping(self, rest: Rest) -> Self:
        kept = super().keeping(rest)
        kept.items = self.items[rest.items]
        return kept

    def restore(self, state: dict[str, Tensor]) -> None:
        super().restore(state)
        self.items = state["items"]
        self.judge.restore({name: state[f"judge.{name}"] for name in self.judge.state_dict()})

    def enrol(self, query: Query) -> Self:
        members = [member.enrol(query) for member in self.members]
        return self.assembled(members, self.judge, query.histories, len(self.items))

    def likeness(self) -> Scorer:
        """The members alone: the judge would add whatever is popular now."""
        return Blend(self.members).eval()

    def scores(self, query: Query) -> Tensor:
        result = self.items.new_zeros(len(query), len(self.items))
        for piece, into in zip(self._pieces(query), result.split(self._step), strict=False):
            slate = self._slate(piece, into)
            listed = slate.items >= 0
            judged = self.judge(slate).log_softmax(1).masked_fill_(~listed, 0)
            # The other items follow, in the order of the members' scores and of popularity.
            into.add_(self.items[:, features.LATELY], alpha=0.1).atan_()
            into.add_(judged.amin(1, keepdim=True) - 2)
            into[listed.nonzero()[:, 0], slate.items[listed]] = judged[listed]
            into.add_(slate.people[:, features.ACTIVITY, None])
        return result

    @torch.no_grad()
    def slate(self, query: Query) -> Slate:
        """Everyone's nominees and their features."""
        return Slate(*map(torch.cat, zip(*map(self._slate, self._pieces(query)), strict=True)))

    @property
    def _view_counts(self) -> list[int]:
        return [2 if _reads_any_weights(member) else 1 for member in self.members]

    @property
    def _step(self) -> int:
        return min(MAX_PEOPLE, 2 ** int(math.log2(max(MAX_SCORES // len(self.items), 1))))

    def _pieces(self, query: Query) -> Iterator[Query]:
        return (query.between(at, at + self._step) for at in range(0, len(query), self._step))

    def _slate(self, query: Query, total: Tensor | None = None) -> Slate:
        """The slate of a few people. The members' scaled scores are added to ``total``."""
        events, hidden, ties = query.histories, query.hidden, self._ties
        views, depth = self._views(query), math.ceil(LIST_SHARE * self.nominees)
        scales = [Scale.of(view, hidden, ties, depth) for view in views]
        lately = self.items[:, features.LATELY].expand(len(query), -1)
        lists = [scale.best for scale in scales]
        lists.append(ranking.top_k(lately, depth, hidden, None, ties).items)
        if query.task.repeats or events.aimed is not None:
            own = Sparse.of(events, len(self.items), self._decay(events, OWN))
            best = ranking.top_k(own.add_to(torch.zeros_like(lately)), depth, hidden, None, ties)
            lists += [best.items.masked_fill(best.scores <= 0, -1)] * 2

        count = min(self.nominees, len(self.items))
        named = features.nominate(torch.stack(lists, 1), len(self.items), count)
        answers = events.answers
        read = features.of_people(
            answers.to("cpu"), self._ages(answers), named[0].numpy(), self._on_cpu
        )
        items, votes, pairs, people = (
            torch.as_tensor(part).to(self.items.device) for part in (*named, *read)
        )
        if self.judge.reads.of_nominee:
            more = self.judge.reads.of_people(events, self._span(events), items)
            pairs, people = torch.cat([pairs, more[0]], 2), torch.cat([people, more[1]], 1)
        places, columns = items.clamp(min=0), []
        for view, (_, zero, unit) in zip(views, scales, strict=True):
            columns.append((view.gather(1, places) - zero) / unit)
            if total is not None:
                total.addcmul_(view - zero, 1 / (len(views) * unit))
        votes = votes.log()
        scaled = torch.stack([*columns, votes.clamp(min=-10)], 2).asinh()
        return Slate(items, votes, torch.cat([scaled, pairs, self.items[places]], 2), people)

    def _views(self, query: Query) -> list[Tensor]:
        """The members' scores. A linear one is asked about a whole history, and about its recent
        part; or without times, about its answers.
        """
        views, both, events = [], None, query.histories
        for member in self.members:
            if not _reads_any_weights(member):
                views.append(member.scores(query))
                continue
            if both is None:
                (seen, latest), count = events.pairs, len(query)
                part = self._decay(events, RECENT)[latest]
                if self.horizon is None and events.aimed is not None:
                    part = answered(events)
                whole = product(torch.ones_like(part), events.strengths)
                assert whole is not None
                rows = Ragged(
                    torch.cat([seen.ptr, seen.ptr[1:] + len(latest)]), seen.values.repeat(2)
                )
                both = Sparse.of(rows, len(self.items), torch.cat([whole, whole * part]))
            views += member.spread(both).split(count)
        return views

    def _span(self, events: Events) -> float:
        return math.inf if self.horizon is None else events.span("horizon", self.horizon)

    def _ages(self, events: Events) -> np.ndarray:
        return events.ages / self._span(events)

    def _decay(self, events: Events, horizons: float) -> Tensor:
        return events.decay(horizons * self._span(events), own_now=True)

    def _of_items(self, events: Events, num_items: int) -> Tensor:
        answers = events.answers
        of_items = features.of_items(answers.to("cpu"), self._ages(answers), num_items)
        more = self.judge.reads.of_items(events, self._span(events), num_items)
        return torch.cat([torch.from_numpy(of_items).to(more.device), more], 1)

    @cached_property
    def _on_cpu(self) -> np.ndarray:
        return self.items.numpy(force=True)

    @cached_property
    def _ties(self) -> Ties:
        return Ties.by(self.items[:, features.LATELY].cpu())


def _reads_any_weights(member: Any) -> bool:
    return isinstance(member, LinearModel) and not member.needs_time

"""The answers of one model to a batch of requests."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, Self

import pandas as pd
import torch

from graphrec.data.vocabulary import spelling
from graphrec.server import jobs
from graphrec.server.batching import Answers
from graphrec.server.errors import Refusal, failure
from graphrec.server.jobs import Job, Numbers
from graphrec.server.messages import Ask, PersonList, Score, Similar
from graphrec.serving import Recommender

#: Items with their scores.
Entries = Sequence[tuple[Any, float | None]]

#: Enough people for the kernels that a batch takes.
_WARM_BATCH = 8


class Desk:
    """Answers from ``rec``. Each is a pair of the ``version`` and the content of a reply."""

    def __init__(self, rec: Recommender, version: str) -> None:
        self.rec, self.version = rec, version
        self._ids = list(map(_as_json, rec.items.ids.tolist()))

    def warmed(self) -> Self:
        """After one request of each kind, which compiles kernels and fills caches.

        Raises if the model cannot make a plain list. It may be unfit for the other kinds.
        """
        self.rec.rank(torch.arange(min(_WARM_BATCH, len(self.rec.users))), 10)
        user, item = (str(spelling(ids.ids[0])) for ids in (self.rec.users, self.rec.items))
        ways: list[dict[str, Any]] = [{}, {"items": [item]}, {"allow": [item]}, {"diversity": 0.5}]
        asks: list[Ask] = [PersonList(user=user, **way) for way in ways]
        asks += [PersonList(items=[item]), PersonList(items=[], unknown="popular")]
        asks += [Similar(item=item), Score(user=user, items=[item])]
        list(self.answer(asks))
        return self

    def answer(self, asks: Sequence[Ask]) -> Iterator[Answers]:
        """The refusals, and then the answers of one call after another."""
        accepted, refused = [], []
        for place, ask in enumerate(asks):
            try:
                accepted.append(Job(self.rec, place, ask))
            except Exception as error:
                refused.append((place, _refusal(error, False)))
        yield refused
        yield from map(self._together, jobs.groups(accepted))

    def _together(self, group: list[Job]) -> Answers:
        """If the call fails, each job is tried alone, so that only the one at fault is refused."""
        first = group[0]
        lists = self._ranks if all(job.is_plain for job in group) else self._lists
        work = self._scores if first.call.way == "score" else lists
        try:
            return [self._content(*pair) for pair in zip(group, work(group), strict=True)]
        except Exception as error:
            if len(group) == 1:
                reads = first.call.where or first.call.way in ("recent", "visitors")
                return [(first.place, _refusal(error, bool(reads)))]
        return [answer for job in group for answer in self._together([job])]

    def _content(self, job: Job, entries: Entries) -> tuple[int, Any]:
        items = [{"item": item, "score": score} for item, score in entries]
        return job.place, (self.version, {"items": items, **job.notes})

    def _ranks(self, group: list[Job]) -> Iterator[Entries]:
        numbers, k = torch.tensor([job.number for job in group]), max(job.k for job in group)
        found = self.rec.rank(numbers, k, group[0].call.exclude_seen)
        for job, items, scores in zip(group, *(part.numpy() for part in found), strict=True):
            pairs = zip(items[: job.k].tolist(), scores[: job.k].tolist(), strict=True)
            yield [(self._ids[number], score) for number, score in pairs if number >= 0]

    def _lists(self, group: list[Job]) -> Iterator[Entries]:
        table, lists = self._table(group), defaultdict(list)
        people, items, scores = (table[name].tolist() for name in table.columns[:3])
        for who, item, score in zip(people, items, scores, strict=True):
            lists[spelling(who)].append((_as_json(item), score))
        return (lists[job.who][: job.k] for job in group)

    def _table(self, group: list[Job]) -> pd.DataFrame:
        call, people = group[0].call, {job.who: job for job in group}
        role = "query" if call.way == "similar" else "user"
        how: dict[str, Any] = {"where": call.where or None, "diversity": call.diversity}
        how["k"] = max(job.k for job in group)
        if call.has_allow:
            how["allow"] = self._filter(role, {who: job.allow for who, job in people.items()})
        if any(job.deny for job in group):
            how["deny"] = self._filter(role, {who: job.deny for who, job in people.items()})
        if call.way == "similar":
            return self.rec.similar(list(people), **how)
        how |= {"exclude_seen": call.exclude_seen, "unknown": "popular"}
        histories = {who: [self._ids[n] for n in job.items] for who, job in people.items()}
        if call.way == "visitors":
            return self.rec.recommend_for(histories, **how)
        recent = histories if call.way == "recent" else None
        return self.rec.recommend(list(people), recent=recent, **how)

    def _scores(self, group: list[Job]) -> Iterator[Entries]:
        people: Any = [job.who for job in group]
        if min(numbers := [job.number for job in group]) >= 0:  # Integers are faster than text.
            people = self.rec.users.take(numbers)
        known = [tuple(n for n in job.items if n >= 0) for job in group]
        table = self.rec.score_pairs(self._pairs("user", people, known), unknown="popular")
        scores = iter(table["score"].tolist())
        for job in group:
            strange = iter(job.notes.get("unknown_items", ()))
            yield [
                (self._ids[number], next(scores)) if number >= 0 else (next(strange), None)
                for number in job.items
            ]

    def _filter(self, role: str, rows: dict[Any, Numbers]) -> Any:
        """A list of items if everyone names the same, which is far faster than a table of pairs."""
        first, *others = set(rows.values())
        if others:
            return self._pairs(role, list(rows), list(rows.values()))
        return pd.Index(self.rec.items.take(first), tupleize_cols=False)

    def _pairs(self, role: str, people: Any, items: list[Numbers]) -> pd.DataFrame:
        owners = pd.Index(people).repeat(list(map(len, items)))
        return pd.DataFrame(
            {role: owners, "item": self.rec.items.take(list(chain(*items)))}, copy=False
        )


def _as_json(one: Any) -> Any:
    """An ID that JSON has no type for is given as the text by which it is matched."""
    return one if type(one) in (str, int, float) else spelling(one)


def _refusal(error: Exception, is_callers: bool) -> Refusal:
    """Only the library can tell whether a condition or a history suits the model."""
    if isinstance(error, Refusal):
        return Refusal(*error.args)  # without the frames, which would keep the model alive
    if is_callers and isinstance(error, ValueError | TypeError):
        return Refusal(422, str(error))
    return failure(error)

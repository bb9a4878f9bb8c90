"""Requests as checked against a model, and sorted into those that one call can answer."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

from graphrec.data.vocabulary import spelling
from graphrec.server.errors import Refusal
from graphrec.server.messages import Ask, Id, ListAsk, PersonList, Score, Similar, UserList
from graphrec.serving import Recommender

Way = Literal["users", "recent", "visitors", "similar", "score"]
Numbers = tuple[int, ...]


class Call(NamedTuple):
    """What all the requests of one call have in common.

    Attributes:
        way: ``recent`` is for users with further items, who take longer than other users.
        k: Only where a list is not the start of every longer one.
    """

    way: Way
    exclude_seen: bool | None = None
    where: tuple[str, ...] = ()
    diversity: float = 0.0
    k: int | None = None
    has_allow: bool = False


class Job:
    """The request at this ``place`` in a batch, in the numbers of ``rec``.

    Unknown items are taken out here, since the library would name them in a warning.

    Attributes:
        who: The user, the item to liken, or a label for a visitor.
        number: That of a known user.
        items: A history; or what to score, with -1 for an unknown item.
        notes: What the reply says beside its items.

    Raises:
        Refusal: If ``ask`` is about somebody or something that ``rec`` does not know.
    """

    call = Call("score")
    number, k = -1, 0
    items: Numbers = ()
    allow: Numbers = ()
    deny: Numbers = ()

    def __init__(self, rec: Recommender, place: int, ask: Ask) -> None:
        self._rec, self.place = rec, place
        self.notes: dict[str, Any] = {}
        if isinstance(ask, Score):
            self.who = spelling(ask.user)
            if not self._knows(ask.user):
                self._fall_back(ask)
            self.items = self._numbers(ask.items)
        elif isinstance(ask, Similar):
            self.who = spelling(ask.item)
            if rec.items.numbers([ask.item])[0] < 0:
                raise Refusal(404, "unknown item")
            self._filter(ask, "similar", None)
        elif isinstance(ask, UserList | PersonList):
            self.items = self._known(ask.items) if isinstance(ask, PersonList) else ()
            known = ask.user is not None and self._knows(ask.user)
            if not (known or self.items):
                self._fall_back(ask)
            self.who = spelling(ask.user if known else place)
            way: Way = "recent" if self.items else "users"
            self._filter(ask, way if known else "visitors", ask.exclude_seen)

    @property
    def is_plain(self) -> bool:
        """Whether this is a known user's list with no filter, which needs no DataFrame."""
        call = self.call
        filtered = self.deny or call.has_allow or call.where or call.diversity
        return call.way == "users" and self.number >= 0 and not filtered

    def _numbers(self, items: list[Id]) -> Numbers:
        numbers = self._rec.items.numbers(items)
        if strange := [items[place] for place in (numbers < 0).nonzero()[0]]:
            self.notes.setdefault("unknown_items", []).extend(strange)
        return tuple(numbers.tolist())

    def _known(self, items: list[Id] | None) -> Numbers:
        return tuple(number for number in self._numbers(items) if number >= 0) if items else ()

    def _knows(self, user: Id) -> bool:
        """By rows, or by attributes."""
        self.number = int(self._rec.users.numbers([spelling(user)])[0])
        return self.number >= 0 or bool(self._rec.describes([user])[0])

    def _fall_back(self, ask: Score | UserList | PersonList) -> None:
        if ask.unknown != "popular":
            cause = "none of the visitor's items is known" if ask.user is None else "unknown user"
            raise Refusal(404, f"{cause}: ask with unknown=popular for what is popular")
        self.notes["fallback"] = True

    def _filter(self, ask: ListAsk, way: Way, exclude_seen: bool | None) -> None:
        self.k, self.allow, self.deny = ask.k, self._known(ask.allow), self._known(ask.deny)
        self.call = Call(
            way,
            exclude_seen,
            tuple(ask.where or ()),
            ask.diversity,
            ask.k if ask.diversity or self._rec.index is not None else None,
            ask.allow is not None,
        )


def groups(jobs: Iterable[Job]) -> list[list[Job]]:
    """The jobs of each call, those of users first, as they take least time.

    A call gives one list a person, so two jobs that say different things of one take two calls.
    """
    found: dict[tuple[Call, int], list[Job]] = defaultdict(list)
    said: dict[tuple[Call, str | None], dict[Any, int]] = defaultdict(dict)
    for job in jobs:
        turns = said[job.call, job.who]
        turn = turns.setdefault((job.items, job.allow, job.deny), len(turns))
        found[job.call, turn].append(job)
    return sorted(found.values(), key=lambda group: group[0].call.way != "users")

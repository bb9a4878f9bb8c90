"""What the ranker reads from kinds of event and from weights."""

from typing import NamedTuple

import torch
from torch import Tensor

from graphrec.data.events import Events
from graphrec.data.feedback import Sizes

#: The half-lives, in horizons, at which rows of each kind are counted.
OF_ITEM, OF_PAIR = 0.3, (0.1, 1.0)


class Reads(NamedTuple):
    """Which of these features a judge has. A log of one kind and no weights gives none."""

    kinds: tuple[str, ...] = ()
    weighted: bool = False

    @classmethod
    def of(cls, sizes: Sizes) -> "Reads":
        """Those that a log of these ``sizes`` has."""
        return cls(tuple(sizes.kinds) if len(sizes.kinds) > 1 else (), sizes.weighted)

    @property
    def of_nominee(self) -> int:
        """The number of features of the pair and the item."""
        return (1 + len(OF_PAIR) + 4) * len(self.kinds) + 2 * self.weighted

    @property
    def of_person(self) -> int:
        return 2 * len(self.kinds) + self.weighted

    def of_items(self, events: Events, span: float, num_items: int) -> Tensor:
        """For each kind: an item's users ever, lately and with an answer; and its conversion."""
        if not self.of_nominee:
            return torch.zeros(num_items, 0, device=events.ptr.device)
        items, has = events.pairs[0].values, events.by_kind(len(self.kinds)).sign()
        lately = events.by_kind(len(self.kinds), events.decay(OF_ITEM * span))
        counts = [
            _sums(items, x, num_items) for x in (has, lately, has * answered(events)[:, None])
        ]
        ever, _, converted = counts
        # Small counts lean towards what is usual.
        usual = (converted.sum(0) + 1) / (ever.sum(0) + 1)
        had = ever.any(1).sum().clamp(min=1)
        columns = [((x + 0.3) / (x.sum(0) / had + 0.3)).log() for x in counts]
        columns.append(((converted + 10 * usual) / (ever + 10)).log())
        return torch.cat([*columns, *self._mean_strength(events, items, num_items)], 1)

    def of_people(self, events: Events, span: float, nominees: Tensor) -> tuple[Tensor, Tensor]:
        """The features of each pair ``[people, nominees, n]``, and ``[people, n]``."""
        seen, count = events.pairs[0], len(self.kinds)
        weights = [None, *(events.decay(horizons * span) for horizons in OF_PAIR)]
        columns = [events.by_kind(count, one).log1p() for one in weights]
        columns += [_strengths(events)[:, None].sqrt()] if self.weighted else []
        # A last row of zeros stands for every nominee that its person has not had.
        table = torch.nn.functional.pad(torch.cat(columns, 1), (0, 0, 0, 1))
        people = torch.arange(len(seen), device=nominees.device)[:, None]
        keys = torch.cat([(seen.rows << 32) + seen.values, seen.ptr.new_tensor([len(seen) << 32])])
        places = torch.searchsorted(keys, wanted := (people << 32) + nominees)
        pairs = table[places.masked_fill(keys[places] != wanted, -1)]

        has = columns[0].sign()
        own = [
            _sums(seen.rows, x, len(seen)).log1p() for x in (has, has * answered(events)[:, None])
        ]
        return pairs, torch.cat([*own, *self._mean_strength(events, seen.rows, len(seen))], 1)

    def _mean_strength(self, events: Events, groups: Tensor, count: int) -> list[Tensor]:
        if not self.weighted:
            return []
        strengths = _strengths(events)[:, None]
        return [(_sums(groups, strengths, count) + 1) / (_sums(groups, strengths**0, count) + 1)]


def answered(events: Events) -> Tensor:
    """For each pair, 1 if it has a row of a target kind, and else 0."""
    ones = torch.ones(len(events.pairs[1]), device=events.ptr.device)
    if events.aimed is None:
        return ones
    return torch.zeros_like(ones).index_fill_(0, events.pair_numbers[events.aimed], 1)


def _strengths(events: Events) -> Tensor:
    return answered(events) if events.strengths is None else events.strengths


def _sums(groups: Tensor, rows: Tensor, count: int) -> Tensor:
    return rows.new_zeros(count, rows.shape[1]).index_add_(0, groups, rows)

"""The one store of histories, which training, validation and serving all read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from graphrec import checks
from graphrec.data.clock import Clock, Duration
from graphrec.data.interactions import Interactions
from graphrec.data.ragged import Ragged, offsets, spans
from graphrec.data.signals import Signals, merged
from graphrec.data.times import Times
from graphrec.data.verdicts import Verdicts


@dataclass(frozen=True, eq=False)
class Events(Ragged):
    """Each person's rows in time order, repeats included. ``values`` are item numbers.

    Attributes:
        times: Each row's exact time, on the CPU. Without them, every row counts as happening now.
        clock: That of the whole log, also in a part of it; ``None`` if the log has no times.
        signals: Each row's weight, kind and liking, on the CPU.
    """

    times: Times | None = None
    clock: Clock | None = None
    signals: Signals | None = None

    @classmethod
    def of(cls, log: Interactions, numbers: np.ndarray | None = None) -> "Events":
        """A row for each user of ``log``. ``numbers`` gives its items other numbers."""
        order = log.history_order()
        items = log.item_numbers[order] if numbers is None else numbers[log.item_numbers[order]]
        ptr = offsets(torch.from_numpy(np.bincount(log.user_numbers)))
        times, signals = (part and part.take(order) for part in (log._times, log._signals))
        return cls.whole(ptr, torch.from_numpy(items), times, signals)

    @classmethod
    def whole(cls, ptr: Tensor, values: Tensor, times: Any, signals: Any = None) -> "Events":
        """Whole histories, whose latest time is now and whose usual weights count 1."""
        return cls(
            ptr, values, times, Clock.of(times) if times else None, signals and signals.gauged()
        )

    # Parts

    def select(self, index: Tensor) -> "Events":
        """The people ``index``, in that order; -1 is a person with no rows."""
        if len(index) == 1 and (person := int(index)) >= 0:
            first, last = self.ptr[person : person + 2].tolist()
            return self._part(self.ptr.new_tensor([0, last - first]), slice(first, last))
        return self._part(*spans(self.ptr[index], self.lengths[index] * (index >= 0)))

    def between(self, start: int, stop: int) -> "Events":
        ptr = self.ptr[start : stop + 1]
        first, last = int(ptr[0]), int(ptr[-1])
        return self._part(ptr - first, slice(first, last))

    def where(self, kept: Tensor) -> "Events":
        """The same people, with the rows in the mask ``kept``."""
        return self._part(offsets(kept.long())[self.ptr], kept.nonzero()[:, 0])

    def _part(self, ptr: Tensor, rows: Tensor | slice) -> "Events":
        chosen: Any = rows
        if isinstance(rows, Tensor) and (self.times or self.signals):
            chosen = rows.numpy(force=True)
        times = self.times and self.times.take(chosen)
        signals = self.signals and self.signals.take(chosen)
        return Events(ptr, self.values[rows], times, self.clock, signals)

    def to(self, device: torch.device | str) -> "Events":
        ptr = self.ptr.to(device)
        return self if ptr is self.ptr else replace(self, ptr=ptr, values=self.values.to(device))

    # Likes and kinds

    def standing(self, target: Sequence[str] | None) -> tuple["Events", "Events | None"]:
        """The rows that speak for their pair, aimed at ``target``; and those of pairs not liked."""
        if self.signals is None:
            return self, None
        signals = replace(self.signals, target=target, liked=None)
        keys = (self.rows * self._width + self.values).numpy(force=True)
        if (verdicts := Verdicts.of(self.signals, keys, target)) is None:
            return replace(self, signals=signals), None
        events = replace(self, signals=replace(signals, weights=verdicts.weights))
        soured = Events(self.ptr, self.values).where(self._tensor(verdicts.soured))
        return events.where(self._tensor(verdicts.positive)), soured

    @cached_property
    def aimed(self) -> Tensor | None:
        """A mask of the rows of a target kind; ``None`` if there is no target."""
        mask = self.signals.among(self.signals.target) if self.signals else None
        return None if mask is None else self._tensor(mask)

    @cached_property
    def answers(self) -> "Events":
        """Those rows alone."""
        if self.aimed is None or self.signals is None:
            return self
        return replace(self, signals=replace(self.signals, target=None)).where(self.aimed)

    def row_strengths(self) -> Tensor | None:
        """What :attr:`strengths` would be if each row were a pair."""
        return self._strengths(np.arange(len(self.values)), len(self.values))

    @cached_property
    def strengths(self) -> Tensor | None:
        r"""How much each of :attr:`pairs` counts; ``None`` if all count 1.

        That is :math:`\log_2(1 + w)`, for the total weight :math:`w` in units of a usual row's, so
        that no bulk order drowns the rest. A pair with no row of a target kind counts less.
        """
        if self.signals is None or (self.signals.weights is None and self.aimed is None):
            return None
        return self._strengths(self.pair_numbers.numpy(force=True), len(self.pairs[1]))

    def _strengths(self, groups: np.ndarray, count: int) -> Tensor | None:
        found = self.signals.strengths(groups, count) if self.signals else None
        return None if found is None else self._tensor(found.astype(np.float32))

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.ptr.device)

    # Time

    @cached_property
    def ages(self) -> np.ndarray:
        """How long ago each row was, on the scale of the clock."""
        if self.times is None or self.clock is None:
            return np.zeros(len(self.values))
        return self.clock.ages(self.times)

    def span(self, name: str, length: Duration) -> float:
        """The setting ``name`` on the scale of :attr:`ages`."""
        if self.clock is None:
            raise ValueError(f"{name} needs a log with times: set {checks.option('time')}")
        return self.clock.span(name, length)

    def decay(self, half_life: float, own_now: bool = False) -> Tensor:
        """Each row's weight, which halves with every ``half_life`` of its age.

        Args:
            own_now: Count from each person's latest row, so that an idle one's do not all vanish.
        """
        ages = self.ages
        if own_now and len(ages):
            ptr = self.ptr.numpy(force=True)
            ages = ages - ages[ptr[1:] - 1].repeat(np.diff(ptr))
        return self._tensor(np.exp2(ages / -half_life).astype(np.float32))

    def fading(self, half_life: Duration | None) -> Tensor | None:
        """:meth:`decay` under a model's ``half_life``, in which each person's latest row is 1."""
        return None if half_life is None else self.decay(self.span("half_life", half_life), True)

    def weighted(self, half_life: Duration | None) -> tuple[Ragged, Tensor | None]:
        """:meth:`distinct`, and each pair's strength times the :meth:`fading` of its latest row."""
        (seen, latest), fading = self.pairs, self.fading(half_life)
        return seen, product(self.strengths, None if fading is None else fading[latest])

    # Pairs

    @cached_property
    def pairs(self) -> tuple[Ragged, Tensor]:
        """:meth:`distinct`, and the position of each pair's latest row."""
        keys, order = (self.rows * self._width + self.values).sort(stable=True)
        last = keys.diff(append=keys[-1:] + 1) > 0
        ptr = offsets(last.long())[self.ptr]
        return Ragged(ptr, self.values[order[last]]), order[last]

    @cached_property
    def pair_numbers(self) -> Tensor:
        """Each row's place among :attr:`pairs`."""
        keys = self.rows * self._width + self.values
        return torch.searchsorted(keys[self.pairs[1]], keys)

    def by_kind(self, kinds: int, weights: Tensor | None = None) -> Tensor:
        """``[pairs, kinds]``: the count or total ``weights`` of a pair's rows of each kind."""
        table = torch.zeros(len(self.pairs[1]), kinds + 1, device=self.ptr.device)
        if self.signals is not None and self.signals.kinds is not None:
            own = self._tensor(self.signals.kinds).clamp(max=kinds)  # later kinds are cut off
            weights = table.new_ones(len(own)) if weights is None else weights
            table.view(-1).index_add_(0, self.pair_numbers * (kinds + 1) + own, weights)
        return table[:, :kinds]

    @property
    def _width(self) -> int:
        return int(self.values.max()) + 1 if len(self.values) else 1

    # Growing

    def can_place(self, times: Times | None) -> bool:
        """Whether ``times`` say where new rows go among these. Raises if they clash with them."""
        if self.times is None or self.clock is None or times is None:
            return False
        if times.counted_in is not None or self.clock.kind == "positions":
            return False
        self.times.require_comparable(times)
        return Clock.of(times).real or not self.clock.real

    def at_now(self, count: int) -> Times | None:
        """The times of ``count`` rows that happen now."""
        return self.times and self.times.take(np.full(count, self.times.values.argmax()))

    def followed_by(self, new: "Events") -> "Events":
        """The same people with their ``new`` rows too, placed as by :meth:`merged`.

        These may be a part of a log, so its clock and its usual weights stay.
        """
        rows, times = torch.cat([self.rows, new.rows]).numpy(), self.times
        if times is not None and self.clock is not None:
            now = np.full(len(new.values), self.clock.now).astype(times.values.dtype)
            later = now if new.times is None or times.counted_in else new.times.values
            times = replace(times, values=np.concatenate([times.values, later]))
        order = np.lexsort((rows,) if times is None else (times.values, rows))
        signals = merged(self.signals, new.signals, np.arange(len(order)) < len(self.values))
        both = Events(self.ptr, torch.cat([self.values, new.values]), times, self.clock, signals)
        return both._part(self.ptr + new.ptr, torch.from_numpy(order))

    def merged(self, places: Tensor, new: "Events", new_places: Tensor, size: int) -> "Events":
        """``size`` histories: these at ``places``, and ``new`` at ``new_places``.

        A new row goes after the stored rows of the same time. One whose time cannot be placed
        happens now.
        """
        before = places.new_zeros(size).index_add_(0, places, self.lengths)
        ptr = offsets(before.index_add(0, new_places, new.lengths))

        # Each user's stored rows, then their new ones, as positions in the two laid end to end.
        _, old_rows = spans(ptr[places], self.lengths)
        _, new_rows = spans(ptr[new_places] + before[new_places], new.lengths)
        order = np.empty(int(ptr[-1]), np.int64)
        order[torch.cat([old_rows, new_rows]).numpy()] = np.arange(len(order))

        times = self.times
        if times is not None:
            counts_on = times.counted_in and new.times and new.times.kind == times.kind
            added = (
                new.times
                if counts_on or self.can_place(new.times)
                else self.at_now(len(new.values))
            )
            assert added is not None
            times += added
            grown = Ragged(*spans(ptr[new_places], ptr.diff()[new_places]))
            rows = order[grown.values.numpy()]
            order[grown.values.numpy()] = rows[np.lexsort((times.values[rows], grown.rows.numpy()))]
            times = times.take(order)
        values = torch.cat([self.values, new.values])[torch.from_numpy(order)]
        signals = merged(self.signals, new.signals, np.arange(len(order)) < len(self.values))
        return Events.whole(ptr, values, times, signals and signals.take(order))


def product(first: Tensor | None, second: Tensor | None) -> Tensor | None:
    """Of two weights, where ``None`` stands for ones."""
    return second if first is None else first if second is None else first * second

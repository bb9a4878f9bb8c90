"""The one store of histories, which training, validation and serving all read."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from graphrec import checks
from graphrec.data.clock import Clock, Duration
from graphrec.data.interactions import Interactions
from graphrec.data.ragged import Ragged, offsets, spans
from graphrec.data.times import Times


@dataclass(frozen=True, eq=False)
class Events(Ragged):
    """Each person's rows in time order, repeats included. ``values`` are item numbers.

    Attributes:
        times: Each row's exact time, on the CPU. Without them, every row counts as happening now.
        clock: That of the whole log, also in a part of it; ``None`` if the log has no times.
    """

    times: Times | None = None
    clock: Clock | None = None

    @classmethod
    def of(cls, log: Interactions, numbers: np.ndarray | None = None) -> "Events":
        """A row for each user of ``log``. ``numbers`` gives its items other numbers."""
        order = log.history_order()
        items = log.item_numbers[order] if numbers is None else numbers[log.item_numbers[order]]
        ptr = offsets(torch.from_numpy(np.bincount(log.user_numbers)))
        return cls.timed(ptr, torch.from_numpy(items), log._times and log._times.take(order))

    @classmethod
    def timed(cls, ptr: Tensor, values: Tensor, times: Times | None) -> "Events":
        """Whole histories, whose latest time is now."""
        return cls(ptr, values, times, Clock.of(times) if times else None)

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
        times = self.times and self.times.take(
            rows if isinstance(rows, slice) else rows.numpy(force=True)
        )
        return Events(ptr, self.values[rows], times, self.clock)

    def to(self, device: torch.device | str) -> "Events":
        ptr = self.ptr.to(device)
        return self if ptr is self.ptr else replace(self, ptr=ptr, values=self.values.to(device))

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
        return torch.from_numpy(np.exp2(ages / -half_life).astype(np.float32)).to(self.ptr.device)

    def fading(self, half_life: Duration | None) -> Tensor | None:
        """:meth:`decay` under a model's ``half_life``, in which each person's latest row is 1."""
        return None if half_life is None else self.decay(self.span("half_life", half_life), True)

    def weighted(self, half_life: Duration | None) -> tuple[Ragged, Tensor | None]:
        """:meth:`distinct`, and the :meth:`fading` of each pair's latest row."""
        (seen, latest), weights = self.pairs, self.fading(half_life)
        return seen, None if weights is None else weights[latest]

    @cached_property
    def pairs(self) -> tuple[Ragged, Tensor]:
        """:meth:`distinct`, and the position of each pair's latest row."""
        width = int(self.values.max()) + 1 if len(self.values) else 1
        keys, order = (self.rows * width + self.values).sort(stable=True)
        last = keys.diff(append=keys[-1:] + 1) > 0
        ptr = offsets(last.long())[self.ptr]
        return Ragged(ptr, self.values[order[last]]), order[last]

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
        return Events.timed(ptr, values, times)

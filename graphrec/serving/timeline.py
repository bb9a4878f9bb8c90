"""Every user's history, with what it takes to add rows in time order."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from graphrec.data.interactions import Interactions
from graphrec.data.ragged import Ragged, offsets, spans
from graphrec.data.times import Times
from graphrec.data.vocabulary import Vocabulary


@dataclass(frozen=True, eq=False)
class Timeline:
    """Users and their item numbers in time order. Every user has at least one item.

    Attributes:
        times: The time of each of ``histories.values``, if all are known.
    """

    users: Vocabulary
    histories: Ragged
    times: Times | None

    @classmethod
    def from_log(cls, log: Interactions, items: Vocabulary) -> "Timeline":
        """The rows of ``log`` whose item is one of ``items``."""
        numbers = items.numbers(log.items)
        if (numbers < 0).any():
            log = log.take(numbers[log.item_numbers] >= 0)
            numbers = items.numbers(log.items)
        order = log.history_order()
        ptr = offsets(torch.from_numpy(np.bincount(log.user_numbers)))
        histories = Ragged(ptr, torch.from_numpy(numbers[log.item_numbers[order]]))
        return cls(log.users, histories, None if log._times is None else log._times.take(order))

    def of(self, users: Tensor) -> Ragged:
        """The histories of ``users``; an empty one for -1."""
        ptr = self.histories.ptr
        if len(users) == 1 and (user := int(users)) >= 0:
            first, last = ptr.numpy()[user : user + 2].tolist()
            return Ragged(
                torch.from_numpy(np.array([0, last - first])), self.histories.values[first:last]
            )
        own, places = spans(ptr[users], self.histories.lengths[users] * (users >= 0))
        return Ragged(own, self.histories.values[places])

    def merged(self, new: "Timeline") -> tuple["Timeline", Tensor]:
        """Both in one, and each user's number in this one, or -1 if their history has changed.

        A new row goes after the stored rows of the same time, and after all if times are missing.
        """
        users = self.users.union(new.users)
        kept, changed = (torch.from_numpy(users.numbers(part.users)) for part in (self, new))
        before = kept.new_zeros(len(users)).index_add_(0, kept, self.histories.lengths)
        ptr = offsets(before.index_add(0, changed, new.histories.lengths))

        # Each user's stored rows, then their new ones, as positions in the two laid end to end.
        _, old_places = spans(ptr[kept], self.histories.lengths)
        _, new_places = spans(ptr[changed] + before[changed], new.histories.lengths)
        order = np.empty(int(ptr[-1]), np.int64)
        order[torch.cat([old_places, new_places]).numpy()] = np.arange(len(order))

        times = None
        if self.times is not None and new.times is not None:
            times = self.times + new.times
            grown = Ragged(*spans(ptr[changed], ptr.diff()[changed]))
            rows = order[grown.values.numpy()]
            order[grown.values.numpy()] = rows[np.lexsort((times.values[rows], grown.rows.numpy()))]
            times = times.take(order)

        values = torch.cat([self.histories.values, new.histories.values])[torch.from_numpy(order)]
        origins = kept.new_full((len(users),), -1)
        origins[kept] = torch.arange(len(kept))
        origins[changed] = -1
        return Timeline(users, Ragged(ptr, values), times), origins

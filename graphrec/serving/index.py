"""Approximate search for the items with the largest dot products."""

import threading
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from graphrec import extras, ranking
from graphrec.data.feedback import Query
from graphrec.data.ragged import Ragged
from graphrec.models import Model
from graphrec.ranking import Ranking
from graphrec.serving import lists

_ITEMS_AT_ONCE = 32_768
_FLOATS_AT_ONCE = 2**22


@dataclass(frozen=True, eq=False)
class Index:
    """An `HNSW graph <https://arxiv.org/abs/1603.09320>`__ of the items, in 8-bit numbers.

    A search by dot product finds ``breadth`` candidates, which are then scored in float32.
    """

    graph: Any
    breadth: int
    # A usearch graph has one set of buffers for its searches.
    lock: Any = field(default_factory=threading.Lock)

    @classmethod
    def build(cls, items: Tensor, breadth: int) -> "Index":
        """Index ``items``, ``float32 [items, dim]``."""
        usearch = extras.require("usearch.index", "index")
        graph = usearch.Index(ndim=items.shape[1], metric="ip", dtype="i8")
        vectors = items.cpu().numpy()
        # One scale for all, but a few outliers are shrunk so that the rest keep their digits.
        limit = float(np.quantile(_largest(vectors), 0.999))
        for start in range(0, len(vectors), _ITEMS_AT_ONCE):
            points = _bytes(vectors[start : start + _ITEMS_AT_ONCE], limit)
            graph.add(start + np.arange(len(points)), points, threads=torch.get_num_threads())
        return cls(graph, breadth)

    @classmethod
    def from_tensor(cls, data: Tensor, breadth: int) -> "Index":
        """The inverse of :meth:`to_tensor`."""
        usearch = extras.require("usearch.index", "index")
        return cls(usearch.Index.restore(data.numpy().tobytes()), breadth)

    def to_tensor(self) -> Tensor:
        """The graph as ``uint8``."""
        with self.lock:
            return torch.frombuffer(bytearray(self.graph.save()), dtype=torch.uint8)

    def with_breadth(self, breadth: int) -> "Index":
        """The same graph, searched more widely or less."""
        return replace(self, breadth=breadth)

    @torch.no_grad()
    def rank(
        self, model: Model, query: Query, k: int, hidden: Ragged | None, allowed: Tensor | None
    ) -> Ranking:
        """Like the exact scorer, which takes over where filters leave too few candidates."""
        items, count = model.item_vectors(), max(self.breadth, 2 * k)
        if items is None or count >= len(items) or not len(query):
            return lists.ranked(model, query, k, hidden, allowed)
        step, parts = max(1, _FLOATS_AT_ONCE // (count * items.shape[1])), []
        for start in range(0, len(query), step):
            people = query.between(start, start + step)
            own = None if hidden is None else hidden.between(start, start + step)
            users = model.user_vectors(people.to(items.device))
            candidates, usable = self._candidates(users, count, own, allowed)
            vectors = items.index_select(0, candidates.flatten().to(items.device))
            scores = (vectors.view(len(users), count, -1) @ users[:, :, None])[..., 0].cpu()
            places, best = ranking.top_k(scores.masked_fill_(~usable, -torch.inf), k)
            found = Ranking(candidates.gather(1, places.clamp(min=0)), best)
            # The best k of few candidates reach into the far ones, where a search misses most.
            starved = (usable.sum(1) < max(k, count // 4)).nonzero()[:, 0]
            if len(starved):
                people = Query(people.users[starved], people.histories.select(starved))
                own = None if own is None else own.select(starved)
                exact = lists.ranked(model, people, k, own, allowed)
                found.items[starved], found.scores[starved] = exact
            parts.append(found)
        return Ranking(*(torch.cat(pieces) for pieces in zip(*parts, strict=True)))

    def _candidates(
        self, users: Tensor, count: int, hidden: Ragged | None, allowed: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """``[people, count]`` item numbers, sorted for the sake of ties, and which may be shown."""
        points = _bytes(users.cpu().numpy())
        with self.lock:
            threads = min(len(users), torch.get_num_threads())
            matches = self.graph.search(points, count, threads=threads)
        candidates = np.full((len(users), count), -1)
        for row, match in zip(candidates, [matches] if len(users) == 1 else matches, strict=True):
            row[: len(match.keys)] = match.keys
        candidates.sort()
        usable = candidates >= 0
        if allowed is not None:
            usable &= allowed.numpy()[candidates]
        if hidden is not None:
            width = len(self.graph)
            keys = candidates + width * np.arange(len(users))[:, None]
            usable &= ~np.isin(keys, (hidden.values + width * hidden.rows).numpy())
        return torch.from_numpy(candidates.clip(min=0)), torch.from_numpy(usable)


def _largest(vectors: np.ndarray) -> np.ndarray:
    return np.maximum(vectors.max(1), -vectors.min(1))


def _bytes(vectors: np.ndarray, limit: float = 0) -> np.ndarray:
    """``vectors`` as ``int8``, where 127 stands for ``limit``, or a vector's entry beyond that."""
    largest = _largest(vectors).clip(min=max(limit, 1e-30))
    return np.rint(vectors * (127 / largest[:, None])).astype(np.int8)

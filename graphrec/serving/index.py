"""Approximate search for the items with the largest dot products."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from graphrec import extras, forking, ranking
from graphrec.data.feedback import Query
from graphrec.data.ragged import Ragged
from graphrec.ops.selection import Ties
from graphrec.scoring import Ranking, Scorer
from graphrec.serving import lists

_ITEMS_AT_ONCE = 32_768
_FLOATS_AT_ONCE = 2**22


@dataclass(frozen=True, eq=False)
class Index:
    """An `HNSW graph <https://arxiv.org/abs/1603.09320>`__ of the items, in 8-bit numbers.

    A search by dot product finds ``breadth`` candidates, which are then scored in float32. Items
    that were added after training are not in the graph, and are always candidates.
    """

    graph: Any
    breadth: int
    # A usearch graph has one set of buffers for its searches.
    lock: Any = field(default_factory=forking.lock)

    @classmethod
    def build(cls, items: Tensor, breadth: int) -> "Index":
        """Index ``items``, ``float32 [items, dim]``."""
        usearch = extras.require("usearch.index", "index")
        # With usearch's 16 links a node, a wider search soon stops finding more.
        graph = usearch.Index(
            ndim=items.shape[1], metric="ip", dtype="i8", connectivity=32, expansion_add=200
        )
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

    def __reduce__(self) -> tuple[Any, ...]:
        return Index.from_tensor, (self.to_tensor(), self.breadth)

    def with_breadth(self, breadth: int) -> "Index":
        """The same graph, searched more widely or less."""
        return replace(self, breadth=breadth)

    @torch.no_grad()
    def rank(
        self,
        model: Scorer,
        query: Query,
        k: int,
        hidden: Ragged | None,
        allowed: Tensor | None,
        ties: Ties,
    ) -> Ranking:
        """Like the exact scorer, which takes over where filters leave too few candidates."""
        items, count = model.item_vectors(), max(self.breadth, 2 * k)
        if items is None or count >= len(items) or not len(query):
            return lists.ranked(model, query, k, hidden, allowed, ties)
        added = np.arange(len(self.graph), len(items))

        def few(people: Query, own: Ragged | None) -> Ranking:
            # NumPy does the small steps, where the cost of a call to torch would show.
            on_device = people if items.is_cpu else people.to(items.device)
            users = model.user_vectors(on_device).cpu().numpy()
            candidates, usable = self._candidates(users, count, own, allowed)
            enough = usable.sum(1) >= max(k, count // 4)
            if len(added):
                more, shown = _usable(np.tile(added, (len(users), 1)), own, allowed)
                candidates, usable = np.hstack([candidates, more]), np.hstack([usable, shown])
            order = np.arange(len(users))[:, None], ties.places.numpy()[candidates].argsort()
            candidates, usable = candidates[order], usable[order]
            numbers = torch.from_numpy(candidates.ravel()).to(items.device)
            vectors = items.index_select(0, numbers).cpu().numpy().reshape(*candidates.shape, -1)
            scores = np.where(usable, np.einsum("pcd,pd->pc", vectors, users), -np.inf)
            places, best = ranking.top_k(torch.from_numpy(scores), k)
            found = Ranking(torch.from_numpy(candidates[order[0], places.numpy()]), best)
            # The best k of few candidates reach into the far ones, where a search misses most.
            if len(starved := np.flatnonzero(~enough)):
                rows = torch.from_numpy(starved)
                own = None if own is None else own.select(rows)
                found.items[rows], found.scores[rows] = lists.ranked(
                    model, people.select(rows), k, own, allowed, ties
                )
            return found

        step = max(1, _FLOATS_AT_ONCE // ((count + len(added)) * items.shape[1]))
        if len(query) <= step:
            return few(query, hidden)
        pieces = [
            few(query.between(at, at + step), hidden and hidden.between(at, at + step))
            for at in range(0, len(query), step)
        ]
        return Ranking(*map(torch.cat, zip(*pieces, strict=True)))

    def _candidates(
        self, users: np.ndarray, count: int, hidden: Ragged | None, allowed: Tensor | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """``[people, count]`` item numbers, and which may be shown."""
        with self.lock:
            threads = min(len(users), torch.get_num_threads())
            matches = self.graph.search(_bytes(users), count, threads=threads)
        candidates = np.full((len(users), count), -1)
        for row, match in zip(candidates, [matches] if len(users) == 1 else matches, strict=True):
            row[: len(match.keys)] = match.keys
        candidates.sort()
        return _usable(candidates, hidden, allowed)


def _usable(
    candidates: np.ndarray, hidden: Ragged | None, allowed: Tensor | None
) -> tuple[np.ndarray, np.ndarray]:
    """Sorted rows of ``candidates`` with 0 for an empty place, and a mask of those to be shown."""
    usable = candidates >= 0
    if allowed is not None:
        usable &= allowed.numpy()[candidates]
    if hidden is not None:
        ptr, values = hidden.ptr.tolist(), hidden.values.numpy()
        for row, shown, start, stop in zip(candidates, usable, ptr, ptr[1:], strict=False):
            places = np.minimum(row.searchsorted(values[start:stop]), len(row) - 1)
            shown[places[row[places] == values[start:stop]]] = False
    return np.maximum(candidates, 0), usable


def _largest(vectors: np.ndarray) -> np.ndarray:
    return np.maximum(vectors.max(1), -vectors.min(1))


def _bytes(vectors: np.ndarray, limit: float = 0) -> np.ndarray:
    """``vectors`` as ``int8``, where 127 stands for ``limit``, or a vector's entry beyond that."""
    largest = np.maximum(_largest(vectors), max(limit, 1e-30))
    return np.rint(vectors * (127 / largest[:, None])).astype(np.int8)

"""The features of items or users as a matrix, and vectors that are made from them."""

import copy
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from graphrec import ops
from graphrec.data.features import Features
from graphrec.data.ragged import Ragged
from graphrec.models.sparse import Sparse, StoredSparse

#: The pairs of IDs from which a :class:`Telling` is estimated.
PAIRS = 20_000
#: Attributes that vary in this many dimensions tell nearly any two IDs apart.
FULL_DETAIL = 300


class FeatureMatrix(nn.Module):
    """:math:`X`, with a row for each ID: sparse terms, and then dense columns."""

    dense: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width, self.terms = width, StoredSparse(width)
        self.register_buffer("dense", torch.empty(0, 0))

    def store(self, features: Features) -> "FeatureMatrix":
        """Keep ``features``, on the device of this module."""
        device = self.dense.device
        self.terms.store(Sparse.from_scipy(features.terms, device))
        self.dense = torch.from_numpy(features.dense).to(device)
        return self

    def __len__(self) -> int:
        return len(self.dense)

    def times(self, table: Tensor, rows: Tensor | None = None, dropout: float = 0.0) -> Tensor:
        """``X[rows] @ table``, with ``dropout`` on the entries of :math:`X`."""
        terms, dense = self.terms.matrix, self.dense
        if rows is not None:
            terms, dense = terms.select(rows), dense[rows]
        kept = ops.dropout(terms.weight, dropout) if dropout else terms.weight
        product = Sparse(terms.graph, kept.to(table.dtype)) @ table
        if not dense.shape[1]:
            return product
        dense = ops.dropout(dense, dropout) if dropout else dense
        return product + ops.linear(dense.to(table.dtype), table[-dense.shape[1] :].T)

    def transposed_times(self, x: Tensor) -> Tensor:
        """``X.T @ x``."""
        product = self.terms.matrix.T @ x
        product[self.width - self.dense.shape[1] :] = self.dense.T @ x
        return product

    def columns(self, start: int, stop: int) -> Tensor:
        """Rows ``start`` to ``stop`` as the columns of a dense matrix."""
        columns = self.terms.matrix.columns(start, stop)
        columns[self.width - self.dense.shape[1] :] = self.dense[start:stop].T
        return columns


class Describer(nn.Module):
    """A trainable vector for each feature. An ID's vector is the sum of those of its features.

    Args:
        dropout: The share of an ID's features that each training step leaves out.
    """

    #: A digest of each feature's name, by which a warm start finds it again.
    keys: Tensor

    def __init__(self, width: int, dim: int, dropout: float) -> None:
        super().__init__()
        self.matrix, self.dropout = FeatureMatrix(width), dropout
        self.vectors = nn.Parameter(torch.zeros(width, dim))
        self.register_buffer("keys", torch.empty(0, dtype=torch.long))

    def store(self, features: Features) -> None:
        """Take the features of the IDs in training."""
        self.matrix.store(features)
        digests = pd.util.hash_array(features.names.to_numpy(object)).view("int64")
        self.keys = torch.tensor(digests, device=self.keys.device)

    def forward(self, rows: Tensor | None = None) -> Tensor:
        """The vectors of ``rows``, or of all."""
        return self.matrix.times(self.vectors, rows, self.dropout if self.training else 0.0)

    def keeping(self, rows: Tensor) -> "Describer":
        """That of these IDs, where -1 has no features. Terms that none of them has are wiped."""
        old, matrix = self.matrix, FeatureMatrix(self.matrix.width)
        matrix.terms.store(old.terms.matrix.select(rows))
        matrix.dense = old.dense[rows].masked_fill_(rows[:, None] < 0, 0)
        unused = torch.bincount(matrix.terms.col, minlength=matrix.width) == 0
        unused[matrix.width - matrix.dense.shape[1] :] = False
        kept = copy.copy(self)
        kept._modules, kept._buffers = {"matrix": matrix}, {"keys": self.keys * ~unused}
        kept._parameters = {"vectors": nn.Parameter(self.vectors.masked_fill(unused[:, None], 0))}
        return kept

    def inherit(self, old: "Describer | None") -> None:
        """Take over the vectors of the features that ``old`` had too."""
        if old is not None:
            keys, order = old.keys.to(self.keys.device).sort()
            places = torch.searchsorted(keys, self.keys).clamp(max=len(keys) - 1)
            known = keys[places] == self.keys
            self.vectors.data[known] = old.vectors.data.to(keys.device)[order[places[known]]]


class Telling(NamedTuple):
    """What attributes say, each from 0 to 1. Both are read from cosines between pairs of IDs.

    Attributes:
        taste: How much more alike two IDs of one group are than any two, in deviations of the
            cosine. It is 0 for noise, under 0.2 for films' genres, and 1 for cosmetics' titles.
        detail: How well they tell one ID from another. The cosine of random pairs varies as it
            does in about 20 dimensions for a few shelves and tags, and in 500 for titles.
    """

    taste: float = 0.0
    detail: float = 0.0

    @classmethod
    def of(cls, features: Features, groups: Ragged) -> "Telling":
        """For items, the ``groups`` are the users' histories."""
        ptr, members, owners = (
            x.numpy(force=True) for x in (groups.ptr, groups.values, groups.rows)
        )
        random = np.random.default_rng(0)
        first, anyone = random.integers(len(members), size=(2, PAIRS))
        fellow = random.integers(ptr[owners[first]], ptr[owners[first] + 1])
        ids = members[np.stack([first, fellow, anyone])]
        one, *others = ids[:, (ids[0] != ids[1]) & (ids[0] != ids[2])]
        if not len(one):
            return cls()
        near, far = (
            np.add(*((part[one] * part[other]).sum(1) for part in (features.terms, features.dense)))
            for other in others
        )
        taste = (near.mean() - far.mean()) / (far.std() + 1e-3)
        return cls(float(np.clip(taste, 0, 1)), 1 / max(FULL_DETAIL * float(far.var()), 1))

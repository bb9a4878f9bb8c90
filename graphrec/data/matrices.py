"""A log from a SciPy matrix of users and items, and back."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from graphrec.data import arrays
from graphrec.data.log import Log
from graphrec.data.vocabulary import Vocabulary

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix


def is_matrix(given: Any) -> bool:
    """Whether ``given`` is a sparse matrix or array."""
    from scipy.sparse import issparse

    return bool(issparse(given))


def to_frame(matrix: Any, users: Any, items: Any) -> pd.DataFrame:
    """``user``, ``item`` and ``weight`` for each cell that is not 0. Duplicates add up."""
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
        raise ValueError(
            f"a matrix needs two axes and real numbers, not the shape {matrix.shape} and "
            f"{matrix.dtype}: give it a row for each user and a column for each item"
        )
    # Small integers would overflow as duplicates add up. The copy leaves the caller's as it is.
    cells = matrix.astype(bool if matrix.dtype == bool else np.float64, copy=True).tocsr()
    cells.sum_duplicates()
    cells.eliminate_zeros()
    if np.isnan(cells.data).any():
        raise ValueError("the matrix holds NaN: store 0, or nothing, where there was no event")
    rows = np.arange(cells.shape[0]).repeat(np.diff(cells.indptr))
    named = {
        "user": _named(rows, users, "user", cells.shape[0]),
        "item": _named(cells.indices, items, "item", cells.shape[1]),
    }
    return pd.DataFrame(named | {"weight": cells.data.astype(float, copy=False)}, copy=False)


def are_telling(weights: pd.Series) -> bool:
    """Not if all are one positive number."""
    return bool(weights.min() < max(weights.max(), 0))


def _named(numbers: np.ndarray, ids: Any, role: str, count: int) -> Any:
    if isinstance(ids, str) and ids == role:
        return numbers
    axis = "rows" if role == "user" else "columns"
    if not pd.api.types.is_list_like(ids, allow_sets=False) or len(ids := _listed(ids)) != count:
        raise ValueError(f"{role}= must list an ID for each of the matrix's {count:,} {axis}")
    vocabulary, places = Vocabulary.encode(ids)
    if len(vocabulary) < count:
        odd = int((pd.Index(places).duplicated() | (places < 0)).argmax())
        raise ValueError(
            f"{role}= has a blank or repeated ID at position {odd}: give the {axis} distinct IDs"
        )
    return pd.Categorical.from_codes(places[numbers], vocabulary.ids)


def _listed(ids: Any) -> Any:
    if isinstance(ids, np.ndarray | pd.Index | pd.Series):
        return ids
    return ids.to_pylist() if hasattr(ids, "to_pylist") else list(ids)


def to_csr(log: Log, weighted: bool) -> "csr_matrix":
    """See :meth:`Interactions.to_csr`."""
    from scipy.sparse import csr_matrix

    shape = log.num_users, log.num_items
    if weighted:
        weights = np.ones(len(log)) if log.weights is None else log.weights
        totals = csr_matrix((weights, (log.user_numbers, log.item_numbers)), shape=shape)
        totals.eliminate_zeros()
        return totals.astype(np.float32)
    keys = arrays.distinct(log.pair_keys())
    ptr = keys.searchsorted(np.arange(log.num_users + 1) * log.num_items)
    items = np.empty(len(keys), dtype=np.int32)
    for block in arrays.blocks(len(keys)):  # NumPy vectorises // but not %
        items[block] = keys[block] - keys[block] // log.num_items * log.num_items
    return csr_matrix((np.ones(len(keys), dtype=np.float32), items, ptr), shape=shape)

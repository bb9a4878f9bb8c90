"""The k-core of a bipartite graph."""

from typing import TYPE_CHECKING

import numpy as np

from graphrec.data.arrays import group_blocks, spans

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix


def core_nodes(matrix: "csr_matrix", k: int) -> list[np.ndarray]:
    """Masks of the rows and of the columns that keep at least ``k`` entries among themselves."""
    matrix.data = np.ones(matrix.nnz, dtype=bool)  # less to move in the transposition
    sides = matrix, matrix.tocsc()
    degrees = [np.diff(side.indptr).astype(np.int64) for side in sides]
    left = [degree.copy() for degree in degrees]
    kept = [degree >= k for degree in degrees]
    leaving = [np.flatnonzero(~mask) for mask in kept]
    while any(map(len, leaving)):  # a round costs only the edges of the nodes that leave in it
        for side, other in ((0, 1), (1, 0)):
            starts, lengths = sides[side].indptr[leaving[side]], degrees[side][leaving[side]]
            falling = [leaving[other]]
            for nodes, _ in group_blocks(lengths):
                touched = sides[side].indices[spans(starts[nodes], lengths[nodes])]
                np.subtract.at(left[other], touched, 1)
                falling.append(
                    np.unique(touched[kept[other][touched] & (left[other][touched] < k)])
                )
                kept[other][falling[-1]] = False
            leaving[side], leaving[other] = leaving[side][:0], np.concatenate(falling)
    return kept

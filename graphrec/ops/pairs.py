"""Products of two matrices, at chosen entries only. They have no gradient."""

import torch
from torch import Tensor

from graphrec.data.ragged import Ragged
from graphrec.ops.backends import expect_shape, is_fused

_FLOATS_AT_ONCE = 2**24


def dots(left: Tensor, right: Tensor, at: Ragged) -> Tensor:
    """``left @ right.T`` in the columns that ``at`` lists for each row, flat."""
    expect_shape("left", left, len(at), right.shape[1])
    if left.is_cpu and is_fused(left) and is_fused(right):
        from graphrec.ops.cpu import pairs

        return pairs.dots(left, right, at)
    step = max(_FLOATS_AT_ONCE // left.shape[1], 1)
    pieces = zip(at.rows.split(step), at.values.split(step), strict=True)
    return torch.cat([(left[rows].float() * right[own].float()).sum(1) for rows, own in pieces])

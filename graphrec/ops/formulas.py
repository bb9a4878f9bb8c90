"""Every operation in plain torch: for any device and dtype, and differentiable twice."""

import torch
import torch.nn.functional as F
from torch import Tensor

from graphrec.ops.adjacency import Adjacency
from graphrec.ops.groups import Groups

#: :func:`unit` takes a row whose squared length is no more than this for a row of zeros.
MIN_SQUARE = 1e-24


def weighted_sum(graph: Adjacency, weight: Tensor, x: Tensor) -> Tensor:
    messages = weight[:, None] * x.index_select(0, graph.col)
    return messages.new_zeros(graph.num_rows, x.shape[1]).index_add(0, graph.row, messages)


def edge_score(graph: Adjacency, p: Tensor, q: Tensor, w: Tensor, slope: float) -> Tensor:
    return F.leaky_relu(p.index_select(0, graph.row) + q.index_select(0, graph.col), slope) @ w


def edge_dot(graph: Adjacency, p: Tensor, q: Tensor) -> Tensor:
    return (p.index_select(0, graph.row) * q.index_select(0, graph.col)).sum(1)


def row_softmax(graph: Adjacency, logits: Tensor) -> Tensor:
    floor = logits.new_full((graph.num_rows,), torch.finfo(logits.dtype).min)
    peak = floor.scatter_reduce(0, graph.row, logits.detach(), "amax")
    terms = (logits - peak[graph.row]).exp()
    total = torch.zeros_like(peak).index_add(0, graph.row, terms)
    return terms / total.masked_fill(total == 0, 1).index_select(0, graph.row)


def catalogue_logsumexp(
    queries: Tensor, items: Tensor, weights: Tensor, bias: Tensor | None = None
) -> Tensor:
    logits = F.linear(queries, items, None if bias is None else bias.detach())
    return (weights.detach() * logits.logsumexp(-1)).sum()


def grouped_softmax(
    logits: Tensor, exact: Tensor, groups: Groups, weights: Tensor, pulls: Tensor
) -> Tensor:
    """From the scores of the drawn items, ``[groups, draws, SIZE]``, and those of the own ones."""
    drawn, row = (logits - groups.log_q[..., None]).flatten(), groups.own.row
    drawn = drawn.index_fill(0, groups.doubles, -torch.inf).clamp(min=-1e30).view_as(logits)
    rest = drawn.logsumexp(1).flatten()[groups.slots]
    peak = rest.detach().scatter_reduce(0, row, exact.detach(), "amax")
    total = (rest - peak).exp().index_add(0, row, (exact - peak[row]).exp())
    return (weights * (peak + total.log())).sum() - (pulls * exact).sum()


def unit(x: Tensor) -> Tensor:
    # Unlike `norm`, this form has a finite second derivative at a row of zeros.
    square = x.square().sum(-1, keepdim=True)
    return x * square.masked_fill(square <= MIN_SQUARE, torch.inf).rsqrt()

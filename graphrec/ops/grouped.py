"""The softmax over a large catalogue, estimated from the items that groups of queries drew."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function

from graphrec.data.ragged import Ragged
from graphrec.ops.backends import Kernels, expect_shape, first_order, kernels
from graphrec.ops.groups import SIZE, Groups
from graphrec.ops.pairs import dots

#: Lower powers of e are lost in any sum, and would make products denormal, and so slow.
LEAST_EXPONENT = -40.0


def grouped_softmax(
    queries: Tensor, items: Tensor, groups: Groups, weights: Tensor, pulls: Tensor
) -> Tensor:
    r"""A weighted cross-entropy, with an unbiased estimate of each query's normaliser.

    .. math::
        \sum_b w_b \ln \Big(\sum_{j \in O_b} e^{s_{bj}}
            + \sum_{j \in D_b \setminus O_b} \frac{e^{s_{bj}}}{\pi_{bj}}\Big)
            - \sum_b \sum_{j \in O_b} p_{bj} s_{bj}, \qquad s_{bj} = q_b \cdot i_j

    :math:`O_b` are a query's own items, and its group drew :math:`D_b` with chances :math:`\pi`.

    Args:
        queries: ``[batch, dim]``.
        items: ``[items, dim]``.
        weights: :math:`w`, ``[batch]``. It gets no gradient.
        pulls: :math:`p`, for each edge of ``groups.own``. It gets no gradient.
    """
    expect_shape("queries", queries, groups.own.num_rows, items.shape[-1])
    expect_shape("items", items, groups.own.num_sources, items.shape[-1])
    expect_shape("weights", weights, len(queries))
    expect_shape("pulls", pulls, len(groups.own.col))
    weights, pulls = (x.detach().to(queries.dtype) for x in (weights, pulls))
    if len(queries) and (backend := kernels(queries, items)):
        return _Grouped.apply(queries, items, groups, weights, pulls, backend)
    logits = items[groups.items] @ _padded(queries, groups).mT - groups.log_q[..., None]
    logits = logits.flatten().index_fill(0, groups.doubles, -torch.inf).view_as(logits)
    rest = logits.clamp(min=-1e30).logsumexp(1).flatten()[groups.slots]
    exact = (queries[groups.own.row] * items[groups.own.col]).sum(1)
    return weights @ _normalisers(rest, exact, groups) - pulls @ exact


def _padded(rows: Tensor, groups: Groups) -> Tensor:
    """``[groups, SIZE, dim]``: each query's row in its slot, and zeros in the others."""
    room = rows.new_zeros(len(groups.items) * SIZE, rows.shape[1])
    return room.index_copy_(0, groups.slots, rows).view(-1, SIZE, rows.shape[1])


def _normalisers(rest: Tensor, exact: Tensor, groups: Groups) -> Tensor:
    """Each query's log-normaliser, from that of its draws and the logits of its own items."""
    row = groups.own.row
    peak = rest.detach().scatter_reduce(0, row, exact.detach(), "amax")
    return peak + (rest - peak).exp().index_add(0, row, (exact - peak[row]).exp()).log()


class _Grouped(Function):
    @staticmethod
    def forward(
        ctx: Any,
        queries: Tensor,
        items: Tensor,
        groups: Groups,
        weights: Tensor,
        pulls: Tensor,
        backend: Kernels,
    ) -> Tensor:
        own, items = groups.own, items.contiguous()
        logits = backend.group_logits(_padded(queries, groups), items, groups.items)
        logits.sub_(groups.log_q[..., None]).view(-1).index_fill_(0, groups.doubles, -torch.inf)
        peaks = logits.amax(1, keepdim=True).clamp_(min=-1e30)
        terms = logits.sub_(peaks).clamp_(min=LEAST_EXPONENT).exp_()
        peaks, totals = (x.flatten()[groups.slots] for x in (peaks, terms.sum(1)))
        exact = dots(queries, items, Ragged(own.ptr, own.col))
        normalisers = _normalisers(peaks + totals.log(), exact, groups)
        # The loss's slopes in the logits: `scales` times `terms` for draws, and `slopes` for edges.
        scales = weights * (peaks - normalisers).clamp_(min=LEAST_EXPONENT).exp_()
        shares = (exact - normalisers[own.row]).clamp_(min=LEAST_EXPONENT).exp_()
        slopes = shares.mul_(weights[own.row]).sub_(pulls)
        ctx.groups, ctx.backend = groups, backend
        ctx.save_for_backward(queries, items, terms, scales, slopes)
        return weights @ normalisers - pulls @ exact

    @staticmethod
    @first_order
    def backward(ctx: Any, grad: Tensor) -> Any:
        (queries, items, terms, scales, slopes), groups = ctx.saved_tensors, ctx.groups
        scales, slopes, backend = (grad * scales)[:, None], grad * slopes, ctx.backend
        means = backend.group_gather(terms, items, groups.items).flatten(0, 1)[groups.slots]
        grad_queries = backend.weighted_sum(groups.own, slopes, items).addcmul_(scales, means)
        by_item, order = groups.own.transposed
        grad_items = backend.weighted_sum(by_item, slopes[order], queries)
        backend.group_scatter(terms, _padded(scales * queries, groups), groups.items, grad_items)
        return grad_queries, grad_items, None, None, None, None

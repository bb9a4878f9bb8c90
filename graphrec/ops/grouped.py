"""The softmax over a large catalogue, estimated from the items that groups of queries drew."""

from typing import Any

from torch import Tensor
from torch.autograd import Function

from graphrec.ops import formulas
from graphrec.ops.backends import Kernels, expect_shape, first_order, kernels
from graphrec.ops.groups import Groups


def grouped_softmax(
    queries: Tensor, items: Tensor, groups: Groups, weights: Tensor, pulls: Tensor, scale: float = 1
) -> Tensor:
    r"""A weighted cross-entropy, with an unbiased estimate of each query's normaliser.

    .. math::
        \sum_b w_b \ln \Big(\sum_{j \in O_b} e^{s_{bj}}
            + \sum_{j \in D_b \setminus O_b} \frac{e^{s_{bj}}}{\pi_{bj}}\Big)
            - \sum_b \sum_{j \in O_b} p_{bj} s_{bj}, \qquad s_{bj} = \mathrm{scale}\; q_b \cdot i_j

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
        return _Grouped.apply(queries, items, backend, groups, weights, pulls, scale)
    queries, own = scale * queries, groups.own
    logits = items[groups.items] @ groups.padded(queries).mT
    exact = (queries[own.row] * items[own.col]).sum(1)
    return formulas.grouped_softmax(logits, exact, groups, weights, pulls)


class _Grouped(Function):
    @staticmethod
    def forward(ctx: Any, queries: Tensor, items: Tensor, backend: Kernels, *rest: Any) -> Tensor:
        loss, *slopes = backend.grouped_forward(queries, items, *rest)
        ctx.groups, ctx.backend = rest[0], backend
        ctx.save_for_backward(queries, *slopes)
        return loss

    @staticmethod
    @first_order
    def backward(ctx: Any, grad: Tensor) -> Any:
        queries, grad_queries, terms, slopes = ctx.saved_tensors
        by_item, order = ctx.groups.own.transposed
        grad_items = ctx.backend.weighted_sum(by_item, grad * slopes[order], queries)
        ctx.backend.group_scatter(terms, queries, ctx.groups, grad, grad_items)
        return grad * grad_queries, grad_items, None, None, None, None, None

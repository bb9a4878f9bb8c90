"""The operations on a graph. None holds a vector for each edge."""

from typing import Any

from torch import Tensor
from torch.autograd import Function

from graphrec.ops import formulas
from graphrec.ops.adjacency import Adjacency
from graphrec.ops.backends import Kernels, expect_shape, first_order, kernels


def weighted_sum(graph: Adjacency, weight: Tensor, x: Tensor) -> Tensor:
    r"""For each row, the weighted sum of its sources. Edges of weight 0 are skipped.

    .. math:: y_r = \sum_{e = (r, s)} \mathrm{weight}_e \, x_s

    Args:
        weight: ``[edges]``.
        x: ``[sources, dim]``.

    Returns:
        ``[rows, dim]``.
    """
    expect_shape("weight", weight, len(graph.col))
    expect_shape("x", x, graph.num_sources, x.shape[-1])
    if backend := kernels(weight, x):
        return _WeightedSum.apply(weight, x, graph, backend)
    return formulas.weighted_sum(graph, weight, x)


def edge_score(graph: Adjacency, p: Tensor, q: Tensor, w: Tensor, slope: float) -> Tensor:
    r"""For each edge, the output of a network with one hidden layer.

    .. math:: y_{(r, s)} = w \cdot \mathrm{LeakyReLU}(p_r + q_s)

    Args:
        p: ``[rows, hidden]``.
        q: ``[sources, hidden]``.
        w: ``[hidden]``.
        slope: The slope of LeakyReLU below 0.

    Returns:
        ``[edges]``.
    """
    expect_shape("w", w, w.numel())
    expect_shape("p", p, graph.num_rows, len(w))
    expect_shape("q", q, graph.num_sources, len(w))
    if backend := kernels(p, q, w):
        return _EdgeScore.apply(p, q, w, slope, graph, backend)
    return formulas.edge_score(graph, p, q, w, slope)


def edge_dot(graph: Adjacency, p: Tensor, q: Tensor) -> Tensor:
    r"""For each edge, the dot product of its two ends.

    .. math:: y_{(r, s)} = p_r \cdot q_s

    Args:
        p: ``[rows, dim]``.
        q: ``[sources, dim]``.

    Returns:
        ``[edges]``.
    """
    expect_shape("p", p, graph.num_rows, p.shape[-1])
    expect_shape("q", q, graph.num_sources, p.shape[-1])
    if backend := kernels(p, q):
        return _EdgeDot.apply(p, q, graph, backend)
    return formulas.edge_dot(graph, p, q)


def row_softmax(graph: Adjacency, logits: Tensor) -> Tensor:
    """The softmax of ``logits [edges]`` within each row.

    An edge whose logit is ``-inf`` gets 0, also if that leaves its row with no edge.
    """
    expect_shape("logits", logits, len(graph.col))
    if backend := kernels(logits):
        return _RowSoftmax.apply(logits, graph, backend)
    return formulas.row_softmax(graph, logits)


def _by_source(graph: Adjacency, weight: Tensor) -> Tensor:
    """Constant weights in the order of the transposed graph, kept while they stay the same."""
    _, order = graph.transposed
    if not weight.is_cpu:  # A recorded CUDA graph would go on reading the kept copy.
        return weight.index_select(0, order)
    state = weight.data_ptr(), weight.stride(), weight._version
    kept = graph.cache.get("weight by source")
    if kept is None or kept[0] != state:
        # Holding `weight` keeps any other tensor from taking its address.
        kept = graph.cache["weight by source"] = state, weight, weight.index_select(0, order)
    return kept[2]


class _WeightedSum(Function):
    @staticmethod
    def forward(ctx: Any, weight: Tensor, x: Tensor, graph: Adjacency, backend: Kernels) -> Tensor:
        ctx.graph, ctx.backend = graph, backend
        ctx.save_for_backward(weight, x if ctx.needs_input_grad[0] else None)
        return backend.weighted_sum(graph, weight, x)

    @staticmethod
    @first_order
    def backward(ctx: Any, grad: Tensor) -> Any:
        weight, x = ctx.saved_tensors
        if x is not None:
            return *ctx.backend.weighted_sum_backward(ctx.graph, weight, x, grad), None, None
        by_source, _ = ctx.graph.transposed
        grad_x = ctx.backend.weighted_sum(by_source, _by_source(ctx.graph, weight), grad)
        return None, grad_x, None, None


class _EdgeScore(Function):
    @staticmethod
    def forward(
        ctx: Any, p: Tensor, q: Tensor, w: Tensor, slope: float, graph: Adjacency, backend: Kernels
    ) -> Tensor:
        p, q = p.contiguous(), q.contiguous()
        ctx.slope, ctx.graph, ctx.backend = slope, graph, backend
        ctx.save_for_backward(p, q, w)
        return backend.edge_score(graph, p, q, w, slope)

    @staticmethod
    @first_order
    def backward(ctx: Any, grad: Tensor) -> Any:
        # LeakyReLU(p + q) is its own slope times p + q, so the two ends of an edge are alike.
        p, q, w = ctx.saved_tensors
        by_source, order = ctx.graph.transposed
        one_end = ctx.backend.edge_score_backward
        grad_p, w_by_p = one_end(ctx.graph, grad, p, q, w, ctx.slope)
        grad_q, w_by_q = one_end(by_source, grad.index_select(0, order), q, p, w, ctx.slope)
        return grad_p, grad_q, w_by_p + w_by_q, None, None, None


class _EdgeDot(Function):
    """It is the gradient of a weighted sum's weights, and its own gradients are weighted sums."""

    @staticmethod
    def forward(ctx: Any, p: Tensor, q: Tensor, graph: Adjacency, backend: Kernels) -> Tensor:
        ctx.graph, ctx.backend = graph, backend
        ctx.save_for_backward(p, q)
        return backend.weighted_sum_backward(graph, p.new_zeros(len(graph.col)), q, p)[0]

    @staticmethod
    @first_order
    def backward(ctx: Any, grad: Tensor) -> Any:
        (p, q), (by_source, order) = ctx.saved_tensors, ctx.graph.transposed
        grad_q = ctx.backend.weighted_sum(by_source, grad.index_select(0, order), p)
        return ctx.backend.weighted_sum(ctx.graph, grad, q), grad_q, None, None


class _RowSoftmax(Function):
    @staticmethod
    def forward(ctx: Any, logits: Tensor, graph: Adjacency, backend: Kernels) -> Tensor:
        shares = backend.row_softmax(graph, logits)
        ctx.graph, ctx.backend = graph, backend
        ctx.save_for_backward(shares)
        return shares

    @staticmethod
    @first_order
    def backward(ctx: Any, grad: Tensor) -> Any:
        return ctx.backend.row_softmax_backward(ctx.graph, *ctx.saved_tensors, grad), None, None

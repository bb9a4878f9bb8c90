"""Training losses, shared by graph and sequence models."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor

from graphrec import checks, ops


@dataclass(frozen=True)
class Loss(ABC):
    """A weighted sum over the rows of a batch, each a query that should prefer its positive."""

    #: Whether each row has a negative of its own. If not, all rows share the candidates.
    pairwise: ClassVar[bool]
    #: Whether scores are cosines rather than dot products. It is all that a subclass need say.
    cosine = False

    def embed(self, vectors: Tensor) -> Tensor:
        """``vectors`` in the form whose dot products are scores. Arguments come in this form."""
        return ops.unit(vectors) if self.cosine else vectors

    def fold_in_softmax(self) -> tuple[float, float]:
        """The τ and κ of the softmax under which a graph model's new users are fitted.

        They are the attributes ``temperature`` and ``kappa``, or else 1. That suits a pairwise
        loss, which makes scores log-odds.
        """
        return float(getattr(self, "temperature", 1)), float(getattr(self, "kappa", 1))

    def embed_form(self, like: Tensor) -> tuple[bool, float] | None:
        """:meth:`embed` as data that can be saved: whether it normalises, and the factor after.

        An ``embed`` of a subclass's own is tried on vectors of the width and device of ``like``,
        and has no form if it does anything else.
        """
        if getattr(self.embed, "__func__", None) is Loss.embed:
            return bool(self.cosine), 1.0
        directions = torch.randn(64, like.shape[1], generator=torch.Generator().manual_seed(0))
        vectors = (ops.unit(directions) * torch.logspace(-1.5, 3, 64)[:, None]).to(like.device)
        found = self.embed(vectors.clone())
        for cosine, plain in ((False, vectors), (True, ops.unit(vectors))):
            factor = float(found[-1].norm() / plain[-1].norm())
            if found.shape == plain.shape and found.allclose(factor * plain, rtol=1e-3, atol=1e-6):
                return cosine, 1.0 if abs(factor - 1) < 1e-6 else factor
        return None

    @abstractmethod
    def __call__(
        self,
        queries: Tensor,
        positives: Tensor,
        candidates: Tensor,
        weights: Tensor,
        log_q: Tensor | None = None,
    ) -> Tensor:
        """The loss of a batch.

        Args:
            queries: ``[batch, dim]``.
            positives: ``[batch, dim]``, each row's item, or the mean of its items.
            candidates: ``[batch, dim]`` negatives if pairwise, else ``[items, dim]``.
            weights: ``[batch]``. They sum to 1 over the batches of all workers.
            log_q: ``[items]``, for sampled candidates: the log of each one's expected count.
        """

    @property
    def is_softmax(self) -> bool:
        """Whether this is :class:`Softmax`'s formula, for which groups' draws are made."""
        return type(self).__call__ is Softmax.__call__

    def grouped(
        self, queries: Tensor, items: Tensor, groups: ops.Groups, weights: Tensor, shares: Tensor
    ) -> Tensor:
        """The loss of a batch in which each of the ``groups`` has candidates of its own.

        Args:
            shares: For each of a query's own items, its share of the query's positive.
        """
        positives = ops.weighted_sum(groups.own, shares.to(items.dtype), items)
        total = positives[:0].sum()
        candidates = items.index_select(0, groups.items.flatten()).unflatten(0, groups.items.shape)
        for members, drawn, log_q in zip(groups.members, candidates, groups.log_q, strict=True):
            rows, real = members[members >= 0], log_q.isfinite()
            total = total + self(
                queries[rows], positives[rows], drawn[real], weights[rows], log_q[real]
            )
        return total


@dataclass(frozen=True)
class PairwiseLoss(Loss):
    """A loss on the scores of one positive and one negative. Subclasses give :meth:`of_scores`."""

    pairwise: ClassVar[bool] = True

    @abstractmethod
    def of_scores(self, positive: Tensor, negative: Tensor) -> Tensor:
        """The loss of each row."""

    def __call__(
        self,
        queries: Tensor,
        positives: Tensor,
        candidates: Tensor,
        weights: Tensor,
        log_q: Tensor | None = None,
    ) -> Tensor:
        scores = (queries * positives).sum(-1), (queries * candidates).sum(-1)
        return (weights * self.of_scores(*scores)).sum()


@dataclass(frozen=True)
class BPR(PairwiseLoss):
    r"""Bayesian personalised ranking (`Rendle et al. <https://arxiv.org/abs/1205.2618>`__).

    .. math:: -\ln \sigma(s_{ui} - s_{uj})
    """

    def of_scores(self, positive: Tensor, negative: Tensor) -> Tensor:
        return F.softplus(negative - positive)


@dataclass(frozen=True)
class BCE(PairwiseLoss):
    r"""Binary cross-entropy with one negative, the loss of the published SASRec.

    .. math:: -\ln \sigma(s_{ui}) - \ln(1 - \sigma(s_{uj}))
    """

    def of_scores(self, positive: Tensor, negative: Tensor) -> Tensor:
        return F.softplus(-positive) + F.softplus(negative)


@dataclass(frozen=True)
class Softmax(Loss):
    r"""Softmax over the catalogue, with the weight of `BSL <https://arxiv.org/abs/2312.12882>`__.

    .. math:: \kappa \ln \sum_j \exp(s_{uj} / \tau) - s_{ui} / \tau

    Args:
        temperature: :math:`\tau`.
        kappa: :math:`\kappa`. With 1 this is cross-entropy; above 1, the loss can be negative.
        cosine: Whether scores are cosines rather than dot products.
    """

    pairwise: ClassVar[bool] = False

    temperature: float = 0.1
    kappa: float = 1.0
    cosine: bool = True

    def __post_init__(self) -> None:
        checks.positive("temperature", self.temperature)
        checks.positive("kappa", self.kappa)

    def __call__(
        self,
        queries: Tensor,
        positives: Tensor,
        candidates: Tensor,
        weights: Tensor,
        log_q: Tensor | None = None,
    ) -> Tensor:
        queries = queries / self.temperature
        bias = None if log_q is None else -log_q
        normaliser = ops.catalogue_logsumexp(queries, candidates, weights, bias)
        return self.kappa * normaliser - (weights * (queries * positives).sum(-1)).sum()

    def grouped(
        self, queries: Tensor, items: Tensor, groups: ops.Groups, weights: Tensor, shares: Tensor
    ) -> Tensor:
        if not self.is_softmax:
            return super().grouped(queries, items, groups, weights, shares)
        terms = self.kappa * weights, weights[groups.own.row] * shares
        return ops.grouped_softmax(queries, items, groups, *terms, 1 / self.temperature)


@dataclass(frozen=True)
class CrossEntropy(Softmax):
    """Plain cross-entropy over the catalogue: :class:`Softmax` on dot products."""

    temperature: float = 1.0
    cosine: bool = False


def resolve(loss: "str | Loss", softmax: Softmax) -> Loss:
    """The loss that a name stands for; ``"softmax"`` is the model's own ``softmax``."""
    if isinstance(loss, Loss):
        return loss
    named = {"softmax": softmax, "bpr": BPR(), "bce": BCE(), "cross-entropy": CrossEntropy()}
    if not isinstance(loss, str) or loss.lower() not in named:
        raise ValueError(
            f"unknown loss {loss!r}: use one of {', '.join(map(repr, named))}, "
            "or an object from graphrec.losses"
        )
    return named[loss.lower()]

"""The attentive multi-task GCN."""

from collections.abc import Sequence
from typing import Any, Self

import torch
from torch import Tensor, nn

from graphrec import checks, ops
from graphrec import nn as gnn
from graphrec.data.clock import Duration
from graphrec.data.feedback import Feedback, Sizes
from graphrec.data.ragged import Ragged
from graphrec.models.added import Added
from graphrec.models.base import Rest
from graphrec.models.features import Describer, Telling
from graphrec.models.graph.dormant import Dormant
from graphrec.models.graph.model import START_LENGTH, GraphModel
from graphrec.models.objective import Recipe
from graphrec.nn import Block

ROLES = "user", "item"
#: The share of a node's features that a training step leaves out.
FEATURE_DROPOUT = 0.4
#: For attributes of full trust and detail: the weight of their task, beside 1 for all the others,
#: and what they count beside level 0 in the vectors that are served.
ALONE, SERVED = 4.0, 2.0
#: The half-lives at which attention reads an edge's age, as shares of the age of the oldest row.
AGES = (1 / 100, 1 / 20, 1 / 4)
#: Edge features are this large, so that their few weights get far enough in a short schedule.
EDGE_SCALE = 10.0


class AttentiveGCN(GraphModel):
    r"""The attentive multi-task GCN of `Shao, Fu and Cheng <https://arxiv.org/abs/2401.10316>`__.

    Each :class:`~graphrec.nn.AttentiveConv` pulls a node towards its neighbours, which models a
    stronger preference, and every level must rank well by itself. For the paper's own model, pass
    ``residual=False`` here and ``loss="bpr"`` to ``fit``.

    Attention also reads each edge's kinds of event, weight and age. A node's attributes :math:`X`
    add to its row of the table, and in one more task an item is its attributes alone:

    .. math:: x^0 = e + 0.3\, t\, a, \qquad a = \operatorname{unit}(X V)

    The trust :math:`t` goes from 0 to 1 with how much more alike one user's items are than any two.
    The extra task is weighed by that, and by how well the attributes tell items apart: a shelf
    alone cannot rank the items on it. So attributes that say little do no harm.

    Args:
        tasks: The number of levels, K. With 1 this is matrix factorisation.
        attention_dim: The width of the attention's hidden layer.
        task_weights: ``"equal"``, ``"learned"``, or one number for each task.
        dropout: On the table, as in :class:`GraphModel`.
        edge_dropout: The share of edges left out of each training step.
        residual: Whether each layer adds its input to its output, which is more accurate.
        half_life: As in :class:`GraphModel`.
        attributes: Whether to learn from the log's attributes.
    """

    l2 = 0.25

    #: In the attributes of users, and of items.
    trust: Tensor
    #: How well those tell one from another.
    detail: Tensor

    def __init__(
        self,
        dim: int = 256,
        tasks: int = 2,
        attention_dim: int = 64,
        task_weights: str | Sequence[float] = "equal",
        dropout: float | None = None,
        edge_dropout: float = 0.0,
        residual: bool = True,
        half_life: Duration | None = None,
        attributes: bool = True,
    ) -> None:
        self.tasks = checks.whole("tasks", tasks)
        self.attention_dim, self.edge_dim = checks.whole("attention_dim", attention_dim), 0
        self.edge_dropout = checks.within("edge_dropout", edge_dropout, 0, 1)
        self.residual, self.attributes = residual, bool(attributes)
        super().__init__(
            Dormant(self.tasks - 1), dim, True, task_weights, dropout, half_life=half_life
        )

    def conv(self, dim: int) -> nn.Module:
        how = self.attention_dim, self.edge_dropout, self.residual, self.edge_dim
        return gnn.AttentiveConv(dim, dim, *how)

    def build(self, sizes: Sizes) -> None:
        self.describers: Any = nn.ModuleDict()
        super().build(sizes)
        self.kinds = sizes.kinds
        self.edge_dim = len(sizes.kinds) + sizes.weighted + len(AGES) * sizes.dated
        for conv in () if isinstance(self._layers, Dormant) else self._layers:
            conv.read_edges(self.edge_dim)
        for role, width in zip(ROLES, (sizes.user_features, sizes.item_features), strict=True):
            if width and self.attributes:
                self.describers[role] = Describer(width, self.dim, FEATURE_DROPOUT)
        for name in ("trust", "detail"):
            self.register_buffer(name, torch.zeros(len(ROLES)) if self.describers else None)

    @property
    def replayable(self) -> bool:
        return super().replayable and not self.describers

    @property
    def brisk(self) -> bool:
        return self.residual or super().brisk

    def edge_attr(self, data: Feedback) -> Tensor | None:
        events, sizes = data.histories, data.sizes
        columns = [events.by_kind(len(sizes.kinds)).sign()]
        if sizes.weighted:
            columns.append(data.strengths(None).log()[:, None])
        if sizes.dated:
            span = max(float(events.ages.max()), 1.0)
            columns += [events.decay(share * span)[events.pairs[1], None] for share in AGES]
        attr = torch.cat(columns, 1)
        return EDGE_SCALE * attr if attr.shape[1] and self.convs else None

    def first_levels(self, rows: Tensor | None, sparse: bool) -> list[Tensor]:
        (x,) = super().first_levels(rows, sparse)
        if not self.describers:
            return [x]
        is_item = None if rows is None else rows >= self.num_users
        own: list[Tensor | None]
        if rows is None or is_item is None:
            parts, own = list(x.tensor_split([self.num_users])), [None, None]
        else:
            parts, own = [x[~is_item], x[is_item]], [rows[~is_item], rows[is_item] - self.num_users]
        said = {}
        for side, role in enumerate(ROLES):
            if role in self.describers:
                said[role] = ops.unit(self.describers[role](own[side]))
                parts[side] = parts[side].addcmul(said[role], START_LENGTH * self.trust[side])
        forms = [torch.cat(parts)]
        if "item" in said:  # One with no attributes stays as it is.
            known = said["item"].detach().any(1, keepdim=True)
            forms.append(torch.cat([parts[0], said["item"].where(known, parts[1])]))
        if is_item is None:
            return forms
        order = is_item.argsort(stable=True).argsort()
        return [form.index_select(0, order) for form in forms]

    def joint_loss(self, losses: Tensor, share: Tensor) -> Tensor:
        own, alone = losses.tensor_split([self.tasks])
        loss = super().joint_loss(own, share)
        return loss + ALONE * self.trust[1] * self._reliance * alone[0] if len(alone) else loss

    @property
    def _reliance(self) -> Tensor:
        return self.trust[1] * self.detail[1]

    def served(self, tasks: list[Tensor]) -> list[Tensor]:
        """The task of the attributes has the users of level 0, so it needs no width of its own."""
        first, *rest = tasks[: self.tasks]
        for alone in tasks[self.tasks :]:
            direction = ops.unit(ops.unit(first) + SERVED * self._reliance * ops.unit(alone))
            first = direction * first.norm(dim=1, keepdim=True)
        return [first, *rest]

    def described(self, added: Added, task: int) -> Tensor | None:
        if task or "item" not in self.describers:
            return None
        return ops.unit(added.features.times(self.describers["item"].vectors))

    def start(self, data: Feedback, recipe: Recipe | None) -> None:
        super().start(data, recipe)
        for role, describer in self.describers.items():
            describer.store(features := data.catalogue.features(role))
            groups, side = data.seen, ROLES.index(role)
            if role == "user":
                groups = Ragged.from_pairs(groups.values, groups.rows, data.num_items)
            self.trust[side], self.detail[side] = Telling.of(features, groups)
        self._start_describers()

    def _start_describers(self) -> None:
        """A feature starts in the direction of the nodes that have it."""
        users, items = self.table.data.tensor_split([self.num_users])
        for role, describer in self.describers.items():
            sums = describer.matrix.transposed_times(items if role == "item" else users)
            describer.vectors.data = START_LENGTH * ops.unit(sums)

    def inherit(self, old: Self, users: Tensor, items: Tensor) -> None:
        super().inherit(old, users, items)
        self._start_describers()
        for role, describer in self.describers.items():
            describer.inherit(dict(old.describers).get(role))
        for ours, theirs in zip(self.convs, old.convs, strict=True):
            assert isinstance(ours, gnn.AttentiveConv) and isinstance(theirs, gnn.AttentiveConv)
            if ours.edge is None or theirs.edge is None:
                continue
            if list(self.kinds) == list(old.kinds) and len(ours.edge) == len(theirs.edge):
                ours.edge.data.copy_(theirs.edge)

    def keeping(self, rest: Rest) -> Self:
        kept = super().keeping(rest)
        rows = {"user": self.trained_as[rest.users], "item": rest.items}
        described = self.describers.items()
        kept.describers = nn.ModuleDict({role: x.keeping(rows[role]) for role, x in described})
        return kept

    def inheritable(self) -> dict[str, nn.Parameter]:
        named = super().inheritable().items()
        return {n: x for n, x in named if not (n.startswith("describers.") or n.endswith(".edge"))}

    def tables(self) -> list[nn.Parameter]:
        return [*super().tables(), *self.describers.parameters()]

    def shares(self, user: int, own: Tensor) -> Tensor:
        """Above level 0, an item counts as much as the first layer attends to it."""
        shares = super().shares(user, own)
        if self.tasks > 1 and int(own.max()) + self.num_users < len(self.table):  # none is added
            items = self.first_levels(own + self.num_users, False)[0]
            row = int(self.trained_as[user]) if user >= 0 else -1
            x = torch.cat([items, (self.table[row] if row >= 0 else items.mean(0)).unsqueeze(0)])
            sources = torch.arange(len(own), device=own.device)
            star = Block.from_edges(sources, torch.full_like(sources, len(own)), len(x))
            block = star.select(own.new_tensor([len(own)]))
            conv = self.convs[0]
            assert isinstance(conv, gnn.AttentiveConv)
            shares[1:] = conv.attention(x, block, x.new_zeros(len(own)))
        return shares

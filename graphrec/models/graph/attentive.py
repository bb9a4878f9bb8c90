"""The attentive multi-task GCN."""

from collections.abc import Sequence
from typing import Any, Self

import torch
from torch import Tensor, nn

from graphrec import checks, ops
from graphrec.data.clock import Duration
from graphrec.data.feedback import Feedback, Sizes
from graphrec.models.added import Added
from graphrec.models.features import Describer
from graphrec.models.graph.model import START_LENGTH, GraphModel
from graphrec.models.objective import Recipe
from graphrec.nn import AttentiveConv, Block

#: The share of a node's features that a training step leaves out.
FEATURE_DROPOUT = 0.2
#: What an item's attributes count beside its level 0 in the vectors that are served.
SERVED = 0.5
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

    .. math:: x^0 = e + 0.3\, a, \qquad a = \operatorname{unit}(X V)

    Args:
        tasks: The number of levels, K. With 1 this is matrix factorisation.
        attention_dim: The width of the attention's hidden layer.
        task_weights: ``"equal"``, ``"learned"``, or one number for each task.
        dropout: On the table.
        edge_dropout: The share of edges left out of each training step.
        residual: Whether each layer adds its input to its output, which is more accurate.
        half_life: As in :class:`GraphModel`.
        attributes: Whether to learn from the log's attributes.
    """

    l2 = 0.25

    def __init__(
        self,
        dim: int = 256,
        tasks: int = 2,
        attention_dim: int = 64,
        task_weights: str | Sequence[float] = "equal",
        dropout: float = 0.1,
        edge_dropout: float = 0.0,
        residual: bool = True,
        half_life: Duration | None = None,
        attributes: bool = True,
    ) -> None:
        dim, tasks = checks.whole("dim", dim), checks.whole("tasks", tasks)
        attention_dim = checks.whole("attention_dim", attention_dim)
        layer = dim, dim, attention_dim, edge_dropout, residual
        convs = (AttentiveConv(*layer) for _ in range(tasks - 1))
        super().__init__(convs, dim, True, task_weights, dropout, half_life=half_life)
        self.tasks, self.attention_dim = tasks, attention_dim
        self.edge_dropout = checks.within("edge_dropout", edge_dropout, 0, 1)
        self.residual, self.attributes = residual, bool(attributes)

    def build(self, sizes: Sizes) -> None:
        self.describers: Any = nn.ModuleDict()
        super().build(sizes)
        self.kinds = sizes.kinds
        for conv in self.convs:
            conv.read_edges(len(sizes.kinds) + sizes.weighted + len(AGES) * sizes.dated)
        for role, width in (("user", sizes.user_features), ("item", sizes.item_features)):
            if width and self.attributes:
                self.describers[role] = Describer(width, self.dim, FEATURE_DROPOUT)

    @property
    def replayable(self) -> bool:
        return super().replayable and not self.describers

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
        (x,), alone = super().first_levels(rows, sparse), []
        for role, describer in self.describers.items():
            first = self.num_users if role == "item" else 0
            places = own = torch.arange(first, first + len(describer.matrix), device=x.device)
            if rows is not None:
                places = ((rows >= first) & (rows < first + len(own))).nonzero()[:, 0]
            said = ops.unit(describer(None if rows is None else rows[places] - first))
            x = x.index_add(0, places, said, alpha=START_LENGTH)
            if role == "item":  # One with no attributes stays as it is.
                known = said.detach().any(1, keepdim=True)
                alone = [x.index_copy(0, places, said.where(known, x.index_select(0, places)))]
        return [x, *alone]

    def joint_loss(self, losses: Tensor, share: Tensor) -> Tensor:
        own, alone = losses.tensor_split([self.tasks])
        return super().joint_loss(own, share) + alone.sum() / self.tasks

    def served(self, tasks: list[Tensor]) -> list[Tensor]:
        """The task of the attributes has the users of level 0, so it needs no width of its own."""
        first, *rest = tasks[: self.tasks]
        for alone in tasks[self.tasks :]:
            direction = ops.unit(ops.unit(first) + SERVED * ops.unit(alone))
            first = direction * first.norm(dim=1, keepdim=True)
        return [first, *rest]

    def described(self, added: Added, task: int) -> Tensor | None:
        if task or "item" not in self.describers:
            return None
        return ops.unit(added.features.times(self.describers["item"].vectors))

    def start(self, data: Feedback, recipe: Recipe | None) -> None:
        super().start(data, recipe)
        for role, describer in self.describers.items():
            describer.store(data.catalogue.features(role))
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
            both = ours.edge is not None and theirs.edge is not None
            if both and list(self.kinds) == list(old.kinds) and len(ours.edge) == len(theirs.edge):
                ours.edge.data.copy_(theirs.edge)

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
            assert isinstance(conv, AttentiveConv)
            shares[1:] = conv.attention(x, block, x.new_zeros(len(own)))
        return shares

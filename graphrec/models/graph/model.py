"""A table of vectors and any stack of graph layers."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from graphrec import checks, losses, ops
from graphrec import nn as gnn
from graphrec.data.clock import Duration, half_life_of
from graphrec.data.feedback import Feedback, Sizes
from graphrec.models.base import Rest, Space
from graphrec.models.cost import Cost, Speed
from graphrec.models.graph import objectives, pairs, recipes
from graphrec.models.graph.dormant import Dormant, is_sleeping
from graphrec.models.graph.views import View
from graphrec.models.objective import Objective, Recipe
from graphrec.models.spectral import singular_vectors
from graphrec.models.vectors import VectorModel
from graphrec.nn import Block, TaskWeights
from graphrec.randomness import rewinding

#: The length of a row of the table when it starts from singular vectors.
START_LENGTH = 0.3
#: The iterations of those singular vectors. More make a better start, but no better end.
START_ITERATIONS = 2
#: The default dropout, and the most epochs of a softmax that end too soon to gain from it.
DROPOUT, SHORT_RUN = 0.1, 40


class GraphModel(VectorModel):
    r"""Level 0 is a trainable table, and each layer makes one more level from the one before.

    The score is the dot product of the concatenated levels. With ``multi_task`` every level must
    also rank well by itself (`Shao, Fu and Cheng <https://arxiv.org/abs/2401.10316>`__):

    .. math:: L = \sum_k w_k L(x^k), \qquad s_{ui} = K \sum_k w_k\, x^k_u \cdot x^k_i

    Args:
        convs: Any PyG layers, called as ``conv(x, edge_index)`` on the undirected user–item graph.
            A ``HeteroConv`` or a result of ``to_hetero`` is called as ``conv(x_dict,
            edge_index_dict)`` on ``ToUndirected()(log.to_hetero())``, whose attribute nodes have a
            table too. ``fit`` trains copies, whose parameters it resets.
        dim: The width of the table, which the first layer reads.
        multi_task: Whether each level has a loss of its own.
        task_weights: ``"equal"``, ``"learned"``, or one number for each level.
        dropout: On the table. By default 0.1, and none in a softmax of at most 40 epochs.
        half_life: The age at which a pair counts half in the loss, and in a new user's history.
    """

    default_loss: ClassVar[str] = "softmax"
    #: The weight decay under a pairwise loss, times the number of edges.
    l2: ClassVar[float] = 0.1
    #: Under a pairwise loss, the L2 on the three vectors that each pair is scored with.
    output_l2: ClassVar[float] = 0.0
    #: The layers' learning rate as a share of the table's, whose rows are updated far less often.
    layer_lr: ClassVar[float] = 0.3
    #: The length of rows that start from singular vectors under a pairwise loss; 0 for Xavier.
    pairwise_start: ClassVar[float] = 0.0

    #: A row for each attribute node, for heterogeneous layers.
    attribute_table: nn.Parameter | None

    def __init__(
        self,
        convs: Iterable[nn.Module],
        dim: int = 64,
        multi_task: bool = False,
        task_weights: str | Sequence[float] = "equal",
        dropout: float | None = None,
        half_life: Duration | None = None,
    ) -> None:
        super().__init__()
        self.half_life = half_life_of(half_life)
        self.dim, self.multi_task = checks.whole("dim", dim), bool(multi_task)
        with rewinding():
            layers = convs if isinstance(convs, Dormant) else nn.ModuleList(convs)
        self._modules["convs"] = layers
        count = len(layers if is_sleeping() else self.convs)
        self.dropout = None if dropout is None else checks.within("dropout", dropout, 0, 1)
        self._dropped = DROPOUT if self.dropout is None else self.dropout
        self.weighting = TaskWeights(count + 1 if multi_task else 1, task_weights)
        self.task_weights = (
            task_weights if isinstance(task_weights, str) else list(map(float, task_weights))
        )
        if not multi_task and self.task_weights != "equal":
            raise ValueError("task_weights needs multi_task=True")

    def conv(self, dim: int) -> nn.Module:
        """One layer, for a subclass that makes its own."""
        raise NotImplementedError(f"{type(self).__name__} must define conv")

    @property
    def convs(self) -> nn.ModuleList:
        """The layers. Those of a loaded model are made on first use."""
        # `start` resets the layers, so making them need not move the caller's random state.
        if isinstance(held := self._layers, Dormant):
            with rewinding():
                convs = nn.ModuleList(self.conv(self.dim) for _ in held)
            if state := held.state_dict():
                convs.load_state_dict(state, assign=True)
            self._modules["convs"] = convs.train(self.training)
        return self._layers

    @property
    def _layers(self) -> Any:
        return self._modules["convs"]

    @property
    def fused(self) -> bool:
        """Whether every layer runs on graphrec's kernels."""
        return all(isinstance(conv, gnn.Conv) for conv in self.convs)

    @property
    def is_typed(self) -> bool:
        """Whether any layer is heterogeneous."""
        from graphrec.models.graph import typed

        return any(map(typed.is_typed, self.convs))

    @property
    def replayable(self) -> bool:
        """Whether a step can be recorded as a CUDA graph."""
        return self.fused

    @property
    def brisk(self) -> bool:
        """Whether every level starts near the table, so that a few steps are enough."""
        return not len(self._layers)

    def neighbourhoods(self, graph: Block) -> Block:
        """What the layers read, given the user–item graph."""
        return graph

    def typed_edges(self, data: Feedback) -> dict[tuple[str, str, str], Tensor] | None:
        """The whole graph as heterogeneous layers read it, if there are any."""
        from graphrec.models.graph import typed

        return typed.edges_of(data.to_hetero()) if self.is_typed else None

    def edge_attr(self, data: Feedback) -> Tensor | None:
        """The features of each pair of ``data``, if the layers read any."""
        return None

    def first_levels(self, rows: Tensor | None, sparse: bool) -> list[Tensor]:
        """Level 0 of the nodes ``rows``, or of all; and any other forms of it that have a task."""
        x = self.table if rows is None else F.embedding(rows, self.table, sparse=sparse)
        return [ops.dropout(x, self._dropped, self.training)]

    def forward(self, view: View, sparse: bool = False) -> list[Tensor]:
        """Every level of the nodes that ``view`` leads to; ``sparse`` is the table's gradient."""
        from graphrec.models.graph import typed

        x, *others = self.first_levels(view.inputs, sparse)
        levels = [x]
        nodes: dict[str, Tensor] = {}
        if self.attribute_table is not None:
            nodes["attribute"] = self.attribute_table
        for conv, block in zip(self.convs, view.blocks, strict=True):
            if isinstance(conv, gnn.Conv):
                x = conv(x, block)
            elif view.typed is not None and typed.is_typed(conv):
                users = self.num_users if view.inputs is None else len(x) // 2
                nodes = typed.convolve(
                    conv, nodes | {"user": x[:users], "item": x[users:]}, view.typed
                )
                x = block.at_targets(torch.cat([nodes["user"], nodes["item"]]))
            else:
                x = block.at_targets(conv(x, block.edge_index))
            levels.append(x)
        if view.outputs is None:
            return levels + others
        places = [view.outputs]
        for block in reversed(view.blocks):
            places.insert(0, places[0] if block.targets is None else block.targets[places[0]])
        *lower, (top, rows) = zip(levels, places, strict=True)
        pick = ops.some_rows if self.fused else lambda x, rows: x.index_select(0, rows)
        others = [other.index_select(0, places[0]) for other in others]
        return [*(pick(*pair) for pair in lower), top.index_select(0, rows), *others]

    def readout(self, levels: list[Tensor]) -> Tensor:
        """The one vector a node that a single-task model scores with."""
        return torch.cat(levels, dim=1)

    def task_vectors(self, levels: list[Tensor]) -> list[Tensor]:
        """The vectors that each have a loss."""
        return levels if self.multi_task else [self.readout(levels)]

    def joint_loss(self, losses: Tensor, share: Tensor) -> Tensor:
        """From the tasks' losses, which cover this ``share`` of a batch."""
        return self.weighting(losses, share)

    def served(self, tasks: list[Tensor]) -> list[Tensor]:
        """The vectors that are scored with, one for each of the task weights."""
        return tasks

    def build(self, sizes: Sizes) -> None:
        super().build(sizes)
        self.num_users = sizes.num_users
        # Left unwritten it takes no memory, until `start` fills it or `restore` replaces it.
        self.table = nn.Parameter(torch.empty(sizes.num_users + sizes.num_items, self.dim))
        self.attribute_table = None
        if len(self._layers) and not isinstance(self._layers, Dormant):
            self._try_layers(sizes)

    def _try_layers(self, sizes: Sizes) -> None:
        from graphrec.models.graph import typed

        nn.init.zeros_(self.table)
        edges = None
        if self.is_typed:
            edges = typed.smallest(sizes)
            typed.require_types(self.convs, edges)
            if sizes.item_features or sizes.user_features:
                self.attribute_table = nn.Parameter(
                    torch.zeros(sizes.num_attributes or 1, self.dim)
                )
        # One pass over a single edge gives lazy layers their shapes, and finds widths that clash.
        edge = Block.from_edges(torch.tensor([0, 1]), torch.tensor([1, 0]), 2)
        try:
            with torch.no_grad(), ops.plain():
                self.cpu().eval()(View([edge] * len(self.convs), torch.tensor([0, 1]), None, edges))
        except (RuntimeError, ValueError, AttributeError) as error:
            types = f", or the edge types {list(edges)}" if edges else ""
            raise ValueError(
                f"the layers do not fit a table of dim={self.dim}, or one another{types}: {error}"
            ) from error

    def restore(self, state: dict[str, Tensor]) -> None:
        if isinstance(self._layers, Dormant):
            own = (name for name in state if name.startswith("convs."))
            self._layers.hold({name.removeprefix("convs."): state[name] for name in own})
        super().restore(state)

    def start(self, data: Feedback, recipe: Recipe | None) -> None:
        for module in reversed(list(self.modules())):
            if reset := getattr(module, "reset_parameters", None):
                reset()
        if self.dropout is None and recipe is not None:
            self._dropped = DROPOUT * (recipe.loss.pairwise or recipe.epochs > SHORT_RUN)
        nn.init.xavier_uniform_(self.table)
        if self.attribute_table is not None:
            nn.init.normal_(self.attribute_table, std=START_LENGTH / self.dim**0.5)
        length = self.pairwise_start if recipe is None or recipe.loss.pairwise else START_LENGTH
        if length:
            # Training gets as far in a hundred steps from here as in several hundred from noise.
            how = self.dim, START_ITERATIONS, data.histories.strengths
            users, values, items = singular_vectors(data, *how)
            table = self.table.data
            table *= 0.1 * length / table.norm(dim=1, keepdim=True)
            for rows, own in zip(table.tensor_split([len(users)]), (users, items), strict=True):
                rows[:, : len(values)].add_(ops.unit(own.mul_(values)), alpha=length)

    def inherit(self, old: Self, users: Tensor, items: Tensor) -> None:
        theirs, ours = old.inheritable(), self.inheritable()
        shapes = [{name: x.shape for name, x in weights.items()} for weights in (theirs, ours)]
        if old.dim != self.dim or shapes[0] != shapes[1]:
            raise ValueError(f"warm_start holds {old!r}, whose weights do not fit {self!r}")
        self.load_state_dict(theirs, strict=False)
        users = old.trained_as.to(users.device)[users].masked_fill(users < 0, -1)
        first_item = len(old.table) - len(old.items)
        rows = torch.cat([users, (items + first_item).masked_fill(items < 0, -1)])
        known = rows >= 0
        start, learned = self.table.data[known], old.table.data.to(rows.device)[rows[known]]
        if known.any():
            # New rows reach the old space by the linear map that best takes the known rows there.
            gram = start.T @ start
            gram.diagonal().add_(1e-2 * gram.diagonal().mean())
            self.table.data = self.table.data @ torch.linalg.solve(gram, start.T @ learned)
            self.table.data[known] = learned

    def keeping(self, rest: Rest) -> Self:
        kept = super().keeping(rest)
        # The row from which a user has been folded in since is read by nothing, and goes too.
        rows, folded = kept.trained_as, kept.trained_as < 0
        users = self.table.data[rows].masked_fill_(folded[:, None], 0)
        kept.table = nn.Parameter(torch.cat([users, self.table.data[rest.items + self.num_users]]))
        kept.trained_as = torch.arange(len(rows), device=rows.device).masked_fill_(folded, -1)
        kept.num_users = len(rows)
        if self.attribute_table is not None:  # Neither serving nor a warm start reads it.
            kept.attribute_table = nn.Parameter(torch.zeros_like(self.attribute_table))
        return kept

    def inheritable(self) -> dict[str, nn.Parameter]:
        """The parameters whose shapes do not depend on the log, by name."""
        return {n: x for n, x in self.named_parameters() if n not in ("table", "attribute_table")}

    def tables(self) -> list[nn.Parameter]:
        """The parameters with a row for each node or feature, which learn at the full rate."""
        return [x for x in (self.table, self.attribute_table) if x is not None]

    def recipe(self, data: Feedback, loss: str | losses.Loss | None, large: bool | None) -> Recipe:
        chosen = self.default_loss if loss is None else loss
        resolved = losses.resolve(chosen, recipes.scaled_softmax(data))
        if large is None and self._why_unsampled():
            large = False
        return recipes.graph_recipe(data, resolved, large, self.l2, self.brisk)

    def _why_unsampled(self) -> str | None:
        from graphrec.models.graph.locality import why_unsampled

        return why_unsampled(self.convs, self.dim)

    def objectives(self, data: Feedback, recipe: Recipe) -> list[Objective]:
        if recipe.large and (reason := self._why_unsampled()):
            raise ValueError(
                f"large-log mode samples neighbours, and {reason}: pass large=False, or write "
                "the layer as a graphrec.nn.Conv, which is given the true degrees"
            )
        if recipe.loss.pairwise:
            return [pairs.PairObjective(self, data, recipe)]
        softmax = objectives.GroupedObjective if recipe.draws else objectives.CatalogueObjective
        return [softmax(self, data, recipe)]

    def memory(self, data: Feedback, recipe: Recipe | None) -> tuple[int, str]:
        table = 4 * self.dim * (data.num_users + data.num_items)
        edges, layers = 2 * len(data.seen.values), len(self.convs)
        large = recipe is not None and recipe.large
        # Tables: the weights, Adam's moments, the best copy, the start; then levels and gradients.
        needed = table * (8 + 5 * layers if large else 9 + 6 * layers) + 100 * edges
        if recipe is not None:  # Each task keeps a slope for each user's draws.
            draws = min(recipe.draws, 4 * data.num_items)
            needed += 8 * (layers + 1) * min(recipe.batch_size, data.num_users) * draws
        if not (self.fused and ops.is_fused(torch.empty(0, device=data.device))):
            needed += 4 * self.dim * edges * (2 if large else 1 + 2 * layers)
        advice = "use a smaller dim or fewer layers, or shrink the log with k_core"
        can_sample = not (large or self._why_unsampled())
        return needed, f"pass large=True, {advice}" if can_sample else advice

    def cost(self, data: Feedback, recipe: Recipe | None, speed: Speed) -> Cost:
        assert recipe is not None
        dim, levels, batch = self.dim, len(self.convs) + 1, min(recipe.batch_size, data.num_users)
        nodes = min(40 * batch if recipe.large else math.inf, data.num_users + data.num_items)
        level = speed.softmax(data, batch, dim, recipe.draws) + 16 * nodes * dim * speed.touch
        step = levels * level + (levels - 1) * 6 * dim * speed.hop
        person = 2 * levels * dim * data.num_items * speed.flop + speed.listing(data)
        steps = recipe.epochs * math.ceil(data.num_users / batch)
        return Cost(speed.svd(data, dim, START_ITERATIONS), person, steps * step)

    def space(self) -> Space:
        if self.default_loss != "softmax":
            return {"lr": (1e-3, 3e-3, 1e-2, 3e-2), "weight_decay": (1e-9, 1e-7, 1e-6, 1e-5, 1e-4)}
        temperature = (0.06, 0.08, 0.11, 0.15, 0.2, 0.27, 0.4)
        return {"temperature": temperature, "kappa": (0.9, 1.0, 1.1, 1.2, 1.3, 1.4)}

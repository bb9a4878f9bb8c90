"""The constructor that the layered baselines share."""

from collections.abc import Sequence

from graphrec import checks
from graphrec.data.clock import Duration
from graphrec.models.graph.dormant import Dormant
from graphrec.models.graph.model import GraphModel


class LayeredModel(GraphModel):
    """A stack of one kind of layer. A subclass gives :meth:`conv` and its paper's readout.

    Args:
        layers: How many; by default, as many as in the model's paper.
        multi_task: Whether each of the ``layers + 1`` levels has a loss of its own.
        task_weights: ``"equal"``, ``"learned"``, or one number for each level.
        dropout: On the table.
        half_life: As in :class:`GraphModel`.
    """

    paper_layers: int = 2

    def __init__(
        self,
        dim: int = 64,
        layers: int | None = None,
        multi_task: bool = False,
        task_weights: str | Sequence[float] = "equal",
        dropout: float = 0.0,
        half_life: Duration | None = None,
    ) -> None:
        dim = checks.whole("dim", dim)
        layers = self.paper_layers if layers is None else checks.whole("layers", layers)
        super().__init__(
            Dormant(layers), dim, multi_task, task_weights, dropout, half_life=half_life
        )
        self.layers = layers

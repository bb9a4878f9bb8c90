"""The training loss as a fixed function of the weights."""

import copy
from itertools import islice

import torch
from torch import Tensor

from graphrec import checks
from graphrec.data import Interactions
from graphrec.data.feedback import Feedback
from graphrec.data.interactions import require_rows
from graphrec.serving import Recommender


class Surface:
    """A copy of a fitted model, with dropout off and the same batches and negatives every time.

    Attributes:
        parameters: What the last stage of training moved.
    """

    def __init__(self, rec: Recommender, train: Interactions, batches: int, seed: int) -> None:
        require_rows(train, "the training log")
        if not isinstance(rec, Recommender) or rec.recipe is None:
            raise ValueError(
                "this needs a trained model's loss: pass what fit returned for a graph or "
                "sequence model, not a closed-form, blended or loaded one"
            )
        known = rec.items.numbers(train.items), rec.users.numbers(train.users)
        sizes = train.num_users, train.num_items
        if sizes != rec.sizes[:2] or min(numbers.min() for numbers in known) < 0:
            raise ValueError(
                "train is not the log that this model was fitted on: after refit=True, that is "
                "train + val"
            )
        model = copy.deepcopy(rec.model).eval()
        data = Feedback.from_log(train, rec.task).to(model.device)
        self.objective = model.objectives(data, rec.recipe)[-1]
        groups = self.objective.parameter_groups()
        self.parameters: list[Tensor] = [p for g in groups for p in g["params"] if p.requires_grad]
        drawn = self.objective.batches(checks.seed(seed))
        self.batches = list(islice(drawn, checks.whole("batches", batches)))

    @torch.no_grad()
    def loss(self) -> float:
        """The mean loss of the batches."""
        return float(torch.stack([self.objective.loss(batch) for batch in self.batches]).mean())

    def noise(self, generator: torch.Generator) -> list[Tensor]:
        """A Gaussian direction."""
        return [torch.randn(p.shape, generator=generator).to(p) for p in self.parameters]

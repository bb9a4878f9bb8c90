"""How every sequence model is built, fitted and changed."""

import copy
import math
from collections.abc import Callable
from typing import Any, Self

import torch
from torch import Tensor, nn

from graphrec import losses, ops
from graphrec.data.feedback import Feedback, Sizes
from graphrec.models.added import Added
from graphrec.models.base import Rest, Space
from graphrec.models.cost import Cost, Speed
from graphrec.models.objective import Objective, Recipe
from graphrec.models.sequential import recipes
from graphrec.models.sequential.layers import INITIAL_SCALE, ItemTable, initial
from graphrec.models.sequential.network import SequenceNetwork
from graphrec.models.sequential.objectives import NextItem
from graphrec.models.sequential.sequences import Windows
from graphrec.models.spectral import singular_vectors
from graphrec.ops import groups

#: The rounds of the spectral start, and the share of the random start that stays beside it.
SPECTRAL_ROUNDS, START_NOISE = 6, 0.3


class SequenceModel(SequenceNetwork):
    """Encodes the latest ``max_len`` items of a history, and scores each item against the result.

    A subclass gives :meth:`make_encoder`. It then trains to predict the next item at every
    position, with any loss, and needs no fold-in to serve new users.

    Args:
        dim: The width of item vectors.
        max_len: The most items that the encoder reads. Longer histories train in windows.
    """

    needs_time = True
    #: The loss when ``fit`` is given none.
    default_loss: str = "cross-entropy"
    #: What ``"softmax"`` stands for.
    default_softmax: losses.Softmax = losses.Softmax()
    #: The epochs that the model needs, as a multiple of those of SASRec under the same loss.
    effort: float = 1.0

    def make_encoder(self) -> nn.Module:
        """:class:`Padded` around a module on ``[batch, length, dim]``; or, faster, a packed module.

        That maps ``(x, age, at)`` to the outputs ``[len(at), dim]`` at the slots ``at``.
        ``x`` is ``[rows * width, dim]`` and ``age`` is ``[rows, width]``. A row holds several
        sequences end to end, each ending where the age is 0. A slot may depend only on itself and
        the earlier slots of its sequence, which ``packing.visible(age, causal=True)`` marks.
        ``fit`` refuses an encoder that reads more.
        """
        raise NotImplementedError(f"{type(self).__name__} must define make_encoder")

    def scored_by(self, loss: losses.Loss) -> Self:
        """A copy to pass to ``load`` as ``model=``, if ``loss`` has an ``embed`` that is code."""
        model = copy.deepcopy(self)
        model.own_loss = loss
        return model

    def settings(self) -> dict[str, Any]:
        # A folder holds no code, so with such a loss the model counts as the caller's own.
        return super().settings() | ({} if self.own_loss is None else {"loss": self.own_loss})

    def recipe(self, data: Feedback, loss: str | losses.Loss | None, large: bool | None) -> Recipe:
        windows = Windows.of(data.histories, self.max_len + 1)
        if not len(windows.users):
            raise ValueError(
                f"{type(self).__name__} learns from one item following another, but no user has "
                "two training rows: use a log with longer histories, or Popularity()"
            )
        chosen = losses.resolve(self.default_loss if loss is None else loss, self.default_softmax)
        return recipes.propose(windows, data.num_items, chosen, large, self.effort)

    def floats_per_slot(self, width: int) -> int:
        """About how many numbers a training step keeps for each item in rows of ``width``."""
        return 32 * self.dim

    def memory(self, data: Feedback, recipe: Recipe | None) -> tuple[int, str]:
        assert recipe is not None
        lengths = Windows.of(data.histories, self.max_len + 1).lengths
        slots = min(recipe.batch_size, len(lengths)) * float(lengths.float().mean())
        step = 1.5 * slots * self.floats_per_slot(int(lengths.max()))
        # The table, Adam's two moments, the average, the best weights and the published vectors;
        # and unless it is sampled, its gradients.
        copies = 6 if recipe.large else 10
        drawn = min(data.num_items, math.ceil(slots / groups.SIZE) * recipe.draws)
        tables = (copies * (data.num_items + self.max_len) + 6 * drawn) * self.dim
        floats = step + tables + 2 * slots * recipe.draws
        if recipe.loss.cosine:
            floats = max(floats, (3 * data.num_users + 6 * data.num_items) * self.dim)
        needed = 4 * int(floats) + 64 * len(data.histories.values)
        return needed, "lower dim, max_len or batch_size, or pass large=True"

    def build(self, sizes: Sizes) -> None:
        self.items = ItemTable(sizes.num_items, self.dim)
        if self.masks:
            self.mask = initial(self.dim)
        self.encoder = self.make_encoder()
        self.register_buffer("cosine", torch.tensor(False))
        self.register_buffer("embed_factor", None)
        self.register_buffer("needs_loss", None)
        self.register_buffer("catalogue", torch.empty(0), persistent=False)

    def start(self, data: Feedback, recipe: Recipe | None) -> None:
        if recipe is not None:
            form = recipe.loss.embed_form(self.keys().detach())
            cosine, factor = form or (False, 1.0)
            self.cosine.fill_(cosine)
            self.embed_factor = None if factor == 1 else torch.tensor(factor, device=self.device)
            self.own_loss = None if form else recipe.loss
            self.needs_loss = None if form else torch.tensor(True, device=self.device)
            if recipe.loss.cosine:
                self._start_from_spectrum(data)
        self.publish()

    def _start_from_spectrum(self, data: Feedback) -> None:
        """Items that share users start alike, which saves about half of the epochs."""
        _, values, items = singular_vectors(data, self.dim, SPECTRAL_ROUNDS)
        table, length = self.items.weight.data, INITIAL_SCALE * math.sqrt(self.dim)
        table.mul_(START_NOISE)[:, : len(values)] += length * ops.unit(items * values)

    @torch.no_grad()
    def inherit(self, old: Self, users: Tensor, items: Tensor) -> None:
        mine, theirs = self.inheritable(), old.inheritable()
        tables = {f"{name}.weight" for name in self.item_tables()}

        def shapes(weights: dict[str, nn.Parameter]) -> dict[str, torch.Size]:
            return {name: w.shape[1:] if name in tables else w.shape for name, w in weights.items()}

        if shapes(mine) != shapes(theirs):
            raise ValueError(
                f"warm_start holds {old!r}, whose weights do not fit {self!r}: "
                "give both the same sizes"
            )
        items = items.to(self.device)
        known = items >= 0
        for name, weight in mine.items():
            learned = theirs[name].to(self.device)
            if name in tables:
                weight[known] = learned[items[known]]
            else:
                weight.copy_(learned)
        self.publish()

    def inheritable(self) -> dict[str, nn.Parameter]:
        """The parameters that a warm start takes over, by name."""
        return {name: x for name, x in self.named_parameters() if ".describer." not in name}

    def extended(self, added: Added) -> Self:
        extended = self._with_tables(lambda table: table.extended(added))
        extended.catalogue = added.listed(self.catalogue, extended.catalogue[-len(added) :])
        return extended

    def keeping(self, rest: Rest) -> Self:
        if len(rest.items) == len(self.catalogue):
            return self
        return self._with_tables(lambda table: table.keeping(rest.items))

    def _with_tables(self, change: Callable[[ItemTable], ItemTable]) -> Self:
        changed = self.twin()
        for name, table in self.item_tables().items():
            owner: Any = changed
            *path, last = name.split(".")
            for step in path:  # The modules on the way are shared with this model.
                part = owner._modules[step] = copy.copy(owner._modules[step])
                owner, part._modules = part, dict(part._modules)
            owner._modules[last] = change(table)
        changed.publish()
        return changed

    def objectives(self, data: Feedback, recipe: Recipe) -> list[Objective]:
        return [NextItem(self, data, recipe)]

    def restore(self, state: dict[str, Tensor]) -> None:
        self.embed_factor, self.needs_loss = state.get("embed_factor"), state.get("needs_loss")
        if self.needs_loss is None:
            self.own_loss = None
        elif self.own_loss is None:
            raise RuntimeError(
                "They were trained under a loss with an embed of its own: pass "
                "model=model.scored_by(loss)"
            )
        super().restore(state)
        self.publish()

    def cost(self, data: Feedback, recipe: Recipe | None, speed: Speed) -> Cost:
        assert recipe is not None
        dim, rows = self.dim, len(data.histories.values)
        encode = 48 * dim**2 * speed.flop + 40 * dim * speed.touch
        epoch = speed.softmax(data, rows, dim, recipe.draws) + 3 * rows * encode
        person = min(rows / data.num_users, self.max_len) * encode + speed.listing(data)
        solve = speed.svd(data, dim, SPECTRAL_ROUNDS) if recipe.loss.cosine else 0.0
        return Cost(solve, person + 2 * dim * data.num_items * speed.flop, recipe.epochs * epoch)

    def space(self) -> Space:
        return {"lr": (5e-4, 1e-3, 2e-3, 4e-3)}

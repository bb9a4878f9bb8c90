"""``check_model``: what every model promises, tried on a small log."""

import inspect
import tempfile
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import torch

from graphrec.data import Interactions, datasets, split
from graphrec.evaluation import evaluate
from graphrec.experiments.surface import Surface
from graphrec.models import Model, Popularity, SequenceModel
from graphrec.models.graph.objectives import GraphObjective
from graphrec.models.graph.views import whole_view
from graphrec.models.sequential.leaks import require_causal
from graphrec.models.sequential.objectives import NextItem
from graphrec.randomness import CPU, seeding
from graphrec.serving import Recommender, load
from graphrec.training import fit

#: Lists are judged at this length.
K = 10
#: The most users whose scores are compared.
USERS = 300
#: A model must have this many times the hits of the rule that it is held to.
LEAD = 1.2
#: The share by which training must lower the loss.
FALL = 0.01


def check_model(model: Model, log: Interactions | None = None, **arguments: Any) -> Recommender:
    """Fit ``model`` to a small log, and raise a ``ValueError`` that names what is wrong with it.

    - **It mixes users:** a score, or a state in training, depends on who else is in the batch.
    - **It peeks at its target:** in training, a position reads the items after it.
    - **It does not learn:** a trained model must beat popularity and its own start, and a closed
      form must beat chance.
    - **It changes when saved**, or from one call to the next.

    Args:
        log: A small log with times and with something to learn, for a model that needs kinds of
            event or attributes of its own. By default, 4,500 generated rows with item attributes.
        arguments: Those of ``fit``, such as ``loss`` or ``epochs``.

    Returns:
        The recommender that was checked. Its parts of the log are ``split.leave_last_out``'s.
    """
    train, val, test = split.leave_last_out(_planted() if log is None else log)
    arguments.setdefault("device", "cpu")
    rec = fit(model, train, val, **arguments)
    faults = list(_training_faults(rec, train)) or list(_serving_faults(model, rec))
    faults = faults or list(_learning_faults(model, rec, (train, val, test), arguments))
    if faults:
        raise ValueError("\n".join(f"{type(model).__name__} {fault}" for fault in faults))
    return rec


def _planted() -> Interactions:
    log = datasets.synthetic(300, 120, 4500)
    log.attributes = datasets.synthetic(300, 120, 4500, rich=True).attributes
    return log


def _known(rec: Recommender, users: slice = slice(USERS)) -> np.ndarray:
    """``[users, items]``, all scores of these users."""
    pairs = pd.MultiIndex.from_product([rec.users.ids[users], rec.items.ids])
    scored = rec.score_pairs(pairs.to_frame(name=["user", "item"]))
    return scored["score"].to_numpy().reshape(-1, len(rec.items))


def _visitors(rec: Recommender) -> np.ndarray:
    histories = {n: rec.items.ids[n : 4 * n].tolist() for n in (1, 2)}
    lists = rec.recommend_for(histories, k=len(rec.items))
    return lists.sort_values(["user", "item"])["score"].to_numpy()


def _differ(a: np.ndarray, b: np.ndarray) -> bool:
    return a.shape != b.shape or not np.allclose(a, b, rtol=0, atol=2e-3 * np.abs(a).max())


@torch.no_grad()
def _training_faults(rec: Recommender, train: Interactions) -> Iterator[str]:
    objective = Surface(rec, train, batches=1, seed=0).objective if rec.recipe else None
    if isinstance(objective, NextItem):
        # `fit` tried the first weights in eval mode, where a closed gate or a batch norm hides it.
        require_causal(objective.model, training=True)
    elif isinstance(objective, GraphObjective) and objective.model.fused:
        model, graph = objective.model, objective.graph
        nodes = torch.arange(0, len(model.table), 3, device=model.device)
        views = (whole_view(graph, len(model.convs), nodes, trim) for trim in (False, True))
        if _differ(*(torch.cat(model(view), 1).numpy(force=True) for view in views)):
            yield (
                "mixes users: what a layer gives a node depends on which others are in the batch. "
                "Take no statistics over the targets, and read their own by block.at_targets(x)"
            )


def _serving_faults(model: Model, rec: Recommender) -> Iterator[str]:
    together = _known(rec)
    if not np.isfinite(together).all():
        yield "gives scores that are NaN or infinite: look for a division by 0, or lower lr"
    elif _differ(together, _known(rec)):
        yield "gives other scores in each call: turn dropout and noise off unless self.training"
    else:
        alone = (slice(n, n + 1) for n in (0, len(together) // 2, len(together) - 1))
        if any(_differ(together[one], _known(rec, one)) for one in alone):
            yield "mixes users: a user's scores depend on who else is scored in the same batch"
        loaded = _reloaded(model, rec)
        if _differ(together, _known(loaded)) or _differ(_visitors(rec), _visitors(loaded)):
            yield (
                "changes when saved and loaded: all that it scores with must be in its state_dict, "
                "as a parameter or by register_buffer"
            )


def _reloaded(model: Model, rec: Recommender) -> Recommender:
    """``rec`` as a new process would load it, where the constructor draws other numbers."""
    settings = model.settings()
    whole = settings.keys() == inspect.signature(type(model)).parameters.keys()
    with seeding(1, CPU), tempfile.TemporaryDirectory() as folder:
        if whole and not any(isinstance(x, torch.nn.Module) for x in settings.values()):
            model = type(model)(**settings)
        if isinstance(model, SequenceModel) and rec.recipe:
            model = model.scored_by(rec.recipe.loss)
        rec.save(folder)
        return load(folder, model=model, device=rec.model.device)


def _learning_faults(
    model: Model, rec: Recommender, parts: tuple[Interactions, ...], arguments: dict[str, Any]
) -> Iterator[str]:
    train, val, test = parts
    hits = evaluate(rec, test, k=K)[f"hr@{K}"]
    if rec.recipe is None:
        rule, least = "chance", K / (len(rec.items) - len(train) / train.num_users)
    else:
        popular = fit(Popularity(), train, val, repeats=rec.repeats, target=rec.target)
        rule, least = "popularity", evaluate(popular, test, k=K)[f"hr@{K}"]
    if not np.ptp(_known(rec), axis=1).any():
        yield "does not learn: it gives all items the same score"
    elif hits <= LEAD * least:
        yield (
            f"does not learn: its HR@{K} on held-out rows is {hits:.3f}, and {rule} has "
            f"{least:.3f}. Check that it scores as it trains, or pass more epochs or another lr"
        )
    elif rec.recipe is not None:
        # A spectral start beats popularity by itself.
        idle: dict[str, Any] = {"epochs": 1, "lr": 1e-12}
        start = fit(model, train, **arguments | idle)
        before, after = (Surface(one, train, batches=2, seed=0).loss() for one in (start, rec))
        if before - after <= FALL * abs(before):
            yield (
                f"does not learn: its training loss went from {before:.4g} to {after:.4g}. "
                "Check that the loss's gradient reaches the weights"
            )

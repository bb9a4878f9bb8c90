"""Serving items that came after training, without letting them crowd out the others."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from graphrec.data.attributes import Attributes
from graphrec.data.catalogue import Catalogue
from graphrec.data.feedback import Query
from graphrec.models import Model
from graphrec.models.added import Added
from graphrec.ops.selection import Ties
from graphrec.serving import lists

#: The share of the other items' expected NDCG that items with no row may cost, in lists this long.
ROOM, DEPTH = 0.006, 20
#: The chance of a hit falls with this power of an item's rank.
DECLINE = 0.6
#: The users on whose lists that is measured, and the halvings in the search for the damping.
SAMPLE, HALVINGS = 512, 7


@torch.no_grad()
def extended(model: Model, added: Added, everyone: Query) -> Model:
    """``model`` with the ``added`` items, which the histories of ``everyone`` may hold."""
    # A copy, so that what the model works out from the histories is not kept with them.
    rows, users = replace(everyone.histories), everyone.users.clone()
    users[rows.rows[rows.values >= added.stand_ins.num_columns]] = -1
    query = replace(everyone, users=users, histories=rows).to(model.device)
    return model.extended(added).enrol(query).eval()


def require_comparable(new: Attributes, catalogue: Catalogue) -> None:
    """Raise if nothing relates the ``new`` table, which ``catalogue`` has, to the trained items."""
    table, trained = catalogue.tables["item"]
    assert table is not None
    if not table.describes(trained).any():
        raise ValueError(
            "new items are served by their likeness to known ones, and no known item has "
            "attributes: fit to log.with_attributes(...), or add a table that has those items too"
        )
    rows = table.ids.numbers(trained)
    shared = [name for name, one in table.columns.items() if np.isin(one.owners, rows).any()]
    if new.columns and not set(new.columns) & set(shared):
        raise ValueError(
            f"the table has the columns {list(new.columns)}, and known items are described by "
            f"{shared}: rename them"
        )


@torch.no_grad()
def added(model: Model, catalogue: Catalogue, ids: Any, everyone: Query, ties: Ties) -> Added:
    """The items ``ids``, with the largest damping up to 1 under which they stay in :data:`ROOM`."""
    added = Added.of(catalogue.features("item", ids), catalogue.features("item"), model.device)
    active = everyone.histories.lengths.nonzero()[:, 0]
    sample = everyone.select(active[:: len(active) // SAMPLE + 1])
    unproven = torch.bincount(everyone.histories.values, minlength=len(ties.places)) == 0
    unproven[: added.stand_ins.num_columns] = False

    def fits(damping: float) -> bool:
        scorer = extended(model, added.damped(damping), everyone)
        found = lists.ranked(scorer, sample, DEPTH, sample.hidden, None, ties).items
        return _cost(unproven[found] & (found >= 0)) <= ROOM

    low, high = 0.0, 1.0
    if fits(high):
        return added.damped(high)
    for _ in range(HALVINGS):
        middle = (low + high) / 2
        low, high = (middle, high) if fits(middle) else (low, middle)
    return added.damped(max(low, high / 2))


def _cost(intruders: Tensor) -> float:
    """What the other items lose, as a share, when the mask's places in lists are taken."""
    places = torch.arange(1.0, intruders.shape[1] + 1)
    gains, chances = 1 / torch.log2(places + 1), (~intruders).cumsum(1).clamp(min=1) ** -DECLINE
    return 1 - float(((~intruders * chances) @ gains).mean()) / float(places**-DECLINE @ gains)

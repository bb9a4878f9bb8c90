"""Serving items that came after training, without letting them crowd out the others."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from graphrec.data import attributes
from graphrec.data.attributes import Attributes
from graphrec.data.catalogue import Catalogue
from graphrec.data.vocabulary import Vocabulary
from graphrec.models.added import Added
from graphrec.serving import arguments, lists
from graphrec.serving.contents import AnyContents, Contents
from graphrec.serving.engine import Engine

#: The share of the other items' expected NDCG that items with no row may cost, in lists this long.
ROOM, DEPTH = 0.005, 20
#: The chance of a hit falls with this power of an item's rank.
DECLINE = 0.6
#: The users on whose lists that is measured, and the halvings in the search for the damping.
SAMPLE, HALVINGS = 512, 7


def with_table(old: AnyContents, table: Attributes) -> AnyContents:
    """``old`` with the attributes in ``table``, and with those of its items that it lacks."""
    if not len(table.ids):
        return old
    known = attributes.joined(old.catalogue.attributes("item"), table, replacing=True)
    catalogue = old.catalogue.with_attributes("item", known)
    if not old.sizes.item_features:  # No model reads the features, so new columns can count.
        catalogue.lexicons.pop("item", None)
    if (old.items.numbers(table.ids) < 0).any():
        _require_comparable(table, catalogue)
    return with_items(replace(old, catalogue=catalogue), table.ids)


def with_items(old: AnyContents, ids: Vocabulary) -> AnyContents:
    """``old`` with those of ``ids`` that it lacks. All added items are described afresh."""
    grown = replace(old, items=old.items.extended(ids))
    if (added := described(grown)) is None:
        return old
    grown = replace(grown, added=added)
    return replace(grown, added=added.damped(_damping(Engine(grown), added)))


@torch.no_grad()
def described(contents: Contents) -> Added | None:
    """The items after the trained ones, undamped; ``None`` if there are none."""
    catalogue, ids = contents.catalogue, contents.items.ids[contents.sizes.num_items :]
    if not len(ids):
        return None
    features = catalogue.features("item", ids), catalogue.features("item")
    return Added.of(*features, contents.model.device)


def _require_comparable(new: Attributes, catalogue: Catalogue) -> None:
    """Raise if nothing relates the ``new`` table, which ``catalogue`` has, to the trained items."""
    table, trained = catalogue.tables["item"]
    if table is None or not table.describes(trained).any():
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


def require_described(ids: Any, old: Contents) -> None:
    """In a list, a mistyped ID or the name of a file would otherwise become an item."""
    strange, table = old.items.numbers(ids) < 0, old.catalogue.attributes("item")
    strange &= True if table is None else table.ids.numbers(ids) < 0
    if strange.any():
        raise ValueError(
            f"no table has described the item {arguments.some(ids, strange)}: give add_items "
            "one frame or file with the attributes of new items"
        )


def _damping(engine: Engine, added: Added) -> float:
    """The largest factor up to 1 under which ``added`` items with no row stay within the room."""
    everyone = engine.everyone
    active = everyone.histories.lengths.nonzero()[:, 0]
    sample = everyone.select(active[:: len(active) // SAMPLE + 1])
    room, low, high, damping = ROOM * len(sample), 0.0, 1.0, 1.0
    for _ in range(HALVINGS + 1):
        scorer = engine.extended(added.damped(damping))
        found = lists.ranked(scorer, sample, DEPTH, sample.hidden, None, engine.ties).items
        losses = _losses(engine.unproven[found] & (found >= 0), found >= 0)
        if losses.sum() <= room:
            low = damping
        else:  # A list that loses nothing here will not under a smaller factor.
            high, sample = damping, sample.select(losses.nonzero()[:, 0])
        if low == high:
            break
        damping = (low + high) / 2
    return low or damping  # At 0 they would have no order among themselves.


def _losses(intruders: Tensor, filled: Tensor) -> Tensor:
    """The share of each list's expected NDCG that the other items lose to the ``intruders``.

    A list of full length has pushed out as many items as it has intruders. A shorter one has not.
    """
    places, others = torch.arange(1.0, filled.shape[1] + 1), filled & ~intruders
    gains = 1 / torch.log2(places + 1)
    kept = (others * others.cumsum(1).clamp(min=1) ** -DECLINE) @ gains
    wanted = others.sum(1).where(filled.sum(1) < DEPTH, DEPTH)
    whole = ((places <= wanted[:, None]) * places**-DECLINE) @ gains
    return ((whole - kept) / whole.clamp(min=1)).where(intruders.any(1), 0)

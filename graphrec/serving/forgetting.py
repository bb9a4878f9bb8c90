"""Taking users and items out of everything that a recommender holds."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from graphrec.data.catalogue import Catalogue
from graphrec.data.events import Events
from graphrec.data.feedback import Feedback
from graphrec.data.interactions import Interactions
from graphrec.data.matching import are_known
from graphrec.data.vocabulary import Vocabulary
from graphrec.models.base import Rest
from graphrec.serving import arguments, arrivals
from graphrec.serving.contents import AnyContents, Contents, as_trained, enrolled
from graphrec.serving.index import Index

_NOTHING_LEFT = "forgetting these would leave no liked row to serve from: delete the model instead"


@torch.inference_mode(False)
@torch.no_grad()
def without(old: AnyContents, users: Any, items: Any) -> AnyContents:
    """See :meth:`Recommender.forget`."""
    gone = {"user": _named(old, "user", users), "item": _named(old, "item", items)}
    kept = _others(old.users, gone["user"]), _others(old.items, gone["item"])
    trained = kept[1][kept[1] < old.sizes.num_items]
    sizes = old.sizes._replace(num_users=len(kept[0]), num_items=len(trained))
    new = replace(old, users=_only(old.users, kept[0]), items=_only(old.items, kept[1]))
    ids = {"item": new.items.first(len(trained)), "user": new.users}
    new = replace(new, catalogue=_catalogue(old.catalogue, gone, ids))
    if len(new.users) == len(old.users) and len(new.items) == len(old.items):
        return new

    histories = _histories(old, *kept)
    # Any of the rows that go may have been among those that came after training.
    untrained = max(old.untrained - len(old.histories.values) + len(histories.values), 0)
    new = replace(new, histories=histories, sizes=sizes, untrained=untrained)
    new = replace(new, model=old.model.keeping(_rest(new, kept[0], trained)))
    new = replace(enrolled(new, torch.arange(len(new.users))), inherited=_inherited(new))
    if old.added is not None and len(new.items) < len(old.items):
        added = arrivals.described(new)
        new = replace(new, added=added and added.damped(float(old.added.damping)))
    if old.index is not None and len(trained) < old.sizes.num_items:
        # A graph keeps the vector of an item that is removed from it.
        vectors = new.model.item_vectors()
        assert vectors is not None
        new = replace(new, index=Index.build(vectors, old.index.breadth))
    return new


def _named(old: Contents, role: str, given: Any) -> Any:
    """The IDs to forget. A mistyped one would stay, so unknown ones are counted, but not shown."""
    ids = arguments.listed(f"{role}s", [] if given is None else given)
    unknown = (old.users if role == "user" else old.items).numbers(ids) < 0
    if (table := old.catalogue.attributes(role)) is not None:
        unknown &= table.ids.numbers(ids) < 0
    if unknown.any():
        warnings.warn(
            f"{unknown.sum():,} of the {len(ids):,} {role}s to forget are unknown to the "
            "recommender: if it should know them, check how their IDs are spelled",
            stacklevel=6,
        )
    return ids


def _others(vocabulary: Vocabulary, ids: Any) -> np.ndarray:
    kept = np.ones(len(vocabulary) + 1, bool)  # The last is for unknown IDs.
    kept[vocabulary.numbers(ids)] = False
    return np.flatnonzero(kept[:-1])


def _only(vocabulary: Vocabulary, numbers: np.ndarray) -> Vocabulary:
    return vocabulary.restrict(numbers.copy())[0]


def _catalogue(old: Catalogue, gone: dict[str, Any], ids: dict[str, Vocabulary]) -> Catalogue:
    new = Catalogue()
    for role, own in ids.items():
        table, lexicon = old.attributes(role), old.lexicon(role)
        if table is not None and lexicon is not None:
            if len(kept := _others(table.ids, gone[role])) < len(table.ids):
                before, table = table, table.keeping(kept)
                lexicon = lexicon.keeping(table, before)
            new.lexicons[role] = lexicon
        new.tables[role] = table, own
    return new


def _histories(old: Contents, users: np.ndarray, items: np.ndarray) -> Events:
    numbers = torch.full((len(old.items),), -1)
    numbers[items] = torch.arange(len(items))
    rows = old.histories.select(torch.from_numpy(users))
    rows = rows.where(numbers[rows.values] >= 0)
    if not len(rows.values):
        raise ValueError(_NOTHING_LEFT)
    return Events.whole(rows.ptr, numbers[rows.values], rows.times, rows.signals)


def _rest(new: Contents, users: np.ndarray, items: np.ndarray) -> Rest:
    everyone, device = as_trained(new, torch.arange(len(users))), new.model.device
    if not len(everyone.histories.values):
        raise ValueError(_NOTHING_LEFT)
    data = Feedback(everyone.histories, len(items), new.task, everyone.barred, new.catalogue)
    numbers = (torch.from_numpy(x).to(device) for x in (users, items))
    return Rest(next(numbers), next(numbers), data.to(device), new.sizes)


def _inherited(new: Contents) -> Interactions | None:
    if new.inherited is None:
        return None
    log = new.inherited.take(are_known(new.inherited, new.users, new.items))
    # Numbered afresh, since a part of a log remembers the whole.
    numbered = (log.users, log.user_numbers), (log.items, log.item_numbers)
    return Interactions._numbered(*numbered, log._times) if len(log) else None

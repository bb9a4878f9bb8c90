"""What a warm start hands on besides its weights: its rows."""

import numpy as np

from graphrec.data import Interactions
from graphrec.data.matching import has_moments, pairs_in, rows_in
from graphrec.models import Model
from graphrec.models.composite import Composite
from graphrec.serving import Recommender


def require_match(model: Model, old: Recommender) -> None:
    """Raise unless ``old`` holds the same kind of model."""
    if not isinstance(old, Recommender):
        raise TypeError(f"warm_start must be what fit or load returns, not {old!r}")
    if not _alike(model, old.model):
        raise ValueError(
            f"warm_start holds {old.model!r}, which cannot start {model!r}: pass the same "
            "kind of model (with the same kinds of members in the same order), and load "
            "a model with layers of your own with load(path, model=...)"
        )


def _alike(new: Model, old: Model) -> bool:
    if not (isinstance(new, Composite) and isinstance(old, Composite) and len(new.members)):
        return type(new) is type(old)
    sizes_agree = type(new) is type(old) and len(new.members) == len(old.members)
    return sizes_agree and all(map(_alike, new.members, old.members))


def grown(old: Recommender, train: Interactions, val: Interactions | None = None) -> Interactions:
    """``train`` after those rows of ``old`` that the new logs do not replace.

    They replace all rows from their first time on, so that a grown log doubles nothing. Where
    times cannot be compared, they replace the pairs that they have.
    """
    stored, new = old.histories.to_log(old.users, old.items), train if val is None else train + val
    if stored._times and new._times:
        stored._times.require_comparable(new._times)
    if has_moments(stored, new):
        kept = stored.take(np.asarray(stored.times) < np.asarray(new.times).min())
    else:
        kept = stored.take(~pairs_in(stored, new))
    if not len(kept):
        return train
    if not (kept.timed and train.timed):
        return kept._with_times(None) + train._with_times(None)
    return kept + train


def inherited(old: Recommender, new: Interactions, rec: Recommender) -> Interactions | None:
    """The rows that ``old`` had seen, and that ``rec``, fitted to ``new``, has no record of."""
    if next(rec.model.parameters(), None) is None and not isinstance(rec.model, Composite):
        return None  # It took nothing over but rows.
    seen = old.histories.to_log(old.users, old.items)
    if has_moments(seen, new):
        seen = seen.take(np.asarray(seen.times) >= np.asarray(new.times).min())
    else:
        seen = seen._with_times(None)
    if old.inherited is not None:
        comparable = has_moments(seen, old.inherited)
        seen = (
            seen + old.inherited
            if comparable
            else seen._with_times(None) + old.inherited._with_times(None)
        )
    # What was learned about a user or an item that is gone has gone with it.
    users, items = rec.users.numbers(seen.users), rec.items.numbers(seen.items)
    known = (users[seen.user_numbers] >= 0) & (items[seen.item_numbers] >= 0)
    seen = seen.take(known & ~rows_in(seen, new))
    return seen if len(seen) else None

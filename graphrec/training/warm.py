"""What a warm start hands on besides its weights: its rows."""

import copy
import warnings

import numpy as np
import pandas as pd

from graphrec.data import Interactions, Vocabulary, signals
from graphrec.data.matching import are_known, has_moments, keys_in, rows_in
from graphrec.models import Model
from graphrec.models.composite import Composite
from graphrec.serving import Recommender, arrivals
from graphrec.serving.contents import with_rows

#: A new log replaces a period unless it lacks more than this many times the rows that it has there,
#: and more than a few.
MAX_LOSS, FEW_ROWS = 4, 20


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


def grown(
    old: Recommender, train: Interactions, val: Interactions | None = None
) -> tuple[Interactions, Interactions | None]:
    """``train`` after those rows of ``old`` that the new logs do not replace, and ``val`` to match.

    A grown log so doubles nothing, and the latest rows alone lose nothing. Attributes that
    the new logs do not replace are kept too.
    """
    old.task.require_kinds(train)
    catalogue, (train, val) = old.catalogue.joined(train), _grown(old, train, val)
    train = copy.copy(train)
    train.attributes, train.user_attributes = map(catalogue.attributes, ("item", "user"))
    return train, val


def with_added(old: Recommender, rec: Recommender, val: Interactions | None = None) -> Recommender:
    """``rec`` with the items that were added to ``old``, as far as it has not learned them.

    Args:
        val: The rows that ``rec`` was validated on, of which it has set aside those of such items.
    """
    if old.added is None:
        return rec
    rec = arrivals.with_items(rec, Vocabulary(old.items.ids[old.sizes.num_items :]))
    if val is None:
        return rec
    later = rec.items.numbers(val.items) >= rec.sizes.num_items
    return with_rows(rec, val.take(later[val.item_numbers]))


def _grown(
    old: Recommender, train: Interactions, val: Interactions | None
) -> tuple[Interactions, Interactions | None]:
    stored, new = old.to_log(), train if val is None else train + val
    stored.attributes = stored.user_attributes = None
    if old.histories.can_place(new._times):
        return _before(stored, new) + train, val
    kept = stored.take(~_repeated_in(stored, new))
    if not len(kept):
        return train, val
    if kept._times and kept._times.counted_in and train.timed:
        return kept + train, val

    def as_now(log: Interactions) -> Interactions:
        return log._with_times(old.histories.at_now(len(log)))

    return kept + as_now(train.take(train.time_order())), val and as_now(val)


def _before(stored: Interactions, new: Interactions) -> Interactions:
    """The stored rows from before the first time of ``new``, unless that time is a straggler's."""
    times, others = np.asarray(stored.times), np.asarray(new.times)
    replaced = times >= others.min()
    lost = replaced.copy()
    lost[replaced] = ~_among(stored.take(replaced), new)
    # An export of a period has about as many rows as were stored for it. A few late ones do not.
    if int(lost.sum()) > max(MAX_LOSS * int((others <= times.max()).sum()), FEW_ROWS):
        return stored.take(~replaced | lost)
    if lost.any():
        warnings.warn(
            f"the new log replaces the warm start's rows from its first time on, and lacks "
            f"{lost.sum():,} of them, which are dropped",
            stacklevel=7,
        )
    return stored.take(~replaced)


def _repeated_in(stored: Interactions, new: Interactions) -> np.ndarray:
    """A mask of each pair's latest stored rows, as many as ``new`` has of that pair and sort."""
    (own, others), width = _sorts(stored, new), 2 * signals.MAX_KINDS
    keys, theirs = keys_in(stored, new) * width + own, np.sort(new.pair_keys() * width + others)
    counts = theirs.searchsorted(keys, side="right") - theirs.searchsorted(keys)
    return pd.Series(keys).groupby(keys).cumcount(ascending=False).to_numpy() < counts


def _among(log: Interactions, other: Interactions) -> np.ndarray:
    """``rows_in``, where a row matches only one of its own sort."""
    (own, others), found = _sorts(log, other), np.zeros(len(log), dtype=bool)
    for sort in np.intersect1d(own, others):
        found[own == sort] = rows_in(log.take(own == sort), other.take(others == sort))
    return found


def _sorts(first: Interactions, second: Interactions) -> list[np.ndarray]:
    """A number for the sort of each row: a purchase does not repeat a view, nor a return either.

    Kinds count only if both logs have them.
    """
    sorts = np.zeros(len(first) + len(second), np.int16)
    both = signals.merged(first._signals, second._signals, np.arange(len(sorts)) < len(first))
    if both is not None and both.kinds is not None and first.kinds and second.kinds:
        sorts += 2 * both.kinds
    if both is not None and both.weights is not None:
        sorts += both.weights < 0
    return np.split(sorts, [len(first)])


def learned_by(old: Recommender, val: Interactions) -> np.ndarray:
    """A mask of the rows of ``val`` that the weights of ``old`` have been trained on."""
    seen = _among(val, old.to_log())
    # As many rows as it has only served may be just those, as when it had the same ``val``.
    seen &= seen.sum() > old.untrained
    seen |= False if old.inherited is None else rows_in(val, old.inherited)
    return seen & _has_weights(old.model)


def inherited(old: Recommender, new: Interactions, rec: Recommender) -> Interactions | None:
    """The rows that ``rec``, fitted to ``new``, knows only through ``old`` and cannot date."""
    start = None if new.times is None else new.times.min()
    seen, stored, new = map(rec.task.had, (old.to_log(), rec.to_log(), new))
    seen._signals = seen.attributes = seen.user_attributes = None
    if has_moments(seen, new):
        seen = seen.take(np.asarray(seen.times) >= start)
        seen = seen.take(~rows_in(seen, stored))
    else:
        seen = seen._with_times(None)
    if (more := old.inherited) is not None:
        if not has_moments(seen, more):
            seen, more = seen._with_times(None), more._with_times(None)
        seen += more.take(~rows_in(more, seen)) if len(seen) else more
    # What was learned about a user or an item that is gone has gone with it.
    kept = are_known(seen, rec.users, rec.items) & ~rows_in(seen, new)
    if not _has_weights(rec.model):
        kept &= rows_in(seen, stored)
    return seen.take(kept) or None


def _has_weights(model: Model) -> bool:
    """Whether a warm start hands on more than rows."""
    return next(model.parameters(), None) is not None or isinstance(model, Composite)

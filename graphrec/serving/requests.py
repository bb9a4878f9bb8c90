"""The users and pairs that a caller asks about, as queries."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch

from graphrec import checks
from graphrec.data.feedback import Query
from graphrec.data.frames import as_pandas
from graphrec.data.interactions import Interactions
from graphrec.serving import arguments
from graphrec.serving.contents import Contents
from graphrec.serving.engine import Engine
from graphrec.serving.rows import Recent

NEW_ITEM = "it has no training row, so give its attributes to add_items"


def of_users(
    known: Contents, engine: Engine, users: Any, recent: Recent | None, fallback: bool
) -> tuple[Any, Query]:
    """The distinct IDs of ``users``, or of all, and their query with any ``recent`` rows."""
    if users is None:
        people, numbers = known.users.ids, np.arange(len(known.users))
    else:
        advice = None if fallback else arguments.new_user_advice()
        excused = partial(_otherwise_known, known, recent)
        people, numbers = arguments.people(users, known.users, advice, "user", excused)
    if recent is None or ((places := recent.places(people)) < 0).all():
        return people, engine.query(torch.from_numpy(numbers))
    new = recent.events.select(torch.from_numpy(places))
    return people, engine.query_after(torch.from_numpy(numbers), new)


def unknown(known: Contents, query: Query, ids: Any) -> np.ndarray:
    """A mask of the people who get what is popular. ``ids`` are theirs, if they have any."""
    empty = (query.histories.lengths == 0).numpy()
    return empty if ids is None or not empty.any() else empty & ~known.describes(ids)


def scored(known: Contents, engine: Engine, pairs: Any, fallback: bool) -> pd.DataFrame:
    """See :meth:`Recommender.score_pairs`."""
    frame = pairs.to_frame() if isinstance(pairs, Interactions) else as_pandas(pairs)
    if not isinstance(frame, pd.DataFrame):
        raise TypeError(
            f"pairs must be a table with the columns 'user' and 'item', not {type(pairs).__name__}"
        )
    arguments.require_pairs(frame, "score_pairs")
    owners, ids = pd.factorize(frame["user"], use_na_sentinel=False)
    users, items = known.users.numbers(ids), known.items.numbers(frame["item"])
    if not fallback and (users < 0).any():
        strange = (users < 0) & ~known.describes(ids)
        arguments.require_known(ids, strange, "user", arguments.new_user_advice())
    if not fallback and (items < 0).any():
        strange = (items < 0) & ~frame["item"].duplicated().to_numpy()
        advice = f"{NEW_ITEM}, or pass {checks.option('unknown', 'popular')} for a score of NaN"
        arguments.require_known(frame["item"].array, strange, "item", advice)

    query, kept = engine.query(torch.from_numpy(users)), items >= 0
    scores = np.full(len(frame), np.nan, np.float32)
    scores[kept] = engine.scores(query, ids, *(torch.from_numpy(x[kept]) for x in (owners, items)))
    marks = {"fallback": unknown(known, query, ids)[owners]} if fallback else {}
    return frame.assign(score=scores, **marks)


def _otherwise_known(known: Contents, recent: Recent | None, ids: Any) -> np.ndarray:
    """A mask of the ``ids`` that have attributes or ``recent`` rows."""
    described = known.describes(ids)
    return described if recent is None else described | (recent.places(ids) >= 0)

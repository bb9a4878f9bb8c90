"""The log and the tables that a command line names, read as a saved recommender's were."""

import warnings
from argparse import Namespace
from typing import TYPE_CHECKING, Any, NamedTuple

from graphrec import checks
from graphrec.cli.parser import READ_OPTIONS
from graphrec.data import Interactions, columns, read
from graphrec.data.attributes import Attributes
from graphrec.data.reading.catalogues import File
from graphrec.data.reading.conditions import Condition

if TYPE_CHECKING:
    from graphrec.serving import Recommender

_SIGNALS = {"weight": "weights", "kind": "kinds", "liked": "dislikes"}


def log(options: Namespace, old: "Recommender | None") -> Interactions:
    """Weights, kinds and likes are by default where ``old`` had them, if the file has them too."""
    given = {name: x for name in READ_OPTIONS if (x := getattr(options, name)) is not None}
    saved = [one for one in _saved(old) if one.argument not in given]
    given = {name: x for name, x in given.items() if x != "" or name not in _SIGNALS}
    if not columns.is_position(options.user):  # a position means nothing in another layout
        saved = _without(saved, [one for one in saved if columns.is_position(one.column)])
    files = options.files[0] if len(options.files) == 1 else options.files
    while True:
        defaults = {one.argument: one.given for one in saved}
        if "liked" in defaults:
            defaults["liked"] = [one.given for one in saved if one.argument == "liked"]
        try:
            return read(files, **defaults, **given)
        except ValueError as error:
            cause = error.__cause__
            lacked = (cause.argument, cause.wanted) if isinstance(cause, columns.Missing) else None
            if not (gone := [one for one in saved if (one.argument, one.column) == lacked]):
                raise
            saved = _without(saved, gone)


class _Saved(NamedTuple):
    argument: str
    column: str | int
    given: Any


def _saved(old: "Recommender | None") -> list[_Saved]:
    source = old.histories.signals.source if old and old.histories.signals else {}
    likes = Condition.several(source.get("liked"), "liked")
    named = [_Saved(name, x, x) for name, x in source.items() if name != "liked"]
    return named + [_Saved("liked", one.column, one.text) for one in likes]


def _without(saved: list[_Saved], gone: list[_Saved]) -> list[_Saved]:
    for name, column, _ in gone:
        warnings.warn(
            f"the model took {_SIGNALS[name]} from the column {column!r}, which this file is read "
            f"without: name another with {checks.option(name)}, or none with --{name} ''",
            stacklevel=2,
        )
    return [one for one in saved if one not in gone]


def described(log: Interactions, options: Namespace, old: "Recommender | None") -> Interactions:
    """``log`` with the tables of attributes, whose columns keep the types that ``old`` has."""
    if options.encoder is not None and not (options.text or options.user_text):
        raise ValueError("--encoder needs --text or --user-text to name what it encodes")
    for role, prefix in (("item", ""), ("user", "user_")):
        names = ("attributes", "attributes_id", "text", "attributes_encoding", "attributes_member")
        file, key, text, *how = (getattr(options, prefix + name) for name in names)
        if file is not None:
            like = old.catalogue.attributes(role) if old else None
            encoder = options.encoder if text else None
            file = File(file, *how)
            table = Attributes.of(file, role, key, text, encoder, like, log.columns.get(role))
            log = log._with_table(table, role)
        elif text or key is not None or any(how):
            raise ValueError(f"the columns of the {role}s need {checks.option(prefix + names[0])}")
    return log

"""Whether several files are parts of one table."""

import re
import warnings
from collections.abc import Mapping
from pathlib import Path
from statistics import mode

from graphrec.data import columns
from graphrec.data.reading.request import Layout

STRAY = "If it is no part of the log, leave it out, as with a glob such as 'events/day-*.csv'"


def require_alike(layouts: Mapping[Path, Layout]) -> None:
    """Raise for a file whose columns are not those of most. Added ones get a warning."""
    shapes = {file: (_names(layout), _taken(layout)) for file, layout in layouts.items()}
    names, taken = usual = mode(shapes.values())
    model = next(file for file, shape in shapes.items() if shape == usual)
    odd = [file for file, shape in shapes.items() if shape != usual]

    def contrast(file: Path) -> str:
        return f"has {_shown(layouts[file])}, and {model} has {_shown(layouts[model])}"

    for file in odd:
        (own, own_taken), layout = shapes[file], layouts[file]
        grown = layout.names and (own <= names or names <= own or layout.optional)
        if own_taken != taken or not grown:
            raise ValueError(
                f"cannot read {file}: it {contrast(file)}. {STRAY}. Otherwise read it by itself, "
                "and add the logs"
            )
    if odd:
        warnings.warn(
            f"read {len(odd):,} of the {len(shapes):,} files although their other columns "
            f"differ. {odd[0]} {contrast(odd[0])}. {STRAY}",
            stacklevel=3,
        )


def _names(layout: Layout) -> frozenset[str]:
    """A frame's index is saved under no name, or under one that is made up."""
    names = columns.bare(layout.columns)
    return frozenset(name for name in names if not re.fullmatch(r"|(unnamed|indexlevel)\d+", name))


def _taken(layout: Layout) -> frozenset[tuple[str, str]]:
    return frozenset(
        zip(layout.places, columns.bare([*map(layout.name, layout.places)]), strict=True)
    )


def _shown(layout: Layout) -> str:
    if not layout.names:
        return f"{len(layout.columns)} columns and no header"
    return f"the columns {list(layout.columns)!s:.200}"

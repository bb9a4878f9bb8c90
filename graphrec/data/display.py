"""HTML for notebooks. All text is escaped, as names and values come from the user's data."""

from collections.abc import Iterable, Mapping
from html import escape

import pandas as pd


def page(*parts: str) -> str:
    """``parts`` one below the other. The classes keep a notebook from taking ``$`` for maths."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def lines(text: Iterable[str]) -> str:
    """A paragraph."""
    return f"<p>{'<br>'.join(map(escape, text))}</p>"


def facts(named: Mapping[str, str]) -> str:
    """A table with a name and its value in each row."""
    rows = (
        f'<tr><th>{escape(name)}</th><td style="text-align: left">{escape(value)}</td></tr>'
        for name, value in named.items()
    )
    return f"<table>{''.join(rows)}</table>"


def table(frame: pd.DataFrame) -> str:
    """All rows of ``frame``, without its index."""
    return frame.to_html(index=False, na_rep="", border=0, float_format="{:.4g}".format)

"""Write accuracy.md, speed.md and their plots from the result files.

The prose is in the templates beside this file, where each ``{{name}}`` stands for a table.
"""

import argparse
import re
from pathlib import Path

from benchmarks.pages import (
    future_tables,
    graph_tables,
    next_item_tables,
    race_tables,
    side_tables,
    speed_tables,
)
from benchmarks.pages.markup import Page

HERE = Path(__file__).parent
TABLES = future_tables, graph_tables, next_item_tables, race_tables, side_tables, speed_tables
PARTS = {name: part for tables in TABLES for name, part in tables.PARTS.items()}


def render(name: str) -> Page:
    """The template ``name``, filled in."""
    page, template = Page(), (HERE / f"{name}.md").read_text(encoding="utf-8")
    body = re.sub(r"\{\{([\w-]+)\}\}", lambda found: PARTS[found[1]](page), template)
    origin = f"<!-- Written by `python -m benchmarks.pages`. Edit benchmarks/pages/{name}.md. -->"
    page.text = origin + "\n\n" + re.sub(r"\n{3,}", "\n\n", body).strip() + "\n"
    return page


def write(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name in ("accuracy", "speed"):
        page = render(name)
        (folder / f"{name}.md").write_text(page.text, encoding="utf-8")
        for path, figure in page.figures.items():
            (folder / path).parent.mkdir(exist_ok=True)
            figure.savefig(folder / path, dpi=120)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=HERE.parents[1] / "docs", help="a folder")
    write(parser.parse_args().out)

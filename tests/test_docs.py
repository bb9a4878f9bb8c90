"""Every ```python block of the README and the manual runs, a page at a time."""

import re
from pathlib import Path

import matplotlib
import pytest
from matplotlib import pyplot

import graphrec as gr

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def name(page):
    return page.name


@pytest.mark.parametrize("page", [p for p in PAGES if EXAMPLE.search(p.read_text())], ids=name)
def test_examples_run(page, tmp_path, monkeypatch):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    text, namespace = page.read_text(), {"__name__": "__main__"}
    for example in EXAMPLE.finditer(text):
        # Blank lines in front make a traceback point at the page's own line.
        source = "\n" * text.count("\n", 0, example.start(1)) + example[1]
        exec(compile(source, str(page), "exec"), namespace)
    pyplot.close("all")


def test_readme_links_to_every_guide_and_to_nothing_missing():
    links = set(re.findall(r"\]\(([\w/-]+\.md)", (ROOT / "README.md").read_text()))
    guides = {f"docs/{p.name}" for p in PAGES[1:] if not p.name.startswith(("api-", "index"))}
    assert guides <= links
    assert [link for link in links if not (ROOT / link).exists()] == []


def test_reference_has_every_public_name():
    reference = "".join(page.read_text() for page in PAGES if page.name.startswith("api-"))
    # The members of `gr.models` are listed under their top-level names.
    names = set(gr.__all__) - {"models"}
    assert [n for n in names if not re.search(rf":: graphrec[\w.]*\.{n}\b", reference)] == []

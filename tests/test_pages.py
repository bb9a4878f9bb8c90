"""The result pages say what the result files say."""

import json
from pathlib import Path

import pytest

from benchmarks.next_item import ROWS
from benchmarks.pages.__main__ import render, write

DOCS = Path(__file__).parent.parent / "docs"


@pytest.mark.parametrize("name", ["accuracy", "speed"])
def test_committed_page_is_current(name, monkeypatch):
    monkeypatch.delenv("GRAPHREC_RESULTS", raising=False)
    page = render(name)
    committed = (DOCS / f"{name}.md").read_text(encoding="utf-8")
    assert committed == page.text, "run python -m benchmarks.pages"
    assert all((DOCS / path).exists() for path in page.figures)


def run(row, rho, seed, score, validation=0.1, hardware="A CPU", share=1.0):
    key = {"data": "beauty", "row": row, "rho": rho, "seed": seed, "share": share}
    return key | {"hardware": hardware, "validation": validation, "hr@10": score, "ndcg@10": score}


def accuracy_page(runs, folder, monkeypatch):
    monkeypatch.setenv("GRAPHREC_RESULTS", str(folder))
    (folder / "next_item.jsonl").write_text("".join(json.dumps(run) + "\n" for run in runs))
    write(folder)
    return (folder / "accuracy.md").read_text(encoding="utf-8").replace("\N{NO-BREAK SPACE}", " ")


def test_sam_is_reported_at_the_radius_that_validation_chose(tmp_path, monkeypatch):
    rho, *others = ROWS["SAMRec"]["rho"]
    runs = [run("SASRec", 0, seed, 0.1) for seed in range(4)] + [run("SASRec", 0, 0, 0, share=0.2)]
    runs += [run("SAMRec", other, 0, 0.9876, validation=0.05) for other in others]
    runs += [run("SAMRec", rho, 0, 0.11), run("SAMRec", rho, 2, 0.13)]
    runs += [run("SAMRec", rho, 1, 0.12, hardware="A GPU")]
    page = accuracy_page(runs, tmp_path, monkeypatch)

    # Gains of 0.01, 0.02 and 0.03 have a standard error of 0.01 / √3. With two degrees of
    # freedom the 97.5% point of t is 4.303, and t = √12 gives p = 1 - √(12 / 14).
    cells = "0.1200 ± 0.0248 | 0.1200 ± 0.0248 | none | 2 on A + 1 on B"
    assert f"| SAMRec (ρ = {rho:g}) | {cells} |" in page
    assert "| Beauty | SAMRec | HR@10 | +0.0200 ± 0.0248 | +20.0% | 0.074 | 3 |" in page
    assert "Hardware: (A) A CPU; (B) A GPU." in page
    assert "0.9876" not in page
    assert (tmp_path / "plots" / "efficiency-beauty.png").exists()


def test_sam_is_left_out_until_every_radius_has_been_tried(tmp_path, monkeypatch):
    runs = [run("SAMRec", ROWS["SAMRec"]["rho"][0], 0, 0.9876)]
    page = accuracy_page(runs, tmp_path, monkeypatch)
    assert "| SAMRec (ρ" not in page and "Not run: SAMRec at " in page
    assert "0.9876" not in page

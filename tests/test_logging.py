"""What graphrec tells its loggers, and what it shows in a notebook."""

import logging
import pickle

import pytest
from bs4 import BeautifulSoup

import graphrec as gr

MARKUP = "<img src=x>&amp;"


@pytest.fixture(scope="module")
def log():
    frame = gr.datasets.synthetic(num_users=120, num_items=40, num_interactions=1500).to_frame()
    frame[["user", "item"]] = "secret" + frame[["user", "item"]].astype(str)
    return gr.Interactions(frame.assign(kind=[MARKUP, "view"] * (len(frame) // 2)), kind="kind")


@pytest.fixture(scope="module")
def split(log):
    return gr.split.per_user(log, val=0.2, test=0.2, seed=0)


@pytest.fixture
def said(caplog):
    """The messages so far, none of which has an ID."""
    caplog.set_level(logging.DEBUG, "graphrec")

    def said():
        assert "secret" not in caplog.text
        return [one.getMessage() for one in caplog.records if one.levelno == logging.INFO]

    return said


def shown(result):
    """The cells and the text of a notebook's page, which took none of the data for markup."""
    page = BeautifulSoup(result._repr_html_(), "html.parser")
    assert page.img is None
    cells = [[cell.text for cell in row.find_all(["th", "td"])] for row in page.find_all("tr")]
    return cells, page.text


def test_the_library_is_silent_and_leaves_logging_as_it_is(split, capfd):
    gr.fit(gr.MF(dim=4), *split[:2], epochs=2)
    assert capfd.readouterr() == ("", "")
    names = [name for name in logging.root.manager.loggerDict if name.startswith("graphrec")]
    assert "graphrec.training.loop" in names
    assert not any(one.handlers or one.level for one in map(logging.getLogger, names))


def test_each_validation_score_is_logged(split, said):
    rec = gr.fit(gr.MF(dim=4), *split[:2], epochs=4, progress=False)
    checked = rec.history.dropna(subset="ndcg@20")
    for epoch, loss, score in checked[["epoch", "loss", "ndcg@20"]].values:
        assert f"MF (train): epoch {epoch:.0f}, loss {loss:.4f}, ndcg@20 {score:.4f}" in said()
    assert said()[-1].endswith(f"with ndcg@20 {checked['ndcg@20'].max():.4f}")


def test_auto_logs_and_shows_its_decisions_and_trials(log, said, capsys):
    rec = gr.auto(log, budget=1, target=MARKUP)
    assert capsys.readouterr().err == ""
    assert said()[: len(rec.decisions)] == list(rec.decisions)
    assert f"Popularity: ndcg@20 {rec.popularity_score:.4f}" in said()
    assert said()[-2:] == str(rec).splitlines()[-2:]
    cells, text = shown(rec)
    assert f"Target: {MARKUP}" in text
    assert set(rec.trials["model"]) <= {row[0] for row in cells}


def test_tune_logs_and_shows_each_trial(split, said):
    result = gr.tune(gr.EASE(), *split[:2], trials=3)
    trials = [line for line in said() if line.startswith("Trial")]
    assert [line[-6:] for line in trials] == [f"{x:.4f}" for x in result.trials["ndcg@20"]]
    cells, text = shown(result)
    assert [row[0] for row in cells] == ["trial", "0", "1", "2"]
    assert repr(result.model) in text


def test_compare_logs_each_run(split, said):
    table = gr.compare({MARKUP: gr.Popularity()}, split, seeds=[3])
    assert said()[-1].startswith(f"{MARKUP}, seed 3: recall@20 {table['mean'][0]:.4g}")
    assert MARKUP in shown(table)[1]


def test_a_report_and_a_summary_show_as_tables(log, split):
    report = gr.evaluate(gr.fit(gr.Popularity(), split[0]), split[2])
    assert shown(report)[0] == [[name, f"{score:.4f}"] for name, score in report.items()]
    lines = [f"{name:<10} {value}" for name, value in shown(log)[0]]
    assert lines == log.summary().splitlines()
    assert shown(pickle.loads(pickle.dumps(log.summary()))) == shown(log)

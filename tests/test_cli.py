import csv
import io
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from torch_geometric.nn import SAGEConv

import graphrec as gr
from graphrec.cli import commands, main, output
from graphrec.experiments.forecast import Forecast
from tests.data.samples import zipped

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@pytest.fixture
def run(capsys):
    """The exit code, output and errors of a command line."""

    def run(*arguments):
        try:
            code = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            code = stop.code
        return code, *capsys.readouterr()

    return run


@pytest.fixture
def shop(planted, tmp_path, monkeypatch):
    """A working folder with the files ``log.csv`` and ``later.csv``, and the folder ``model``."""
    train, val, test = planted
    monkeypatch.chdir(tmp_path)
    (train + val).to_frame().to_csv("log.csv", index=False, sep=";")
    test.to_frame().to_csv("later.csv", index=False)
    rec = gr.fit(gr.EASE(), train + val)
    rec.save("model")
    return rec


def score(output, model, column=0):
    return float(re.search(rf"^{model} +(0\..*)", output, re.MULTILINE)[1].split()[column])


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "graphrec", "fit", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--where" in result.stdout
    assert "graphrec.cli" in result.stderr
    assert not re.search("torch|pandas|numpy", result.stderr)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # as outside pytest
def test_the_demo_beats_the_rules(run, monkeypatch):
    # Neither the speed of the machine nor trained members need a part in this.
    monkeypatch.setattr(commands, "DEMO_BUDGET", 10_000)
    monkeypatch.setattr(Forecast, "_trained_members", lambda self: [])
    code, output, errors = run("demo")
    week = output.partition("The week after")[2]
    assert (code, errors) == (0, "")
    assert score(week, "auto") > score(week, "BuyAgain") > 1.5 * score(week, "Popularity")
    assert re.search("user +item +score +rank", output)


@pytest.mark.parametrize(
    ("options", "split"),
    [
        (["--task", "top-n"], lambda log: gr.split.per_user(log, val=0)),
        (["--horizon", "30D"], lambda log: gr.split.by_time(log, val=0, test="30D")),
        ([], lambda log: gr.split.by_time(log, val=0, test=0.1)),
    ],
)
def test_fit_scores_held_out_rows_and_saves_a_model_of_all_rows(run, shop, options, split):
    code, output, errors = run("fit", "log.csv", "--out", "new", "--model", "ease", *options)
    assert (code, errors) == (0, "")
    train, _, test = split(gr.read("log.csv"))
    for model in (gr.EASE(), gr.Popularity()):
        expected = gr.evaluate(gr.fit(model, train), test)["recall@20"]
        assert score(output, type(model).__name__) == pytest.approx(expected, abs=1e-4)
    pd.testing.assert_frame_equal(gr.load("new").recommend(), shop.recommend())


def test_fit_searches_when_no_model_is_named(run, shop):
    code, output, _ = run("fit", "log.csv", "--out", "new", "--budget", 2)
    assert code == 0
    assert "Task: future" in output
    chosen, popular = re.search(r"ndcg@20: (\S+) \(popularity: ([\d.]+)", output).groups()
    assert float(chosen) >= float(popular) > 0
    assert len(gr.load("new").histories.values) == len(shop.histories.values)


def test_repeats_and_the_nightly_run(run, shop):
    assert run("fit", "log.csv", "--out", "new", "--model", "buy-again", "--repeats")[0] == 0
    code, output, _ = run("fit", "later.csv", "--out", "new", "--warm-start", "new")
    assert (code, "Kept from the warm start" in output) == (0, True)
    rec = gr.load("new")
    assert isinstance(rec.model, gr.BuyAgain)
    assert len(rec.to_log()) == len(gr.read("log.csv")) + len(gr.read("later.csv"))
    seen = rec.to_log().to_frame()[["user", "item"]]
    for options, own in (([], len(rec.users)), (["--no-include-seen"], 0)):
        lists = pd.read_csv(io.StringIO(run("recommend", "new", "-k", 1, *options)[1]))
        assert len(lists.merge(seen.drop_duplicates())) == own


@pytest.fixture
def rich(run, tmp_path, monkeypatch):
    """A working folder whose ``model`` was fitted with all kinds of columns, and what it said."""
    monkeypatch.chdir(tmp_path)
    log = gr.datasets.synthetic(80, rich=True)
    past, _, later = gr.split.by_time(log, val=0)
    for name, part in (("log.csv", past), ("later.csv", later)):
        rows = part.to_frame().rename(columns={"weight": "pieces", "kind": "event"})
        rows.assign(stars=1 + 4 * rows.pop("liked")).to_csv(name, index=False)
    log.attributes.to_frame().to_csv("items.csv", index=False)
    log.user_attributes.to_frame().to_csv("users.csv", index=False)
    line = "fit log.csv --out model --model attribute-knn --weight pieces --kind event "
    line += "--target purchase --attributes items.csv --text title --user-attributes users.csv"
    code, output, errors = run(*line.split(), "--liked", "stars >= 4")
    assert (code, errors) == (0, "")
    return past, later, output


def test_fit_evaluate_and_add_items_with_all_kinds_of_columns(run, rich):
    past, later, output = rich
    assert "tags (category), price (number), title (text), look (vector)" in output
    rec = gr.fit(gr.AttributeKNN(), past, target="purchase")
    pd.testing.assert_frame_equal(gr.load("model").recommend(), rec.recommend())
    assert run("evaluate", "model", "later.csv") == (0, f"{gr.evaluate(rec, later)}\n", "")
    new = len(past.attributes.ids) - past.num_items
    assert run("add-items", "model", "items.csv")[1].startswith(f"Added {new} items")
    assert len(gr.load("model").items) == len(past.attributes.ids)


def test_a_later_file_may_lack_the_columns_of_the_model(run, rich):
    rows = pd.read_csv("later.csv").drop(columns=["stars", "pieces"])
    rows.to_csv("bare.csv", index=False)
    expected = gr.evaluate(gr.load("model"), gr.Interactions(rows, time="time", kind="event"))
    code, output, errors = run("evaluate", "model", "bare.csv")
    assert (code, output) == (0, f"{expected}\n")
    assert re.fullmatch(".*warning.*'pieces'.*--weight.*\n.*'stars'.*--liked.*\n", errors)
    assert run("evaluate", "model", "bare.csv", "--weight", "", "--liked", "") == (0, output, "")
    assert run("evaluate", "model", "bare.csv", "--weight", "pieces")[0] == 1
    rows.drop(columns="event").to_csv("bare.csv", index=False)
    code, _, errors = run("fit", "bare.csv", "--warm-start", "model", "--out", "model")
    assert code == 1
    assert re.search("error: the target is purchase.*--kind\n", errors)


def test_a_warm_start_reads_a_new_table_as_the_old_one(run, rich):
    line = "fit later.csv --warm-start model --out model --attributes items.csv"
    assert run(*line.split())[0] == 0
    log = gr.load("model").to_log()
    assert log.attributes.columns["title"].type == "text"
    assert log.kinds == (rich[0] + rich[1]).kinds


def test_a_saved_position_is_not_applied_to_a_file_with_names(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("log.dat").write_text("1::1::5\n1::2::5\n2::1::5\n")
    Path("later.dat").write_text("2::2::1\n")
    Path("later.csv").write_text("user,item,shop\n2,2,1\n")
    positions = ["--user", 0, "--item", 1]
    run("fit", "log.dat", "--out", "model", "--model", "ease", "--liked", "2 > 3", *positions)
    assert "no pair of the log is liked" in run("evaluate", "model", "later.dat", *positions)[2]
    code, _, errors = run("evaluate", "model", "later.csv")
    assert (code, "the column 2" in errors) == (0, True)


def test_fit_saves_a_model_even_if_nothing_can_be_held_out(run, tmp_path):
    (file := tmp_path / "log.csv").write_text("user,item,time\nu,a,1\nu,a,2\nv,b,3\n")
    arguments = ["--out", tmp_path / "new", "--model", "ease", "--task", "next-item"]
    assert "No scores" in run("fit", file, *arguments)[1]
    assert gr.load(tmp_path / "new").recommend("u")["item"].tolist() == ["b"]


def test_recommend_writes_the_lists_of_the_library(run, shop):
    for arguments, expected in [
        ([], shop.recommend()),
        (
            ["--user", 5, 3, "-k", 2, "--include-seen"],
            shop.recommend([5, 3], 2, exclude_seen=False),
        ),
        (["--items", 1, 2], shop.recommend_for({"visitor": [1, 2]})),
        (["--user", "new", "--unknown", "popular"], shop.recommend(["new"], unknown="popular")),
    ]:
        written = pd.read_csv(io.StringIO(run("recommend", "model", *arguments)[1]))
        pd.testing.assert_frame_equal(written, expected, check_dtype=False)


def test_recommend_filters_and_varies(run, rich):
    options = "--where", "price > 5", "--where", "price < 40", "--diversity", 0.7
    written = pd.read_csv(io.StringIO(run("recommend", "model", *options)[1]))
    expected = gr.load("model").recommend(where=["price > 5", "price < 40"], diversity=0.7)
    pd.testing.assert_frame_equal(written, expected, check_dtype=False)


@pytest.mark.parametrize("files", [["days"], ["days/*.csv"], ["days/0.csv", "days/1.csv"]])
def test_a_log_may_be_in_several_files(run, shop, files):
    Path("days").mkdir()
    rows = pd.read_csv("log.csv", sep=";")
    for day, part in enumerate((rows[:1000], rows[1000:])):
        part.to_csv(f"days/{day}.csv", index=False)
    assert run("fit", *files, "--out", "new", "--model", "ease")[0] == 0
    pd.testing.assert_frame_equal(gr.load("new").recommend(), shop.recommend())


def test_verbose_shows_the_log_once(run, shop):
    line = ["fit", "log.csv", "--out", "new", "--model", "ease"]
    counts = [run(*line, *more)[2].count(" INFO ") for more in (["--verbose"], ["-v"], [])]
    assert counts[0] == counts[1] > counts[2] == 0


def test_forget_rewrites_the_folder(run, shop):
    rows = shop.to_log().to_frame()
    rest = rows[~rows["user"].isin([3, 4]) & (rows["item"] != 5)]
    code, output, errors = run("forget", "model", "--user", 3, 4, "typo", "--item", 5)
    assert (code, "1 of the 3 users" in errors) == (0, True)
    assert output.endswith(f"users 2, items 1, rows {len(rows) - len(rest)}\n")
    assert gr.load("model").to_log().to_frame().values.tolist() == rest.values.tolist()


@pytest.mark.parametrize("line", ["forget own --user 1", "add-items own new.csv"])
def test_a_model_with_ones_own_layers_is_not_saved_over(run, line):
    log, model = gr.datasets.synthetic(40, 30, rich=True), gr.GraphModel([SAGEConv(4, 4)], dim=4)
    gr.fit(model, log, epochs=1).save("own")
    log.attributes.to_frame().to_csv("new.csv", index=False)
    code, _, errors = run(*line.split())
    assert code and "layers of your own" in errors
    assert len(gr.load("own", model=model).users) == 40


def test_evaluate_prints_the_report(run, shop, planted):
    _, output, _ = run("evaluate", "model", "later.csv", "-k", 5, "-k", 10, "--metric", "hr")
    assert output == f"{gr.evaluate(shop, planted[2], [5, 10], 'hr')}\n"


def test_ids_that_look_like_formulas_are_written_as_text_and_read_back(run, tmp_path):
    ids = ["=1+1", "+49 30", "-x", "@home", "\tx", "'=quoted", "007", 'a,"b"', "a;=b"]
    log = gr.Interactions(pd.DataFrame({"user": ids, "item": ids}))
    rec = gr.fit(gr.Popularity(), log)
    rec.save(tmp_path / "model")
    for _ in range(2):  # earlier lists may be replaced
        assert run("recommend", tmp_path / "model", "--out", tmp_path / "lists.csv")[0] == 0
    with (tmp_path / "lists.csv").open(newline="") as file:
        assert not any(cell.startswith(FORMULA_STARTS) for row in csv.reader(file) for cell in row)
    read = gr.read(tmp_path / "lists.csv").to_frame()
    assert read.values.tolist() == rec.recommend()[["user", "item"]].values.tolist()


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(st.lists(st.text("=-@' \t\r\n\",;:|\\é\xa0x0.", max_size=6).filter(str.strip), min_size=1))
@example(['="7"', "1.5E+10", "7.0", "a::b"])
@example(["7.0", "8.00"])
def test_any_text_survives_being_written_and_read(tmp_path_factory, ids):
    path = tmp_path_factory.getbasetemp() / "lists.csv"
    output.write(pd.DataFrame({"user": ids, "item": ids, "score": 0.5, "rank": 1}), path)
    assert gr.read(path).to_frame()["item"].astype(str).tolist() == ids


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", "required: COMMAND"),
        ("fit log.csv", "required: --out"),
        ("fit nowhere.csv --out new", "nowhere.csv"),
        ("fit log.csv --out new --user who", "no column 'who'.* set --user to"),
        ("fit log.csv --out new --model gpt", "unknown model 'gpt'.*LightGCN"),
        (
            "fit log.csv --out new --model transition-graph --no-time",
            "needs a log with times: set --time$",
        ),
        ("fit log.csv --out new --k-core 999", "999-core is empty"),
        ("fit log.csv --out new --epochs 3", "needs --model"),
        ("fit log.csv --out . --model ease", "left alone"),
        ("fit log.csv --out new --weight pieces", "no column 'pieces'.* set --weight to"),
        ("fit log.csv --out new --model ease --target buy", "--target names.* set --kind to"),
        ("fit log.csv --out new --text title", "need --attributes"),
        ("fit log.csv --out new --attributes log.csv --attributes-id x", "set --attributes-id to"),
        ("fit log.csv --out new --user-attributes log.csv --user-text x", "set --user-text to"),
        (
            "fit log.csv --out new --user-attributes log.csv --user-attributes-id time",
            "share no ID.* set --user-attributes-id to",
        ),
        ("add-items model later.csv --item x", "set --attributes-id to"),
        ("forget model", "--user or --item"),
        ("recommend nowhere", "nowhere"),
        ("recommend model -k 0", "k must be at least 1"),
        ("recommend model --where price<3", "--where reads the attributes"),
        ("recommend model --diversity 2", "from 0 to 1"),
        ("recommend model --user nobody", "nobody.*--unknown popular"),
        ("recommend model --out log.csv", "left alone"),
        ("evaluate model log.csv", "hidden.*--include-seen"),
        ("evaluate model later.csv --metric auc", "unknown metric"),
    ],
)
def test_a_mistake_is_one_line_and_changes_nothing(run, shop, tmp_path, line, cause):
    def files():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    before = files()
    code, _, errors = run(*line.split())
    assert code in (1, 2)
    assert re.fullmatch(f"graphrec: error: .*{cause}.*\n", errors)
    assert files() == before


def test_tables_of_attributes_take_an_encoding_and_a_member(run, shop):
    old, new = (f"item,shelf\n{item},чай\n".encode("cp1251") for item in (shop.items.ids[0], 9999))
    Path("shop.zip").write_bytes(zipped({"old.csv": old, "new.csv": new}))
    fit = "fit log.csv --model Popularity --out model --attributes shop.zip"
    assert "set --attributes-member or --attributes-encoding" in run(*fit.split())[2]
    assert run(*f"{fit} --attributes-member old.csv --attributes-encoding cp1251".split())[0] == 0
    assert run("add-items", "model", "shop.zip", "--member=new.csv", "--encoding=cp1251")[0] == 0
    found = gr.load("model").recommend(shop.users.ids[0], exclude_seen=False, where="shelf == чай")
    assert set(found["item"]) == {shop.items.ids[0], 9999}

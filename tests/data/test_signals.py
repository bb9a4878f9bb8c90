import numpy as np
import pandas as pd
import pytest

import graphrec as gr
from graphrec.data.feedback import Feedback
from graphrec.data.task import Task

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

EVENTS = pd.DataFrame(
    [
        ("u", "tea", 1, "view", None, None),
        ("u", "tea", 2, "purchase", 2.5, 5),
        ("u", "pot", 3, "purchase", 1, 2),
        ("v", "tea", 4, " Purchase", 3, 4),
        ("v", "tea", 5, "return", -3, None),
        ("v", "pot", 6, None, 0, None),
    ],
    columns=["user", "item", "time", "event", "quantity", "stars"],
)
OPTIONS = {"time": "time", "weight": "quantity", "kind": "event", "liked": "stars >= 4"}
ROWS = EVENTS[["user", "item", "time"]].assign(
    weight=[1, 2.5, 1, 3, -3, 0],
    kind=["view", "purchase", "purchase", "purchase", "return", "unknown"],
    liked=[True, True, False, True, True, True],
)


def assert_rows(log, rows):
    pd.testing.assert_frame_equal(log.to_frame(), rows.reset_index(drop=True), check_dtype=False)


def random_rows(seed, size=60):
    random = np.random.default_rng(seed)
    choices = {
        "user": range(3),
        "item": range(4),
        "time": range(20),
        "weight": [-2.0, -1, 0, 1, 1, 2],
        "kind": ["cart", "purchase", "return"],
        "liked": [True, True, False],
    }
    return pd.DataFrame({name: random.choice(some, size) for name, some in choices.items()})


@pytest.mark.parametrize(
    "frame",
    [EVENTS, EVENTS.convert_dtypes(), EVENTS.astype(object), EVENTS.astype("category")],
)
def test_weights_kinds_and_likes_of_a_frame(frame):
    assert_rows(gr.Interactions(frame, **OPTIONS), ROWS)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.csv", lambda path: EVENTS.to_csv(path)),
        ("a.csv.gz", lambda path: EVENTS.to_csv(path, sep=";", decimal=",", index=False)),
        ("a.csv", lambda path: EVENTS.to_csv(path, na_rep="NULL")),
        ("a.xlsx", lambda path: EVENTS.to_excel(path, index=False)),
        ("a.jsonl", lambda path: EVENTS.to_json(path, orient="records", lines=True)),
        ("a.parquet", lambda path: EVENTS.astype({"event": "category"}).to_parquet(path)),
    ],
)
def test_weights_kinds_and_likes_of_a_file(tmp_path, name, write):
    write(tmp_path / name)
    assert_rows(gr.read(tmp_path / name, **OPTIONS), ROWS)
    assert_rows(gr.read(tmp_path / name, where="time > 2", **OPTIONS), ROWS[2:])


@pytest.mark.parametrize(
    ("cells", "liked", "expected"),
    [
        (["+", "-", None], "x == +", [True, False, True]),
        (["some", "none", "N/A"], "x != none", [True, False, True]),
        (["5", "-", "1"], "x in 4, 5", [True, True, False]),
        ([True, False, None], "x == true", [True, False, True]),
        (np.float32([3.7, 3.6, np.nan]), "x >= 3.7", [True, False, True]),
        ([1, 3, 5], ["x > 1", "x < 5"], [False, True, False]),
    ],
)
def test_only_a_blank_passes_any_condition(cells, liked, expected):
    log = gr.Interactions(pd.DataFrame({"user": 1, "item": 2, "x": cells}), liked=liked)
    assert log.to_frame()["liked"].tolist() == expected


@pytest.mark.parametrize(
    ("cells", "options", "cause"),
    [
        (["2", "two"], {"weight": "x"}, "weight is not a number.*'two'"),
        (["2", "1,200"], {"weight": "x"}, "weight is not a number.*'1,200'"),
        (["2", "1.500"], {"weight": "x"}, "'1.500' could mark thousands"),
        (["2,5", "1.234"], {"weight": "x"}, "'1.234' could mark thousands"),
        ([2, np.inf], {"weight": "x"}, "weight is infinite"),
        (range(65), {"kind": "x"}, "65 kinds of event.*set kind="),
        (["good", "4"], {"liked": "x >= 4"}, "'x >= 4' needs numbers.*'good'"),
        ([1], {"liked": "stars >= 4"}, "no column 'stars'.*set liked="),
        ([1], {"liked": "x"}, "cannot read the condition 'x': liked="),
    ],
)
def test_a_bad_column_is_refused_with_its_cause(cells, options, cause):
    with pytest.raises(ValueError, match=cause):
        gr.Interactions(pd.DataFrame({"user": 1, "item": 2, "x": cells}), **options)


def test_a_target_must_occur():
    log = gr.Interactions(EVENTS, **OPTIONS)
    assert Task(target="PURCHASE").checked(log).target == ("purchase",)
    with pytest.raises(ValueError, match="'buy' never occurs: the log's kinds are 'purchase'"):
        Task(target="buy").checked(log)
    with pytest.raises(ValueError, match="the log has none: set kind="):
        Task(target="buy").checked(gr.Interactions(EVENTS))


def is_liked(rows, target):
    """The rule of the manual, for one pair's rows in time order."""
    own = [row for row in rows if target in (None, row.kind)]
    later = rows[rows.index(own[0]) :] if own else rows
    given = {row.kind for row in rows if row.weight >= 0}
    undoing = [row for row in later if row not in own and row.kind not in given]
    weights = [row.weight for row in own + undoing]
    returned = min(weights, default=0) < 0 and sum(weights) <= 0
    return not returned and (not own or own[-1].liked)


@pytest.mark.parametrize("target", [None, "purchase"])
@pytest.mark.parametrize("seed", range(8))
def test_what_is_had_but_not_liked_agrees_with_a_plain_loop(seed, target):
    frame, pairs = random_rows(seed), {}
    for row in frame.sort_values("time", kind="stable").itertuples():
        pairs.setdefault((row.user, row.item), []).append(row)
    soured = {pair for pair, rows in pairs.items() if not is_liked(rows, target)}
    answers = [
        (row.user, row.item) not in soured and row.weight >= 0 and target in (None, row.kind)
        for row in frame.itertuples()
    ]
    log, task = gr.Interactions.from_frame(frame), Task(target=target)
    assert task.answering(log).tolist() == answers
    barred = Feedback.from_log(log, task).barred
    assert set(zip(barred.rows.tolist(), barred.values.tolist(), strict=True)) == soured


@pytest.mark.parametrize(
    ("story", "answers"),
    [
        ([("purchase", 2), ("return", -1)], [True, False]),
        ([("view", 9), ("purchase", 2), ("return", -2)], [False, False, False]),
        ([("purchase", 1), ("return", -1), ("purchase", 1)], [True, False, True]),
        ([("purchase", 1), ("cart", 1), ("cart", -1)], [True, False, False]),
        ([("cart", 1), ("uncart", -1), ("purchase", 1)], [False, False, True]),
    ],
)
def test_what_a_return_undoes(story, answers):
    frame = pd.DataFrame(story, columns=["kind", "weight"]).assign(user=1, item=1)
    assert Task(target="purchase").answering(gr.Interactions.from_frame(frame)).tolist() == answers


def test_a_pair_counts_by_its_net_weight_in_usual_rows():
    frame = pd.DataFrame({"user": 1, "item": [1, 2, 3, 3, 4], "weight": [10, 10, 40, -10, 10]})
    strengths = Feedback.from_log(gr.Interactions.from_frame(frame)).histories.strengths
    assert strengths.tolist() == [1, 1, 2, 1]


def test_the_columns_follow_their_rows():
    frame = random_rows(0).assign(time=np.random.default_rng(0).permutation(60))
    log = gr.Interactions.from_frame(frame)
    assert_rows(log.take([5, 2, 2]), frame.iloc[[5, 2, 2]])
    for split in (gr.split.per_user, gr.split.by_time, gr.split.leave_last_out):
        train, val, test = split(log)
        assert_rows(test, frame[frame["time"].isin(test.times)])
        assert_rows(test + train + val, frame)
    lone = gr.Interactions.from_frame(frame[:1].assign(user=9))
    assert_rows((lone + log).k_core(2), frame)
    with pytest.warns(UserWarning, match="dropped 1 row"):
        holed = gr.Interactions.from_frame(frame.assign(user=frame["user"].where(frame.index > 0)))
    assert_rows(holed, frame[1:])


def test_logs_with_other_columns_and_kinds_add_up():
    rich, plain = gr.Interactions(EVENTS, **OPTIONS), gr.Interactions(EVENTS[:1], time="time")
    filled = ROWS[:1].assign(kind="unknown")
    assert_rows(rich + plain, pd.concat([ROWS, filled]))
    assert_rows(plain + rich, pd.concat([filled, ROWS]))
    other = gr.Interactions(EVENTS[:2].assign(event=["VIEW", "cart"]), **OPTIONS)
    assert (rich + other).kinds == {"purchase": 3, "return": 1, "unknown": 1, "view": 2, "cart": 1}


@pytest.mark.parametrize("kinds", [["cart", "purchase", "return"], ["purchase"]])
def test_the_graph_has_an_edge_for_each_pair_and_kind(kinds):
    frame = random_rows(1).query("kind in @kinds")
    graph, keys = gr.Interactions.from_frame(frame).to_hetero(), ["kind", "user", "item"]
    assert graph.edge_types == [("user", kind, "item") for kind in kinds]
    pairs = frame.sort_values("time", kind="stable").groupby(keys)
    expected = pairs.agg({"time": "min", "weight": "sum", "liked": "last"})
    found = gr.Interactions.from_hetero(graph).to_frame().set_index(keys).sort_index()
    pd.testing.assert_frame_equal(found, expected)


def test_a_part_has_the_edge_types_of_the_whole():
    graph = gr.Interactions(EVENTS, **OPTIONS).take([0]).to_hetero()
    assert [graph[kind].edge_weight.tolist() for kind in graph.edge_types] == [[], [], [], [1]]


def test_the_summary():
    shelves = pd.DataFrame({"item": ["tea", "mug"], "shelf": "a", "price": 2.5})
    lines = gr.Interactions(EVENTS, **OPTIONS).with_attributes(shelves).summary().splitlines()
    assert lines[6:-1] == [
        "kinds      purchase: 3, return: 1, unknown: 1, view: 1",
        "weights    -3 to 3, median 1",
        "returns    1",
        "liked      5 rows, and not 1",
        "of items   shelf (category), price (number), for 1 items",
    ]


def test_a_rich_log_is_the_plain_one_with_more_planted():
    plain, rich = (gr.datasets.synthetic(200, rich=rich) for rich in (False, True))
    rows = rich.to_frame()
    assert_rows(plain, rows.loc[rows["kind"] == "purchase", ["user", "item", "time"]])
    assert ((rows["weight"] < 0) == (rows["kind"] == "return")).all()
    assert set(rich.kinds) == {"view", "purchase", "return"}
    assert 0 < (~rows["liked"]).mean() < 0.05
    items = rich.attributes.to_frame()
    assert len(items) > rich.num_items
    shelves = plain.to_frame().merge(items).groupby("user")["shelf"]
    assert shelves.agg(lambda own: own.value_counts(normalize=True).max()).mean() > 0.6

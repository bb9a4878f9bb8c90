import pickle
import subprocess
import sys
from collections import Counter

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch_geometric.data import HeteroData

import graphrec as gr
from graphrec.data.feedback import Feedback


def log_of(*rows):
    columns = ["user", "item", "time"][: len(rows[0]) if rows else 2]
    frame = pd.DataFrame(rows, columns=columns)
    return gr.Interactions(frame, time="time" if "time" in frame else None)


def rows_of(log):
    return list(log.to_frame().itertuples(index=False, name=None))


def histories(log):
    data = Feedback.from_log(log).histories
    return [list(log.items.take(row)) for row in data.values.split(data.lengths.tolist())]


def test_times_a_second_apart_stay_apart():
    rows = [("u", "c", 1700000003), ("u", "a", 1700000001), ("u", "b", 1700000002)]
    log = log_of(*rows)
    assert histories(log) == [["a", "b", "c"]]
    assert rows_of(log) == rows
    assert log.to_temporal().t.tolist() == [1700000001, 1700000002, 1700000003]


@pytest.mark.parametrize("time", [5, 0.5, pd.Timestamp("2024-01-01")])
def test_log_order_breaks_ties(time):
    items = np.random.default_rng(0).permutation(40).tolist()
    assert histories(log_of(*[("u", item, time) for item in items])) == [items]


@pytest.mark.parametrize(
    "times",
    [
        pd.Series([2**62 + 1, 2**62]),
        pd.Series([1700000000.002, 1700000000.001]),
        pd.Series(pd.to_datetime([2, 1], unit="ns")),
        # The clocks go back, so the later time reads earlier.
        pd.Series(pd.to_datetime(["2024-10-27 01:15Z", "2024-10-27 00:45Z"])).dt.tz_convert("CET"),
    ],
)
def test_times_come_back_exactly(times):
    log = gr.Interactions(pd.DataFrame({"user": 1, "item": [1, 2], "time": times}), time="time")
    assert histories(log) == [[2, 1]]
    pd.testing.assert_series_equal(log.to_frame()["time"], times, check_names=False)
    again = gr.Interactions.from_hetero(log.to_hetero())
    pd.testing.assert_frame_equal(again.to_frame(), log.to_frame())


def test_times_as_text_sort_as_times():
    assert histories(log_of((1, "b", "10"), (1, "a", "9"))) == [["a", "b"]]
    assert histories(log_of((1, "b", "01/02/2024"), (1, "a", "13/01/2024"))) == [["a", "b"]]


def test_rows_with_no_user_or_item_are_counted_in_one_warning():
    users = pd.array([2**53, 2**53 + 1, None, 5], dtype="Int64")
    frame = pd.DataFrame({"user": users, "item": ["a", "b", "c", ""], "time": [1, 2, None, 4]})
    with pytest.warns(UserWarning, match="dropped 2 rows") as caught:
        log = gr.Interactions(frame, time="time")
    assert len(caught) == 1
    assert rows_of(log) == [(2**53, "a", 1), (2**53 + 1, "b", 2)]
    assert (log.num_users, log.num_items) == (2, 2)


def test_a_log_shares_no_memory_with_frames():
    frame = pd.DataFrame({"user": [0, 1], "item": [0, 1], "time": [1, 2]})
    log = gr.Interactions(frame, time="time")
    for changed in (frame, log.to_frame()):
        changed.iloc[0] = 9
    assert rows_of(log) == [(0, 0, 1), (1, 1, 2)]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"user": "who"}, "no column 'who' among 'user', 'item', 'when'"),
        ({"item": 0}, "same column"),
        ({"time": "when"}, "time is missing in 1 "),
    ],
)
def test_bad_columns_are_named(options, cause):
    with pytest.raises(ValueError, match=cause):
        gr.Interactions(pd.DataFrame({"user": [1], "item": [1], "when": [None]}), **options)


def test_logs_built_apart_line_up_by_id():
    both = log_of((7, "b"), (9, "c")) + log_of(("7", "a"), ("8", "b"))
    assert rows_of(both) == [(7, "b"), (9, "c"), (7, "a"), (8, "b")]
    assert both.to_csr().toarray().tolist() == [[1, 1, 0], [0, 1, 0], [0, 0, 1]]


def test_parts_regain_their_order_even_after_pickling():
    log = log_of(*[(n % 3, n) for n in range(12)])
    first, second, third = (pickle.loads(pickle.dumps(log.take(range(n, 12, 3)))) for n in range(3))
    assert rows_of(third + first + second) == rows_of(log)
    assert rows_of(first + first) == 2 * rows_of(first)


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        ((1, 1, 5), (1, 2), "timed and an untimed"),
        ((1, 1, 5), (1, 2, "2024-01-01"), "numbers and the other's are dates"),
        ((1, 1, "2024-01-01 10:00Z"), (1, 2, "2024-01-01 10:00"), "without a zone"),
        ((1, 1, 1700000000), (1, 2, 1700000000000), "different units"),
    ],
)
def test_times_that_cannot_be_compared_cannot_be_added(first, second, cause):
    with pytest.raises(ValueError, match=cause):
        log_of(first) + log_of(second)


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(st.lists(st.tuples(st.integers(0, 6), st.integers(0, 6)), max_size=50), st.integers(1, 4))
def test_k_core_is_what_is_left_when_nothing_more_can_be_removed(rows, k):
    pairs = set(rows)
    for _ in rows:
        users, items = Counter(u for u, _ in pairs), Counter(i for _, i in pairs)
        pairs = {(u, i) for u, i in pairs if users[u] >= k and items[i] >= k}
    assert rows_of(log_of(*rows).k_core(k)) == [row for row in rows if row in pairs]


def test_the_graph_has_one_edge_a_pair_and_sequences_keep_repeats():
    log = log_of(("v", "tea", 4), ("u", "milk", 3), ("u", "tea", 2), ("u", "milk", 1))
    assert histories(log) == [["milk", "tea", "milk"], ["tea"]]
    assert log.to_csr().toarray().tolist() == [[1, 1], [0, 1]]
    events = log.to_temporal()
    assert (events.src.tolist(), events.dst.tolist()) == ([0, 0, 0, 1], [2, 3, 2, 3])
    for graph in (log.to_hetero(), Feedback.from_log(log).to_hetero()):
        graph.validate()
        assert sorted(graph["user", "item"].edge_index.T.tolist()) == [[0, 0], [0, 1], [1, 1]]
    again = gr.Interactions.from_hetero(log.to_hetero())
    assert rows_of(again) == [("v", "tea", 4), ("u", "tea", 2), ("u", "milk", 1)]


def test_any_graph_of_users_and_items_is_a_log():
    graph = HeteroData()
    graph["user", "rates", "item"].edge_index = torch.tensor([[0, 4], [2, 1]])
    assert rows_of(gr.Interactions.from_hetero(graph)) == [(0, 2), (4, 1)]
    with pytest.raises(ValueError, match="needs an edge type"):
        gr.Interactions.from_hetero(HeteroData())


def test_attributes_are_a_third_node_type_and_follow_their_items():
    frame = pd.DataFrame({"movieId": ["1", "2", "3"], "genre": [["x", "y"], "y", "z"]})
    log = log_of(("u", 1), ("u", 2), ("v", 4)).with_attributes(frame)
    for graph in (log.to_hetero(), gr.Interactions.from_hetero(log.to_hetero()).to_hetero()):
        assert graph["attribute"].ids.tolist() == ["x", "y"]
        assert graph["item", "attribute"].edge_index.tolist() == [[0, 0, 1], [0, 1, 1]]
    data = Feedback.from_log(log.take([1]) + log_of(("w", 3)))
    assert (data.attributes.values.tolist(), data.num_attributes) == ([0, 1], 2)


def test_equal_values_in_two_columns_are_two_attributes():
    log = log_of(("u", 1)).with_attributes(pd.DataFrame({"item": [1], "brand": 3, "size": 3}))
    assert log.to_hetero()["attribute"].ids.tolist() == ["brand=3", "size=3"]


def test_attributes_of_other_items_are_an_error():
    with pytest.raises(ValueError, match="no item of the log"):
        log_of(("u", 1)).with_attributes(pd.DataFrame({"item": [2], "genre": "x"}))


def test_the_summary():
    rows = [(user, item, 1700000000) for user in "uv" for item in "ab"]
    log = log_of(*rows, ("u", "a", 1710000000), ("w", "a", 1700000000)).k_core(2)
    assert log.summary().splitlines() == [
        "rows       5",
        "users      2 (items each: 2 to 2, median 2)",
        "items      2 (users each: 2 to 2, median 2)",
        "density    100%",
        "repeats    1",
        "time span  2023-11-14 to 2024-03-09 (Unix s)",
        "dropped    1 (outside the 2-core)",
    ]


def test_preparing_data_and_scoring_given_lists_do_not_import_torch():
    program = """
import sys, graphrec as gr
train, _, test = gr.split.per_user(gr.datasets.synthetic(num_interactions=200).k_core(2))
gr.evaluate(train.to_frame().drop_duplicates("user").assign(rank=1), test)
sys.exit("torch" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_a_time_past_int64_is_refused_and_does_not_wrap_round():
    frame = pd.DataFrame({"user": [1], "item": [1], "time": np.array([2**63], dtype=np.uint64)})
    with pytest.raises(ValueError, match="too large"):
        gr.Interactions(frame, time="time")


@pytest.mark.parametrize("dtype", ["int64", "float64", "Int64", object, str])
@pytest.mark.parametrize("scale", [10**3, 10**6, 10**9])
def test_unix_times_in_two_units_are_refused(dtype, scale):
    times = pd.Series([1_700_000_000 * scale, 0, 1_700_000_001]).astype(dtype)
    with pytest.raises(ValueError, match="different units"):
        gr.Interactions(pd.DataFrame({"user": 1, "item": 2, "time": times}), time="time")

import numpy as np
import pandas as pd
import pytest

import graphrec as gr

SPLITS = [gr.split.per_user, gr.split.leave_last_out, gr.split.by_time]


def log_of(**histories):
    rows = [(user, item, n) for user in histories for n, item in enumerate(histories[user])]
    return gr.Interactions(pd.DataFrame(rows[::-1], columns=["user", "item", "time"]), time="time")


def pairs(log):
    return sorted(f"{user}{item}" for user, item in log.to_frame()[["user", "item"]].values)


@pytest.fixture(scope="module")
def messy():
    """Repeats, tied times, and users with one or two rows."""
    random = np.random.default_rng(0)
    users, items = random.zipf(1.3, 3000) % 500, random.integers(30, size=3000)
    frame = pd.DataFrame({"user": users, "item": items, "time": random.integers(50, size=3000)})
    return gr.Interactions(frame, time="time")


@pytest.mark.parametrize("split", SPLITS)
def test_the_parts_add_up_to_the_log(messy, split):
    train, val, test = split(messy)
    assert min(len(train), len(val), len(test)) > 0
    pd.testing.assert_frame_equal((test + train + val).to_frame(), messy.to_frame())


@pytest.mark.parametrize("split", SPLITS)
def test_val_0_gives_an_empty_part_and_the_same_test(messy, split):
    _, val, test = split(messy, val=0)
    assert (len(val), val.num_users, list(val.to_frame())) == (0, 0, ["user", "item", "time"])
    assert pairs(test) == pairs(split(messy)[2])


def test_every_user_keeps_a_training_row(messy):
    for train, _, _ in (gr.split.per_user(messy, 0.45, 0.5), gr.split.leave_last_out(messy, 3, 3)):
        assert train.num_users == messy.num_users


def test_per_user_keeps_a_pair_on_one_side(messy):
    sides = [
        set(part.to_frame().groupby(["user", "item"]).groups) for part in gr.split.per_user(messy)
    ]
    assert sum(map(len, sides)) == len(set.union(*sides))


def test_per_user_shares_are_exact_where_they_can_be_and_hold_on_average_elsewhere():
    parts = gr.split.per_user(log_of(u=range(10), v=range(40)))
    assert [np.bincount(part.user_numbers).tolist() for part in parts] == [[7, 28], [1, 4], [2, 8]]
    parts = gr.split.per_user(log_of(**{f"u{n}": "abc" for n in range(2000)}))
    assert [len(part) / 6000 for part in parts] == pytest.approx([0.7, 0.1, 0.2], abs=0.015)
    assert np.bincount(parts[2].item_numbers) == pytest.approx([400] * 3, abs=60)


def test_per_user_depends_on_the_seed_and_not_on_row_order(messy):
    test = pairs(gr.split.per_user(messy, seed=1)[2])
    assert test == pairs(gr.split.per_user(messy.take(np.arange(3000)[::-1]), seed=1)[2])
    assert test != pairs(gr.split.per_user(messy, seed=2)[2])


def test_leave_last_out_shortens_validation_first():
    parts = gr.split.leave_last_out(log_of(u="abcd", v="ba", w="c"))
    assert list(map(pairs, parts)) == [["ua", "ub", "vb", "wc"], ["uc"], ["ud", "va"]]


def test_held_out_items_are_not_in_the_graph():
    graph = gr.split.leave_last_out(log_of(u="abc", v="bda"), val=0)[0].to_hetero()
    users, items = graph["user", "item"].edge_index.numpy()
    edges = graph["user"].ids[users] + graph["item"].ids[items]
    assert sorted(edges) == ["ua", "ub", "vb", "vd"]


def test_by_time_cuts_all_rows_in_time_order(messy):
    ordered = messy.to_frame().sort_values("time", kind="stable")
    cuts = (ordered[:2100], ordered[2100:2400], ordered[2400:])
    for part, expected in zip(gr.split.by_time(messy), cuts, strict=True):
        assert part.to_frame().values.tolist() == expected.sort_index().values.tolist()


@pytest.mark.parametrize("split", SPLITS[1:])
def test_splits_by_time_need_times(messy, split):
    with pytest.raises(ValueError, match="needs a log with times"):
        split(gr.Interactions(messy.to_frame()))


def test_mistakes_are_named(messy):
    with pytest.raises(ValueError, match="nothing to train on"):
        gr.split.per_user(messy, val=0.5, test=0.5)
    with pytest.raises(ValueError, match="test must be at least 0 and below 1"):
        gr.split.by_time(messy, test=20)
    with pytest.raises(ValueError, match="empty"):
        gr.split.per_user(messy.k_core(1000))
    with pytest.raises(TypeError, match="must be an Interactions"):
        gr.split.per_user(messy.to_frame())

"""HSTU against its formula, and what it makes of times."""

import math
from itertools import product

import numpy as np
import pandas as pd
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import graphrec as gr
from graphrec.data.feedback import Feedback

START = pd.Timestamp("2024-01-01")


def log_of(rows):
    frame = pd.DataFrame(rows, columns=["user", "item", "time"])
    frame["time"] = START + pd.to_timedelta(frame["time"], unit="s")
    return gr.Interactions(frame, time="time")


def by_formula(model, items, seconds):
    x, count = model.items.weight[items] * math.sqrt(8), len(items)
    for unit in model.encoder.units:
        gate, *rest = F.silu(unit.project(F.layer_norm(x, [8], eps=1e-6))).chunk(4, 1)
        value, query, key = (part.view(count, 2, 4) for part in rest)
        mixed = torch.zeros(count, 2, 4)
        for i, j in zip(*np.tril_indices(count), strict=True):
            gap = int(2 * math.log2(seconds[i] - seconds[j] + 1.25))
            logits = (query[i] * key[j]).sum(1) + unit.by_distance[i - j] + unit.by_gap[gap]
            mixed[i] += F.silu(logits)[:, None] * value[j] / model.max_len
        x = x + unit.merge(F.layer_norm(mixed.flatten(1), [8], eps=1e-6) * gate)
    return x[-1]


def test_packed_histories_follow_the_formula():
    rng = np.random.default_rng(0)
    times = [np.cumsum(10 ** rng.integers(0, 8, size) - 1) for size in (2, 9, 1, 4, 3)]
    log = log_of([(u, rng.integers(12), t) for u, own in enumerate(times) for t in own])
    data, model = Feedback.from_log(log), gr.HSTU(8, layers=2, heads=2, max_len=6)
    torch.manual_seed(0)
    model.build(data.sizes)
    for parameter in model.parameters():
        nn.init.normal_(parameter, std=0.4)
    model.eval().publish()
    histories = data.histories.values.split(data.histories.lengths.tolist())
    expected = [by_formula(model, h[-6:], t[-6:]) for h, t in zip(histories, times, strict=True)]
    found = model.user_vectors(data.everyone)
    torch.testing.assert_close(found, torch.stack(expected), rtol=1e-4, atol=1e-4)


@pytest.fixture(scope="module")
def paced():
    """A snack decides what follows if it was a minute before the drink, and else the drink does."""
    rows = []
    for user, (snack, drink, gap) in enumerate(list(product("abc", "xyz", (60, 600_000))) * 15):
        answer = f"after {snack if gap == 60 else drink}"
        rows += [(user, snack, 0), (user, drink, gap), (user, answer, 10**6)]
    model = gr.HSTU(16, layers=1, dropout=0)
    return gr.fit(model, log_of(rows), epochs=10, lr=0.005, device="cpu")


def test_a_gap_decides_the_list_after_update_and_load(paced, tmp_path):
    late = 10**7
    rows = [(-1, "a", 0), (-1, "x", 60), (-2, "a", late)]
    paced.update(log_of([*rows, (-2, "x", late + 600_000)])).save(tmp_path)
    loaded = gr.load(tmp_path)
    together, *alone = (loaded.recommend(users, k=1)["item"] for users in ([-1, -2], -1, -2))
    assert together.tolist() == pd.concat(alone).tolist() == ["after a", "after x"]


def test_scores_do_not_move_with_the_time_of_anybody_elses_rows(paced):
    later = paced.update(log_of([(-1, "a", 10**8)]))
    pd.testing.assert_frame_equal(later.recommend([0, 1]), paced.recommend([0, 1]))


def test_times_that_only_give_an_order_have_no_gaps(tiny):
    frame = tiny[0].to_frame()
    order = frame["time"].rank(method="dense").astype(int)
    logs = [gr.Interactions(frame.assign(time=times), time="time") for times in (order, 7 * order)]
    lists = [gr.fit(gr.HSTU(8, 1), log, epochs=1, device="cpu").recommend() for log in logs]
    pd.testing.assert_frame_equal(*lists)

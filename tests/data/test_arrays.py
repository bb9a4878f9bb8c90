"""Work that is done block by block must not depend on where the blocks end."""

import numpy as np
import pandas as pd
import pytest

import graphrec as gr
from graphrec.data import arrays


@pytest.fixture(params=[1, 7, 10_000])
def random(request, monkeypatch):
    monkeypatch.setattr(arrays, "BLOCK", request.param)
    return np.random.default_rng(0)


def test_each_function_agrees_with_plain_numpy(random):
    keys, mask = random.integers(-20, 60, 200), random.random(200) < 0.4
    order, starts = arrays.sort_runs(keys.copy())
    assert order.tolist() == keys.argsort(kind="stable").tolist()
    assert keys[order[starts]].tolist() == np.unique(keys).tolist()
    assert (arrays.first_occurrences(keys.copy()) == ~pd.Index(keys).duplicated()).all()
    assert (arrays.contains(np.sort(keys[:20]), keys) == np.isin(keys, keys[:20])).all()
    assert arrays.select(mask, keys)[0].tolist() == keys[mask].tolist()
    assert arrays.interleave(mask, keys[mask], keys[~mask]).tolist() == keys.tolist()
    assert arrays.relabel(keys.copy(), keys).tolist() == keys[keys].tolist()


def test_cores_splits_and_scores_are_the_same_for_any_block(random, monkeypatch):
    frame = pd.DataFrame(random.integers(60, size=(400, 3)), columns=["user", "item", "time"])
    log = gr.Interactions(frame, time="time")
    lists = frame.assign(rank=frame.groupby("user").cumcount() + 1)

    def results():
        train, val, test = gr.split.per_user(log)
        logs = log.k_core(4), val, test, test + train
        return [part.to_frame().to_dict() for part in logs], dict(gr.evaluate(lists, test, k=5))

    found = results()
    monkeypatch.setattr(arrays, "BLOCK", 1000)
    assert found == results()

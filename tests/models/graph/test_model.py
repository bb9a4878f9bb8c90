import pandas as pd
import pytest
import torch
from torch_geometric import nn as pyg
from torch_geometric.nn import GCNConv, SAGEConv

import graphrec as gr
from graphrec import memory
from graphrec.data.feedback import Feedback
from graphrec.models.graph import recipes


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: gr.AttentiveGCN(tasks=0), "tasks must be at least 1"),
        (lambda: gr.MF(dim=0), "dim must be at least 1"),
        (lambda: gr.NGCF(layers=2, task_weights="learned"), "multi_task=True"),
        (lambda: gr.NGCF(layers=2, multi_task=True, task_weights=[1, 1]), "3 numbers"),
    ],
)
def test_bad_settings_name_the_cause(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_layers_of_another_width_name_dim(tiny):
    with pytest.raises(ValueError, match="dim=8"):
        gr.fit(gr.GraphModel([SAGEConv(16, 16)], dim=8), tiny[0])


def test_making_a_model_leaves_the_random_state_alone():
    state = torch.get_rng_state()
    gr.AttentiveGCN(), gr.PinSage()
    assert torch.equal(torch.get_rng_state(), state)


def test_training_takes_the_fused_path(tiny):
    model, calls = gr.AttentiveGCN(8), []
    model.convs[0].register_message_and_aggregate_forward_hook(lambda *_: calls.append(1))
    gr.fit(model, tiny[0], epochs=3, device="cpu")
    assert len(calls) == 3 + 1  # The steps, then the pass whose vectors are served.


def test_explanation_adds_up_to_the_score(tiny):
    rec = gr.fit(gr.AttentiveGCN(8, tasks=3), tiny[0], epochs=3)
    best = rec.recommend(4, k=1).iloc[0]
    assert rec.explain(4, int(best["item"]))["weight"].sum() == pytest.approx(best["score"], 1e-4)


def test_warm_start_keeps_what_was_learned_by_id(tiny):
    first = gr.fit(gr.AttentiveGCN(8), tiny[0], epochs=3, device="cpu")
    # The new IDs sort first, so every old number moves.
    rows = pd.DataFrame({"user": [-1, -1], "item": [-1, 3], "time": [1, 2]})
    grown = tiny[0] + gr.Interactions(rows, time="time")
    second = gr.fit(gr.AttentiveGCN(8), grown, warm_start=first, epochs=1, lr=1e-9, device="cpu")
    for old, new in zip(first.embeddings(), second.embeddings(), strict=True):
        pd.testing.assert_frame_equal(new.loc[old.index].iloc[:, :8], old.iloc[:, :8], atol=1e-5)
    with pytest.raises(ValueError, match="warm_start"):
        gr.fit(gr.AttentiveGCN(4), grown, warm_start=first)


def test_a_wide_log_is_sampled_and_needs_no_users_by_items_array():
    log = gr.Interactions(pd.DataFrame({"user": range(200_000), "item": range(200_000)}))
    assert gr.AttentiveGCN().recipe(Feedback.from_log(log), None, None).large
    rec = gr.fit(gr.AttentiveGCN(4, attention_dim=2), log, time_limit=0.1)
    assert len(rec.recommend([0, 199_999], k=3)) == 6


def test_a_job_that_cannot_fit_is_refused_with_advice(tiny):
    with pytest.raises(memory.TooLargeError, match=r"needs about [\d,.]+ GiB.*smaller dim"):
        gr.fit(gr.MF(dim=10**10), tiny[0])


def test_a_caching_layer_sees_the_whole_graph_or_is_refused(tiny):
    def fit(cached, **more):
        model = gr.GraphModel([GCNConv(4, 4, cached=cached)], dim=4)
        return gr.fit(model, tiny[0], epochs=2, device="cpu", **more).recommend()

    pd.testing.assert_frame_equal(fit(True), fit(False))
    with pytest.raises(ValueError, match="cached=True"):
        fit(True, large=True)


def followed_by(module):
    return pyg.Sequential("x, edges", [(SAGEConv(4, 4), "x, edges -> x"), module])


NEED_THE_WHOLE_GRAPH = {
    "LGConv": pyg.LGConv(),
    "GCNConv": GCNConv(4, 4),
    "APPNP": pyg.APPNP(2, 0.1),
    "ChebConv": pyg.ChebConv(4, 4, 2),
    "TAGConv": pyg.TAGConv(4, 4),
    "two hops": pyg.GraphSAGE(4, 4, 2),
    "GraphConv": pyg.GraphConv(4, 4),
    "GINConv": pyg.GINConv(torch.nn.Linear(4, 4)),
    "a sum": SAGEConv(4, 4, aggr="sum"),
    "GraphNorm": followed_by(pyg.GraphNorm(4)),
    "BatchNorm": followed_by(pyg.BatchNorm(4)),
}
CAN_SAMPLE = {
    "SAGEConv": SAGEConv(4, 4),
    "a maximum": SAGEConv(-1, 4, aggr="max", normalize=True),
    "GATConv": pyg.GATConv(4, 4, heads=2, dropout=0.5),
    "GATv2Conv": pyg.GATv2Conv(-1, 4),
    "TransformerConv": pyg.TransformerConv(4, 4),
    "a mean": pyg.GraphConv(4, 4, aggr="mean"),
    "LayerNorm": followed_by(torch.nn.LayerNorm(4)),
}


@pytest.mark.parametrize("name", NEED_THE_WHOLE_GRAPH)
def test_layers_that_need_the_whole_graph_are_never_sampled(name, tiny, monkeypatch):
    def fit(**more):
        model = gr.GraphModel([gr.nn.LightConv(), NEED_THE_WHOLE_GRAPH[name]], dim=4)
        return gr.fit(model, tiny[0], epochs=2, device="cpu", **more).recommend()

    monkeypatch.setattr(recipes, "MAX_WHOLE_EDGES", 0)
    pd.testing.assert_frame_equal(fit(), fit(large=False))
    with pytest.raises(ValueError, match=r"depends on .*large=False"):
        fit(large=True)


@pytest.mark.parametrize("name", CAN_SAMPLE)
def test_layers_that_average_their_neighbours_are_sampled(name, tiny, monkeypatch):
    monkeypatch.setattr(recipes, "MAX_WHOLE_EDGES", 0)
    model = gr.GraphModel([gr.nn.LightConv(), CAN_SAMPLE[name]], dim=4)
    assert gr.fit(model, tiny[0], epochs=1, device="cpu").recipe.large

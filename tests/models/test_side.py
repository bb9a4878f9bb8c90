"""How models learn from weights, kinds of event and attributes."""

import numpy as np
import pandas as pd
import pytest
import torch
import torch.nn.functional as F
from torch_geometric.nn import HeteroConv, SAGEConv, to_hetero
from torch_geometric.transforms import ToUndirected

import graphrec as gr
from graphrec.data.feedback import Feedback
from graphrec.data.task import Task
from graphrec.models.added import Added
from graphrec.models.features import FULL_DETAIL, FeatureMatrix, Telling
from graphrec.models.ranker.kinds import Reads
from graphrec.training.backtest import settled
from graphrec.training.holdout import hold_out

SHOP = gr.datasets.synthetic(300, 150, 3000, rich=True)
PAST, _, LATER = gr.split.by_time(SHOP, val=0, test=0.2)
#: So sparse that most items have two or three rows.
SPARSE = gr.datasets.synthetic(500, 900, 2500, rich=True)


def dense(features):
    return torch.tensor(np.hstack([features.terms.toarray(), features.dense]))


def bare(log):
    return gr.Interactions.from_frame(log.to_frame())


def basket(*rows, **how):
    frame = pd.DataFrame(rows, columns=["user", "item", "kind", "weight"])
    return gr.Interactions(frame.assign(time=range(len(frame))), time="time", kind="kind", **how)


def test_a_feature_matrix_multiplies_as_its_dense_form():
    features = Feedback.from_log(PAST).catalogue.features("item")
    x = dense(features)
    matrix, rows = FeatureMatrix(x.shape[1]).store(features), torch.tensor([5, 0, 5])
    table, by_item = torch.randn(x.shape[1], 4), torch.randn(len(x), 4)
    assert features.dense.shape[1] == 8
    torch.testing.assert_close(matrix.times(table), x @ table)
    torch.testing.assert_close(matrix.times(table, rows), x[rows] @ table)
    torch.testing.assert_close(matrix.transposed_times(by_item), x.T @ by_item)
    torch.testing.assert_close(matrix.columns(3, 9), x[3:9].T)


def test_attribute_knn_sums_cosines():
    log = gr.Interactions(PAST.to_frame()[["user", "item"]])
    log = log.with_attributes(SHOP.attributes.to_frame(), text="title")
    x, rec = (
        dense(Feedback.from_log(log).catalogue.features("item")),
        gr.fit(gr.AttributeKNN(), log),
    )
    expected = torch.tensor(log.to_csr()[:3].toarray()) @ F.normalize(x) @ F.normalize(x).T
    lists = rec.recommend(log.users.ids[:3], k=log.num_items, exclude_seen=False)
    found = lists.pivot(index="user", columns="item", values="score")
    np.testing.assert_allclose(found, expected, atol=1e-5)
    with pytest.raises(ValueError, match="with_attributes"):
        gr.fit(gr.AttributeKNN(), bare(log))


def test_stand_ins_are_the_nearest_items_by_a_power_of_the_cosine():
    catalogue = Feedback.from_log(PAST).catalogue
    new, old = catalogue.features("item", [155, 160, "undescribed"]), catalogue.features("item")
    cosines = dense(new) @ dense(old).T
    expected = (cosines * (cosines >= cosines.topk(30).values[:, -1:])).clamp(min=0) ** 2.5
    found = Added.of(new, old, torch.device("cpu")).stand_ins.matrix.columns(0, 3).T
    torch.testing.assert_close(found, F.normalize(expected, p=1))
    assert found.sum(1).tolist() == pytest.approx([1, 1, 0])


def test_ease_weighs_pairs_by_their_strength():
    rows = [(u, i, "buy", 1 + (3 * u + i) % 4) for u in range(9) for i in range(5) if (u + i) % 3]
    weights = np.zeros((9, 5))
    for user, item, _, weight in rows:
        weights[user, item] = weight
    strengths = np.log2(1 + weights / np.median(weights[weights > 0]))
    inverse = np.linalg.inv(np.sqrt(strengths).T @ np.sqrt(strengths) + 2 * np.eye(5))
    lists = gr.fit(gr.EASE(2), basket(*rows, weight="weight")).recommend(k=5, exclude_seen=False)
    found = lists.pivot(index="user", columns="item", values="score")
    np.testing.assert_allclose(
        found, strengths @ (np.eye(5) - inverse / inverse.diagonal()), atol=1e-5
    )


def test_a_graph_model_prefers_what_is_had_in_bulk():
    rows = [(u, i, "buy", 50 if i == u % 2 else 1) for u in range(20) for i in (0, 1, 2 + u % 9)]
    rec = gr.fit(gr.MF(8, dropout=0), basket(*rows, weight="weight"), epochs=60)
    best = rec.recommend(k=1, allow=[0, 1], exclude_seen=False)
    assert (best["item"] == best["user"] % 2).all()


# The attentive model


def started(model, log, **task):
    data = Feedback.from_log(log, Task(**task))
    recipe = model.recipe(data, None, None)
    model.build(data.sizes)
    with torch.no_grad():
        model.start(data, recipe)
    return model.eval(), data, recipe


def test_attention_reads_an_edges_kinds_weight_and_age():
    frame = pd.DataFrame({"user": 0, "item": [0, 0, 1], "kind": ["view", "buy", "view"]})
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta([0, 96, 100], "D")
    log = gr.Interactions(frame.assign(time=days, n=1), time="time", kind="kind", weight="n")
    model, data, _ = started(gr.AttentiveGCN(4), log, target="buy")
    # Buy and view; two usual rows against half of one; half-lives of 1, 5 and 25 days.
    expected = [
        [1, 1, np.log(np.log2(3)), 2**-4, 2**-0.8, 2**-0.16],
        [0, 1, np.log(0.5), 1, 1, 1],
    ]
    np.testing.assert_allclose(model.edge_attr(data) / 10, expected, rtol=1e-5)


def test_only_attributes_that_tell_of_taste_are_trusted():
    def trust(log):
        return started(gr.AttentiveGCN(4), log)[0].trust.tolist()

    items, users = (one.to_frame() for one in (SPARSE.attributes, SPARSE.user_attributes))
    items["item"], users["user"] = (
        one.sample(frac=1, random_state=0).to_numpy() for one in (items["item"], users["user"])
    )
    shuffled = bare(SPARSE).with_attributes(items, text="title").with_attributes(users, of="user")
    assert min(trust(SPARSE)) > 0.5
    assert max(trust(shuffled)) < 0.05


@pytest.mark.parametrize("shelves", [5, 20])
def test_detail_is_the_dimension_that_attributes_vary_in(shelves):
    # Two items share a shelf with a chance p, and so their cosine has the variance p (1 - p).
    log = gr.Interactions(pd.DataFrame({"user": np.arange(4000) // 4, "item": np.arange(4000)}))
    table = pd.DataFrame({"item": log.items.ids, "shelf": (log.items.ids % shelves).astype(str)})
    data = Feedback.from_log(log.with_attributes(table.assign(shelf="s" + table["shelf"])))
    detail = Telling.of(data.catalogue.features("item"), data.seen).detail
    assert detail == pytest.approx(shelves**2 / (shelves - 1) / FULL_DETAIL, rel=0.1)


def test_attention_learns_from_edge_features():
    rec = gr.fit(gr.AttentiveGCN(8), PAST, target="purchase", epochs=5)
    returns, weights = rec.sizes.kinds.index("return"), rec.model.convs[0].edge.tolist()
    assert weights.pop(returns) == 0  # A return is no edge.
    assert len(weights) == 6 and all(weights)


def test_level_0_adds_attributes_and_the_further_task_has_them_alone():
    table = SHOP.attributes.to_frame().iloc[1:]
    log = bare(PAST).with_attributes(table, text="title")
    log = log.with_attributes(SHOP.user_attributes.to_frame(), of="user")
    model, data, _ = started(gr.AttentiveGCN(6), log)
    users, items = (
        F.normalize(dense(data.catalogue.features(role)) @ model.describers[role].vectors)
        for role in ("user", "item")
    )
    first = model.table + 0.3 * torch.cat([model.trust[0] * users, model.trust[1] * items])
    # Item 0 has no attributes.
    alone = torch.cat([first[: len(users) + 1], items[1:]])
    rows = torch.tensor([len(users) + 4, 2, len(users), 2])
    torch.testing.assert_close(model.first_levels(None, False), [first, alone])
    torch.testing.assert_close(model.first_levels(rows, False), [first[rows], alone[rows]])


@pytest.mark.parametrize(
    ("model", "how"),
    [
        (gr.AttentiveGCN(32), {"epochs": 30}),
        (gr.AttentiveGCN(32), {"epochs": 30, "large": True}),
        (gr.SASRec(16, layers=1, dropout=0.2), {"epochs": 6, "lr": 5e-3}),
    ],
    ids=["graph", "sampled", "sequence"],
)
def test_attributes_help_where_rows_are_few(model, how):
    train, _, test = gr.split.per_user(SPARSE.take(SPARSE.to_frame()["kind"] == "purchase"), 0, 0.2)
    models = model, model.altered({"attributes": False})
    told, untold = (gr.evaluate(gr.fit(m, train, **how), test)["recall@20"] for m in models)
    assert told > 1.08 * untold


@pytest.mark.parametrize(
    "model", [gr.AttentiveGCN(8, attributes=False), gr.SASRec(8, attributes=False)], ids=repr
)
def test_attributes_can_be_left_out(model):
    lists = (gr.fit(model, log, epochs=1).recommend() for log in (PAST, bare(PAST)))
    pd.testing.assert_frame_equal(*lists)


@pytest.mark.parametrize("model", [gr.AttentiveGCN(8), gr.SASRec(8)], ids=["graph", "sequence"])
def test_a_warm_start_finds_a_features_vector_by_its_name(model):
    def vectors(rec):
        describer = next(
            m
            for m in list(rec.model.modules())[::-1]
            if hasattr(m, "matrix") and hasattr(m, "vectors")
        )
        return pd.DataFrame(describer.vectors.detach(), rec.catalogue.features("item").names)

    table = SHOP.attributes.to_frame()
    old = gr.fit(model, bare(PAST).with_attributes(table[["item", "shelf"]]), epochs=2)
    more = bare(PAST).with_attributes(
        table[["item", "shelf"]].assign(shelf=table["shelf"].mask(table["item"] == 3, "aaa"))
    )
    new = gr.fit(model, more, warm_start=old, epochs=1, lr=1e-12)
    assert vectors(new).index[0] == "shelf=aaa"
    np.testing.assert_allclose(vectors(new)[1:], vectors(old), atol=1e-6)


def test_a_checkpoint_notices_other_attributes_and_kinds(tmp_path):
    def fit(log, **how):
        return gr.fit(gr.AttentiveGCN(4), log, epochs=1, checkpoint=tmp_path, **how)

    fit(PAST)
    table = SHOP.attributes.to_frame()[["item", "price"]]
    with pytest.raises(ValueError, match="item attributes"):
        fit(PAST.with_attributes(table.assign(price=table["price"][::-1].to_numpy())))
    with pytest.raises(ValueError, match="target"):
        fit(PAST, target="purchase")


# Heterogeneous layers


class Sage(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = SAGEConv((-1, -1), 8)

    def forward(self, x, edge_index):
        return self.conv(x, edge_index)


def layer(form, log):
    metadata = ToUndirected()(log.to_hetero()).metadata()
    if form == "to_hetero":
        return to_hetero(Sage(), metadata)
    return HeteroConv({kind: SAGEConv((-1, -1), 8) for kind in metadata[1]})


@pytest.mark.parametrize("form", ["HeteroConv", "to_hetero"])
@pytest.mark.parametrize("attributes", [True, False])
def test_a_heterogeneous_layer_sees_the_logs_own_graph(form, attributes, tmp_path):
    log = gr.Interactions(PAST.to_frame().query("kind != 'return'"), kind="kind")
    if attributes:
        log.attributes, log.user_attributes = SHOP.attributes, SHOP.user_attributes
    model = gr.GraphModel([layer(form, log)], dim=8, multi_task=True)
    rec = gr.fit(model, log, epochs=10)

    fitted, graph = rec.model, ToUndirected()(log.to_hetero())
    nodes = dict(zip(("user", "item"), fitted.table.tensor_split([log.num_users]), strict=True))
    nodes |= {"attribute": fitted.attribute_table} if attributes else {}
    expected = F.normalize(fitted.convs[0](nodes, graph.edge_index_dict)["item"])
    torch.testing.assert_close(fitted.items[:, 8:], expected)
    assert rec.history["loss"].iloc[-1] < rec.history["loss"].iloc[0]
    rec.save(tmp_path)
    pd.testing.assert_frame_equal(gr.load(tmp_path, model).recommend(), rec.recommend())


@pytest.mark.parametrize("form", ["HeteroConv", "to_hetero"])
def test_a_layer_for_other_edge_types_is_refused(form):
    model = gr.GraphModel([layer(form, PAST)], dim=8)
    with pytest.raises(ValueError, match="'user', 'interacts', 'item'"):
        gr.fit(model, gr.Interactions(PAST.to_frame()))
    with pytest.raises(ValueError, match="heterogeneous"):
        gr.fit(model, PAST, large=True)


# Sequences and the ranker


def test_a_sequence_model_predicts_the_next_row_of_a_target_kind():
    kinds = ["view", "view", "buy", "view", "buy", "view", "view"]
    rows = [(0, item, kind, 1) for item, kind in enumerate(kinds)]
    model, data, recipe = started(gr.SASRec(4), basket(*rows, (1, 0, "buy", 1)), target="buy")
    (objective,) = model.objectives(data, recipe)
    _, targets = objective.shifted(objective.windows, torch.Generator())
    assert targets.tolist() == [2, 2, 4, 4, 5, 6]


def test_the_rankers_features_of_kinds():
    rows = [(0, 0, "view"), (0, 0, "view"), (0, 0, "buy"), (0, 1, "view"), (1, 1, "view")]
    data = Feedback.from_log(basket(*((*row, 1) for row in rows)), Task(target="buy"))
    reads, nominees = Reads.of(data.sizes), torch.tensor([[1, 0, -1], [0, 1, -1]])
    pairs, people = reads.of_people(data.histories, np.inf, nominees)
    counts = [[[0, 1], [1, 2], [0, 0]], [[0, 0], [0, 1], [0, 0]]]
    np.testing.assert_allclose(pairs[..., :2].expm1(), counts, atol=1e-6)
    # Pairs bought and viewed, and of each, those that were bought.
    np.testing.assert_allclose(people.expm1(), [[1, 2, 1, 1], [0, 1, 0, 0]], atol=1e-6)
    # One of three viewed pairs was bought, so the usual share is (1 + 1) / (3 + 1).
    conversion = reads.of_items(data.histories, np.inf, 2)[:, -1].exp()
    assert conversion.tolist() == pytest.approx([(1 + 5) / (1 + 10), (0 + 5) / (2 + 10)])


def test_the_ranker_learns_that_views_lead_to_purchases():
    log = gr.Interactions(SHOP.to_frame().query("kind != 'return'"), kind="kind")
    train, test = hold_out(log, "top-n", Task(target="purchase"), seed=0)
    bought = train.take(train.to_frame()["kind"] == "purchase")
    told, untold = (gr.fit(gr.Ranker(), one, target="purchase") for one in (train, bought))
    assert gr.evaluate(told, test)["ndcg@20"] > 1.25 * gr.evaluate(untold, test)["ndcg@20"]


def test_the_rankers_members_follow_the_log():
    def members(log):
        return [type(one) for one in settled(gr.Ranker(), Feedback.from_log(log)).members]

    wide = gr.Interactions(pd.DataFrame({"user": np.arange(9000) % 7, "item": range(9000)}))
    assert members(wide) == [gr.EASE, gr.GFCF, gr.ChebyCF]
    assert members(PAST) == [*members(bare(PAST)), gr.AttributeKNN]


def test_auto_tries_a_ranker_without_times_only_for_a_target():
    log = gr.Interactions(PAST.to_frame().query("kind != 'return'"), kind="kind")
    log = log.with_attributes(SHOP.attributes.to_frame(), text="title")
    aimed, plain = (gr.auto(log, budget=3, target=target) for target in ("Purchase", None))
    assert {"Ranker", "AttributeKNN"} <= set(aimed.trials["model"])
    assert "Ranker" not in set(plain.trials["model"])
    assert (aimed.target, plain.target) == (("purchase",), None)
    assert "Target: purchase" in str(aimed)

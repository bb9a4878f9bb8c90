"""Items that come after training."""

import pickle

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from torch_geometric.nn import SAGEConv

import graphrec as gr

MODELS = {
    "EASE": lambda: gr.EASE(),
    "TransitionGraph": lambda: gr.TransitionGraph(),
    "AttentiveGCN": lambda: gr.AttentiveGCN(dim=16),
    "SASRec": lambda: gr.SASRec(dim=16, layers=1, max_len=10, dropout=0.1),
    "Blend": lambda: gr.Blend([gr.EASE(), gr.MF(16), gr.Popularity()], [1, 1, 0.1]),
    "Ranker": lambda: gr.Ranker([gr.EASE()], nominees=30),
}
SHELVES, TRAINED, LATER = 4, 80, 10**9 + 10**6
#: An item's shelf is its ID modulo 4, and so is that of a user's taste.
NEW = pd.DataFrame({"item": [1000, -3, 42, 1003], "shelf": ["s0", "s1", "s2", "s3"]})


@pytest.fixture(scope="module")
def log():
    random = np.random.default_rng(0)
    ids = np.setdiff1d(np.arange(TRAINED + 1), NEW["item"])
    rows = [
        (user, item)
        for user in range(160)
        for item in random.choice(ids[ids % SHELVES == user % SHELVES], 8, replace=False)
    ]
    frame = pd.DataFrame(rows, columns=["user", "item"])
    frame["time"] = 10**9 + random.integers(10**6, size=len(frame))
    table = pd.DataFrame({"item": [*ids, 777], "shelf": [f"s{i % SHELVES}" for i in [*ids, 777]]})
    return gr.Interactions(frame, time="time").with_attributes(table)


@pytest.fixture(scope="module")
def shop():
    return gr.datasets.synthetic(200, 200, 2500, rich=True)


def fit(model, *logs, **arguments):
    trained = isinstance(model, gr.GraphModel | gr.SASRec | gr.Blend)
    return gr.fit(model, *logs, **({"epochs": 8} if trained else {}) | arguments)


@pytest.fixture(scope="module", params=MODELS)
def rec(request, log):
    return fit(MODELS[request.param](), log)


@pytest.fixture(scope="module")
def more(rec):
    return rec.add_items(NEW)


@pytest.fixture(scope="module")
def ease(log):
    return gr.fit(gr.EASE(l2=20), log)


def all_scores(rec, **arguments):
    lists = rec.recommend(k=1000, exclude_seen=False, **arguments)
    return lists.pivot(index="user", columns="item", values="score")


def rows(*pairs):
    return pd.DataFrame(pairs, columns=["user", "item"]).assign(time=LATER)


def test_each_user_prefers_the_new_item_of_their_shelf(more):
    best = more.recommend(k=1, allow=NEW["item"])
    assert (best["item"] % SHELVES == best["user"] % SHELVES).mean() > 0.9


@pytest.mark.parametrize("name", MODELS)
def test_new_items_are_in_mixed_lists_but_cost_the_others_little(name, shop):
    rec = fit(MODELS[name](), shop, target="purchase")
    more = rec.add_items(shop.attributes.to_frame())
    before, after = rec.recommend(k=20), more.recommend(k=20)
    assert after["item"][~after["item"].isin(rec.items.ids)].nunique() > 2
    # Each of the first 20 old items is a hit with a chance that falls with its rank.
    moved = before.merge(after, "left", ["user", "item"]).fillna({"rank_y": np.inf})
    gains = [(moved["rank_x"] ** -0.6 / np.log2(moved[r] + 1)).sum() for r in ("rank_x", "rank_y")]
    assert gains[1] > 0.99 * gains[0]


def test_a_ranker_gives_a_new_item_the_mean_chance_of_its_stand_ins(log):
    more = gr.fit(MODELS["Ranker"](), log).add_items(NEW[:1])
    chances = np.exp(more.recommend([0], k=1000).set_index("item")["score"])
    alike = chances.drop(1000)[lambda own: own.index % SHELVES == 0]
    # The user's own 8 of the shelf's 21 items are not nominated, so their chances are slight.
    assert chances[1000] == pytest.approx(float(more.added.damping) * alike.sum() / 21, rel=0.05)


def test_old_items_keep_their_scores(rec, more):
    assert_frame_equal(all_scores(more, deny=NEW["item"]), all_scores(rec), atol=1e-5)
    assert len(rec.items) == TRAINED


def test_a_new_item_alone_leads_to_items_like_it(more):
    visitors = more.recommend_for({item: [item] for item in NEW["item"]}, k=3)
    assert (visitors["item"] % SHELVES == visitors["user"] % SHELVES).mean() > 0.8
    similar = more.similar(NEW["item"], k=3)
    assert (similar["item"] % SHELVES == similar["query"] % SHELVES).all()
    assert (similar["item"] != similar["query"]).all()


def test_rows_of_a_new_item_are_history_also_after_a_save(more, tmp_path):
    updated = more.update(rows((0, 1000), (900, -3)))
    lists = updated.recommend([0, 900], k=1000).set_index("user")
    assert 1000 not in set(lists.loc[0, "item"])
    visitor = updated.recommend_for(rows((900, -3)), k=1000)
    assert lists.loc[900, "score"].tolist() == pytest.approx(visitor["score"].tolist(), abs=1e-4)
    assert updated.explain(900, 1)["item"].tolist() == [-3]

    updated.save(tmp_path)
    for copy in (gr.load(tmp_path, device="cpu"), pickle.loads(pickle.dumps(updated))):
        assert_frame_equal(all_scores(copy), all_scores(updated), atol=1e-5)


def test_adding_after_a_load_or_in_two_steps_gives_the_same(rec, more, tmp_path):
    rec.add_items(NEW[:2]).save(tmp_path)
    later = gr.load(tmp_path, device="cpu").add_items(NEW[2:])
    assert_frame_equal(all_scores(later), all_scores(more), atol=1e-4)


def test_explanations_add_up_to_the_score(rec, more):
    if isinstance(rec.model, gr.Blend | gr.Ranker | gr.SASRec):
        pytest.skip("its explanations are not sums")
    updated = more.update(rows((0, 1000), (0, 42)))
    scores = all_scores(updated, users=[0])
    for item in (4, 1000, 1003):
        total = updated.explain(0, item)["weight"].sum()
        assert total == pytest.approx(scores.loc[0, item], abs=1e-4)


def test_a_linear_model_follows_the_dense_formula(ease, log):
    more = ease.add_items(NEW).update(rows((0, 1000), (1, 42)))
    ids, old = more.items.ids, ease.items.ids
    had = log.to_csr().toarray().astype(float)
    inverse = np.linalg.inv(had.T @ had + ease.model.l2 * np.eye(TRAINED))
    weights = np.eye(TRAINED) - inverse / inverse.diagonal()
    alike = ids[TRAINED:].to_numpy()[:, None] % SHELVES == old.to_numpy() % SHELVES
    stand_ins = alike / alike.sum(1, keepdims=True)

    had[0] += stand_ins[ids[TRAINED:] == 1000][0]
    had[1] += stand_ins[ids[TRAINED:] == 42][0]
    scores = had @ weights
    expected = np.hstack([scores, float(more.added.damping) * scores @ stand_ins.T])
    np.testing.assert_allclose(all_scores(more)[ids], expected, atol=1e-4)


def test_vectors_and_the_index_have_new_items_in_either_order(log):
    pytest.importorskip("usearch")
    rec = fit(gr.MF(16), log)
    more = rec.add_items(NEW)
    users, items = more.embeddings()
    exact = all_scores(more)
    np.testing.assert_allclose((users @ items.T)[exact.columns], exact, atol=1e-4)
    for indexed in (more.with_index(60), rec.with_index(60).add_items(NEW)):
        found = indexed.recommend(k=15)
        assert found["item"].isin(NEW["item"]).any()
        assert_frame_equal(found[found["rank"] <= 5], more.recommend(k=15).query("rank <= 5"))
        only = {"k": 2, "allow": NEW["item"]}
        assert_frame_equal(indexed.recommend(**only), more.recommend(**only))


def test_an_export_of_the_whole_catalogue_doubles_nothing(ease, log, tmp_path):
    export = pd.concat([log.attributes.to_frame().query("item != 777"), NEW])
    export.to_csv(tmp_path / "all.csv", index=False)
    nightly = ease.add_items(export).add_items(tmp_path / "all.csv")
    assert sorted(nightly.items.ids) == sorted(export["item"])
    assert_frame_equal(all_scores(nightly), all_scores(ease.add_items(NEW)))


def test_a_later_table_corrects_an_added_item(ease):
    moved = ease.add_items(NEW).add_items(pd.DataFrame({"item": [1000], "shelf": ["s1"]}))
    assert set(moved.similar([1000], k=5)["item"] % SHELVES) == {1}


def test_ids_alone_do_for_described_items_and_others_come_last(ease):
    assert 777 not in ease.items.ids
    more = ease.add_items(pd.DataFrame({"item": [777, 888]}))
    assert set(more.similar([777], k=5)["item"] % SHELVES) == {777 % SHELVES}
    assert more.recommend([1], allow=[777, 888])["item"].tolist() == [777, 888]
    blank = ease.add_items(pd.DataFrame({"item": [888], "shelf": [None]}))
    assert blank.recommend([1], allow=[888])["score"].tolist() == [0]


def test_an_empty_table_adds_nothing(ease, log):
    assert len(ease.add_items(NEW[:0]).add_items([]).items) == TRAINED
    plain = gr.fit(gr.EASE(), gr.Interactions(log.to_frame()))
    assert len(plain.add_items(NEW[:0]).items) == TRAINED


@pytest.mark.parametrize("ids", [["tea", "0042"], ["1000", "1004"], [(1, "a"), 2.5]])
def test_ids_of_another_type(ease, ids, tmp_path):
    more = ease.add_items(pd.DataFrame({"item": ids, "shelf": "s0"})).update(rows((1, ids[0])))
    more.save(tmp_path)
    for rec in (more, gr.load(tmp_path, device="cpu")):
        assert rec.items.ids[:TRAINED].tolist() == ease.items.ids.tolist()
        assert set(map(str, rec.recommend([0], allow=ids)["item"])) == set(map(str, ids))
        assert rec.recommend([1], allow=ids)["item"].map(str).tolist() == [str(ids[1])]
        latest = gr.Interactions(rows((1, ids[0]), (2, 3)), time="time")
        assert len(gr.fit(gr.EASE(), latest, warm_start=rec).items) == TRAINED + 2


def test_a_model_fitted_without_attributes_takes_a_table_of_all_items(ease, log):
    plain = gr.fit(ease.model, gr.Interactions(log.to_frame(), time="time"))
    with pytest.raises(ValueError, match="no known item has attributes"):
        plain.add_items(NEW)
    table = log.attributes.to_frame().query("item != 777")
    more = plain.add_items(table.assign(shelf=None, size="one")).add_items(pd.concat([table, NEW]))
    assert_frame_equal(all_scores(more), all_scores(ease.add_items(NEW)))


def test_other_columns_are_refused(ease):
    with pytest.raises(ValueError, match=r"described by \['shelf'\]"):
        ease.add_items(NEW.rename(columns={"shelf": "aisle"}))


def test_a_catalogue_shorter_than_a_list_leaves_room_at_its_end(log_of):
    table = pd.DataFrame({"item": list("abcn"), "shelf": list("xxyx")})
    log = log_of(u="ab", v="ab", w="a", x="c").with_attributes(table)
    rec = gr.fit(gr.Popularity(), log).add_items(table)
    assert float(rec.added.damping) == 1
    assert rec.recommend(["w"])["item"].tolist() == list("bcn")


class Own(gr.SASRec):
    pass


@pytest.mark.parametrize(
    "make", [lambda: gr.GraphModel([SAGEConv(8, 8)], dim=8), lambda: Own(dim=8, layers=1)]
)
def test_a_model_of_ones_own_serves_new_items_with_and_without_its_code(make, log, tmp_path):
    more = fit(make(), log, epochs=2).add_items(NEW).update(rows((0, 1000), (900, -3)))
    more.save(tmp_path)
    assert_frame_equal(all_scores(gr.load(tmp_path, make(), "cpu")), all_scores(more), atol=1e-5)
    bare = gr.load(tmp_path, device="cpu").add_items(pd.DataFrame({"item": [777]}))
    assert {777, 1003} <= set(bare.recommend([900], k=1000)["item"])
    old = {"users": range(1, 9), "allow": range(40)}
    assert_frame_equal(all_scores(bare, **old), all_scores(more, **old), atol=1e-4)


@pytest.mark.filterwarnings("ignore:.*val")
def test_a_warm_start_learns_the_added_items_that_have_rows(rec, more):
    old = more.update(rows((0, 1000)))
    train, val = (
        gr.Interactions(rows(pair).assign(time=LATER + day), time="time")
        for day, pair in enumerate([(1, -3), (2, 42)], 1)
    )
    new = fit(rec.model, train, val, warm_start=old)
    assert new.items.ids[new.sizes.num_items :].tolist() == [42, 1003]
    assert len(new.to_log()) == len(rec.to_log()) + 3
    assert 42 not in set(new.recommend([2], k=1000)["item"])
    assert new.recommend([3], k=1, allow=[42, 1003])["item"].tolist() == [1003]


def test_auto_scores_and_keeps_a_warm_start_with_added_items(ease):
    old = ease.add_items(NEW).update(rows((1, -3), (900, 42)))
    best = old.recommend(range(20), k=1, deny=NEW["item"])
    latest = gr.Interactions(best.assign(time=LATER + 1), time="time")
    new = gr.auto(latest, warm_start=old)
    assert new.items.ids[new.sizes.num_items :].tolist() == [1000, 1003]
    assert new.score == pytest.approx(gr.evaluate(old, latest)["ndcg@20"], abs=0.05)


def test_ids_alone_must_have_been_described():
    shop = gr.datasets.synthetic(40, 30, rich=True)
    rec, new = gr.fit(gr.EASE(), shop), shop.attributes.ids.ids[-1]
    assert len(rec.add_items({new}).items) == len(rec.items) + 1
    for strange in ([new, 999], ["new/a.csv", "new/b.csv"]):
        with pytest.raises(ValueError, match="no table has described"):
            rec.add_items(strange)

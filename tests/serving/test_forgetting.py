"""Nothing of a forgotten user or item is in the bytes of a recommender or of its folder."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import torch
from pandas.testing import assert_frame_equal
from torch_geometric.nn import SAGEConv

import graphrec as gr
from graphrec import folders

MODELS = {
    "BuyAgain": gr.BuyAgain,
    "EASE": gr.EASE,
    "iterative EASE": lambda: gr.EASE(solver="iterative"),
    "ChebyCF": gr.ChebyCF,
    "AttributeKNN": gr.AttributeKNN,
    "AttentiveGCN": lambda: gr.AttentiveGCN(8, attention_dim=4),
    "own layers": lambda: gr.GraphModel([SAGEConv(8, 8)], dim=8),
    "SASRec": lambda: gr.SASRec(8, layers=1, max_len=20),
    "BERT4Rec": lambda: gr.BERT4Rec(8, layers=1, max_len=20),
    "Blend": lambda: gr.Blend([gr.MF(8), gr.GFCF(), gr.GRU4Rec(8, 8)], [1, 1, 0]),
    "Ranker": lambda: gr.Ranker([gr.MF(8), gr.EASE(), gr.AttributeKNN()], nominees=20),
}
#: A trained user, one who has been folded in since, and one who has only attributes.
USERS = ["user-05-x", "user-09-x", "user-42-x"]
#: A trained item, an added one, and one that is only described.
ITEMS = ["item-03-x", "item-51-x", "item-54-x"]
SALARY = 987654.321
SECRETS = [
    b"secretword",
    b"05@mail",
    b"09@mail",
    b"42@mail",
    b"987654",
    np.float64(SALARY).tobytes(),
]


def named(frame):
    roles = {"user", "item"} & set(frame)
    return frame.assign(**{role: frame[role].map(f"{role}-{{:02}}-x".format) for role in roles})


@pytest.fixture(scope="module")
def shop():
    log = gr.datasets.synthetic(40, 50, 600, seed=3, rich=True)
    items, users = (x.to_frame() for x in (log.attributes, log.user_attributes))
    items.loc[[3, 51, 54], "title"] += " secretword"
    users["mail"] = users["user"].map("{:02}@mail".format)
    users["salary"] = (1000.5 + users["user"]).mask(users["user"] == 5, SALARY)
    columns = {"time": "time", "weight": "weight", "kind": "kind", "liked": "liked == true"}
    log = gr.Interactions(named(log.to_frame()), **columns)
    return log.with_attributes(named(items), text="title").with_attributes(named(users), of="user")


def rows_of(rec, user, *items):
    rows = {"user": user, "item": items, "time": rec.histories.clock.now, "kind": "purchase"}
    return pd.DataFrame(rows)


def vectors_of(rec):
    """The bytes of each row that a trained model has for the first users and the first item."""
    item, found = rec.items.numbers(ITEMS)[0], []
    users = rec.users.numbers(USERS[:2]).tolist()
    for name, x in [*rec.model.named_parameters(), *rec.model.named_buffers()]:
        if x.dim() == 2 and x.shape[1] > 1 and not name.endswith(("inverse", "vectors")):
            rows = {len(rec.users): users, len(rec.items): [item]}
            rows[len(rec.users) + len(rec.items)] = [*users, len(rec.users) + item]
            found += [x[row].detach().numpy().tobytes() for row in rows.get(len(x), [])]
    return found


def contents_of(folder):
    """Every byte, hidden folders included, and the tables uncompressed."""
    files = [file for file in folder.rglob("*") if file.is_file()]
    tables = [pq.read_table(file) for file in files if file.suffix == ".parquet"]
    unpacked = pickle.dumps([(table.to_pydict(), table, table.schema.metadata) for table in tables])
    return unpacked + b"".join(file.read_bytes() for file in files)


def traces(needles, data):
    return [needle for needle in needles if needle in data]


@pytest.mark.parametrize("name", MODELS)
def test_no_trace_is_left_and_all_goes_on_working(name, shop, tmp_path):
    options = {"target": "purchase", "repeats": True, "epochs": 1, "device": "cpu"}
    rec = gr.fit(MODELS[name](), shop, **options)
    needles = [*vectors_of(rec), *(one.encode() for one in USERS + ITEMS), *SECRETS]
    rec = rec.add_items(["item-50-x", ITEMS[1]])
    rec = rec.update(rows_of(rec, USERS[1], "item-07-x", ITEMS[1]))
    before = rec.recommend()
    rec.save(tmp_path)
    # Two of the vectors were replaced by the update.
    assert len(traces(needles, contents_of(tmp_path))) >= len(needles) - 2

    forgotten = rec.forget(USERS, ITEMS)
    after = forgotten.recommend(diversity=0.1)
    forgotten.save(tmp_path)
    assert not traces(needles, contents_of(tmp_path) + pickle.dumps(forgotten))
    assert_frame_equal(rec.recommend(), before, check_exact=True)
    rows = rec.to_log().to_frame().query("user not in @USERS and item not in @ITEMS")
    assert_frame_equal(forgotten.to_log().to_frame(), rows.reset_index(drop=True))

    loaded = gr.load(tmp_path, model=MODELS[name]() if name == "own layers" else None)
    assert_frame_equal(loaded.recommend(diversity=0.1), after, atol=1e-5)
    with pytest.raises(KeyError, match="unknown user"):
        loaded.recommend(USERS[2])
    grown = loaded.add_items(["item-52-x"]).update(rows_of(loaded, USERS[0], "item-52-x"))
    assert len(grown.recommend(USERS[0], k=3)) == 3
    assert len(grown.explain("user-01-x", "item-02-x"))
    later = gr.Interactions(rows_of(grown, "user-01-x", "item-02-x"), time="time", kind="kind")
    with warnings.catch_warnings(action="ignore"):  # The new log replaces the rows of its time.
        warmed = gr.fit(MODELS[name](), later, **options, warm_start=grown)
    assert not traces([one.encode() for one in USERS[1:] + ITEMS], pickle.dumps(warmed))


@pytest.mark.parametrize("model", [gr.EASE(), gr.EASE(max_items=20), gr.GFCF(), gr.Popularity()])
def test_a_closed_form_is_as_if_it_had_never_met_them(model, small):
    rows = small.to_frame().query("user != 4 and item != 6")
    expected = gr.fit(model, gr.Interactions(rows, time="time")).recommend()
    assert_frame_equal(gr.fit(model, small).forget(4, 6).recommend(), expected, atol=1e-5)


def test_a_warm_start_finds_the_rows_of_those_who_stay(small):
    rec = gr.fit(gr.MF(8), small, epochs=2, device="cpu")
    forgotten = rec.forget([0, 31], [2])
    warmed = gr.fit(gr.MF(8), forgotten.to_log(), warm_start=forgotten, epochs=1, lr=1e-9)
    for old, new in zip(rec.embeddings(), warmed.embeddings(), strict=True):
        np.testing.assert_allclose(new, old.loc[new.index], atol=1e-5)


def test_the_record_of_auto_and_inherited_rows_hold_no_id(shop):
    plain = gr.Interactions(shop.to_frame()[["user", "item"]].drop_duplicates())
    first = gr.fit(gr.MF(8), plain, epochs=1, device="cpu")
    warmed = gr.fit(gr.MF(8), plain.take(range(9)), epochs=1, warm_start=first)
    assert USERS[0] in warmed.inherited.users.ids
    for rec in (warmed, gr.auto(shop, budget=1, target="purchase")):
        forgotten = rec.forget(USERS[0], ITEMS[0])
        assert not traces([USERS[0].encode(), ITEMS[0].encode()], pickle.dumps(forgotten))
    rows = warmed.inherited.to_frame().query("user != @USERS[0]")
    assert len(warmed.forget(USERS[0]).inherited) == len(rows)


def test_the_index_loses_the_item_and_finds_the_others(serve):
    pytest.importorskip("usearch")
    frame = pd.DataFrame({"user": np.arange(600) % 20, "item": np.arange(600)})
    rec = serve(gr.Interactions(frame)).with_index(breadth=60)
    assert rec.forget(users=3).index is rec.index
    point = rec.index.graph.get(5).tobytes()
    forgotten = rec.forget(items=[5])
    assert point in pickle.dumps(rec) and point not in pickle.dumps(forgotten)
    both = forgotten.recommend().merge(rec.recommend(deny=[5]), on=["user", "item"])
    assert len(both) > 0.95 * 20 * 10


def test_a_user_or_an_item_with_no_row_left_stays(letters, tmp_path):
    letters.forget(users="w", items="a").save(tmp_path)
    rec = gr.load(tmp_path)
    assert "".join(rec.recommend("u")["item"]) == "bedc"  # by popularity
    assert "".join(rec.recommend("y")["item"]) == "bcd"


def test_unknown_ids_are_counted_and_forgetting_all_is_refused(letters):
    with pytest.warns(UserWarning, match="1 of the 2 users to forget are unknown") as caught:
        assert "u" not in letters.forget(["u", "nobody"]).users.ids
    assert "nobody" not in str(caught[0].message) and caught[0].filename == __file__
    assert_frame_equal(letters.forget().recommend(), letters.recommend())
    for everything in ({"users": letters.users}, {"items": letters.items}):
        with pytest.raises(ValueError, match="no liked row"):
            letters.forget(**everything)


def test_a_save_clears_what_a_killed_one_left_or_says_that_it_could_not(
    shop, tmp_path, monkeypatch
):
    rec, needles = gr.fit(gr.EASE(), shop), [USERS[0].encode()]
    for folder in ("", ".graphrec-ready", ".graphrec-draft"):
        rec.save(tmp_path / "other")
        (tmp_path / "other").rename(tmp_path / "model" / folder)
    rec.forget(USERS[0]).save(tmp_path / "model")
    assert not traces(needles, contents_of(tmp_path))

    monkeypatch.setattr(folders, "_settle", lambda path: None)
    with pytest.warns(UserWarning, match="an earlier version may remain"):
        rec.save(tmp_path / "model")


def test_a_trained_model_of_ones_own_must_say_how_it_forgets(letters):
    class Own(gr.models.Model):
        def recipe(self, data, loss, large):
            return gr.MF().recipe(data, loss, large)

        def scores(self, query):
            return torch.zeros(len(query), 5)

    with pytest.raises(ValueError, match="Own cannot forget"):
        letters.with_model(Own()).forget("u")


def test_forgetting_later_rows_does_not_excuse_trained_ones(log_of):
    train, val = log_of(u="abc", v="bcd"), log_of(u="d", v="a")
    rec = gr.fit(gr.MF(4), train + val, epochs=1).update(log_of(bot="abcd")).forget("bot")
    with pytest.warns(UserWarning, match="warm"):
        again = gr.fit(gr.MF(4), train, val, epochs=1, warm_start=rec)
    assert "ndcg@20" not in again.history

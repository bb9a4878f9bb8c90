from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import torch
from pandas.testing import assert_frame_equal

import graphrec as gr


def lists(frame, key="user"):
    return {name: "".join(rows["item"]) for name, rows in frame.groupby(key, sort=False)}


def stored(rec):
    rows = rec.histories
    pairs = {"user": rec.users.take(rows.rows), "item": rec.items.take(rows.values)}
    return lists(pd.DataFrame(pairs))


class Overlap(gr.Model):
    """No vectors: an item scores the sum of a table's rows for the history."""

    def __init__(self, table):
        super().__init__()
        self.register_buffer("table", table)

    def scores(self, query):
        rows = query.histories
        empty = torch.zeros(len(query), len(self.table))
        return empty.index_add(0, rows.rows, self.table[rows.values])


def test_the_table_of_a_list(letters):
    expected = {"user": ["v", "v"], "item": ["c", "d"], "score": np.float32([7, 6]), "rank": [1, 2]}
    assert_frame_equal(letters.recommend(["v"], k=2), pd.DataFrame(expected))


def test_seen_items_can_be_shown(letters):
    assert lists(letters.recommend("v", k=3, exclude_seen=False)) == {"v": "abc"}


def test_short_lists_stay_short(letters):
    found = letters.recommend(["u", "v", "w"], k=10**12, allow=["a", "b", "never trained"])
    assert lists(found) == {"u": "b", "w": "ab"}
    assert np.isfinite(found["score"]).all()


@pytest.mark.parametrize("form", [list, tuple, iter, np.array, pd.Index, pd.Categorical])
def test_users_keep_their_order_and_get_one_list(letters, form):
    assert list(letters.recommend(form(["w", "u", "w"]), k=1)["user"]) == ["w", "u"]


def test_no_users_or_no_allowed_items_give_an_empty_table(letters):
    for found in (letters.recommend([]), letters.recommend(allow=[]), letters.recommend_for({})):
        assert list(found) == ["user", "item", "score", "rank"]
        assert found.empty


def test_deny_items_and_pairs(letters):
    assert lists(letters.recommend("u", allow=set("bcd"), deny="c")) == {"u": "bd"}
    pairs = pd.DataFrame({"user": ["v", "u", "u", "nobody"], "item": ["c", "b", "?", "d"]})
    assert lists(letters.recommend(["v", "u"], k=2, deny=pairs)) == {"v": "de", "u": "cd"}
    assert lists(letters.recommend_for({"nobody": "a"}, deny=pairs)) == {"nobody": "bce"}


def test_unknown_users_get_popular_items_on_request(letters):
    pairs = pd.DataFrame({"user": ["new"], "item": ["a"]})
    found = letters.recommend(["new", "v", 5], k=2, deny=pairs, unknown="popular")
    assert lists(found) == {"new": "eb", "v": "cd", 5: "ea"}
    assert list(found["fallback"]) == [True, True, False, False, True, True]
    assert list(found["score"][:2]) == [3, 2]
    assert not letters.recommend("v", unknown="popular")["fallback"].any()


def test_ids_match_across_types_and_come_back_whole(serve):
    big = 2**53
    rec = serve(gr.Interactions(pd.DataFrame({"user": [big, big + 1], "item": ["007", "7"]})))
    assert rec.recommend(str(big + 1))[["user", "item"]].to_numpy().tolist() == [[big + 1, "007"]]
    assert rec.recommend_for({"p": [7]})["item"].tolist() == ["007"]
    found = rec.recommend([big + 1, None, big + 3], k=1, unknown="popular")
    assert found["user"].tolist() == [big + 1, None, big + 3]


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda rec: rec.recommend(["u", "ghost"]), KeyError, "ghost"),
        (lambda rec: rec.recommend(np.arange(9)), KeyError, "0, 1, 2, 3, 4 and 4 more"),
        (lambda rec: rec.recommend(k=0), ValueError, "k must be at least 1"),
        (lambda rec: rec.recommend(k=2.5), TypeError, "k must be a whole number"),
        (lambda rec: rec.recommend(unknown="skip"), ValueError, "'popular'"),
        (lambda rec: rec.recommend(pd.DataFrame({"user": ["u"]})), TypeError, "columns"),
        (lambda rec: rec.recommend(deny=pd.DataFrame({"a": []})), ValueError, "'user' and 'item'"),
        (lambda rec: rec.recommend_for(["a", "b"]), TypeError, "map each person"),
        (lambda rec: rec.recommend_for({"visitor": []}), ValueError, "visitor"),
        (lambda rec: rec.recommend_for(pd.Series(["a", "b"], ["p", "p"])), ValueError, "one list"),
        (lambda rec: rec.similar("ghost"), KeyError, "unknown item 'ghost'"),
        (lambda rec: rec.explain("ghost", "a"), KeyError, "unknown user 'ghost'"),
        (lambda rec: rec.explain("u", ["a", "b"]), ValueError, "one user and one item"),
        (lambda rec: rec.update("log.csv"), TypeError, "graphrec.read"),
    ],
)
def test_mistakes_name_their_cause(letters, call, error, words):
    with pytest.raises(error, match=words):
        call(letters)


def test_lists_match_a_full_sort_of_the_embeddings(small, serve):
    rec = serve(small)
    users, items = rec.embeddings()
    scores, seen = users @ items.T, small.to_frame().groupby("user")["item"].unique()
    for user, rows in rec.recommend(k=5).groupby("user"):
        best = scores.loc[user].drop(seen[user]).nlargest(5)
        assert list(rows["item"]) == list(best.index)
        np.testing.assert_allclose(rows["score"], best, atol=1e-5)


def test_embeddings_are_copies(small, serve):
    rec = serve(small)
    before = rec.recommend()
    for frame in rec.embeddings():
        frame.iloc[:] = 0
    assert_frame_equal(rec.recommend(), before)


def test_validation_rows_are_history(log_of, serve):
    rec = serve(log_of(u="ac", v="bd", start=5), log_of(u="b", new="a", lost="?"))
    assert stored(rec) == {"new": "a", "u": "bac", "v": "bd"}
    assert lists(rec.recommend("u")) == {"u": "d"}
    assert_frame_equal(rec.recommend("new"), rec.recommend_for({"new": ["a"]}))


def test_recommend_for_counts_unknown_items_once(letters):
    with pytest.warns(UserWarning, match="set aside 2 of 3 items") as caught:
        found = letters.recommend_for({"p": ["?", "e"], "q": ["!"]}, k=1, unknown="popular")
    assert len(caught) == 1
    assert list(found["fallback"]) == [False, True]
    assert found["item"][0] != "e" == found["item"][1]


def test_recommend_for_takes_a_log_or_its_table(small, serve):
    rec, frame = serve(small), small.to_frame()
    expected = rec.recommend_for(frame.groupby("user")["item"].agg(list))
    assert_frame_equal(rec.recommend_for(small), expected)
    assert_frame_equal(rec.recommend_for(frame), expected)


def test_similar_items_by_cosine(log_of, serve):
    items = torch.tensor([[2.0, 0], [30, 40], [4, 3], [-1, 0]])
    found = serve(log_of(u="abcd"), users=torch.ones(1, 2), items=items).similar(["a", "d"])
    assert lists(found, "query") == {"a": "cbd", "d": "bca"}
    np.testing.assert_allclose(found["score"][:3], [0.8, 0.6, -1], rtol=1e-6)


def test_under_popularity_the_similar_items_are_the_popular_ones(log_of):
    rec = gr.fit(gr.Popularity(), log_of(u="abcd", v="cd", w="d"))
    assert lists(rec.similar(["a", "d"]), "query") == {"a": "dcb", "d": "cab"}


def test_a_model_without_vectors(log_of, serve):
    table = torch.tensor([[9.0, 1, 2], [0, 9, 5], [4, 3, 9]])
    rec = serve(log_of(u="ab", v="c"), model=Overlap(table))
    assert lists(rec.similar(["a", "c"]), "query") == {"a": "cb", "c": "ab"}
    assert rec.explain("u", "c").to_numpy().tolist() == [["b", 5], ["a", 2]]
    for call in (rec.embeddings, rec.with_index):
        with pytest.raises(TypeError, match="Overlap does not score by dot product"):
            call()


def test_update_puts_rows_in_time_order(log_of, serve):
    rec = serve(log_of(u="abc", v="de", start=10))
    rows = [("u", "e", 11), ("u", "d", 3), ("a", "b", 50), ("a", "a", 40), ("u", "a", 99)]
    new = rec.update(pd.DataFrame(rows, columns=["user", "item", "time"]))
    assert stored(new) == {"a": "ab", "u": "dabeca", "v": "de"}
    assert stored(new.update(log_of(u="c", start=5)))["u"] == "dcabeca"
    assert stored(rec) == {"u": "abc", "v": "de"}


def test_update_refits_only_the_users_that_changed(log_of, serve):
    rec = serve(log_of(u="abc", v="de"))
    new = rec.update(log_of(u="d", a="e", start=9))
    assert_frame_equal(new.recommend("v"), rec.recommend("v"))
    assert_frame_equal(new.recommend(["a", "u"]), rec.recommend_for({"a": "e", "u": list("abcd")}))


def test_updates_in_parts_equal_one_update(small, serve):
    first, second, third = gr.split.by_time(small, val=0.2, test=0.2)
    rec = serve(first)
    assert len(rec.items) == small.num_items
    for new in (rec.update(third).update(second), rec.update(second + third)):
        assert torch.equal(new.histories.values, serve(small).histories.values)


def test_update_counts_unknown_items(letters, log_of):
    with pytest.warns(UserWarning, match="set aside 2 unknown items, in 3 of 4 rows"):
        new = letters.update(log_of(u="??b", lost="!", start=99))
    assert stored(new) == stored(letters) | {"u": "ab"}
    with pytest.warns(UserWarning, match="set aside 1 unknown"):
        assert stored(letters.update(log_of(u="?"))) == stored(letters)


def test_update_without_comparable_times(log_of, serve):
    rec, rows = serve(log_of(u="ab", v="c")), pd.DataFrame({"user": ["u"], "item": ["c"]})
    assert stored(rec.update(rows))["u"] == "abc"
    with pytest.raises(ValueError, match="dates"):
        rec.update(rows.assign(time=pd.Timestamp("2024-01-01")))
    rec.model.needs_time = True
    for call in (rec.update, rec.recommend_for):
        with pytest.raises(ValueError, match="needs a log with times"):
            call(rows)


def test_threads_get_what_one_thread_gets(small, serve):
    item = small.items.ids[0]

    def ask(rec, user):
        found = rec.recommend([user, "new"], unknown="popular"), rec.recommend_for({user: [item]})
        return pd.concat([*found, rec.similar(item), rec.explain(user, item)])

    shared, alone, users = serve(small), serve(small), small.users.ids[:12]
    with ThreadPoolExecutor(4) as pool:
        for user, found in zip(users, pool.map(lambda u: ask(shared, u), users), strict=True):
            assert_frame_equal(found, ask(alone, user))


def test_repr(letters):
    assert repr(letters) == "Recommender(VectorModel(), users=6, items=5, interactions=13)"


@pytest.mark.parametrize("option", ["allow", "deny"])
@pytest.mark.parametrize("given", [{"u": ["b"]}, [("u", "b")], {("u", "b")}, np.ones(5, bool)])
def test_a_filter_that_is_not_ids_is_refused_rather_than_ignored(letters, option, given):
    with pytest.raises(TypeError, match=f"{option} must be a list of item IDs"):
        letters.recommend("u", **{option: given})


def test_a_recommenders_own_users_and_items_are_lists_of_ids(letters):
    assert_frame_equal(letters.recommend(letters.users, allow=letters.items), letters.recommend())


@pytest.mark.parametrize("call", ["update", "recommend_for"])
def test_a_frame_with_other_columns_is_told_how_to_name_them(letters, call):
    with pytest.raises(ValueError, match=r"Interactions\(frame, user="):
        getattr(letters, call)(pd.DataFrame({"userId": ["u"], "movieId": ["a"]}))


def test_a_notebook_shows_the_callers_text_as_text():
    rows = pd.DataFrame({"user": [1, 2], "item": [1, 2], "kind": "<b>buy"})
    log = gr.Interactions(rows, kind="kind")
    log = log.with_attributes(pd.DataFrame({"item": [1, 2], "<script>": ["a", "b"]}))
    html = gr.fit(gr.Popularity(), log, target="<b>buy")._repr_html_()
    assert "Popularity" in html and "&lt;b&gt;buy" in html and "&lt;script&gt;" in html
    assert "<b>" not in html and "<script>" not in html

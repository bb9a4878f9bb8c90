import pandas as pd
import pytest

import graphrec as gr


def log_of(**histories):
    rows = [(user, item) for user in histories for item in histories[user]]
    return gr.Interactions(pd.DataFrame(rows, columns=["user", "item"]))


def popularity(train, val=None):
    return gr.fit(gr.Popularity(), train, val)


def test_a_recommender_scores_as_its_own_lists_do(planted):
    train, val, test = planted
    rec = gr.fit(gr.EASE(), train, val)
    options = {"k": [5, 20], "metrics": ["recall", "ndcg", "map", "ndcg_legacy"]}
    report, given = (gr.evaluate(one, test, **options) for one in (rec, rec.recommend(k=100)))
    pd.testing.assert_frame_equal(report.per_user, given.per_user)
    assert report["recall@20"] > report["recall@5"] > 0


def test_ties_go_to_the_lower_item_id():
    rec = popularity(log_of(owner=range(100), **{f"u{j}": [100 + j] for j in range(100)}))
    test = log_of(**{f"u{j}": [j] for j in range(100)})
    report = gr.evaluate(rec, test, k=10)
    assert report["hr@10"] == gr.evaluate(rec.recommend(k=10), test, k=10)["hr@10"] == 0.1
    assert report["coverage@10"] == 10 / 200


def test_the_truth_has_no_say_in_the_lists():
    rec = popularity(log_of(u="a", v="abc", w="ab"))
    assert gr.evaluate(rec, log_of(u="c"), k=2)["mrr@2"] == 0.5
    assert gr.evaluate(rec, log_of(u="b"), k=2)["mrr@2"] == 1


def test_cold_users_are_left_out_and_cold_items_are_misses():
    rec = popularity(log_of(u="a", v="b"))
    report = gr.evaluate(rec, log_of(w="a", u="z"))
    assert (report.cold_users, report.cold_items, report["recall@20"]) == (1, 1, 0)
    assert gr.evaluate(rec, log_of(w="a", u="bz")).per_user["recall@20"].to_dict() == {"u": 0.5}


def test_a_repeat_can_hit_only_if_seen_items_are_shown():
    rec = popularity(log_of(u=["milk", "tea"], v=["tea"]))
    test = log_of(u=["milk", "milk"], v=["milk"])
    hidden, shown = gr.evaluate(rec, test), gr.evaluate(rec, test, exclude_seen=False)
    assert (hidden["hr@20"], hidden.seen_targets, hidden.unlisted_users) == (0.5, 1, 1)
    assert (shown["hr@20"], shown.seen_targets) == (1, 0)


def test_validation_rows_are_hidden_and_cannot_be_scored_again():
    val = log_of(u="bz")
    rec = popularity(log_of(u="a", v="abc"), val)
    assert gr.evaluate(rec, log_of(u="c"), k=1)["hr@1"] == 1
    with pytest.raises(ValueError, match="every pair of this log is hidden"):
        gr.evaluate(rec, val)


def test_a_test_log_of_strangers_is_an_error():
    with pytest.raises(ValueError, match=r"no user of the test log .*\['w'\] against \['u'\]"):
        gr.evaluate(popularity(log_of(u="a")), log_of(w="a"))


def test_an_unfitted_model_is_an_error():
    with pytest.raises(TypeError, match="what fit returns"):
        gr.evaluate(gr.Popularity(), log_of(u="a"))


def events(rows):
    frame = pd.DataFrame(rows, columns=["user", "item", "kind", "weight", "liked"])
    return gr.Interactions.from_frame(frame)


def test_only_liked_pairs_of_a_target_kind_are_hits():
    train = [("u", "a", "view", 1, True), ("w", "e", "cart", 1, True)]
    train += [(user, item, "buy", 1, True) for item in "abcd" for user in "vxy"]
    rec = gr.fit(gr.Popularity(), events(train), target=["buy", "cart"])
    test = [("u", "a", "view", 1, True), ("u", "b", "buy", 1, False), ("u", "c", "buy", 1, True)]
    test += [
        ("u", "c", "return", -1, True),
        ("u", "d", "buy", 1, True),
        ("w", "a", "view", 1, True),
    ]
    test, lists = events(test), rec.recommend()
    # u's list is a, b, c, d, e, and w has no answer.
    for report in (gr.evaluate(rec, test), gr.evaluate(lists, test, target="buy")):
        assert (report["mrr@20"], report["recall@20"], report.num_users) == (1 / 4, 1, 1)
    assert (
        gr.evaluate(lists, test)["mrr@20"] == gr.evaluate(rec, test, target="view")["mrr@20"] == 1
    )
    assert gr.evaluate(rec, log_of(u="b"))["mrr@20"] == 1 / 2
    with pytest.raises(ValueError, match="never occurs"):
        gr.evaluate(rec, events([("u", "a", "view", 1, True)]))


def test_a_pair_that_was_disliked_stays_hidden_and_is_counted():
    train = [("u", "a", "buy", 1, False), ("v", "a", "buy", 1, True), ("v", "b", "buy", 1, True)]
    rec = gr.fit(gr.Popularity(), events(train), repeats=True)
    report = gr.evaluate(rec, log_of(u="ab"))
    assert (report["recall@20"], report.seen_targets) == (1 / 2, 1)

"""Conditions on the attributes of items."""

import numpy as np
import pandas as pd
import pytest

import graphrec as gr
from graphrec.serving import where


@pytest.fixture(scope="module", params=["fitted", "loaded"])
def teas(request, log_of, tmp_path_factory):
    table = pd.DataFrame(
        {
            "item": list("abcdz"),
            "Shelf": ["Tea", "tea", "green tea", None, "tea"],
            "tags": [["hot", "new"], ["hot"], [], ["cold"], ["hot"]],
            "price": np.float32([3.7, 20, np.nan, 5, 1]),
            "since": pd.to_datetime(["2024-01-05", "2024-03-01", None, "2023-12-31", "2020-01-01"]),
            "sale": [True, False, True, False, True],
            "gone": [0, 0, 1, None, 0],
            "code": [12345678901, 5, 6, 7, 8],
            "look": [[0.5, 1.5]] * 5,
        }
    )
    rec = gr.fit(gr.Popularity(), log_of(u="abcde").with_attributes(table))
    rec = rec.add_items(pd.DataFrame({"item": ["n"], "shelf": "tea", "price": 9, "tags": "new"}))
    if request.param == "loaded":
        rec.save(folder := tmp_path_factory.mktemp("teas"))
        rec = gr.load(folder)
    return rec


@pytest.mark.parametrize(
    ("conditions", "expected"),
    [
        ("shelf == TEA", "abn"),
        ("shelf != tea", "cde"),
        ("shelf in green tea, coffee", "c"),
        ("tags == hot", "ab"),
        ("tags != hot", "cden"),
        ("tags not in new, cold", "bce"),
        (["tags == hot", "tags == new"], "a"),
        ("price <= 3.7", "a"),
        ("price == 20", "b"),
        (["price < 20", "shelf == tea"], "an"),
        ("since >= 2024-01-05", "ab"),
        ("since < 2024-01-01", "d"),
        ("sale == true", "ac"),
        ("sale != 1", "bden"),
        ("gone == false", "ab"),
        ("gone != true", "abden"),
        ("code == 12345678901", "a"),
        ("code not in 12345678901, 5", "cden"),
        ("shelf == coffee", ""),
        ("shelf in tea, black tea", "abn"),
        ([], "abcden"),
    ],
)
def test_conditions_on_attributes(conditions, expected, teas):
    options = {"where": conditions, "exclude_seen": False}
    for lists in (teas.recommend("u", **options), teas.recommend_for({"v": ["a"]}, **options)):
        assert "".join(sorted(lists["item"])) == expected


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("colour == red", r"no attribute .* \['Shelf', 'tags', 'price', 'since', 'sale', "),
        ("gone != yes", "needs numbers"),
        ("shelf != tea, coffee", "is one value"),
        ("since > 2024-01-05 10:00", "only the day"),
        ("look > 1", "no attribute that can be compared"),
        ("shelf > 3", "needs numbers"),
        ("price", "cannot read the condition"),
    ],
)
def test_a_condition_that_cannot_be_told_is_refused(condition, message, teas):
    with pytest.raises(ValueError, match=message):
        teas.recommend("u", where=condition)


def test_conditions_need_attributes(letters):
    with pytest.raises(ValueError, match="there are none"):
        letters.recommend("u", where="price < 3")


def test_only_the_latest_conditions_are_kept(teas):
    matching = where.Where(teas.catalogue.attributes("item"), teas.items)
    first = matching("price < 4")
    assert matching("price < 4") is first
    for limit in range(where.KEPT):
        matching(f"price > {limit}")
    assert matching("price < 4") is not first

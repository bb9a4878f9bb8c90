import datetime
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graphrec.data import Interactions, Vocabulary
from graphrec.data.arrays import stable_order

IDS = st.integers(-3, 12) | st.integers(-(2**70), 2**70) | st.text("07a-", min_size=1, max_size=3)
seeded = settings(derandomize=True, deadline=None, max_examples=60, database=None)


@seeded
@given(st.lists(IDS), st.lists(IDS), st.sampled_from([1, 300]))
def test_ids_match_exactly_when_they_are_spelled_alike(known, asked, copies):
    vocabulary = Vocabulary(known)
    spelled = [str(one) for one in vocabulary.ids]
    assert sorted(spelled) == sorted({str(one) for one in known})
    assert set(vocabulary.ids) <= set(known)
    expected = [spelled.index(str(one)) if str(one) in spelled else -1 for one in asked]
    assert vocabulary.numbers(asked * copies).tolist() == expected * copies


@seeded
@given(st.lists(IDS), st.lists(IDS))
def test_a_union_has_each_id_once_and_leaves_the_first_ones_unchanged(first, second):
    union = Vocabulary(first).union(Vocabulary(second))
    assert sorted(map(str, union.ids)) == sorted({str(one) for one in first + second})
    assert set(Vocabulary(first).ids) <= set(union.ids)


@pytest.mark.parametrize(
    ("column", "ids", "numbers"),
    [
        (pd.Series([30, 10, 30]), [10, 30], [1, 0, 1]),
        (pd.Series([3, 1, 3], dtype="int32"), [1, 3], [1, 0, 1]),
        (pd.Series([17850.0, np.nan, 2.0]), [2, 17850], [1, -1, 0]),
        (pd.Series([2**53 + 1, None, 2**53], dtype="Int64"), [2**53, 2**53 + 1], [1, -1, 0]),
        (pd.Series([2**64 - 1, 1], dtype="uint64"), [1, 2**64 - 1], [1, 0]),
        (pd.Series([1.5, 1.0]), [1, 1.5], [1, 0]),
        (pd.Series(["b", " ", "a", None]), ["a", "b"], [1, -1, 0, -1]),
        (pd.Series(["b", 10, 9, "10"]), [9, 10, "b"], [2, 1, 0, 1]),
        (pd.Categorical(["a", None, "z"], ["z", "unused", "a"]), ["a", "z"], [0, -1, 1]),
        (
            pd.arrays.ArrowExtensionArray(pa.DictionaryArray.from_arrays([2, None, 0], [9, 8, 7])),
            [7, 9],
            [0, -1, 1],
        ),
    ],
)
def test_columns_of_any_type_are_numbered_in_sorted_order(column, ids, numbers):
    vocabulary, encoded = Vocabulary.encode(column)
    assert [(type(one), one) for one in vocabulary.ids.tolist()] == [(type(i), i) for i in ids]
    assert encoded.tolist() == numbers


@pytest.mark.parametrize("column", [pd.Series([2.0**53]), pd.Series([2.0**24], dtype="float32")])
def test_floats_too_large_to_tell_ids_apart_are_refused(column):
    with pytest.raises(ValueError, match="lose digits"):
        Vocabulary(column)


def test_many_mixed_ids():
    ids = [*range(300), *(f"u{n:03}" for n in range(300))]
    vocabulary = Vocabulary(ids[::-1])
    assert vocabulary.ids.tolist() == ids
    assert vocabulary.numbers(np.array(ids, dtype=str)).tolist() == list(range(600))


def test_a_list_is_no_id():
    with pytest.raises(TypeError, match="explode"):
        Vocabulary(pd.Series([[1, 2], [3]]))


@pytest.mark.parametrize("ids", [[3, 1], ["b", "007"], [7, "x", "8", 2**70, 1.5]])
def test_a_vocabulary_survives_parquet(ids, tmp_path):
    vocabulary = Vocabulary(ids)
    pq.write_table(vocabulary.to_arrow(), tmp_path / "ids")
    loaded = Vocabulary.from_arrow(pq.read_table(tmp_path / "ids"))
    assert loaded.ids.tolist() == vocabulary.ids.tolist()


@pytest.mark.parametrize(
    "ids",
    [
        [b"milk", b"\xff\x00'"],
        [uuid.UUID(int=1), uuid.UUID(int=2)],
        [("shop", 1), ("shop", (2.5, b"x", None))],
        [("a", 1), ("b", 2)],
        [False, True],
        [Decimal("1.50"), Decimal("2")],
        [datetime.date(2024, 1, 1), datetime.date(2024, 1, 2)],
        [pd.Timestamp("2024-01-01 00:00:00.000000001Z"), pd.Timestamp("2024-01-02 00:00Z")],
        [7, b"7", "seven"],
    ],
)
def test_ids_of_other_types_are_stored_as_they_were_given(ids, tmp_path):
    log = Interactions(pd.DataFrame({"user": 1, "item": ids}))
    pq.write_table(log.items.to_arrow(), tmp_path / "ids")
    loaded = Vocabulary.from_arrow(pq.read_table(tmp_path / "ids"))
    found = loaded.take(loaded.numbers(ids))
    assert [(type(one), one) for one in found] == [(type(one), one) for one in ids]


@pytest.mark.parametrize("one", [frozenset("a"), (uuid.UUID(int=1), 2), pd.Period("2024"), 1j])
def test_an_id_that_could_not_be_stored_is_refused_at_the_start(one):
    with pytest.raises(TypeError, match=r"could not be saved.*text"):
        Interactions(pd.DataFrame({"user": [one], "item": 1}))


def test_ids_of_any_type_in_a_first_version_folder_still_open():
    table = pa.table({"id": ["2024", "(UUID('1'),)", "b'a'"], "type": ["Period", "tuple", "bytes"]})
    assert Vocabulary.from_arrow(table).ids.tolist() == ["2024", "(UUID('1'),)", b"a"]


def test_a_union_with_text_does_not_spell_out_bytes():
    assert set(Vocabulary(["tea"]).union(Vocabulary([b"milk", 7])).ids) == {"tea", b"milk", "7"}


def test_other_objects_come_back_as_they_are_and_match_their_text():
    ids = [uuid.UUID(int=2), uuid.UUID(int=1)]
    vocabulary = Vocabulary(ids)
    assert list(vocabulary.take([1, 0])) == ids
    assert vocabulary.numbers([str(ids[0])]).tolist() == [1]


@seeded
@given(st.lists(st.integers(-5, 5) | st.integers(-(2**63), 2**63 - 1)), st.integers(0, 62))
def test_stable_order_is_numpys_stable_sort(keys, shift):
    keys = np.array(keys, dtype=np.int64) >> shift
    assert stable_order(keys).tolist() == np.argsort(keys, kind="stable").tolist()

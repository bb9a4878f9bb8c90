import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

import graphrec as gr
from graphrec.data.frames import as_pandas

BIG = 2**62
FORMS = [lambda frame: frame, pl.DataFrame.lazy, pl.DataFrame.to_arrow, pa.table]


def rows(log):
    return list(log.to_frame().itertuples(index=False, name=None))


@pytest.mark.parametrize("form", FORMS)
def test_a_table_keeps_its_ids_and_its_zone(form):
    noon = datetime.datetime(2024, 3, 1, 12)
    frame = pl.DataFrame(
        {
            "user": [BIG + 1, None, BIG + 2],
            "item": pl.Series(["007", "x", "7"], dtype=pl.Categorical),
            "time": pl.Series([noon] * 3).dt.replace_time_zone("Asia/Tokyo"),
            "n": [2, 1, None],
        }
    )
    with pytest.warns(UserWarning, match="dropped 1 row"):
        log = gr.Interactions(form(frame), time="time", weight="n", liked="n < 2")
    time = pd.Timestamp(noon, tz="Asia/Tokyo")
    assert rows(log) == [(BIG + 1, "007", time, 2, False), (BIG + 2, "7", time, 1, True)]
    assert str(log.to_frame()["time"].dt.tz) == "Asia/Tokyo"


@pytest.mark.parametrize("form", FORMS)
def test_a_table_of_attributes_is_read_as_its_pandas_twin(form):
    cells = {
        "item": [BIG + 1, BIG + 2, None],
        "tags": [["a", "b"], None, ["c"]],
        "codes": [[BIG + 1, None], [3], []],
        "look": [[0.5, 1.0], [2.0, 3.0], None],
        "price": [None, 3, 4],
        "since": [datetime.date(2024, 3, 1), None, None],
    }
    log = gr.Interactions(pd.DataFrame({"user": 1, "item": [BIG + 1, BIG + 2]}))
    ours, theirs = (
        log.with_attributes(table).attributes.to_frame()
        for table in (form(pl.DataFrame(cells)), pd.DataFrame(cells, dtype=object))
    )
    pd.testing.assert_frame_equal(ours, theirs)


def test_the_index_that_arrow_keeps_of_a_frame_is_no_attribute():
    table = pa.table(pd.DataFrame({"item": ["a", "b", "c"], "shelf": "x"}, index=[9, 2, 4]))
    log = gr.Interactions(pd.DataFrame({"user": [1], "item": ["a"]}))
    assert list(log.with_attributes(table).attributes.columns) == ["shelf"]


@pytest.mark.parametrize("given", [[1], {"user": [1]}, "a.csv", pl.Series([1]), pd.DataFrame()])
def test_other_objects_stay_as_they_are(given):
    assert as_pandas(given) is given


@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("format", ["csr", "csc", "coo", "lil", "dok", "dia", "bsr"])
def test_a_matrix_gives_its_cells_and_comes_back(format, kind):
    dense = np.array([[0, 2, 0, 1], [0, 0, 0, 0], [-1, 0, 0, 3]])
    log = gr.Interactions(getattr(sparse, f"{format}_{kind}")(dense))
    assert rows(log) == [(0, 1, 2), (0, 3, 1), (2, 0, -1), (2, 3, 3)]
    used = dense[np.ix_(log.users.ids, log.items.ids)]
    assert (log.to_csr(weighted=True).toarray() == used).all()


def test_duplicates_add_up_and_zeros_are_nothing():
    values = np.int8([100, 100, 0, 1, -1, 5])
    matrix = sparse.csr_array((values, [0, 0, 1, 2, 2, 3], [0, 6]), shape=(1, 4))
    assert rows(gr.Interactions(matrix)) == [(0, 0, 200), (0, 3, 5)]
    assert matrix.data.tolist() == [100, 100, 0, 1, -1, 5]


def test_values_that_are_all_alike_are_no_weights():
    for value in (True, 1, 40.0):
        assert gr.Interactions(sparse.csr_array([[value, value]])).weights is None
    assert gr.Interactions(sparse.csr_array([[-1, -1]])).weights.tolist() == [-1, -1]
    assert not len(gr.Interactions(sparse.csr_array((2, 2))))


def test_rows_and_columns_take_names_and_values_a_condition():
    matrix = sparse.csr_array([[5, 0], [1, 4]])
    for users in (["bob", "ann"], pl.Series(["bob", "ann"]), pa.array(["bob", "ann"])):
        log = gr.Interactions(matrix, user=users, item=np.array([BIG, 7]), liked="weight >= 4")
        assert rows(log) == [("bob", BIG, 5, True), ("ann", BIG, 1, False), ("ann", 7, 4, True)]


def test_the_weighted_matrix_counts_rows_that_have_no_weights():
    log = gr.Interactions(pd.DataFrame({"user": 1, "item": ["b", "a", "b"]}))
    assert log.to_csr(weighted=True).toarray().tolist() == [[1, 2]]


@pytest.mark.parametrize(
    ("cells", "options", "cause"),
    [
        ([[1, np.nan]], {}, "NaN"),
        ([[1j, 1]], {}, "real numbers"),
        ([1, 2], {}, "two axes"),
        ([[1, 2]], {"item": ["a"]}, "each of the matrix's 2 columns"),
        ([[1, 2]], {"item": "ab"}, "each of the matrix's 2 columns"),
        ([[1, 2]], {"item": [7, "7"]}, "repeated ID at position 1"),
        ([[1, 2]], {"user": [None]}, "blank"),
    ],
)
def test_a_matrix_that_is_no_log_is_refused(cells, options, cause):
    with pytest.raises(ValueError, match=cause):
        gr.Interactions(sparse.coo_array(np.array(cells)), **options)

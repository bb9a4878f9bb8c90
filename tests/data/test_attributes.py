import json
import sys
import types
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.feature_extraction.text import TfidfVectorizer
from torch_geometric.data import HeteroData

import graphrec as gr
from graphrec.data import text
from graphrec.data.attributes import Attributes
from graphrec.data.catalogue import Catalogue
from tests.data.samples import zipped

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

LOG = gr.Interactions(pd.DataFrame({"user": ["u", "u", "v"], "item": [1, 2, 3]}))
SHOP = pd.DataFrame(
    {
        "item": [1, 2, 3],
        "shelf": ["tea", None, "Book"],
        "tags": [["hot", "it's, dry"], [], ["café"]],
        "codes": [[3, 17], [4], None],
        "zip": ["01234", "90210", None],
        "price": [4.5, None, 1200.25],
        "year": pd.array([1999, 2024, None], "Int64"),
        "sale": [True, False, None],
        "added": pd.to_datetime(["2024-01-05 10:30", None, "2024-02-01 00:00"]),
        "look": [[0.5, -1.0], None, [2.0, 0.25]],
        "title": ["[REC] a|b", "Two\nlines", None],
        "blank": None,
    }
)
ISO = {"date_format": "iso"}
READ = {
    "shelf": ("category", {1: ["tea"], 3: ["Book"]}),
    "tags": ("category", {1: ["hot", "it's, dry"], 3: ["café"]}),
    "codes": ("category", {1: [3, 17], 2: [4]}),
    "zip": ("category", {1: ["01234"], 2: ["90210"]}),
    "price": ("number", {1: [4.5], 3: [1200.25]}),
    "year": ("number", {1: [1999], 2: [2024]}),
    "sale": ("category", {1: ["True"], 2: ["False"]}),
    "added": ("category", {1: ["2024-01-05"], 3: ["2024-02-01"]}),
    "look": ("vector", {1: [[0.5, -1.0]], 3: [[2.0, 0.25]]}),
    "title": ("text", {1: ["[REC] a|b"], 2: ["Two\nlines"]}),
    "blank": ("category", {}),
}


def contents(table):
    """Each column's type, and each ID's values in it."""
    found = {}
    for name, column in table.columns.items():
        values, own = column.vectors if column.type == "vector" else column.values, {}
        for one, value in zip(table.ids.ids[column.owners], values.tolist(), strict=True):
            own.setdefault(one, []).append(value)
        found[name] = column.type, own
    return found


def frame_of(cells, ids=None):
    return pd.DataFrame({"item": ids or range(1, len(cells) + 1), "x": pd.Series(cells)})


def parsed(cells, ids=None, **options):
    return contents(LOG.with_attributes(frame_of(cells, ids), **options).attributes)["x"]


@pytest.fixture
def file(tmp_path):
    def file(content, name="items.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return file


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.csv", lambda path: SHOP.to_csv(path)),
        ("a.tsv.gz", lambda path: SHOP.to_csv(path, sep="\t", index=False)),
        ("a.csv", lambda path: SHOP.to_csv(path, sep=";", decimal=",", encoding="cp1252")),
        ("a.csv", lambda path: SHOP.to_csv(path, na_rep="NULL", encoding="utf-16")),
        ("a.csv", lambda path: pd.concat([SHOP, SHOP]).to_csv(path, index=False)),
        ("a.xlsx", lambda path: SHOP.to_excel(path, index=False)),
        ("a.jsonl", lambda path: SHOP.to_json(path, orient="records", lines=True, **ISO)),
        ("a.json", lambda path: SHOP.to_json(path, orient="records", **ISO)),
        ("a.parquet", lambda path: SHOP.set_index("item").to_parquet(path)),
    ],
)
def test_a_file_gives_what_its_frame_does(tmp_path, name, write):
    write(tmp_path / name)
    assert contents(LOG.with_attributes(tmp_path / name, text="title").attributes) == READ


@pytest.mark.parametrize(
    "frame",
    [
        SHOP,
        SHOP.convert_dtypes(),
        SHOP.astype(object),
        SHOP.astype({"shelf": "category", "title": "category", "item": "category"}),
        pa.Table.from_pandas(SHOP).to_pandas(types_mapper=pd.ArrowDtype),
        SHOP.set_index("item"),
        SHOP.rename(columns={"item": "code"}).set_index("code"),
        SHOP.rename(columns={"item": "id"}),
    ],
)
def test_frames_of_any_types(frame):
    found = contents(LOG.with_attributes(frame, text="title").attributes)
    assert {name: found[name] for name in READ} == READ


@pytest.mark.parametrize(
    ("cell", "members"),
    [
        ("a | b||", ["a", "b"]),
        (("a", None, "b"), ["a", "b"]),
        (np.array(["a", "b"]), ["a", "b"]),
        ([["a"], ["b", 3]], ["a", "b", "3"]),
        ({"size": "M", "fit": None}, ["size=M"]),
        ("['a' 'b'\n 'c|d']", ["a", "b", "c|d"]),
        ("[np.str_('a (b)'), np.str_('c')]", ["a (b)", "c"]),
        ('["caf\\u00e9", null, "\\ud83d\\ude00"]', ["café", "😀"]),
        ("('a',)", ["a"]),
        ("{'a', 'b'}", ["a", "b"]),
        ("[REC]", ["[REC]"]),
        ("[REC] 2 [Blu-ray]", ["[REC] 2 [Blu-ray]"]),
        ("(1995)", ["(1995)"]),
        ("(no genres listed)", ["(no genres listed)"]),
    ],
)
def test_the_members_of_a_cell(cell, members):
    assert parsed([cell, "z"]) == ("category", {1: members, 2: ["z"]})


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(st.lists(st.text("a1é ,|'\"\\[]()\n", min_size=1).filter(str.strip), min_size=1, max_size=4))
def test_any_list_of_text_survives_being_written(members):
    expected = {1: list(dict.fromkeys(one.strip() for one in members)), 2: ["z"]}
    for cell in (members, str(members), json.dumps(members), str(np.array(members))):
        assert parsed([cell, ["z"]]) == ("category", expected)


@pytest.mark.parametrize(
    ("cells", "type", "first"),
    [
        (["007", "12"], "category", ["007"]),
        ([2**53 + 1, 5], "category", [2**53 + 1]),
        ([1e18, 5.0], "number", [1e18]),
        (pd.Categorical([3, 5]), "category", [3]),
        (["1.500", "2.000"], "number", [1.5]),
        (["15.01.2024", "16.01.2024"], "category", ["2024-01-15"]),
        (["4,5", "NA", "-"], "number", [4.5]),
        ([Decimal("4.50"), None], "number", [4.5]),
        (pd.to_timedelta(["90s", None]), "number", [90]),
        (["NA", "NA"], "category", ["NA"]),
        (["[a, b c]", "[d]"], "category", ["a", "b c"]),
        ([[3, 17], [4, 5]], "category", [3, 17]),
        (["3|17", "4"], "category", [3, 17]),
        ([["1.5", "2.0"], ["3.1"]], "category", ["1.5", "2.0"]),
        ([[1, 0, 0], [0, 1, 0]], "vector", [[1, 0, 0]]),
        (["[1 0 0]", "[0 1 0]"], "vector", [[1, 0, 0]]),
        (["[ 1.  2.\n -3.]", "NA", "[nan nan nan]"], "vector", [[1, 2, -3]]),
        (["[np.float32(0.5), np.float32(2.5e-01)]"], "vector", [[0.5, 0.25]]),
        ([np.float32([0.5, 1]), (2, 3.0)], "vector", [[0.5, 1]]),
        (["tensor([0.5000, 1.0000], dtype=torch.float16)"], "vector", [[0.5, 1]]),
        (["0.5|1", "2|3"], "vector", [[0.5, 1]]),
    ],
)
def test_the_type_of_a_column(cells, type, first):
    found, values = parsed(cells)
    assert (found, values[1]) == (type, first)


@pytest.mark.parametrize("delimiter", ",;\t")
def test_the_commas_of_long_vectors_are_no_delimiter(file, delimiter):
    vectors = np.random.default_rng(0).normal(size=(3, 600)).astype(np.float32)
    path = file(frame_of(vectors.tolist()).to_csv(sep=delimiter, index=False))
    np.testing.assert_array_equal(
        LOG.with_attributes(path).attributes.columns["x"].vectors, vectors
    )


def test_several_rows_of_one_id():
    ids = [1, 1, 1, 2]
    assert parsed(["a", "b", "a", None], ids) == ("category", {1: ["a", "b"]})
    assert parsed([3, 4, 3, 5], ids) == ("category", {1: [3, 4], 2: [5]})
    assert parsed([1.5, 2.5, None, 5], ids) == ("number", {1: [2], 2: [5]})
    assert parsed(["a", " a", None, "b"], ids, text="x") == ("text", {1: ["a"], 2: ["b"]})


@pytest.mark.parametrize("stray", ["ask", "$5.99", "1,200", "１"])
def test_a_stray_cell_among_numbers_is_named(stray):
    with pytest.warns(UserWarning, match="'x' is read as categories") as caught:
        assert parsed(["4.5", stray, "3"])[0] == "category"
    assert f"{stray!r} of the item 2" in str(caught[0].message)
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("frame", "options", "cause"),
    [
        (frame_of(["a", "b"], [1, 1]), {"text": "x"}, "item 1 has two different texts in .* 'x'"),
        (frame_of([[0.5, 1], [0.5, 2]], [1, 1]), {}, "item 1 has two different vectors"),
        (frame_of([[0.5, 1], [1.0], [2, 3]]), {}, "differ in length: .* item 2 has 1 .* have 2"),
        (frame_of([[1, 0, 0], [0, 0], [0, 0, 1]]), {}, "differ in length"),
        (frame_of([[0.5, 1.5], [1.5, "x"]]), {}, "vector of the item 2 .* has 'x'"),
        (frame_of([[0.5, 1], [np.nan, 1]]), {}, "item 2 .* missing or infinite"),
        (frame_of([str(np.arange(2000.0))]), {}, "cut short"),
        (frame_of(["a"], ["001"]), {}, r"share no ID.*\[1, 2, 3\].*'item' has \['001'\]"),
        (frame_of([None]), {}, "all their cells are blank"),
        (SHOP[["item"]], {}, "only its item column"),
        (SHOP[["shelf", "price"]], {}, "no item column among 'shelf', 'price': set item="),
        (SHOP.assign(Shelf="a"), {"text": "title"}, "two columns are called 'Shelf'"),
        (SHOP, {"text": "name"}, "no column 'name'.* set text="),
        (SHOP, {"encoder": "any"}, "encoder= needs text="),
        (SHOP, {"of": "shop"}, "of must be 'item' or 'user'"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(frame, options, cause):
    with pytest.raises(ValueError, match=cause):
        LOG.with_attributes(frame, **options)


@pytest.mark.parametrize(
    ("content", "name", "item", "expected"),
    [
        ("0::Up (2009)::a|b\n1::It, too::c\n", "m.dat", 0, {0: ["a", "b"], 1: ["c"]}),
        ("code,x\n1,Book\n2,Item\n", "a.csv", 0, {1: ["Book"], 2: ["Item"]}),
        ("item,x\n1,a\nMade on Monday\n", "a.csv", None, {1: ["a"]}),
        (",x\n1,a\n", "a.csv", 0, {1: ["a"]}),
        ("Product\n\nSKU;x\n1;a\n\nSKU;x\n2;b\nTotal;\n", "a.csv", None, {1: ["a"], 2: ["b"]}),
        ("id,item,x\n9,1,a\n8,007,b\n", "a.csv", None, {"1": ["a"], "007": ["b"]}),
        ("item_id x\n1 a\n2 b\n", "a.txt", None, {1: ["a"], 2: ["b"]}),
    ],
)
def test_the_rows_and_ids_of_a_file(file, content, name, item, expected):
    log = gr.read(file("u::1::5\n", "log.dat"), user=0, item=1)
    *_, last = contents(log.with_attributes(file(content, name), item).attributes).values()
    assert last == ("category", expected)


@pytest.mark.parametrize(
    ("content", "item", "cause"),
    [
        ("", None, "it is empty"),
        ("item,x\n", None, "no rows"),
        ("code,x\n1,Book\n2,Film\n", None, "no item column among 'code', 'x'"),
        ("tea,drink\nmilk,drink\n", 0, "could be a header or data"),
        ("item,x\nчай,a\n".encode("cp1251"), None, "not all UTF-8.*: save the table"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(file, content, item, cause):
    with pytest.raises(ValueError, match=rf"items\.csv: .*{cause}"):
        LOG.with_attributes(file(content), item)


def test_a_table_is_found_in_an_archive_and_decoded_as_named(tmp_path):
    members = {"log.csv": "user,item\n1,1\n", "items.csv": "item,shelf\n1,чай\n".encode("cp1251")}
    (path := tmp_path / "shop.zip").write_bytes(zipped(members))
    with pytest.raises(ValueError, match=r"holds the files .* set member= or encoding="):
        LOG.with_attributes(path)
    log = LOG.with_attributes(path, member="items.csv", encoding="cp1251")
    assert log.attributes.columns["shelf"].values.tolist() == ["чай"]
    with pytest.raises(TypeError, match="are for a file, not a DataFrame"):
        LOG.with_attributes(SHOP, encoding="cp1251")


def test_tables_add_columns_and_logs_add_tables():
    first = LOG.with_attributes(SHOP[["item", "shelf", "price"]])
    changed = first.with_attributes(pd.DataFrame({"item": [2], "Shelf": "pot"}))
    assert contents(changed.attributes) == {
        "price": READ["price"],
        "Shelf": ("category", {2: ["pot"]}),
    }
    later = LOG.with_attributes(pd.DataFrame({"item": ["1", "9"], "shelf": "pot", "price": 2.5}))
    assert contents((first + later).attributes) == {
        "shelf": ("category", {1: ["tea", "pot"], 3: ["Book"], 9: ["pot"]}),
        "price": ("number", {1: [2.5], 3: [1200.25], 9: [2.5]}),
    }
    with pytest.raises(ValueError, match="holds numbers in one table and vectors of 2"):
        first + LOG.with_attributes(pd.DataFrame({"item": [1], "price": [[0.5, 1.5]]}))


def test_a_later_table_is_read_as_the_first_was():
    first = Attributes.of(SHOP, "item", free_text="title")
    row = {"item": [9], "zip": 12345, "title": "a|b", "look": "[1, 2]", "blank": 2.5}
    assert contents(Attributes.of(pd.DataFrame(row), "item", like=first)) == {
        "zip": ("category", {9: [12345]}),
        "title": ("text", {9: ["a|b"]}),
        "look": ("vector", {9: [[1, 2]]}),
        "blank": ("number", {9: [2.5]}),
    }
    for change, cause in [({"price": "ask"}, "held numbers, and 'ask'"), ({"look": "3"}, "length")]:
        with pytest.raises(ValueError, match=cause):
            Attributes.of(pd.DataFrame(row | change), "item", like=first)


def test_case_and_unicode_form_do_not_part_categories():
    frame = frame_of(["Café", "cafe\u0301", "ＣＡＦÉ"]).assign(title=["straße", "strasse", "?"])
    features = Catalogue.of(LOG.with_attributes(frame, text="title")).features("item")
    assert features.names.tolist() == ["x=café", "title:strasse", "title:straße"]
    assert features.terms[:, [0]].nnz == 3


def test_the_features_of_text_are_tf_idf():
    random = np.random.default_rng(0)
    texts = [" ".join(random.choice(["Tea", "pot", "café", "mug", "red"], 6)) for _ in range(30)]
    frame = frame_of(texts)
    log = gr.Interactions(frame[:20].assign(user=1)).with_attributes(frame, text="x")
    features = Catalogue.of(log).features("item", frame["item"])
    reference = TfidfVectorizer(sublinear_tf=True, strip_accents="unicode").fit(texts[:20])
    assert features.names.tolist() == [f"x:{word}" for word in reference.get_feature_names_out()]
    expected = reference.transform(texts).toarray()
    np.testing.assert_allclose(features.terms.toarray(), expected, atol=1e-6)


@pytest.mark.parametrize("prices", [[0.5, 1.5, 8.5], [0.5, 0.5, 8.5]])
def test_near_numbers_have_near_features(prices):
    log = LOG.with_attributes(frame_of([*prices, 0.6, 99.0]))
    rows = Catalogue.of(log).features("item", [1, 3, 4, 5]).terms.toarray()
    assert rows[0] @ rows[2] > 0.5 > rows[1] @ rows[2]
    np.testing.assert_allclose(rows[3], rows[1])


def test_a_later_fraction_leaves_the_features_of_whole_numbers_alone():
    catalogue = Catalogue.of(LOG.with_attributes(frame_of([3, 5, 9])))
    before, table = catalogue.features("item").terms.toarray(), catalogue.attributes("item")
    later = table.joined(Attributes.of(frame_of([4.5], [9]), "item", like=table))
    after = catalogue.with_attributes("item", later).features("item").terms.toarray()
    np.testing.assert_array_equal(after, before)


def test_the_graph_has_the_attributes_of_items_and_users():
    log = LOG.with_attributes(SHOP[["item", "shelf", "price", "look", "title"]], text="title")
    graph = log.with_attributes(pd.DataFrame({"city": {"v": "Oslo"}}), of="user").to_hetero()
    graph.validate()
    assert edges(graph, "item") == {
        *[(1, "shelf=tea"), (3, "shelf=Book")],
        *[(1, "title:rec"), (2, "title:two"), (2, "title:lines")],
    }
    assert edges(graph, "user") == {("v", "Oslo")}
    rows = [[4.5, 0.5, -1], [602.375, 1.25, -0.375], [1200.25, 2, 0.25]]
    assert graph["item"].x.tolist() == rows
    again = gr.Interactions.from_hetero(graph).to_hetero()
    assert all(edges(again, role) == edges(graph, role) for role in ("item", "user"))
    assert again["item"].x.tolist() == rows


@pytest.mark.parametrize("x", [torch.eye(3), torch.tensor([[2.0], [0], [5]]), torch.arange(3)])
def test_a_graph_brings_features_of_floats_only(x):
    graph = HeteroData()
    graph["user", "likes", "item"].edge_index = torch.tensor([[0, 0, 1], [0, 1, 2]])
    graph["item"].x = x
    log = gr.Interactions.from_hetero(graph)
    if x.is_floating_point():
        assert log.attributes.columns["x"].vectors.tolist() == x.tolist()
    else:
        assert log.attributes is None


def edges(graph, role):
    ends = graph[role, "has", "attribute"].edge_index.numpy()
    return set(zip(graph[role].ids[ends[0]], graph["attribute"].ids[ends[1]], strict=True))


@pytest.fixture
def library(monkeypatch):
    """Puts a module in the place of sentence-transformers."""
    text._model.cache_clear()
    yield lambda module: monkeypatch.setitem(sys.modules, "sentence_transformers", module)
    text._model.cache_clear()


def test_an_encoder_reads_each_text_once_and_later_tables_too(library):
    seen = []

    def encode(texts, **_):
        seen.extend(texts)
        return [[len(one), 1] for one in texts]

    model = types.SimpleNamespace(encode=encode)
    library(types.SimpleNamespace(SentenceTransformer={"tiny": model}.__getitem__))
    table = LOG.with_attributes(frame_of(["tea", "milk", "tea"]), text="x", encoder="tiny")
    later = Attributes.of(frame_of(["coffee"], [9]), "item", like=table.attributes)
    assert table.attributes.joined(later).columns["x"].vectors[:, 0].tolist() == [3, 4, 3, 6]
    assert seen == ["tea", "milk", "coffee"]


def test_a_missing_encoder_package_names_the_extra(library):
    library(None)
    with pytest.raises(ImportError, match=r"graphrec\[text\]"):
        LOG.with_attributes(SHOP, text="title", encoder="tiny")


@pytest.mark.parametrize(
    "form", ["%d.%m.%Y", "%m/%d/%y %I:%M %p", "%Y/%m/%d %H:%M+0200", "%B %d, %Y", "%d-%b-%y"]
)
def test_a_date_is_the_same_category_however_it_is_spelled(form):
    times = pd.to_datetime(["2024-02-01 00:30", "2024-01-15 23:30"])
    assert parsed(list(times.strftime(form))) == parsed(["2024-02-01", "2024-01-15"])


def test_what_may_not_be_a_date_stays_as_it_is_spelled():
    for cells in (["1.13.10", "1.2.10"], ["15.01.2024", "soon"], ["10 March 20 Sale"]):
        assert parsed(cells)[1][1] == cells[:1]
    with pytest.warns(UserWarning, match="'01/02/2024' could have its day or its month") as caught:
        assert parsed(["01/02/2024"])[1][1] == ["01/02/2024"]
    assert caught[0].filename == __file__

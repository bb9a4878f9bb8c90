import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
from sklearn.cluster import KMeans

import graphrec as gr
from graphrec.data import datasets

FILES = {
    "train.txt": "0 0 1 2 3 4 5 6 7\n1 2 3 4 5 6 7 8 9\n",
    "test.txt": "0 8 9\n1 \n",
    "Toy.txt": "1 5 4 3 2\n2 2 3 4\n",
    "Toy_item2attributes.json": '{"2": [1], "4": [1, 2], "5": []}',
}


def digest(name):
    return hashlib.sha256(FILES[name].encode()).hexdigest()


@pytest.fixture
def host(tmp_path, monkeypatch):
    """A local server with three small data sets. It lists the paths that were asked for."""
    asked = []

    class Handler(SimpleHTTPRequestHandler):
        def translate_path(self, path):
            asked.append(path)
            return str(tmp_path / path.rpartition("/")[2])

        def log_message(self, *_):
            pass

    for name, text in FILES.items():
        (tmp_path / name).write_bytes(text.encode())
    server = HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=partial(server.serve_forever, 0.01)).start()
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("GRAPHREC_DATA", str(tmp_path / "cache"))
    monkeypatch.setattr(datasets, "_HOST", f"http://127.0.0.1:{server.server_port}")
    graph = partial(datasets._graph, "graph", "data", (2, 10, 18))
    graphs = {
        "hashed": graph(digest("train.txt"), digest("test.txt")),
        "counted": graph(None, None),
    }
    toy = datasets._sequences("Toy", (2, 4, 7), *map(digest, list(FILES)[2:]))
    monkeypatch.setattr(datasets, "_GRAPHS", graphs)
    monkeypatch.setattr(datasets, "_SEQUENCES", {"toy": toy})
    yield asked
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize("name", ["hashed", "counted"])
def test_a_graph_set_is_downloaded_once(host, tmp_path, name):
    train, val, test = datasets.load(name)
    assert (len(train), len(val), train.timed) == (14, 2, False)
    assert (train + val).to_frame()["item"].tolist() == [*range(8), *range(2, 10)]
    assert test.to_frame().values.tolist() == [[0, 8], [0, 9]]
    written = (tmp_path / "cache/graph").stat().st_mtime_ns
    assert datasets.load(name)[1].to_frame().equals(val.to_frame())
    assert host == ["/data/train.txt", "/data/test.txt"]
    assert (tmp_path / "cache/graph").stat().st_mtime_ns == written


def test_a_sequence_set_has_positions_as_times_and_attributes(host):
    train, val, test = datasets.load("toy")
    assert train.to_frame().values.tolist() == [[1, 5, 0], [1, 4, 1], [2, 2, 0]]
    assert val.to_frame().values.tolist() == [[1, 3, 2], [2, 3, 1]]
    assert test.to_frame().values.tolist() == [[1, 2, 3], [2, 4, 2]]
    assert train.to_hetero()["item", "attribute"].edge_index.tolist() == [[0, 1, 1], [0, 0, 1]]


def test_rows_added_to_a_sequence_set_come_after_it(host, tmp_path):
    (path := tmp_path / "more.csv").write_text("user,item\n1,9\n")
    train, val, test = datasets.load("toy")
    assert (train + val + test).times.tolist() == [0, 1, 2, 3, 0, 1, 2]
    frame = (train + gr.read(path, time="position")).to_frame().sort_values("time")
    assert frame[frame["user"] == 1]["item"].tolist() == [5, 4, 9]


def test_the_first_yelp_set_expects_the_rows_of_its_files_and_not_of_its_paper():
    # Counted in github.com/xiangwang1223/knowledge_graph_attention_network/issues/41
    assert datasets._GRAPHS["yelp2018-first"].counts == (45_919, 45_538, 1_183_610)


@pytest.mark.parametrize(("name", "cause"), [("hashed", "SHA256"), ("counted", "published")])
def test_a_wrong_download_is_refused(host, tmp_path, name, cause):
    (tmp_path / "train.txt").write_text("0 1 2\n")
    with pytest.raises(ValueError, match=cause):
        datasets.load(name)


def test_a_different_file_in_the_cache_is_refused_and_kept(host, tmp_path):
    own = tmp_path / "cache/graph/train.txt"
    own.parent.mkdir(parents=True)
    own.write_text("my own")
    with pytest.raises(ValueError, match="not the published file"):
        datasets.load("hashed")
    assert own.read_text() == "my own"


def test_a_failed_download_says_where_to_put_the_file(host, tmp_path):
    (tmp_path / "test.txt").unlink()
    with pytest.raises(OSError, match=r"test\.txt: put it there"):
        datasets.load("hashed")


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(ValueError, match="gowalla, yelp2018"):
        datasets.load("gowala")


@pytest.mark.parametrize("shape", [(1000, 500, 20_000), (10, 20, 100), (1, 1, 1), (3, 2, 50)])
def test_synthetic_logs_have_the_sizes_asked_for(shape):
    log = datasets.synthetic(*shape)
    assert (log.num_users, log.num_items, len(log), log.timed) == (*shape, True)


def test_synthetic_logs_follow_their_seed():
    first, same, other = (datasets.synthetic(50, seed=seed).to_frame() for seed in (1, 1, 2))
    assert first.equals(same)
    assert not first.equals(other)


def test_synthetic_logs_have_long_tails_clusters_and_successors():
    log = gr.datasets.synthetic()
    matrix = log.to_csr().toarray()
    assert matrix.sum() == len(log)
    for degrees in (matrix.sum(0), matrix.sum(1)):
        assert np.sort(degrees)[-len(degrees) // 10 :].sum() > 0.25 * len(log)

    tastes = KMeans(7, n_init=3, random_state=0).fit_predict(matrix / matrix.sum(1)[:, None] ** 0.5)
    by_taste = np.eye(7)[tastes].T @ matrix
    assert by_taste.max(axis=0).sum() > 0.55 * len(log)

    frame = log.to_frame()
    steps = frame.assign(next=frame.groupby("user")["item"].shift(-1)).value_counts(
        ["item", "next"]
    )
    assert steps.groupby("item").max().sum() > 0.25 * len(log)

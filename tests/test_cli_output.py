import os
import signal
import subprocess
import sys

import pandas as pd
import pyarrow.parquet as pq
import pytest

import graphrec as gr
from graphrec.cli import main

OLD = 'user,item,score,rank\n1,"a,b",0.5,1\n'
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX files")


@pytest.fixture(scope="module")
def command(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    gr.fit(gr.Popularity(), tiny[0]).save(folder)
    return ["recommend", str(folder), "--out"]


@pytest.fixture
def lists(tmp_path):
    (tmp_path / "lists.csv").write_text(OLD)
    return tmp_path / "lists.csv"


@posix
@pytest.mark.parametrize(("handler", "code"), [("SIG_IGN", 1), ("SIG_DFL", "SIGXFSZ")])
def test_a_full_disk_or_a_kill_leaves_the_old_lists(handler, code, command, lists):
    script = f"""
import resource, signal
from graphrec.cli import main
assert main({[*command, os.devnull]}) == 0
signal.signal(signal.SIGXFSZ, signal.{handler})
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
raise SystemExit(main({[*command, str(lists)]}))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True)
    assert done.returncode == (1 if code == 1 else -getattr(signal, code))
    assert lists.read_text() == OLD
    if code == 1:
        assert b"too large" in done.stderr
        assert list(lists.parent.iterdir()) == [lists]


@pytest.mark.parametrize(
    "text",
    [
        "user,item,score,rank,note\n1,2,0.5,1,called\n",
        "user,item,score,rank,fallback,note\n1,2,0.5,1,True,called\n",
        "user,item,score,ranking\n",
        OLD + "1,3,0.4,2,called\n",
    ],
)
def test_lists_with_an_added_column_are_left_alone(text, command, lists):
    lists.write_text(text)
    assert main([*command, str(lists)]) == 1
    assert lists.read_text() == text


@pytest.mark.parametrize(
    ("ids", "written"),
    [
        ([2**53 + 1, 7], [2**53 + 1, 7]),
        (["=1+1", "007"], ["=1+1", "007"]),
        ([b"a", b"\xff"], [b"a", b"\xff"]),
        ([2**70, 1.5], [str(2**70), "1.5"]),
    ],
)
def test_ids_keep_their_type_in_parquet(ids, written, tmp_path):
    column, path = pd.Series(ids, dtype=object), tmp_path / "lists.parquet"
    log = gr.Interactions(pd.DataFrame({"user": column, "item": column}))
    gr.fit(gr.Popularity(), log).save(tmp_path / "model")
    for _ in range(2):  # earlier lists may be replaced
        assert main(["recommend", str(tmp_path / "model"), "--out", str(path)]) == 0
    rows = pq.read_table(path).to_pylist()
    assert {(row["user"], row["item"]) for row in rows} == {(*written,), (*written[::-1],)}


def test_other_parquet_files_are_left_alone(command, tmp_path):
    path = tmp_path / "log.parquet"
    pd.DataFrame({"user": [1], "item": [2]}).to_parquet(path)
    before = path.read_bytes()
    assert (main([*command, str(path)]), path.read_bytes()) == (1, before)


@posix
def test_links_and_permissions_are_kept(command, lists):
    link = lists.with_name("latest.csv")
    link.symlink_to(lists.name)
    lists.chmod(0o640)
    for options in (["--unknown", "popular"], []):
        assert main([*command, str(link), *options]) == 0
    assert link.is_symlink() and lists.stat().st_mode & 0o777 == 0o640
    assert len(pd.read_csv(lists)) == 400


@posix
def test_pipes_and_open_descriptors_are_written_to(command, tmp_path, capfd):
    print("before", flush=True)
    assert main([*command, "/dev/stdout", "-k", "1"]) == 0
    before, _, expected = capfd.readouterr().out.partition("\n")
    assert before == "before" and len(expected.splitlines()) == 41

    os.mkfifo(tmp_path / "pipe")
    with os.fdopen(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)) as pipe:
        assert main([*command, str(tmp_path / "pipe"), "-k", "1"]) == 0
        assert pipe.read() == expected

"""The server follows saves to its folder, and nothing else that happens there."""

import gc
import shutil
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
from starlette.applications import Starlette
from starlette.routing import Mount

import graphrec as gr
from graphrec.server import app, create_app, watching


@pytest.fixture(scope="module")
def other(log):
    return gr.fit(gr.Popularity(), log.take(log.item_numbers % 2 == 0))


def listed(client):
    return [entry["item"] for entry in client.get("/recommend?user=1").json()["items"]]


def expected(rec):
    return rec.recommend(1)["item"].tolist()


def is_stale(client):
    return client.get("/health").json()["stale"]


def test_a_mounted_app_takes_over_each_save_without_failing(ease, other, start, until, tmp_path):
    ease.save(tmp_path)
    client = start(Starlette(routes=[Mount("/recs", create_app(tmp_path, require_token=False))]))
    client.base_url, done = client.base_url.join("/recs"), threading.Event()

    def ask():
        seen = set()
        while not done.is_set():
            reply = client.get("/recommend?user=1")
            items = tuple(entry["item"] for entry in reply.json()["items"])
            seen.add((reply.headers["x-graphrec-model"], items))
        return seen

    with ThreadPoolExecutor(3) as pool:
        asking, versions = [pool.submit(ask) for _ in range(3)], set()
        try:
            for rec in (ease, other, ease, other):
                rec.save(tmp_path)
                until(lambda rec=rec: listed(client) == expected(rec))
                versions.add((client.get("/health").json()["model"], tuple(expected(rec))))
        finally:
            done.set()
    assert len(versions) == 2
    assert set().union(*(one.result() for one in asking)) == versions


@pytest.mark.parametrize("file", ["tensors.safetensors", "items.parquet", "graphrec.json"])
def test_a_half_copied_model_leaves_the_old_in_service(file, ease, other, served, until, tmp_path):
    client, new, model = served(ease), tmp_path / "new", tmp_path / "model"
    other.save(new)
    (model / file).write_bytes((new / file).read_bytes()[:100])
    shutil.copytree(new, model, dirs_exist_ok=True, ignore=shutil.ignore_patterns(file))
    until(lambda: is_stale(client))
    assert listed(client) == expected(ease)
    shutil.copyfile(new / file, model / file)
    until(lambda: not is_stale(client))
    assert listed(client) == expected(other)


def test_what_is_served_needs_no_file(ease, served, until, tmp_path, caplog):
    client, model = served(ease), tmp_path / "model"
    (file := model / "tensors.safetensors").write_bytes(bytes(file.stat().st_size))
    until(lambda: is_stale(client))
    assert listed(client) == expected(ease)
    shutil.rmtree(model)
    until(lambda: "no such folder" in caplog.text)
    assert (listed(client), is_stale(client), model.exists()) == (expected(ease), True, False)
    ease.save(model)
    until(lambda: not is_stale(client))


def test_a_model_that_loads_but_cannot_list_is_not_taken(log, ease, served, until, tmp_path):
    client, broken = served(ease), gr.fit(gr.MF(dim=4), log, epochs=1)
    broken.model.item_vectors().data.fill_(float("nan"))
    broken.save(tmp_path / "model")
    until(lambda: is_stale(client))
    assert listed(client) == expected(ease)


def test_a_link_can_be_turned_to_another_folder(folder, other, start, until, tmp_path):
    (tmp_path / "current").symlink_to(folder)
    client = start(create_app(tmp_path / "current", require_token=False))
    other.save(tmp_path / "new")
    (tmp_path / "next").symlink_to("new")
    (tmp_path / "next").replace(tmp_path / "current")
    until(lambda: listed(client) == expected(other))


def test_files_that_change_while_they_are_read_are_read_again(ease, other, tmp_path):
    def load(path, version):
        if len((rec := gr.load(path)).items) == len(ease.items):
            other.save(path)
        return rec

    ease.save(tmp_path)
    (watcher := watching.Watcher(tmp_path, load)).stop()
    assert expected(watcher.current) == expected(other)


def test_a_replaced_model_is_freed_without_waiting_for_a_collection(
    ease, other, served, until, tmp_path, monkeypatch
):
    loaded = weakref.WeakSet()
    monkeypatch.setattr(app, "load", lambda *how: loaded.add(rec := gr.load(*how)) or rec)
    gc.disable()
    try:
        client = served(ease)
        for query in ("user=nobody", "user=1&where=colour=red", "user=1&where=price>1"):
            client.get(f"/recommend?{query}")
        other.save(tmp_path / "model")
        until(lambda: listed(client) == expected(other))
        until(lambda: len(loaded) == 1)
    finally:
        gc.enable()


def test_an_app_that_is_dropped_stops_watching(folder):
    before = set(threading.enumerate())
    dropped = create_app(folder, require_token=False)
    (thread,) = set(threading.enumerate()) - before
    del dropped
    gc.collect()
    assert not thread.is_alive()

import gc
import threading
import time
from contextlib import ExitStack, contextmanager

import httpx
import pytest
import uvicorn

import graphrec as gr
from graphrec.server import create_app, running, watching


@pytest.fixture(autouse=True)
def quick_and_without_a_token(monkeypatch):
    monkeypatch.delenv("GRAPHREC_TOKEN", raising=False)
    monkeypatch.setattr(watching, "POLL", 0.02)


@pytest.fixture(autouse=True, scope="module")
def no_watcher_is_left():
    yield
    gc.collect()


@contextmanager
def listening(app):
    """A client of uvicorn, which serves ``app`` on a free port of loopback."""
    with running.bound("127.0.0.1", 0) as listener:
        listener.listen(256)
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False))
        (thread := threading.Thread(target=server.run, args=([listener],))).start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        try:
            with httpx.Client(base_url=url, trust_env=False, timeout=60, verify=False) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture
def start():
    with ExitStack() as stack:
        yield lambda app: stack.enter_context(listening(app))


@pytest.fixture
def served(start, tmp_path):
    """From a recommender to a client. It is saved in ``tmp_path / "model"``."""

    def served(rec):
        rec.save(tmp_path / "model")
        return start(create_app(tmp_path / "model", require_token=False))

    return served


@pytest.fixture(scope="session")
def log():
    return gr.datasets.synthetic(80, 60, 1200, rich=True)


@pytest.fixture(scope="session")
def ease(log):
    return gr.fit(gr.EASE(), log)


@pytest.fixture(scope="session")
def folder(ease, tmp_path_factory):
    ease.save(path := tmp_path_factory.mktemp("model"))
    return path


@pytest.fixture(scope="module")
def client(folder):
    with listening(create_app(folder, require_token=False)) as client:
        yield client


@pytest.fixture
def until():
    def until(condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.01)

    return until

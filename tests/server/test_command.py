"""``graphrec serve`` as a process."""

import os
import re
import signal
import socket
import subprocess
import sys

import httpx
import pytest

from graphrec.cli import main
from graphrec.server import running


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_the_command_serves_until_it_is_interrupted(folder, ease):
    command = [sys.executable, "-m", "graphrec", "serve", str(folder), "--port", "0"]
    environment, files = os.environ | {"GRAPHREC_TOKEN": "sesame"}, sorted(folder.rglob("*"))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=environment, text=True, **pipes) as process:
        try:
            url = re.search(r"http://127.0.0.1:\d+", process.stdout.readline())[0]
            with httpx.Client(base_url=url, trust_env=False) as client:
                assert client.get("/recommend?user=1").status_code == 401
                client.headers["authorization"] = "Bearer sesame"
                items = [one["item"] for one in client.get("/recommend?user=1").json()["items"]]
                client.get("/recommend?items=secret")
                client.post("/recommend", json={"items": [1, "secret"]})
                error = client.get("/recommend?user=1&where=price").json()["error"]
            process.send_signal(signal.SIGINT)
            output, log = process.communicate(timeout=60)
        finally:
            process.kill()
    assert items == ease.recommend(1)["item"].tolist()
    assert "where=" in error
    assert (process.returncode, output) == (130, "")
    assert re.fullmatch(r".* model \w+ is in service\n", log)
    assert sorted(folder.rglob("*")) == files


def test_the_port_is_shut_until_the_model_is_warm(folder, monkeypatch):
    def create_app(*_, **__):
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(listener.getsockname())
        raise KeyboardInterrupt

    listener = running.bound("127.0.0.1", 0)
    monkeypatch.setattr(running, "bound", lambda host, port: listener)
    monkeypatch.setattr(running, "create_app", create_app)
    assert main(["serve", str(folder)]) == 130


def test_a_mistake_is_one_line(folder, tmp_path, capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for arguments, cause in [
            ([folder, "--port", taken.getsockname()[1]], "cannot listen on 127.0.0.1"),
            ([folder, "--port", 70000], "at most 65535"),
            ([tmp_path, "--port", 0], "not a saved model"),
        ]:
            assert main(["serve", *map(str, arguments)]) == 1
            assert re.fullmatch(f"graphrec: error: .*{cause}.*\n", capsys.readouterr().err)

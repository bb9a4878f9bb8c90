"""Tokens, hosts, limits, and what replies and logs give away."""

import json
import logging
import re
import socket

import pytest
from fastapi import FastAPI

import graphrec as gr
from graphrec.server import create_app, protocol, running
from graphrec.server.messages import MAX_BODY, MAX_CANDIDATES, MAX_HISTORY, MAX_K

PRIVATE = ["/recommend?user=1", "/similar?item=1", "/score?user=1&items=2"]


@pytest.mark.parametrize(
    ("target", "body", "status", "cause"),
    [
        ("/recommend", None, 422, "user: Field required"),
        ("/recommend?user=1&k=0", None, 422, "k: .* 1"),
        (f"/recommend?user=1&k={MAX_K + 1}", None, 422, f"k: .* {MAX_K}"),
        ("/recommend?user=1&k=many", None, 422, "k: .*integer"),
        ("/recommend?user=1&diversity=nan", None, 422, "diversity"),
        ("/recommend?user=1&unknown=skip", None, 422, "'error' or 'popular'"),
        ("/recommend?user=1&user=2", None, 422, "user: give it once"),
        ("/recommend?user=1&were=price>1", None, 422, "were: not a parameter.*where"),
        ("/recommend?user=1&where=price", None, 422, "cannot read the condition"),
        ("/recommend?user=1&where=colour=red", None, 422, "names no attribute"),
        ("/recommend?user=1%00", None, 422, "NUL"),
        ("/recommend?user=%ff", None, 404, "unknown user"),
        ("/recommend?items=1", None, 422, "with POST"),
        pytest.param("/recommend?user=1" + "&deny=1" * 2000, None, 414, "8,192", id="long URL"),
        ("/similar?item=strange", None, 404, "unknown item"),
        ("/nowhere", None, 404, "/docs"),
        ("/health", {}, 405, "Method"),
        ("/recommend?k=3", {"user": 1}, 422, "none in the URL"),
        ("/recommend", b"", 400, "JSON"),
        ("/recommend", b'{"user": "\xff"}', 400, "JSON"),
        pytest.param("/recommend", b"[" * 100_000, 400, "JSON", id="deep JSON"),
        ("/recommend", [1], 422, "the body: .*object"),
        ("/recommend", {}, 422, "give a user"),
        ("/recommend", {"user": True}, 422, "an ID must be"),
        ("/recommend", {"user": 2.0**53}, 422, "an ID must be"),
        ("/recommend", {"user": 1, "k": True}, 422, "k: "),
        ("/recommend", {"items": [1, None]}, 422, "items.1: an ID must be"),
        ("/recommend", {"items": ["strange"]}, 404, "none of the visitor's items"),
        ("/recommend", {"items": [1] * (MAX_HISTORY + 1)}, 422, f"at most {MAX_HISTORY}"),
        ("/recommend", {"user": 1, "allow": [1] * (MAX_CANDIDATES + 1)}, 422, "allow: .*at most"),
        ("/recommend", {"user": 1, "where": ["price > 1"] * 17}, 422, "where: .*at most 16"),
        ("/recommend", {"user": 1, "where": "x" * 501}, 422, "at most 500"),
        ("/score", {"user": 1, "items": [1] * (MAX_CANDIDATES + 1)}, 422, "items: .*at most"),
        ("/score", {"user": "nobody", "items": [1]}, 404, "unknown user"),
    ],
)
def test_a_bad_request_is_told_why(client, target, body, status, cause):
    content = body if isinstance(body, bytes) else json.dumps(body)
    reply = client.get(target) if body is None else client.post(target, content=content)
    assert (reply.status_code, reply.headers["content-type"]) == (status, "application/json")
    assert re.search(cause, reply.json()["error"])


def test_a_request_at_every_limit_is_answered(client):
    ask = {"items": [1] * MAX_HISTORY, "allow": [2] * MAX_CANDIDATES, "k": MAX_K}
    body = json.dumps(ask).encode().ljust(MAX_BODY)
    for content in (body, iter([body[:100], body[100:]])):
        assert client.post("/recommend", content=content).json()["items"][0]["item"] == 2


@pytest.mark.parametrize(
    ("header", "sent", "status"),
    [
        (f"Content-Length: {MAX_BODY + 1}", b"", 413),
        (
            "Transfer-Encoding: chunked",
            b"%x\r\n%s\r\n" % (MAX_BODY + 1, b" " * (MAX_BODY + 1)),
            413,
        ),
        ("Content-Length: 10", b"{", 408),
    ],
    ids=["declared", "chunked", "stalled"],
)
def test_a_body_is_refused_before_its_end(client, header, sent, status, monkeypatch):
    monkeypatch.setattr(protocol, "BODY_SECONDS", 0.05 if status == 408 else 60)
    with socket.create_connection(("127.0.0.1", client.base_url.port), timeout=30) as one:
        one.sendall(f"POST /score HTTP/1.1\r\nHost: localhost\r\n{header}\r\n\r\n".encode() + sent)
        assert one.recv(12) == b"HTTP/1.1 %d" % status


@pytest.mark.parametrize(
    ("host", "status"),
    [
        *((host, 200) for host in ("localhost", "LOCALHOST:80", "127.0.0.2:1", "[::1]:8000")),
        *((host, 403) for host in ("shop.example", "localhost.example", "127.0.0.1.example", "")),
        ("localhost:80@shop.example", 403),
    ],
)
def test_without_a_token_only_loopback_names_are_answered(client, host, status):
    for target in (*PRIVATE, "/health", "/docs"):
        assert client.get(target, headers={"host": host}).status_code == status


def test_a_mounted_app_needs_a_token(folder, start, monkeypatch):
    for blank in ("", " "):
        monkeypatch.setenv("GRAPHREC_TOKEN", blank)
        with pytest.raises(ValueError, match=r"GRAPHREC_TOKEN.*require_token=False"):
            create_app(folder)
    monkeypatch.setenv("GRAPHREC_TOKEN", "sesame\n")
    (site := FastAPI()).mount("/recs", create_app(folder))
    client = start(site)
    for target in PRIVATE:
        for wrong in (b"", b"Bearer", b"Bearer sesam", b"Bearer sesame2", b"Basic sesame", b"\xff"):
            reply = client.get(f"/recs{target}", headers={"authorization": wrong})
            assert (reply.status_code, list(reply.json())) == (401, ["error"])
        assert client.post(f"/recs{target}", content=b"{").status_code == 401
        headers = {"authorization": "Bearer sesame", "host": "shop.example"}
        assert client.get(f"/recs{target}", headers=headers).json()["items"]
    assert client.get("/recs/health").json()["status"] == "ok"
    assert client.get("/recs/openapi.json").json()["paths"]["/score"]["get"]["security"]


def test_an_owner_can_name_the_hosts_instead(folder, start):
    client = start(create_app(folder, require_token=False, hosts=["Shop.example"]))
    for host, status in (("shop.example:443", 200), ("other.example", 403), ("", 403)):
        assert client.get(PRIVATE[0], headers={"host": host}).status_code == status


@pytest.mark.parametrize("host", ["0.0.0.0", "", "0"])
def test_another_address_is_not_bound_without_a_token(host, monkeypatch):
    monkeypatch.setattr(socket, "socket", None)
    with pytest.raises(ValueError, match="GRAPHREC_TOKEN"):
        running.bound(host, 0)


def test_the_openapi_page_names_everything_and_loads_from_this_server_alone(client):
    paths = client.get("/openapi.json").json()["paths"]
    assert {path: len(methods) for path, methods in paths.items()} == {
        "/recommend": 2,
        "/similar": 2,
        "/score": 2,
        "/health": 1,
    }
    links = re.findall(r'(?:src|href)="(.*?)"', client.get("/docs").text)
    assert links and all(link.startswith("/") for link in links)
    assert {client.get(link).status_code for link in links} == {200}


def test_no_log_line_has_a_history_and_no_reply_a_traceback(client, caplog, recwarn, monkeypatch):
    def fail(self, histories, **_):
        raise RuntimeError(f"cannot serve {histories}")

    caplog.set_level(logging.DEBUG)
    for name in ("httpx", "httpcore"):
        caplog.set_level(logging.ERROR, name)
    caplog.handler.setLevel(logging.DEBUG)
    for ask in ({"items": [47, "secret"]}, {"user": 1, "items": ["secret"]}, {"items": "secret"}):
        client.post("/recommend", json=ask)
    monkeypatch.setattr(gr.Recommender, "recommend_for", fail)
    reply = client.post("/recommend", json={"items": [47, 48]})
    assert (reply.status_code, reply.json()) == (
        500,
        {"error": "the server failed: its log says where"},
    )
    assert "RuntimeError" in caplog.text
    assert not re.search("secret|47, 48", caplog.text + str([str(w.message) for w in recwarn]))
    assert client.get(PRIVATE[0]).status_code == 200

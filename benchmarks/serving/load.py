"""A load generator that is light enough to share the server's cores: sockets and one ``select``."""

import json
import re
import select
import socket
import time
from collections.abc import Iterable, Iterator
from itertools import count, repeat
from typing import Any, NamedTuple

import numpy as np

#: An open loop has this many connections. Waiting for a free one counts as latency.
OPEN_CONNECTIONS = 256
PATIENCE = 30
_LENGTH = re.compile(rb"content-length: (\d+)")
_VERSION = re.compile(rb"x-graphrec-model: (\w+)")


class Reply(NamedTuple):
    """What came back for request number ``place``, ``seconds`` after that was due."""

    place: int
    seconds: float
    raw: bytes

    @property
    def status(self) -> int:
        return int(self.raw[9:12])

    @property
    def version(self) -> str:
        return _VERSION.search(self.raw)[1].decode()

    def json(self) -> Any:
        return json.loads(self.raw.partition(b"\r\n\r\n")[2])


def get(target: str) -> bytes:
    return f"GET {target} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()


def post(target: str, content: Any) -> bytes:
    body = content if isinstance(content, bytes) else json.dumps(content).encode()
    head = f"POST {target} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
    return head.encode() + body


def lasting(seconds: float, requests: list[bytes]) -> Iterator[bytes]:
    """``requests`` round and round, until ``seconds`` have passed."""
    end = time.perf_counter() + seconds
    for place in count():
        if time.perf_counter() > end:
            return
        yield requests[place % len(requests)]


def closed(port: int, requests: Iterable[bytes], clients: int) -> tuple[list[Reply], float]:
    """Each client sends its next request when it has a reply. Also gives the replies a second."""
    return _send(port, zip(repeat(None), requests), clients)


def open_loop(port: int, requests: list[bytes], rate: float, seconds: float) -> list[Reply]:
    """Requests fall due at random, ``rate`` a second, whether or not earlier ones are answered."""
    dues = np.random.default_rng(0).exponential(1 / rate, int(rate * seconds)).cumsum().tolist()
    schedule = ((due, requests[place % len(requests)]) for place, due in enumerate(dues))
    return _send(port, schedule, OPEN_CONNECTIONS)[0]


def _send(
    port: int, schedule: Iterable[tuple[float | None, bytes]], connections: int
) -> tuple[list[Reply], float]:
    idle = [socket.create_connection(("127.0.0.1", port)) for _ in range(connections)]
    for one in idle:
        one.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    busy: dict[socket.socket, tuple[int, float, bytes]] = {}
    replies, waiting, start = [], enumerate(schedule), time.perf_counter()
    upcoming = next(waiting, None)
    while upcoming or busy:
        pause = PATIENCE
        while upcoming and idle:
            (place, (due, request)), now = upcoming, time.perf_counter() - start
            if due is not None and due > now:
                pause = due - now
                break
            (one := idle.pop()).sendall(request)
            busy[one], upcoming = (place, now if due is None else due, b""), next(waiting, None)
        readable = select.select(list(busy), [], [], pause)[0]
        if not readable and pause == PATIENCE:
            raise TimeoutError(f"no reply in {PATIENCE} s")
        for one in readable:
            place, due, raw = busy.pop(one)
            if not (more := one.recv(2**16)):
                raise ConnectionError("the server closed a connection")
            if _is_whole(raw := raw + more):
                replies.append(Reply(place, time.perf_counter() - start - due, raw))
                idle.append(one)
            else:
                busy[one] = place, due, raw
    rate = len(replies) / (time.perf_counter() - start)
    for one in idle:
        one.close()
    return replies, rate


def _is_whole(raw: bytes) -> bool:
    end = raw.find(b"\r\n\r\n")
    return end >= 0 and len(raw) == end + 4 + int(_LENGTH.search(raw)[1])

"""Answering concurrent requests together."""

import asyncio
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from graphrec.server.errors import Refusal, failure

#: A larger batch is hardly cheaper for each request, and its first ones wait longer.
MAX_BATCH = 128
#: Past this many waiting requests, a further one would time out before its turn.
MAX_WAITING = 4096

#: Places in a batch, each with its answer or its refusal.
Answers = Iterable[tuple[int, Any]]


class Batcher:
    """Hands ``work`` all that has arrived since its last call, on a thread of its own.

    No request waits for company: an idle server answers at once, and batches grow with the load.
    ``work`` yields the answers in parts, each of which is sent while it works on the next.
    """

    def __init__(self, work: Callable[[list[Any]], Iterable[Answers]]) -> None:
        self._work = work
        self._waiting: deque[tuple[Any, asyncio.Future[Any]]] = deque()
        self._executor = ThreadPoolExecutor(1, "graphrec-batches")
        self._due = threading.Lock()

    async def __call__(self, question: Any) -> Any:
        if len(self._waiting) >= MAX_WAITING:
            raise Refusal(503, "too many requests are waiting", {"retry-after": "1"})
        loop = asyncio.get_running_loop()
        future = loop.create_future()
        self._waiting.append((question, future))
        if self._due.acquire(blocking=False):
            self._executor.submit(self._drain)
        answer = await future
        if isinstance(answer, Refusal):
            raise Refusal(*answer.args)  # Raising the stored one would tie this frame to itself.
        return answer

    def _drain(self) -> None:
        self._due.release()
        while count := min(len(self._waiting), MAX_BATCH):
            questions, futures = zip(*(self._waiting.popleft() for _ in range(count)), strict=True)
            try:
                for answers in self._work(list(questions)):
                    _deliver(futures, answers)
            except Exception as error:
                _deliver(futures, enumerate([failure(error)] * count))


def _deliver(futures: Sequence[asyncio.Future[Any]], answers: Answers) -> None:
    """Wake each event loop once."""
    by_loop = defaultdict(list)
    for place, answer in answers:
        by_loop[futures[place].get_loop()].append((futures[place], answer))
    for loop, pairs in by_loop.items():
        with suppress(RuntimeError):  # The loop has closed, so nobody waits.
            loop.call_soon_threadsafe(_settle, pairs)


def _settle(pairs: list[tuple[asyncio.Future[Any], Any]]) -> None:
    for future, answer in pairs:
        if not future.done():
            future.set_result(answer)

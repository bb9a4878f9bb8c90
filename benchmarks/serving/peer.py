"""implicit behind graphrec's framework, server, validation and JSON, with a saved model's vectors.

Each path is one style of handler. Every user's row of the log is cut out beforehand.
"""

import asyncio
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Query, Response
from implicit.cpu.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

import graphrec as gr
from graphrec.server import app, protocol, running
from graphrec.server.access import Access
from graphrec.server.batching import Batcher
from graphrec.server.messages import UserList

#: ``loop`` works on the event loop, ``pool`` on a thread a core, ``batched`` in graphrec's batcher.
STYLES = ("loop", "pool", "batched")


class Peer:
    def __init__(self, folder: str, threads: int) -> None:
        rec = gr.load(folder)
        users, items = rec.embeddings()
        with threadpool_limits(1, "blas"):  # or it warns
            self.model = AlternatingLeastSquares(items.shape[1], num_threads=threads)
        self.model.user_factors, self.model.item_factors = (
            np.array(table, order="C") for table in (users, items)
        )
        values, ptr = rec.histories.values.numpy(), rec.histories.ptr.numpy()
        self.seen = csr_matrix(
            (np.ones(len(values), np.float32), values, ptr), (len(users), len(items))
        )
        self.rows = list(self.seen)
        self.numbers = {str(user): number for number, user in enumerate(users.index)}
        self.ids = items.index.tolist()

    def one(self, ask: UserList) -> dict[str, Any]:
        user = self.numbers[ask.user]
        items, scores = self.model.recommend(user, self.rows[user], ask.k)
        return self._content(items.tolist(), scores.tolist())

    def several(self, asks: list[UserList]) -> Iterator[list[tuple[int, Any]]]:
        if len(asks) == 1:
            yield [(0, self.one(asks[0]))]
            return
        users = np.array([self.numbers[ask.user] for ask in asks])
        items, scores = self.model.recommend(users, self.seen[users], max(ask.k for ask in asks))
        lists = zip(asks, items.tolist(), scores.tolist(), strict=True)
        yield list(enumerate(self._content(own[: ask.k], best) for ask, own, best in lists))

    def _content(self, items: list[int], scores: list[float]) -> dict[str, Any]:
        pairs = zip(items, scores, strict=False)
        return {"items": [{"item": self.ids[item], "score": score} for item, score in pairs]}


def main(folder: str, threads: int, cores: int) -> None:
    peer, router = Peer(folder, threads), APIRouter(route_class=protocol.AskRoute)
    pool, batcher = ThreadPoolExecutor(cores), Batcher(peer.several)

    @router.get("/loop")
    async def on_the_loop(ask: Annotated[UserList, Query()]) -> Response:
        return protocol.reply(peer.one(ask))

    @router.get("/pool")
    async def in_a_pool(ask: Annotated[UserList, Query()]) -> Response:
        return protocol.reply(await asyncio.get_running_loop().run_in_executor(pool, peer.one, ask))

    @router.get("/batched")
    async def batched(ask: Annotated[UserList, Query()]) -> Response:
        return protocol.reply(await batcher(ask))

    served = app.framework(Access(require_token=False, hosts=()))
    served.include_router(router)
    with threadpool_limits(threads), running.bound("127.0.0.1", 0) as listener:
        running.run(served, listener, lambda url: print(url, flush=True))


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))

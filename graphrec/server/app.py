"""The endpoints."""

import os
import weakref
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import torch
from fastapi import APIRouter, Depends, FastAPI, Query, Response
from fastapi.security import HTTPBearer
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException

from graphrec import __version__
from graphrec.models import Model
from graphrec.server import messages, protocol
from graphrec.server.access import Access
from graphrec.server.answers import Desk
from graphrec.server.batching import Batcher
from graphrec.server.messages import Ask, PersonList, Score, Similar, UserList
from graphrec.server.watching import Watcher
from graphrec.serving import load


def create_app(
    folder: str | os.PathLike[str],
    *,
    require_token: bool = True,
    hosts: Iterable[str] = (),
    model: Model | None = None,
    device: str | torch.device | None = None,
) -> FastAPI:
    """An ASGI app that serves the model in ``folder``, and each one that is saved there later.

    The model is warm when this returns, and the app needs no lifespan events, so it can be mounted.

    Args:
        require_token: Whether requests must bear the token in ``GRAPHREC_TOKEN``.
        hosts: Without a token, the names in a ``Host`` header that are answered, beside loopback.
        model, device: As in :func:`graphrec.load`.
    """
    access = Access(require_token, hosts)

    def warm(path: Path, version: str) -> Desk:
        return Desk(load(path, model, device), version).warmed()

    watcher = Watcher(folder, warm)
    app = framework(access)
    app.include_router(_asks(watcher, require_token))

    @app.get("/health", response_model=messages.Health)
    async def health() -> Response:
        """Which model is in service. This needs no token."""
        watcher.keep_watching()
        version = watcher.current.version
        return protocol.reply({"status": "ok", "model": version, "stale": watcher.stale})

    weakref.finalize(app, watcher.stop)
    return app


def framework(access: Access) -> FastAPI:
    """The app without its endpoints. Its OpenAPI page loads nothing from other sites."""
    app = FastAPIOffline(
        title="graphrec",
        version=__version__,
        redoc_url=None,
        redirect_slashes=False,
        exception_handlers={HTTPException: protocol.routing_error},
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.access = access
    app.add_middleware(protocol.Guard, access=access)
    return app


def _asks(watcher: Watcher[Desk], require_token: bool) -> APIRouter:
    batcher = Batcher(lambda asks: watcher.current.answer(asks))
    responses: dict[int | str, Any] = {
        200: {"model": messages.Items},
        "4XX": {"model": messages.Error, "description": "A refusal"},
    }
    # This puts a field for the token on the OpenAPI page. It is the route that checks it.
    bearer = [Depends(HTTPBearer())] if require_token else []
    router = APIRouter(route_class=protocol.AskRoute, responses=responses, dependencies=bearer)

    async def answer(ask: Ask) -> Response:
        watcher.keep_watching()
        version, content = await batcher(ask)
        return protocol.reply(content, headers={"x-graphrec-model": version})

    @router.get("/recommend")
    async def list_for_a_user(ask: Annotated[UserList, Query()]) -> Response:
        """The best items for a user."""
        return await answer(ask)

    @router.post("/recommend")
    async def list_for_a_user_or_a_visitor(ask: PersonList) -> Response:
        """The best items for a `user`, for a visitor who had `items`, or for both together."""
        return await answer(ask)

    @router.get("/similar")
    async def similar_items(ask: Annotated[Similar, Query()]) -> Response:
        """The items most like `item`."""
        return await answer(ask)

    @router.post("/similar")
    async def similar_items_by_post(ask: Similar) -> Response:
        """The same, for filters that are too long for a URL."""
        return await answer(ask)

    @router.get("/score")
    async def scores(ask: Annotated[Score, Query()]) -> Response:
        """A user's scores of `items`, in their order."""
        return await answer(ask)

    @router.post("/score")
    async def scores_by_post(ask: Score) -> Response:
        """The same, for more items than fit in a URL."""
        return await answer(ask)

    return router

"""From HTTP to an ``Ask``, and from an answer or an error back to HTTP."""

import asyncio
from collections.abc import Callable, Coroutine, Mapping
from typing import Any, get_type_hints

from fastapi.routing import APIRoute
from pydantic import ValidationError
from pydantic_core import to_json
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from graphrec.server.access import Access
from graphrec.server.errors import Refusal, failure
from graphrec.server.messages import LISTS, MAX_BODY, MAX_QUERY, Ask

#: The seconds in which a body must arrive.
BODY_SECONDS = 30
_HEADERS = {"cache-control": "no-store", "x-content-type-options": "nosniff"}


def reply(content: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    """``content`` as JSON, which no cache keeps."""
    body = to_json(content, inf_nan_mode="null")
    return Response(body, status, {**_HEADERS, **(headers or {})}, "application/json")


async def routing_error(request: Request, error: Exception) -> Response:
    """The reply to an unknown path or method."""
    assert isinstance(error, HTTPException)
    return reply({"error": f"{error.detail}: see /docs"}, error.status_code, error.headers)


class Guard:
    """Refuses foreign hosts, and answers every exception, so that no outer layer logs one."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self.app, self.access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        try:
            self.access.check_host(Headers(scope=scope))
            return await self.app(scope, receive, send)
        except Exception as error:
            status, reason, headers = (error if isinstance(error, Refusal) else failure(error)).args
        return await reply({"error": reason}, status, headers)(scope, receive, send)


class AskRoute(APIRoute):
    """A route that needs the token, and whose endpoint takes one ``ask``.

    FastAPI's own handler would read the body before the token is checked, quote the input in its
    errors, and take four times as long.
    """

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        kind = get_type_hints(self.endpoint)["ask"]

        async def handle(request: Request) -> Response:
            request.app.state.access.check_token(request.headers)
            return await self.endpoint(await _ask(kind, request))

        return handle


async def _ask(kind: type[Ask], request: Request) -> Ask:
    query = request.scope["query_string"]
    if len(query) > MAX_QUERY:
        raise Refusal(414, f"a query has at most {MAX_QUERY:,} bytes: send it as JSON, with POST")
    try:
        if request.method != "POST":
            return kind.model_validate(_parameters(request, kind))
        if query:
            raise Refusal(422, "a POST takes all its parameters in its JSON body, none in the URL")
        return kind.model_validate_json(await _body(request), strict=True)
    except ValidationError as error:
        # An unknown name is the likeliest cause of a missing one.
        first = min(error.errors(), key=lambda one: one["type"] != "extra_forbidden")
    place = ".".join(map(str, first["loc"]))[:100] or "the body"
    reason = first["msg"].removeprefix("Value error, ")
    if first["type"] == "extra_forbidden":
        reason = f"not a parameter here, unlike {', '.join(kind.model_fields)}"
    raise Refusal(400 if first["type"] == "json_invalid" else 422, f"{place}: {reason}")


def _parameters(request: Request, kind: type[Ask]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, value in request.query_params.multi_items():
        if name in LISTS:
            found.setdefault(name, []).append(value)
        elif name in found:
            raise Refusal(422, f"{name[:100]}: give it once")
        else:
            found[name] = value
    if "items" in found and "items" not in kind.model_fields:
        raise Refusal(422, "items: send a history as JSON, with POST, since proxies log URLs")
    return found


async def _body(request: Request) -> bytes:
    """A body in chunks declares no length, so what arrives is counted too."""
    size, body = float(request.headers.get("content-length", 0)), bytearray()
    try:
        async with asyncio.timeout(BODY_SECONDS):
            chunks = request.stream()
            while size <= MAX_BODY and (chunk := await anext(chunks, None)) is not None:
                body += chunk
                size = len(body)
    except (TimeoutError, ClientDisconnect):
        raise Refusal(408, f"the body must arrive within {BODY_SECONDS} seconds") from None
    if size > MAX_BODY:
        raise Refusal(413, f"a body has at most {MAX_BODY:,} bytes")
    return bytes(body)

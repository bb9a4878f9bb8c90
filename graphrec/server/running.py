"""The app on a port."""

import gc
import os
import socket
from collections.abc import Callable

import uvicorn
from starlette.types import ASGIApp

from graphrec import checks
from graphrec.server import access
from graphrec.server.app import create_app

#: The seconds that requests under way are given after a signal to stop.
GRACE = 10
#: Above the minute for which proxies keep an idle connection, so that they are the ones to close.
KEEP_ALIVE = 75


def serve(
    folder: str | os.PathLike[str],
    host: str = "127.0.0.1",
    port: int = 8000,
    *,
    device: str | None = None,
    ready: Callable[[str], object] | None = None,
) -> None:
    """Serve the model in ``folder`` until a signal stops it. The port opens once it is warm.

    Args:
        host: Any address but loopback needs a token in ``GRAPHREC_TOKEN``. One that is set is
            asked for on loopback too.
        port: With 0, any free one.
        device: As in :func:`graphrec.load`.
        ready: Called with the server's URL when the port is open.
    """
    with bound(host, port) as listener:
        guarded = bool(access.token())
        app = create_app(folder, require_token=guarded, hosts=[host], device=device)
        run(app, listener, ready)


def bound(host: str, port: int) -> socket.socket:
    """A socket that refuses connections as yet. A taken port is so noticed before a long load."""
    if checks.whole("port", port, minimum=0) > 65535:
        raise ValueError(f"port must be at most 65535, not {port}")
    try:
        found = socket.getaddrinfo(host or "0.0.0.0", port, type=socket.SOCK_STREAM)
        family, kind, protocol, _, address = min(found)  # IPv4 first
        if not (access.is_loopback(str(address[0])) or access.token()):
            raise ValueError(
                f"other machines can reach {address[0]}, and lists reveal histories: set the "
                f"environment variable {access.VARIABLE} to a long secret"
            )
        listener = socket.socket(family, kind, protocol)
        try:
            # For a restart at once. On Windows it would let two servers share the port.
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, os.name == "posix")
            listener.bind(address)
        except OSError:
            listener.close()
            raise
    except OSError as error:
        raise OSError(f"cannot listen on {host}, port {port}: {error.strerror}") from error
    return listener


def run(app: ASGIApp, listener: socket.socket, ready: Callable[[str], object] | None) -> None:
    """Open the port, and answer on it."""
    config = uvicorn.Config(
        app,
        ws="none",
        lifespan="off",
        log_config=None,
        log_level="warning",
        access_log=False,  # Its lines would say who has looked at what.
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=KEEP_ALIVE,
        timeout_graceful_shutdown=GRACE,
    )
    config.load()
    # A full collection would walk all that torch has imported, while every request waits.
    gc.collect()
    gc.freeze()
    listener.listen(config.backlog)
    if ready is not None:
        host, port = listener.getsockname()[:2]
        ready(f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}")
    try:
        uvicorn.Server(config).run([listener])
    finally:
        gc.unfreeze()

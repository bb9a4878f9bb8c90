"""A saved recommender over HTTP. It needs the extra ``graphrec[serve]``."""

from graphrec import extras

for _module in ("fastapi", "fastapi_offline", "uvicorn"):
    extras.require(_module, "serve")

from graphrec.server.app import create_app  # noqa: E402
from graphrec.server.running import serve  # noqa: E402

__all__ = ["create_app", "serve"]

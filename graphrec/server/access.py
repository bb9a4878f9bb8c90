"""Who may ask. Lists reveal histories."""

import hashlib
import hmac
import ipaddress
import os
import re
from collections.abc import Iterable

from starlette.datastructures import Headers

from graphrec.server.errors import Refusal

VARIABLE = "GRAPHREC_TOKEN"
_HOST = re.compile(r"(?:\[([^\]]+)\]|([^:]+))(?::\d*)?")


def token() -> str:
    """The token in the environment; empty if there is none."""
    return os.environ.get(VARIABLE, "").strip()


def is_loopback(address: str) -> bool:
    """Whether ``address`` is an IP address that only this machine can reach."""
    try:
        return ipaddress.ip_address(address).is_loopback
    except ValueError:
        return False


class Access:
    """Asks for the token, or without one, for a ``Host`` that is loopback or among ``hosts``.

    A web page can point its own name at 127.0.0.1 and then read what is served there. Its requests
    carry that name, and no token.
    """

    def __init__(self, require_token: bool, hosts: Iterable[str]) -> None:
        if require_token and not token():
            raise ValueError(
                f"lists reveal histories, so the app needs a token: set {VARIABLE} to a long "
                "secret, or pass require_token=False if your own app checks who asks"
            )
        self._digest = _digest(os.fsencode(token())) if require_token else None
        names = [hosts] if isinstance(hosts, str) else hosts
        self._hosts = {"localhost", "127.0.0.1", *(_name(host) or host for host in names)}

    def check_host(self, headers: Headers) -> None:
        """Raise if there is no token to ask for, and the request is for a foreign name."""
        if self._digest is None:
            name = _name(headers.get("host", ""))
            if name not in self._hosts and not is_loopback(name):
                raise Refusal(403, f"this Host is refused unless the server has a {VARIABLE}")

    def check_token(self, headers: Headers) -> None:
        """Raise if there is a token, and the request does not bear it."""
        if self._digest is not None:
            scheme, _, given = headers.get("authorization", "").partition(" ")
            same = hmac.compare_digest(_digest(given.strip().encode("latin-1")), self._digest)
            if not (same and scheme.lower() == "bearer"):
                reason = "send the server's token in the header 'Authorization: Bearer TOKEN'"
                raise Refusal(401, reason, {"www-authenticate": "Bearer"})


def _digest(secret: bytes) -> bytes:
    """Digests are of one length, so the time to compare them tells not even the token's."""
    return hashlib.sha256(secret).digest()


def _name(host: str) -> str:
    """``host`` without its port; empty if it is malformed."""
    match = _HOST.fullmatch(host.lower())
    return (match[1] or match[2]) if match else ""

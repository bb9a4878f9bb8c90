"""What a client and the log are told of an error."""

import logging
import traceback
from collections.abc import Mapping

logger = logging.getLogger("graphrec.server")


class Refusal(Exception):
    """A request that gets no answer, and the reason that its client may read."""

    def __init__(self, status: int, reason: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(status, reason, headers)
        self.status, self.reason, self.headers = status, reason, headers


def failure(error: Exception) -> Refusal:
    """Log where an unforeseen ``error`` arose, without its message, which may quote a history."""
    frames = "".join(traceback.format_tb(error.__traceback__))
    logger.error("a request failed with %s\n%s", type(error).__name__, frames.rstrip())
    return Refusal(500, "the server failed: its log says where")

"""Running a command: exit codes, and messages in the command's own terms."""

import atexit
import gc
import logging
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from graphrec import checks, extras
from graphrec.cli import parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit code."""
    options = parser.build().parse_args(arguments)
    if arguments is None:  # The collections of an exit would take a second, and free nothing.
        atexit.register(gc.freeze)
    before, checks.on_command_line = checks.on_command_line, True
    try:
        with extras.uncollected():
            from graphrec.cli import commands

        with warnings.catch_warnings(), _showing_log(options.verbose or options.command == "serve"):
            warnings.showwarning = _show_warning
            getattr(commands, options.command.replace("-", "_"))(options)
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130
    except (
        ValueError,
        KeyError,
        TypeError,
        OSError,
        ArithmeticError,
        MemoryError,
        ImportError,
    ) as error:
        _say("error", error.args[0] if isinstance(error, KeyError) else error)
        return 1
    finally:
        checks.on_command_line = before
    return 0


@contextmanager
def _showing_log(verbose: bool) -> Iterator[None]:
    """Show the library's log on standard error: its warnings, or if ``verbose``, its progress."""
    logger, handler = logging.getLogger("graphrec"), logging.StreamHandler()
    handler.setFormatter(
        logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S")
    )
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO if verbose else logging.WARNING)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    _say("warning", message)


def _say(level: str, message: object) -> None:
    text = " ".join(str(message).splitlines()) or type(message).__name__
    print(f"graphrec: {level}: {text}", file=sys.stderr)

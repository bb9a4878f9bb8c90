"""Running a command: exit codes, and messages in the command's own terms."""

import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from graphrec import checks
from graphrec.cli import parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit code."""
    options = parser.build().parse_args(arguments)
    before, checks.on_command_line = checks.on_command_line, True
    try:
        from graphrec.cli import commands

        with warnings.catch_warnings():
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


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    _say("warning", message)


def _say(level: str, message: object) -> None:
    text = " ".join(str(message).splitlines()) or type(message).__name__
    print(f"graphrec: {level}: {text}", file=sys.stderr)

"""The ``graphrec`` command."""

from graphrec.cli.shell import main

__all__ = ["main"]

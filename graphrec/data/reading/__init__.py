"""Reading logs from files as people have them."""

from graphrec.data.reading.reader import read

__all__ = ["read"]

"""The published benchmark data sets, and a generated one."""

from graphrec.data.synthetic import synthetic

__all__ = ["synthetic"]

"""Logs: reading, numbering, splitting and viewing them. Importing this does not import torch."""

from graphrec.data import datasets, split
from graphrec.data.interactions import Interactions
from graphrec.data.reading.reader import read
from graphrec.data.vocabulary import Vocabulary

__all__ = ["Interactions", "Vocabulary", "datasets", "read", "split"]

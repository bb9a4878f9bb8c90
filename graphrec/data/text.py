"""Free text as words, and as the vectors of a sentence encoder."""

import os
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from graphrec import extras
from graphrec.checks import option
from graphrec.data.values import Column

if TYPE_CHECKING:
    from scipy.sparse import csr_array

#: Chinese and Japanese have no spaces, so each of their characters is a word.
_WORD = r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]{2,}|\d"


def words(column: Column, size: int) -> tuple[list[str], "csr_array"]:
    """The words of ``column``, and ``[size, words]``: how often each ID's text has each."""
    from scipy.sparse import csr_array
    from sklearn.feature_extraction.text import CountVectorizer

    texts = np.full(size, "", dtype=object)
    texts[column.owners] = column.values
    counter = CountVectorizer(token_pattern=_WORD, strip_accents="unicode", dtype=np.float32)
    if not any(map(counter.build_analyzer(), column.values)):
        return [], csr_array((size, 0), dtype=np.float32)
    counts = csr_array(counter.fit_transform(texts))
    return counter.get_feature_names_out().tolist(), counts


def encoded(column: Column, encoder: str | os.PathLike[str]) -> Column:
    """``column`` with the vectors of a sentence-transformers model, by its name or folder."""
    if not isinstance(encoder, str | os.PathLike):
        raise TypeError(f"encoder must be a model's name or folder, not {type(encoder).__name__}")
    folder = Path(encoder).expanduser()
    name = str(folder.resolve()) if folder.is_dir() else os.fspath(encoder)
    if not len(column.values):
        return column
    places, texts = pd.factorize(column.values)
    vectors = _model(name).encode(texts.tolist(), batch_size=64, show_progress_bar=False)
    return replace(column, vectors=np.asarray(vectors, np.float32)[places], encoder=name)


@lru_cache(maxsize=1)
def _model(name: str) -> Any:
    library = extras.require("sentence_transformers", "text")
    try:
        return library.SentenceTransformer(name)
    except (OSError, ValueError) as error:
        raise OSError(
            f"cannot load the encoder {name!r}: set {option('encoder')} to the name or folder of "
            f"a sentence-transformers model ({error})"
        ) from error

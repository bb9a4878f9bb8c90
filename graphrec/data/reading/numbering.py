"""Numbering the distinct cells of a long column of text."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_ODD = np.uint64(0x9E3779B97F4A7C15)
_FIRST_BYTES = np.array([256**count - 1 for count in range(9)], dtype=np.uint64)
_LONGEST = 40


def number(cells: pa.ChunkedArray) -> tuple[np.ndarray, pa.Array]:
    """Each cell's place among the distinct cells, and those. No cell may be null.

    Looking text up in a hash table misses the cache three times in a row, and a number only once.
    So short cells are numbered by their fingerprints, and the result is checked against the text.
    """
    parts = [part for part in cells.chunks if len(part)]
    if all(np.diff(bounds(part)).max() <= _LONGEST for part in parts):
        cuts = np.cumsum([len(part) for part in parts])[:-1]
        prints = np.zeros(len(cells), dtype=np.uint64)
        for part, into in zip(parts, np.split(prints, cuts), strict=True):
            _fingerprint(part, into)
        codes = pa.array(prints).dictionary_encode().indices.to_numpy()
        pairs, firsts, seen = list(zip(parts, np.split(codes, cuts), strict=True)), [], np.int32(-1)
        for part, some in pairs:  # codes count up in the order of first appearance
            highest = np.maximum.accumulate(np.append(seen, some))
            firsts.append(part.take(np.flatnonzero(highest[1:] > highest[:-1])))
            seen = highest[-1]
        text = pa.concat_arrays(firsts)
        if all(pc.take(text, some, boundscheck=False).equals(part) for part, some in pairs):
            return codes, text
    coded = cells.dictionary_encode().combine_chunks()
    return coded.indices.to_numpy(), coded.dictionary


def bounds(cells: pa.Array) -> np.ndarray:
    """The byte at which each of ``cells`` starts, and the one at which the last ends."""
    return np.frombuffer(cells.buffers()[1], np.int32)[cells.offset :][: len(cells) + 1]


def raw(cells: pa.Array) -> np.ndarray:
    """The bytes of all ``cells``, end to end and without a copy."""
    start, stop = bounds(cells)[[0, -1]]
    return np.frombuffer(cells.buffers()[2] or b"", np.uint8)[start:stop]


def _fingerprint(cells: pa.Array, prints: np.ndarray) -> None:
    """Mix the bytes of each cell into its entry of ``prints``, eight at a time."""
    ends = bounds(cells).astype(np.int64)
    starts, lengths = ends[:-1] - ends[0], np.diff(ends)
    padded = np.append(raw(cells), np.zeros(_LONGEST + 8, dtype=np.uint8))
    words = np.ndarray(len(padded) - 7, "<u8", padded, strides=(1,))  # one from every byte
    # From the last word to the first, so that the zeros past a cell's end change nothing.
    for at in reversed(range(0, lengths.max(), 8)):
        prints ^= words[at:][starts] & _FIRST_BYTES.take(lengths - at, mode="clip")
        prints *= _ODD
        prints ^= prints >> np.uint64(32)

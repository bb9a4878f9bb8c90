"""Attributes as the rows of numbers that models read."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from graphrec.data.attributes import Attributes
from graphrec.data.vocabulary import Vocabulary

if TYPE_CHECKING:
    from scipy.sparse import csr_array

#: The most categories and words that are kept, the commonest first.
MAX_TERMS = 50_000
#: Among this many IDs or more, a term that only one of them has is just another name for it.
MANY = 1000
#: A number lies between two of this many quantiles of its column, and counts towards both.
KNOTS = 9


class Features(NamedTuple):
    """A row of length 1 (or 0) for each ID, in two parts, and a name for each column.

    Attributes:
        terms: TF-IDF of categories, words and ranges of numbers.
        dense: The centred vectors.
    """

    terms: "csr_array"
    dense: np.ndarray
    names: pd.Index


@dataclass(frozen=True, eq=False)
class Lexicon:
    """What the IDs of a training log settle about features. Later IDs are described by the same.

    Attributes:
        rarity: The inverse document frequency of each term, by its key.
        knots: For each column of numbers, its quantiles.
        centres: For each column with vectors, their mean.
        scale: The length of a vector beside the terms.
    """

    rarity: pd.Series
    knots: dict[str, list[float]]
    centres: dict[str, list[float]]
    scale: float = 1.0

    @classmethod
    def of(cls, attributes: Attributes, ids: Vocabulary) -> "Lexicon":
        """From the attributes of ``ids`` alone."""
        rows, knots, centres = attributes.ids.numbers(ids), {}, {}
        for name, whole in attributes.columns.items():
            column = whole.take(np.isin(whole.owners, rows))
            # Two whole numbers are terms, which say as much.
            if column.type == "number" and len(np.unique(column.values)) > 1 + column.whole.all():
                quantiles = np.quantile(column.values, np.linspace(0, 1, KNOTS))
                knots[name] = np.unique(quantiles).tolist()
            if column.vectors is not None and len(column.vectors):
                centres[name] = column.vectors.mean(0, np.float64).tolist()
        keys, counts = _terms(attributes, rows, knots)
        owners = np.bincount(counts.indices, minlength=len(keys))
        owners[np.flatnonzero(~attributes.terms.nodes)] = 0
        kept = np.sort(np.argsort(-owners, kind="stable")[:MAX_TERMS])
        kept = kept[owners[kept] > (len(ids) >= MANY)]
        rarity = np.log((1 + len(ids)) / (1 + owners[kept])) + 1
        lengths = np.sqrt(counts[:, kept] ** 2 @ rarity**2)
        scale = float(np.median(lengths[lengths > 0])) if lengths.any() else 1.0
        return cls(pd.Series(rarity, keys[kept]), knots, centres, scale)

    @property
    def width(self) -> int:
        """The number of features. There is always one term, if only an empty one."""
        return max(len(self.rarity), 1) + sum(map(len, self.centres.values()))

    def features(self, attributes: Attributes, ids: Any) -> Features:
        """Those of ``ids``. Terms and columns that the lexicon lacks are passed over."""
        from scipy.sparse import csr_array

        rows = attributes.ids.numbers(ids)
        keys, counts = _terms(attributes, rows, self.knots)
        places = self.rarity.index.get_indexer(keys)
        known = np.flatnonzero(places >= 0)
        weights = self.rarity.to_numpy()[places[known]], (known, places[known])
        terms = counts @ csr_array(weights, (len(keys), max(len(self.rarity), 1)))

        names, parts = self.rarity.index.tolist() or [""], [np.zeros((len(rows), 0), np.float32)]
        for name, centre in self.centres.items():
            own = _centred(attributes, name, centre)[rows]
            parts.append(own * self.scale / np.linalg.norm(own, axis=1, keepdims=True).clip(1e-20))
            names += [f"{name}[{place}]" for place in range(len(centre))]
        dense = np.hstack(parts)
        lengths = np.sqrt((terms**2).sum(1) + np.square(dense).sum(1)).clip(min=1e-20)
        terms.data /= lengths.repeat(np.diff(terms.indptr))
        dense /= lengths[:, None]
        return Features(terms.astype(np.float32).sorted_indices(), dense, pd.Index(names))

    def keeping(self, table: Attributes, before: Attributes) -> "Lexicon":
        """The same features, without the words and numbers of ``before`` that ``table`` lacks.

        A term that no ID has keeps its place under a name that matches nothing.
        """
        known, knots = self.rarity.index, dict(self.knots)
        alive = known.isin(_terms(table, np.arange(0), knots)[0])
        keys = [key if alive[place] else f"#{place}" for place, key in enumerate(known)]
        for name in (name for name in knots if table.columns[name].type == "number"):
            points, left = np.array(knots[name]), table.columns[name].values
            for place in np.flatnonzero(np.isin(points, before.columns[name].values)):
                points[place] = left[abs(left - points[place]).argmin()] if len(left) else place
            knots[name] = np.sort(points).tolist()
        return replace(self, rarity=pd.Series(self.rarity.to_numpy(), keys), knots=knots)

    def to_json(self) -> dict[str, Any]:
        """The fields, as JSON holds them."""
        return vars(self) | {"rarity": self.rarity.to_dict()}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Lexicon":
        """The inverse of :meth:`to_json`."""
        return replace(cls(**fields), rarity=pd.Series(fields["rarity"], dtype=float))


def _centred(attributes: Attributes, name: str, centre: list[float]) -> np.ndarray:
    """Each ID's vector in the column ``name`` less the ``centre``, or zeros."""
    column = attributes.columns[name]
    vectors = np.zeros((len(attributes.ids) + 1, len(centre)), np.float32)
    if column.vectors is not None:
        if column.vectors.shape[1] != len(centre):
            raise ValueError(
                f"the column {name!r} holds {column.form}, and the model was fitted to vectors of "
                f"{len(centre)}: fit it again"
            )
        vectors[column.owners] = column.vectors - np.array(centre, np.float32)
    return vectors


def _terms(
    attributes: Attributes, rows: np.ndarray, knots: dict[str, list[float]]
) -> tuple[pd.Index, "csr_array"]:
    """The keys of all terms and ranges, and how strongly each of ``rows`` has each."""
    from scipy import sparse

    keys, counts = attributes.terms.keys, attributes.terms.counts[rows]
    counts.data = 1 + np.log(counts.data)
    parts = [counts]
    for name, points in knots.items():
        column, shape = attributes.columns[name], (len(attributes.ids) + 1, len(points))
        if column.type != "number":
            continue
        place = np.interp(column.values, points, np.arange(len(points)))
        below = place.astype(int).clip(max=len(points) - 2)
        shares = np.append(below + 1 - place, place - below)
        entries = shares, (np.tile(column.owners, 2), np.append(below, below + 1))
        parts.append(sparse.csr_array(entries, shape)[rows])
        keys = keys.append(pd.Index([f"{name}~{knot}" for knot in range(len(points))]))
    joined = sparse.hstack(parts, "csr")
    joined.eliminate_zeros()
    return keys, joined

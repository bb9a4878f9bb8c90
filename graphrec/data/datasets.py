"""The published benchmark data sets, and a generated one.

Files are downloaded once, into the folder ``GRAPHREC_DATA`` if that is set and otherwise into the
user's cache. A folder that already has them may be read-only.
"""

import json
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from graphrec.data.arrays import places
from graphrec.data.interactions import Interactions
from graphrec.data.reading.reader import read
from graphrec.data.split import Split, leave_last_out, per_user
from graphrec.data.synthetic import synthetic
from graphrec.data.times import Times

__all__ = ["NAMES", "load", "synthetic"]

_HOST = "https://raw.githubusercontent.com"
_NGCF = (
    "xiangwang1223/neural_graph_collaborative_filtering/a718a4f2df7c3942ca0df6759926975762c61eed"
)
_KGAT = "xiangwang1223/knowledge_graph_attention_network/c03737be46ac26a0b5431efe149828e982ffbbfb"
_LIGHTGCN = "kuandeng/LightGCN/b067ec05f16a24e0e1efe63cd82385f0c469af20"
_S3REC = "RUCAIBox/CIKM2020-S3Rec/2a81540ae18615d88ef88227b0c066e5b74781e5"


@dataclass(frozen=True)
class _Source:
    """Two files: their folder here and on the host, and their SHA-256 sums where known."""

    folder: str
    remote: str
    files: dict[str, str | None]
    counts: tuple[int, int, int]  # users, items and rows

    def fetch(self) -> list[Path]:
        import pooch

        root = Path(os.environ.get("GRAPHREC_DATA") or pooch.os_cache("graphrec")).expanduser()
        paths = [root / self.folder / name for name in self.files]
        for path, digest in zip(paths, self.files.values(), strict=True):
            url = f"{_HOST}/{self.remote}/{path.name}"
            if path.exists():
                # pooch would download over a file that differs, and it may be the caller's own.
                if digest not in (None, pooch.file_hash(str(path))):
                    raise ValueError(
                        f"{path} is not the published file: remove it to download that"
                    )
                continue
            try:
                pooch.retrieve(url, digest, fname=path.name, path=path.parent)
            except OSError as error:
                raise OSError(
                    f"could not download {url} to {path}: put it there yourself, or set "
                    f"GRAPHREC_DATA to another folder ({error})"
                ) from error
        return paths

    def check(self, log: Interactions, folder: Path) -> None:
        if (found := (log.num_users, log.num_items, len(log))) != self.counts:
            raise ValueError(
                f"the files in {folder} have {found} users, items and rows, and the published "
                f"ones {self.counts}: remove them to download those"
            )


def _graph(
    folder: str, remote: str, counts: tuple[int, int, int], train: str | None, test: str | None
) -> _Source:
    return _Source(folder, remote, {"train.txt": train, "test.txt": test}, counts)


def _sequences(stem: str, counts: tuple[int, int, int], log: str, attributes: str) -> _Source:
    files: dict[str, str | None] = {f"{stem}.txt": log, f"{stem}_item2attributes.json": attributes}
    return _Source("sequences", f"{_S3REC}/data", files, counts)


_GRAPHS = {
    "gowalla": _graph(
        "gowalla",
        f"{_NGCF}/Data/gowalla",
        (29_858, 40_981, 1_027_370),
        "7244696fdeb23911319cf7b689f2e15a3c4c92549c873a5677b44e3f13cc3e62",
        "099a2a73924e4b754dc6efd730d764f492321b53c38eb93298850c83acf57be3",
    ),
    "yelp2018": _graph(
        "yelp2018",
        f"{_LIGHTGCN}/Data/yelp2018",
        (31_668, 38_048, 1_561_406),
        "1e9568725a9e833d0ac3bae01c94cd95367f73b3bb6104fd26b5f65ea5054093",
        "9cd9b37926cd1447a06625ffa7914527573fb097c10cb0bbdb1d1b8ded3742fe",
    ),
    # The files have 1,455 rows fewer than their paper says.
    "yelp2018-first": _graph(
        "yelp2018-first", f"{_KGAT}/Data/yelp2018", (45_919, 45_538, 1_183_610), None, None
    ),
    "amazon-book": _graph(
        "amazon-book", f"{_NGCF}/Data/amazon-book", (52_643, 91_599, 2_984_108), None, None
    ),
}
_SEQUENCES = {
    "beauty": _sequences(
        "Beauty",
        (22_363, 12_101, 198_502),
        "226cce9c3105299ca0db9615d7d3fb32b3175e90da43100ae352599f0f0107b8",
        "129e40f67486f6877eff0f5318cfa8530ee8ac23d8b0d1de04e1bb7a2ba0b2d4",
    ),
    "sports": _sequences(
        "Sports_and_Outdoors",
        (35_598, 18_357, 296_337),
        "2a095e0648872beb9982408958290f5d655db5be2911c3756b5446de9f0b8de2",
        "7fb10733ac4f1811384a52144cdefa7fcc7536fa80a7232c5da9bd789155c34b",
    ),
    "toys": _sequences(
        "Toys_and_Games",
        (19_412, 11_924, 167_597),
        "176c680c688d497598c4a89a03b402c0fe78d795e5db335c2e78dd5f2d778a3f",
        "d371acd25101eedac04afc727626464b7acec770c4eda708705d51eb76eb1ad0",
    ),
    "yelp": _sequences(
        "Yelp",
        (30_431, 20_033, 316_354),
        "724b219106b81dd2349027da997334ddb6da9fe2f152ad6e0d97a93170f7caed",
        "f25acd5e1e680e0b22fd4e3f4fb6be4b2a7461e9222610616e3e1ee6702dd58d",
    ),
}

#: The names that :func:`load` takes.
NAMES = (*_GRAPHS, *_SEQUENCES)


def load(name: str) -> Split:
    """The published ``(train, val, test)`` of a data set.

    ``gowalla``, ``yelp2018``, ``yelp2018-first`` and ``amazon-book`` are untimed, and ``val`` is a
    fixed random 12.5% of each user's published training items. ``beauty``, ``sports``, ``toys``
    and ``yelp`` have item attributes and positions as times; each user's last item is in ``test``,
    and the one before it in ``val``.
    """
    key = str(name).strip().lower()
    if key in _GRAPHS:
        return _load_graph(_GRAPHS[key])
    if key in _SEQUENCES:
        return _load_sequences(_SEQUENCES[key])
    raise ValueError(f"unknown data set {name!r}: choose from {', '.join(NAMES)}")


def _load_graph(source: _Source) -> Split:
    paths = source.fetch()
    published, test = (read(path, format="lists", encoding="utf-8") for path in paths)
    source.check(published + test, paths[0].parent)
    train, val, _ = per_user(published, val=0.125, test=0)
    return train, val, test


def _load_sequences(source: _Source) -> Split:
    histories, attributes = source.fetch()
    log = read(histories, format="lists", encoding="utf-8")
    source.check(log, histories.parent)
    positions = np.empty(len(log), dtype=np.int64)
    positions[log.history_order()] = places(np.bincount(log.user_numbers))
    log = log._with_times(Times.positions(positions))
    described = json.loads(attributes.read_bytes()).items()
    return leave_last_out(
        log.with_attributes(pd.DataFrame(described, columns=["item", "attribute"]))
    )

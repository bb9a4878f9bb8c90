"""The saved folder: JSON, safetensors and Parquet, with a checksum for each file."""

import json
import os
import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import safetensors.torch
import torch
from torch import Tensor

from graphrec import __version__, folders, ranking
from graphrec.data.catalogue import Catalogue
from graphrec.data.events import Events
from graphrec.data.feedback import Sizes
from graphrec.data.interactions import Interactions
from graphrec.data.ragged import offsets
from graphrec.data.task import Task
from graphrec.data.times import Times
from graphrec.data.vocabulary import Vocabulary
from graphrec.models import Model
from graphrec.models.added import Added
from graphrec.models.base import restore
from graphrec.serving import blueprint, migration, tables, weights
from graphrec.serving.contents import Contents, as_trained
from graphrec.serving.index import Index

FORMAT, VERSION = "graphrec-model", 2
MANIFEST, TENSORS = "graphrec.json", "tensors.safetensors"
#: The names of the Parquet files. All are always written, so that none outlives its model.
TABLES = (
    "users",
    "items",
    "interactions",
    "inherited",
    "training",
    "item-attributes",
    "user-attributes",
)

_MAX_MANIFEST_BYTES = 2**24
_ADDED = "added/"


def check_target(path: str | os.PathLike[str]) -> None:
    """Raise if saving to ``path`` would be refused, which is best known before training."""
    folders.check_replaceable(path, MANIFEST)
    if (folders.current(path) / MANIFEST).exists():
        try:
            _parse(path, _manifest_bytes(path))
        except ValueError as error:
            raise FileExistsError(f"{error}. It is left alone: name another folder") from error


def holds_own_code(path: str | os.PathLike[str]) -> bool:
    """Whether the saved model has a class or layers of the caller's, which need ``model=``."""
    return any(blueprint.customs(_parse(path, _manifest_bytes(path))["model"]))


def write(path: str | os.PathLike[str], contents: Contents) -> None:
    """Save ``contents`` in the folder ``path``."""
    check_target(path)
    everyone = as_trained(contents, torch.arange(len(contents.users)))
    model, tensors = blueprint.describe(contents.model, everyone)
    tensors |= {} if contents.added is None else contents.added.state_dict(prefix=_ADDED)
    tensors |= {} if contents.index is None else {"index": contents.index.to_tensor()}
    tensors, shared = weights.unshared(tensors)
    stored = {f"{name}.parquet": table for name, table in _tables(contents).items()}
    with folders.replacing(path, MANIFEST) as folder:
        try:
            safetensors.torch.save_file(tensors, folder / TENSORS)
        except safetensors.SafetensorError as error:
            raise OSError(f"could not write to {path}: {error}") from error
        for file, table in stored.items():
            pq.write_table(table, folder / file, use_dictionary=False)
        # safetensors makes a file that only its owner can read.
        (folder / TENSORS).chmod((folder / file).stat().st_mode)
        files = {file: _fingerprint(folder / file) for file in (TENSORS, *stored)}
        manifest = _manifest(contents) | {"model": model, "shared": shared, "files": files}
        manifest["crc32"] = _checksum(manifest)
        (folder / MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n", encoding="utf-8")


def _tables(contents: Contents) -> dict[str, pa.Table]:
    events, catalogue = replace(contents.histories), contents.catalogue
    rows = events.rows.numpy(), events.values.numpy(), events.times, events.signals
    stored = {
        "users": contents.users.to_arrow(),
        "items": contents.items.to_arrow(),
        "interactions": tables.of_rows(*rows),
        "inherited": tables.of_rows(np.empty(0, int), np.empty(0, int), None),
        "training": pa.Table.from_pandas(contents.history),
    }
    if (log := contents.inherited) is not None:
        users = contents.users.numbers(log.users)[log.user_numbers]
        items = contents.items.numbers(log.items)[log.item_numbers]
        stored["inherited"] = tables.of_rows(users, items, log._times)
    for role in ("item", "user"):
        described = catalogue.attributes(role), catalogue.lexicon(role)
        stored[f"{role}-attributes"] = tables.of_attributes(*described)
    return stored


def _manifest(contents: Contents) -> dict[str, Any]:
    times = contents.histories.times
    return {
        "format": FORMAT,
        "format_version": VERSION,
        "written_by": f"graphrec {__version__}",
        "sizes": contents.sizes._asdict(),
        "task": asdict(contents.task),
        "arguments": blueprint.encode_arguments(contents.arguments),
        "untrained": contents.untrained,
        "positions": bool(times and times.counted_in),
        "index_breadth": contents.index.breadth if contents.index else None,
    }


def read(path: str | os.PathLike[str], given: Model | None) -> Contents:
    """Load the folder ``path``, starting again if a save replaces it meanwhile."""
    if given is not None and not isinstance(given, Model):
        raise TypeError(f"model= must be the model that was fitted, not {given!r}")
    while True:
        folder, text = folders.current(path), _manifest_bytes(path)
        try:
            contents = _read(path, folder, _parse(path, text), given)
        except (OSError, ValueError):
            if (folder, text) == (folders.current(path), _manifest_bytes(path)):
                raise
        else:
            if text == _manifest_bytes(path):
                return contents


def _read(path: Any, folder: Path, manifest: dict[str, Any], given: Model | None) -> Contents:
    version = manifest.get("format_version")
    if isinstance(version, int) and version > VERSION:
        raise ValueError(
            f"{path} has format version {version}, and this graphrec reads up to version "
            f"{VERSION}: upgrade graphrec"
        )
    with _blaming(path):
        if manifest.pop("crc32") != _checksum(manifest):
            raise ValueError(f"{MANIFEST} has changed since it was saved")
        tensors, stored = _files(folder, manifest["files"])
        tensors |= {name: tensors[first] for name, first in manifest["shared"].items()}
        if version == 1:
            migration.from_version_1(manifest, tensors, stored)
        return _contents(manifest, tensors, stored, given)


def _files(folder: Path, expected: dict[str, Any]) -> tuple[dict[str, Tensor], dict[str, pa.Table]]:
    """The tensors and tables. Reading the tensors holds no GIL, so other work goes on meanwhile."""
    stored = {}
    with (
        _verified(folder / TENSORS, expected[TENSORS], meanwhile=True) as file,
        ThreadPoolExecutor(1) as pool,
    ):
        tensors = pool.submit(weights.read, file)
        ranking.cpu_kernels()
        for name in TABLES:
            if (own := f"{name}.parquet") in expected:
                with _verified(folder / own, expected[own]) as table:
                    stored[name] = pq.ParquetFile(table).read()
        return tensors.result(), stored


def _contents(
    manifest: dict[str, Any],
    tensors: dict[str, Tensor],
    stored: dict[str, pa.Table],
    given: Model | None,
) -> Contents:
    sizes, breadth = Sizes(**manifest["sizes"]), manifest["index_breadth"]
    sizes = sizes._replace(kinds=tuple(sizes.kinds))
    users, items = (Vocabulary.from_arrow(stored[name]) for name in ("users", "items"))
    catalogue = _catalogue(stored, {"item": items.first(sizes.num_items), "user": users})
    added = _added(tensors, catalogue, sizes)
    owners, values, times, signals = tables.to_rows(stored["interactions"])
    if not 0 <= values.min() <= values.max() < len(items) == sizes.num_items + len(added or ()):
        raise ValueError("its files disagree on the items")
    ptr = offsets(torch.from_numpy(np.bincount(owners, minlength=len(users))))
    times = Times.positions(times.values) if times and manifest["positions"] else times
    return Contents(
        blueprint.rebuild(manifest["model"], tensors, sizes, given),
        users,
        items,
        Events.whole(ptr, torch.tensor(values), times, signals),
        stored["training"].to_pandas(),
        sizes,
        Task(**manifest["task"]),
        manifest["untrained"],
        blueprint.decode_arguments(manifest["arguments"]),
        None if breadth is None else Index.from_tensor(tensors["index"], breadth),
        _inherited(stored["inherited"], users, items),
        catalogue,
        added,
    )


def _inherited(table: pa.Table, users: Vocabulary, items: Vocabulary) -> Interactions | None:
    owners, values, times, _ = tables.to_rows(table)
    return Interactions._numbered((users, owners), (items, values), times) if len(owners) else None


def _catalogue(stored: dict[str, pa.Table], ids: dict[str, Vocabulary]) -> Catalogue:
    catalogue = Catalogue({role: (None, own) for role, own in ids.items()})
    for role, own in ids.items():
        if found := tables.to_attributes(stored[f"{role}-attributes"]):
            catalogue.tables[role], catalogue.lexicons[role] = (found[0], own), found[1]
    return catalogue


def _added(tensors: dict[str, Tensor], catalogue: Catalogue, sizes: Sizes) -> Added | None:
    state = {name.removeprefix(_ADDED): x for name, x in tensors.items() if name.startswith(_ADDED)}
    if not state:
        return None
    added = Added(catalogue.lexicons["item"].width, sizes.num_items)
    restore(added, state)
    return added


@contextmanager
def _blaming(path: Any) -> Iterator[None]:
    """Report whatever a library makes of a bad file as one error that names the folder."""
    try:
        yield
    except (blueprint.MismatchError, ImportError, MemoryError, PermissionError):
        raise
    except Exception as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(
            f"the model folder {path} is damaged: {cause}. Copy or save it again"
        ) from error


def _manifest_bytes(path: Any) -> bytes:
    folder = Path(path).expanduser()
    if not folder.exists():
        raise FileNotFoundError(f"there is no saved model at {path}: no such folder")
    if not folder.is_dir():
        raise NotADirectoryError(f"{path} is a file, and a saved model is a folder")
    # A save that is just finishing moves the manifest from the first place to the second.
    for place in (folders.current(folder), folder):
        with suppress(FileNotFoundError), (place / MANIFEST).open("rb") as file:
            return file.read(_MAX_MANIFEST_BYTES)
    raise FileNotFoundError(
        f"{path} is not a saved model: it has no {MANIFEST}. Name the folder that save wrote"
    )


def _parse(path: Any, text: bytes) -> dict[str, Any]:
    try:
        manifest = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(
            f"{path} is damaged or not a saved model: {MANIFEST} is not JSON"
        ) from error
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        raise ValueError(f"{path} is not a saved model: its {MANIFEST} is of another format")
    return manifest


def _checksum(manifest: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(manifest, sort_keys=True).encode())


def _fingerprint(file: Path) -> dict[str, int]:
    checksum = 0
    with file.open("rb") as stream:
        while block := stream.read(2**22):
            checksum = zlib.crc32(block, checksum)
    return {"bytes": file.stat().st_size, "crc32": checksum}


@contextmanager
def _verified(file: Path, expected: dict[str, int], meanwhile: bool = False) -> Iterator[Path]:
    """A block in which to read ``file``. It must not be mapped: a copy over it would crash us.

    Args:
        meanwhile: Take the checksum during the block, and not before it.
    """
    if not file.is_file():
        raise ValueError(f"{file.name} is missing")
    if (size := file.stat().st_size) != expected["bytes"]:
        raise ValueError(f"{file.name} has {size:,} bytes instead of {expected['bytes']:,}")
    before = folders.stamp(file)
    with ThreadPoolExecutor(1) as pool:
        found = pool.submit(_fingerprint, file)
        try:
            if meanwhile or found.result() == expected:
                yield file
        finally:
            if found.result() != expected:
                raise ValueError(f"{file.name} has changed since it was saved")
    if folders.stamp(file) != before:
        raise ValueError(f"{file.name} was written to while it was read")

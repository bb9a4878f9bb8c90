"""The saved folder: JSON, safetensors and Parquet, with a checksum for each file."""

import json
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import safetensors.torch
import torch
from torch import Tensor

from graphrec import __version__, folders
from graphrec.data.events import Events
from graphrec.data.feedback import Query, Sizes
from graphrec.data.interactions import Interactions
from graphrec.data.ragged import offsets
from graphrec.data.task import Task
from graphrec.data.times import Times
from graphrec.data.vocabulary import Vocabulary
from graphrec.models import Model
from graphrec.serving import blueprint, migration
from graphrec.serving.index import Index

FORMAT, VERSION = "graphrec-model", 2
MANIFEST, TENSORS = "graphrec.json", "tensors.safetensors"
#: The names of the Parquet files.
TABLES = ("users", "items", "interactions", "inherited", "training")

_MAX_MANIFEST_BYTES = 2**24


@dataclass(frozen=True, eq=False)
class Contents:
    """What a folder holds, which is all that a ``Recommender`` serves from.

    Attributes:
        untrained: How many rows of the histories came after training, from ``val`` or ``update``.
        arguments: Those of ``fit`` that say how the model was trained.
        inherited: Rows that the model has learned from only through a warm start, and that the
            histories cannot vouch for. ``evaluate`` refuses to score them.
    """

    model: Model
    users: Vocabulary
    items: Vocabulary
    histories: Events
    history: pd.DataFrame
    sizes: Sizes
    task: Task
    untrained: int = 0
    arguments: dict[str, Any] = field(default_factory=dict)
    index: Index | None = None
    inherited: Interactions | None = None


def check_target(path: str | os.PathLike[str]) -> None:
    """Raise if saving to ``path`` would be refused, which is best known before training."""
    folders.check_replaceable(path, MANIFEST)
    if (folders.current(path) / MANIFEST).exists():
        try:
            _parse(path, _manifest_bytes(path))
        except ValueError as error:
            raise FileExistsError(f"{error}. It is left alone: name another folder") from error


def write(path: str | os.PathLike[str], contents: Contents) -> None:
    """Save ``contents`` in the folder ``path``."""
    check_target(path)
    histories, index = replace(contents.histories), contents.index
    everyone = Query(torch.arange(len(histories)), histories, contents.task)
    model, tensors = blueprint.describe(contents.model, everyone)
    tensors, shared = _unshared(tensors | ({"index": index.to_tensor()} if index else {}))
    tables = {
        "users": contents.users.to_arrow(),
        "items": contents.items.to_arrow(),
        "interactions": _rows(histories.rows.numpy(), histories.values.numpy(), histories.times),
        "inherited": _rows(np.empty(0, int), np.empty(0, int), None),
        "training": pa.Table.from_pandas(contents.history),
    }
    if (log := contents.inherited) is not None:
        users = contents.users.numbers(log.users)[log.user_numbers]
        items = contents.items.numbers(log.items)[log.item_numbers]
        tables["inherited"] = _rows(users, items, log._times)
    files = [f"{name}.parquet" for name in TABLES]
    with folders.replacing(path, MANIFEST) as folder:
        try:
            safetensors.torch.save_file(tensors, folder / TENSORS)
        except safetensors.SafetensorError as error:
            raise OSError(f"could not write to {path}: {error}") from error
        for name, file in zip(TABLES, files, strict=True):
            pq.write_table(tables[name], folder / file, use_dictionary=False)
        # safetensors makes a file that only its owner can read.
        (folder / TENSORS).chmod((folder / files[0]).stat().st_mode)
        manifest = {
            "format": FORMAT,
            "format_version": VERSION,
            "written_by": f"graphrec {__version__}",
            "model": model,
            "sizes": contents.sizes._asdict(),
            "task": asdict(contents.task),
            "arguments": blueprint.encode_arguments(contents.arguments),
            "untrained": contents.untrained,
            "positions": bool(histories.times and histories.times.counted_in),
            "shared": shared,
            "index_breadth": index.breadth if index else None,
            "files": {name: _fingerprint(folder / name) for name in (TENSORS, *files)},
        }
        manifest["crc32"] = _checksum(manifest)
        (folder / MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n", encoding="utf-8")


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
        files = {name: f"{name}.parquet" for name in TABLES}
        files = {name: file for name, file in files.items() if file in manifest["files"]}
        for file in (TENSORS, *files.values()):
            _verify(folder / file, manifest["files"][file])
        # Copies, since the loaded tensors map a file that the caller may overwrite.
        tensors = {k: t.clone() for k, t in safetensors.torch.load_file(folder / TENSORS).items()}
        tensors |= {name: tensors[first] for name, first in manifest["shared"].items()}
        tables = {name: pq.ParquetFile(folder / file).read() for name, file in files.items()}
        if version == 1:
            migration.from_version_1(manifest, tensors, tables)

        sizes, breadth = Sizes(**manifest["sizes"]), manifest["index_breadth"]
        users, items = (Vocabulary.from_arrow(tables[name]) for name in ("users", "items"))
        owners, values, times = _columns(tables["interactions"])
        if not 0 <= values.min() <= values.max() < len(items) == sizes.num_items:
            raise ValueError("its files disagree on the items")
        ptr = offsets(torch.from_numpy(np.bincount(owners, minlength=len(users))))
        times = Times.positions(times.values) if times and manifest["positions"] else times
        histories = Events.timed(ptr, torch.tensor(values), times)
        owners, values, times = _columns(tables["inherited"])
        return Contents(
            blueprint.rebuild(manifest["model"], tensors, sizes, given),
            users,
            items,
            histories,
            tables["training"].to_pandas(),
            sizes,
            Task(**manifest["task"]),
            manifest["untrained"],
            blueprint.decode_arguments(manifest["arguments"]),
            None if breadth is None else Index.from_tensor(tensors["index"], breadth),
            Interactions._numbered((users, owners), (items, values), times)
            if len(owners)
            else None,
        )


def _rows(users: np.ndarray, items: np.ndarray, times: Times | None) -> pa.Table:
    return pa.table({"user": users, "item": items} | ({"time": times.to_series()} if times else {}))


def _columns(rows: pa.Table) -> tuple[np.ndarray, np.ndarray, Times | None]:
    """The inverse of :func:`_rows`."""
    times = None
    if "time" in rows.column_names:  # Not `Times.of`, whose checks may be stricter than they were.
        zone = getattr(rows["time"][:0].to_pandas().dtype, "tz", None)
        times = Times(rows["time"].to_numpy(), zone)
    return rows["user"].to_numpy(), rows["item"].to_numpy(), times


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
        while block := stream.read(2**20):
            checksum = zlib.crc32(block, checksum)
    return {"bytes": file.stat().st_size, "crc32": checksum}


def _verify(file: Path, expected: dict[str, int]) -> None:
    if not file.is_file():
        raise ValueError(f"{file.name} is missing")
    if (size := file.stat().st_size) != expected["bytes"]:
        raise ValueError(f"{file.name} has {size:,} bytes instead of {expected['bytes']:,}")
    if _fingerprint(file) != expected:
        raise ValueError(f"{file.name} has changed since it was saved")


def _unshared(tensors: dict[str, Tensor]) -> tuple[dict[str, Tensor], dict[str, str]]:
    """Tensors as safetensors takes them, each once; and the names that repeat another name."""
    stored: dict[str, Tensor] = {}
    shared: dict[str, str] = {}
    firsts: dict[tuple[Any, ...], str] = {}
    storages = set()
    for name, tensor in tensors.items():
        view = (tensor.device, tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride())
        if tensor.numel() and firsts.setdefault(view, name) != name:
            shared[name] = firsts[view]
            continue
        tensor = tensor.detach().cpu().contiguous()
        storage = tensor.untyped_storage().data_ptr()
        stored[name] = tensor.clone() if storage in storages else tensor
        storages.add(storage)
    return stored, shared

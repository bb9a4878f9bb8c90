"""The saved folder: JSON, safetensors and Parquet, with a checksum for each file."""

import json
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import safetensors.torch
import torch
from torch import Tensor

from graphrec import __version__, folders
from graphrec.data.feedback import Query, Sizes
from graphrec.data.ragged import Ragged, offsets
from graphrec.data.times import Times
from graphrec.data.vocabulary import Vocabulary
from graphrec.models import Model
from graphrec.serving import blueprint
from graphrec.serving.index import Index
from graphrec.serving.timeline import Timeline

FORMAT, VERSION = "graphrec-model", 1
MANIFEST, TENSORS = "graphrec.json", "tensors.safetensors"
TABLES = ("users.parquet", "items.parquet", "interactions.parquet", "training.parquet")

_MAX_MANIFEST_BYTES = 2**24


@dataclass(frozen=True, eq=False)
class Contents:
    """What a folder holds, under the names that a ``Recommender`` has for it."""

    model: Model
    items: Vocabulary
    timeline: Timeline
    history: pd.DataFrame
    sizes: Sizes
    index: Index | None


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
    timeline, index = contents.timeline, contents.index
    histories = replace(timeline.histories)
    everyone = Query(torch.arange(len(histories)), histories)
    model, tensors = blueprint.describe(contents.model, everyone)
    tensors, shared = _unshared(tensors | ({"index": index.to_tensor()} if index else {}))
    rows = {"user": histories.rows.numpy(), "item": histories.values.numpy()}
    tables = (
        timeline.users.to_arrow(),
        contents.items.to_arrow(),
        pa.table(rows | ({} if timeline.times is None else {"time": timeline.times.to_series()})),
        pa.Table.from_pandas(contents.history),
    )
    with folders.replacing(path, MANIFEST) as folder:
        try:
            safetensors.torch.save_file(tensors, folder / TENSORS)
        except safetensors.SafetensorError as error:
            raise OSError(f"could not write to {path}: {error}") from error
        for name, table in zip(TABLES, tables, strict=True):
            pq.write_table(table, folder / name, use_dictionary=False)
        # safetensors makes a file that only its owner can read.
        (folder / TENSORS).chmod((folder / TABLES[0]).stat().st_mode)
        manifest = {
            "format": FORMAT,
            "format_version": VERSION,
            "written_by": f"graphrec {__version__}",
            "model": model,
            "sizes": contents.sizes._asdict(),
            "shared": shared,
            "index_breadth": index.breadth if index else None,
            "files": {name: _fingerprint(folder / name) for name in (TENSORS, *TABLES)},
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
        for name in (TENSORS, *TABLES):
            _verify(folder / name, manifest["files"][name])
        # Copies, since the loaded tensors map a file that the caller may overwrite.
        tensors = {k: t.clone() for k, t in safetensors.torch.load_file(folder / TENSORS).items()}
        tensors |= {name: tensors[first] for name, first in manifest["shared"].items()}
        users, items, rows, history = (pq.ParquetFile(folder / name).read() for name in TABLES)

        sizes, breadth = Sizes(**manifest["sizes"]), manifest["index_breadth"]
        owners, values = (torch.tensor(rows[name].to_numpy()) for name in ("user", "item"))
        if not 0 <= values.min() <= values.max() < len(items) == sizes.num_items:
            raise ValueError("its files disagree on the items")
        timeline = Timeline(
            Vocabulary.from_arrow(users),
            Ragged(offsets(torch.bincount(owners, minlength=len(users))), values),
            Times.of(rows["time"].to_pandas()) if "time" in rows.column_names else None,
        )
        return Contents(
            blueprint.rebuild(manifest["model"], tensors, sizes, given),
            Vocabulary.from_arrow(items),
            timeline,
            history.to_pandas(),
            sizes,
            None if breadth is None else Index.from_tensor(tensors["index"], breadth),
        )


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

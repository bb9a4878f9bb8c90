"""The tensors of a saved folder, each of which is stored once and held once."""

import json
import mmap
from pathlib import Path
from typing import Any

import safetensors
import torch
from torch import Tensor

#: The types of all large tensors, and the bytes from which one is large.
_BULK, _LARGE = {"F32": torch.float32, "I64": torch.int64, "U8": torch.uint8}, 2**20


def read(file: Path) -> dict[str, Tensor]:
    """The tensors of a safetensors file, in memory that is aligned for the kernels.

    The library's is not, and a copy of a large tensor would hold it twice for a while. Torch's
    own has huge pages, which a virtual machine can take several times as long to hand out.
    """
    tensors = {}
    with safetensors.safe_open(file, "pt", backend="pread") as checked, file.open("rb") as stream:
        header = json.loads(stream.read(int.from_bytes(stream.read(8), "little")))
        first = stream.tell()
        for name in checked.offset_keys():
            dtype, (start, stop) = _BULK.get(header[name]["dtype"]), header[name]["data_offsets"]
            if dtype is None or stop - start < _LARGE:
                tensors[name] = checked.get_tensor(name).clone()
                continue
            stream.seek(first + start)
            stream.readinto(memory := mmap.mmap(-1, stop - start, access=mmap.ACCESS_COPY))
            tensors[name] = torch.frombuffer(memory, dtype=dtype).view(header[name]["shape"])
    return tensors


def unshared(tensors: dict[str, Tensor]) -> tuple[dict[str, Tensor], dict[str, str]]:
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

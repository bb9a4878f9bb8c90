"""The tensors of a saved folder, each of which is stored once and held once."""

import json
from pathlib import Path
from typing import Any

import safetensors
import torch
from torch import Tensor

#: The types of all large tensors.
_BULK = {"F32": torch.float32, "I64": torch.int64, "U8": torch.uint8}


def read(file: Path) -> dict[str, Tensor]:
    """The tensors of a safetensors file, in torch's own memory, which is aligned for the kernels.

    The library would leave them elsewhere, and a copy would hold each twice for a while.
    """
    tensors = {}
    with safetensors.safe_open(file, "pt", backend="pread") as checked, file.open("rb") as stream:
        header = json.loads(stream.read(int.from_bytes(stream.read(8), "little")))
        start = stream.tell()
        for name in checked.offset_keys():
            if (dtype := _BULK.get(header[name]["dtype"])) is None:
                tensors[name] = checked.get_tensor(name).clone()
                continue
            tensors[name] = torch.empty(header[name]["shape"], dtype=dtype, device="cpu")
            stream.seek(start + header[name]["data_offsets"][0])
            stream.readinto(tensors[name].view(-1).numpy().data)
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

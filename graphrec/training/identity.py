"""Digests by which a checkpoint knows its run, and that are the same in every process."""

import hashlib
from collections.abc import Iterable, Mapping, Set
from functools import partial
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

#: What torch and PyG keep in every module for their own use.
_MACHINERY = {*vars(nn.Module()), "inspector"}


def fingerprint(tensors: Iterable[Tensor], text: str = "") -> str:
    """A digest of the types, shapes and contents of ``tensors``, and of ``text``."""
    digest = hashlib.sha256(text.encode())
    for tensor in tensors:
        digest.update(f"{tensor.dtype}{tuple(tensor.shape)}".encode())
        dense = tensor.detach().cpu().to_dense()
        digest.update(dense.contiguous().view(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()


def settings(value: Any) -> str:
    """A digest of how a model or a loss was made, apart from its weights.

    A ``repr`` would not do: those of most layers leave out most of their settings.
    """
    return fingerprint([], repr(_described(value, {})))


def _described(value: Any, seen: dict[int, Any]) -> Any:
    if value is None or isinstance(value, str | bytes | int | float):
        return value
    if isinstance(value, Tensor):
        return fingerprint([value])
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return value.shape, hashlib.sha256(value.tobytes()).hexdigest()
    if isinstance(value, type | BuiltinFunctionType | ModuleType):
        return value.__name__
    if isinstance(value, Set):
        return sorted(repr(_described(one, dict(seen))) for one in value)
    if isinstance(value, list | tuple):
        return [_described(one, seen) for one in value]
    if id(value) in seen:  # A layer that is used twice, or a cycle.
        return "again", list(seen).index(id(value))
    seen[id(value)] = value
    return type(value).__qualname__, _described(_parts(value), seen)


def _parts(value: Any) -> Any:
    match value:
        case Mapping():
            return list(value.items())
        case nn.Module():
            own = {name: one for name, one in vars(value).items() if name not in _MACHINERY}
            trained = [(n, p.requires_grad) for n, p in value.named_parameters(recurse=False)]
            return sorted(own.items()), trained, list(value._modules.items())
        case partial():
            return value.func, value.args, value.keywords
        case MethodType():
            return value.__func__, value.__self__
        case FunctionType():
            closed = [cell.cell_contents for cell in value.__closure__ or ()]
            return value.__code__, value.__defaults__, closed
        case CodeType():
            return value.co_code, value.co_names, value.co_consts
    if getattr(value, "__dict__", None):
        return sorted(vars(value).items())
    text = repr(value)
    return None if " at 0x" in text else text

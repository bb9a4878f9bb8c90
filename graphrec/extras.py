"""Imports that wait until they are needed."""

from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import Any


def require(module: str, extra: str) -> ModuleType:
    """Import ``module``, or say which extra of graphrec brings it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"this needs {module}, which comes with the extra graphrec[{extra}]: "
            f'run pip install ".[{extra}]" in a clone of graphrec',
            name=module,
        ) from error


def on_demand(package: str, names: dict[str, str]) -> tuple[list[str], Callable[[str], Any]]:
    """``__all__`` and ``__getattr__`` of a ``package``, given the ``names`` in each module."""
    homes = {name: home for home, own in names.items() for name in own.split()}

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(f"{package}.{homes[name]}"), name)

    return sorted(homes), find

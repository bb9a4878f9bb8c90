"""Imports of optional packages."""

from importlib import import_module
from types import ModuleType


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

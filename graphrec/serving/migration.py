"""Folders in an earlier format, brought up to the present one as they are read."""

from typing import Any

import pyarrow as pa
from torch import Tensor

from graphrec.serving.blueprint import customs
from graphrec.serving.tables import of_attributes


def from_version_1(
    manifest: dict[str, Any], tensors: dict[str, Tensor], tables: dict[str, pa.Table]
) -> None:
    """Add, in place, what version 1 did not record."""
    manifest |= {"task": {"repeats": False}, "positions": False, "arguments": {}}
    manifest["untrained"] = len(tables["interactions"])  # Any of them may have been.
    tables["inherited"] = tables["interactions"].slice(0, 0)
    tables["item-attributes"] = tables["user-attributes"] = of_attributes(None, None)
    for custom in customs(manifest["model"]):
        # Of all models, only those that read sequences had this buffer.
        custom["ordered"] = "model/" + f"{custom['path']}.cosine".lstrip(".") in tensors

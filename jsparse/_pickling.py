"""What pickles of arrays, patterns and graphs call. They name it, so it must not move."""

import importlib
import sys
from typing import Any

import numpy as np

VERSION = 1
_MODULES = {
    "CooPattern": "_patterns.coo",
    "CsrPattern": "_patterns.csr",
    "CooArray": "_arrays",
    "CsrArray": "_arrays",
    "Graph": "graph",
}


def restore(version: int, name: str, *fields: Any) -> Any:
    if version != VERSION:
        raise ValueError(
            f"this pickle of a {name} has version {version}, and this jsparse reads {VERSION}"
        )
    kind = getattr(importlib.import_module(f"jsparse.{_MODULES[name]}"), name)
    if name == "Graph":
        return kind._unflatten(*fields)
    if name.endswith("Pattern"):
        *content, frozen = fields
        return kind(*content).freeze() if frozen else kind(*content)
    shape, index_dtype, pattern, data = fields
    return kind._unflatten((shape, np.dtype(index_dtype)), (pattern, data))


def keep_old_modules_importable() -> None:
    """Version 1 pickles of configs, reports and errors name modules that have since moved."""
    gpu = ("", ".attention", ".convolution", ".mosaic", ".sddmm", ".softmax", ".spmm")
    moved = {f"kernels.gpu{part}": "tuning" for part in gpu}
    moved |= {"_errors": "_core.errors", "primitives.tuned": "_core.tuning_cache"}
    for old, new in moved.items():
        sys.modules[f"jsparse.{old}"] = importlib.import_module(f"jsparse.{new}")

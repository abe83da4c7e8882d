"""What pickles of arrays and patterns call. Pickles name this function, so it must not move."""

import importlib
from typing import Any

import numpy as np

VERSION = 1
_MODULES = {
    "CooPattern": "_patterns.coo",
    "CsrPattern": "_patterns.csr",
    "CooArray": "_arrays",
    "CsrArray": "_arrays",
}


def restore(version: int, name: str, *fields: Any) -> Any:
    if version != VERSION:
        raise ValueError(
            f"this pickle of a {name} has version {version}, and this jsparse reads {VERSION}"
        )
    kind = getattr(importlib.import_module(f"jsparse.{_MODULES[name]}"), name)
    if name.endswith("Pattern"):
        *content, frozen = fields
        return kind(*content).freeze() if frozen else kind(*content)
    shape, index_dtype, pattern, data = fields
    return kind._unflatten((shape, np.dtype(index_dtype)), (pattern, data))

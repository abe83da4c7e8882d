"""Lets `jax.export` serialise functions that take or return sparse arrays and graphs.

The bytes are versioned, since users keep them.
"""

import io
import json
from typing import Any

import jax
import numpy as np

from jsparse._arrays import CooArray, CsrArray
from jsparse._patterns.base import Pattern
from jsparse._patterns.coo import CooPattern
from jsparse._patterns.csr import CsrPattern


def _register_array(kind: type) -> None:
    def serialize(static: Any) -> bytes:
        return json.dumps({"shape": static[0], "index_dtype": str(static[1])}).encode()

    def deserialize(data: bytes) -> Any:
        fields = json.loads(data)
        return tuple(fields["shape"]), np.dtype(fields["index_dtype"])

    _register(kind, serialize, deserialize)


def _register_pattern(kind: type[Pattern]) -> None:
    def serialize(structure: Any) -> bytes:
        frozen = isinstance(structure, Pattern)
        arrays = (structure.shape, structure.status, *structure.buffers) if frozen else (structure,)
        np.savez_compressed(file := io.BytesIO(), *arrays)
        return file.getvalue()

    def deserialize(data: bytes) -> Any:
        with np.load(io.BytesIO(data)) as file:
            sizes, *rest = (file[f"arr_{i}"] for i in range(len(file)))
        extents = tuple(sizes.tolist())
        return kind(tuple(rest[1:]), rest[0], extents).freeze() if rest else extents

    _register(kind, serialize, deserialize)


def _register(kind: type, serialize: Any, deserialize: Any) -> None:
    jax.export.register_pytree_node_serialization(
        kind,
        serialized_name=f"jsparse.{kind.__name__}.v1",
        serialize_auxdata=serialize,
        deserialize_auxdata=deserialize,
    )


def _with_tuples(item: Any) -> Any:
    return tuple(map(_with_tuples, item)) if isinstance(item, list) else item


def register_sized(*kinds: type) -> None:
    """Register pytrees whose static parts are sizes: ints, None, and tuples of these."""
    for kind in kinds:
        _register(
            kind,
            lambda sizes: json.dumps(sizes).encode(),
            lambda data: _with_tuples(json.loads(data)),
        )


def register_serialization() -> None:
    _register_array(CooArray)
    _register_array(CsrArray)
    _register_pattern(CooPattern)
    _register_pattern(CsrPattern)

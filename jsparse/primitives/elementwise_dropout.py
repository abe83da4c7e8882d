"""The primitive for dropout. It is its own transpose, so a gradient draws the mask again."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, ShapeDtypeStruct, lax

from jsparse._core.dtypes import accumulator
from jsparse._core.infer_meta import infer_meta, require, require_indices
from jsparse._core.kernel_choice import Kernel
from jsparse._core.primitive import SparsePrimitive
from jsparse._core.status import mask_padding
from jsparse.kernels.cpu import dropout as native
from jsparse.kernels.dropout_draws import is_kept
from jsparse.primitives.elementwise import unary_infer_meta


@infer_meta
def dropout_infer_meta(op: str, status: Any, draws: Any, x: Any, factor: Any) -> ShapeDtypeStruct:
    require_indices(op, "draws", draws)
    require(draws.shape == (3,), op, f"draws must have shape (3,), got {draws.shape}")
    return unary_infer_meta(op, status, x, factor)


def _dropout_xla(status: Array | None, draws: Array, x: Array, factor: Array) -> Array:
    start, salt, threshold = draws
    places = lax.iota(np.int32, math.prod(x.shape)).reshape(x.shape)
    kept = jnp.where(is_kept(start, salt, places, threshold), x.astype(accumulator(x.dtype)), 0)
    return mask_padding(status, (kept * factor).astype(x.dtype))


def _dropout_native(status: Array | None, draws: Array, x: Array, factor: Array) -> Array:
    return native.dropout(status, draws, x.astype(factor.dtype), factor).astype(x.dtype)


def _is_real(status: Any, draws: Any, x: Any, factor: Any) -> bool:
    return x.dtype.kind != "c"


dropout = SparsePrimitive(
    "dropout", [Kernel.xla(_dropout_xla), Kernel.native(_dropout_native, suits=_is_real)]
)

"""What every kernel in Pallas's Triton dialect shares: launching, and masked memory access.

Two rules keep kernels right on a GPU, where the interpreter would forgive: every access is
masked to its buffer, and every output element has one writer.
"""

import importlib
import math
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jsparse._core._compat import triton_dialect
from jsparse._core.dtypes import accumulator
from jsparse._core.errors import UnsupportedError
from jsparse._core.settings import current_settings
from jsparse.kernels.config import TritonConfig
from jsparse.kernels.grids import (
    MOST_ALONG_X,
    checked_under_vmap,
    least_compute_capability,
    require_at_most,
)


def pallas() -> ModuleType:
    """Pallas itself, which is imported on first use."""
    triton_dialect()
    return importlib.import_module("jax.experimental.pallas")


def power_of_two(n: int) -> int:
    """The least power of two that is at least `n`: Triton's tiles have no other sizes."""
    return 1 << max(n - 1, 0).bit_length()


def lanes(size: int) -> Array:
    return jnp.arange(size, dtype=jnp.int32)


def rounds_to_tf32(dtype: Any) -> bool:
    """Whether `dot` does so on a GPU, in the call whose kernel is being traced."""
    return dtype == jnp.float32 and current_settings().allows_tf32


def dot(a: Array, b: Array) -> Array:
    """A matrix product, summed in at least float32. The call's settings may allow it TF32."""
    may_round = a.dtype.itemsize < 4 or rounds_to_tf32(a.dtype)
    precision = "default" if may_round else "highest"
    return jnp.dot(a, b, precision=precision, preferred_element_type=accumulator(a.dtype))


def dot_depth(inner: int, dtype: Any) -> int:
    """How many additions `dot` makes in sequence. The matrix units add 16 half-precision terms."""
    return inner if dtype.itemsize >= 4 else inner // 16


def tile(axis: int, size: int) -> Array:
    """The `size` consecutive positions that this program owns along a grid axis."""
    return pallas().program_id(axis) * size + lanes(size)


def load(ref: Any, index: tuple[Array, ...], mask: Array, other: float = 0) -> Array:
    """`ref[index]` where `mask` is set, and `other` elsewhere."""
    shape = jnp.broadcast_shapes(*(jnp.shape(part) for part in index))
    fill = jnp.full(shape, other, ref.dtype)
    return triton_dialect().load(ref.at[index], mask=jnp.broadcast_to(mask, shape), other=fill)


def store(ref: Any, index: tuple[Array, ...], value: Array, mask: Array) -> None:
    """`ref[index] = value` where `mask` is set. No other lane may share a live lane's index."""
    triton_dialect().store(
        ref.at[index], value.astype(ref.dtype), mask=jnp.broadcast_to(mask, value.shape)
    )


def row_bounds(offsets_ref: Any, row: Array, capacity: int) -> tuple[Array, Array]:
    """Where each row's entries begin and end: within the buffers, whatever the offsets hold."""
    exists = row < offsets_ref.shape[0] - 1
    begin = jnp.clip(load(offsets_ref, (row,), exists), 0, capacity)
    return begin, jnp.clip(load(offsets_ref, (row + 1,), exists), begin, capacity)


def _on_one_device(result: jax.ShapeDtypeStruct) -> jax.ShapeDtypeStruct:
    """Inside `shard_map`, Pallas wants to be told that nothing varies."""
    unvarying = jax.sharding.ManualAxisType()
    return jax.ShapeDtypeStruct(result.shape, result.dtype, manual_axis_type=unvarying)


def launch(
    kernel: Callable[..., None],
    operands: Sequence[Any],
    result: Any,
    *,
    name: str,
    grid: tuple[int, ...],
    config: TritonConfig,
    interpret: bool,
) -> Any:
    """Run `kernel` over `grid` on whole, unblocked operands."""
    triton_dialect()

    # Pallas folds an axis that is too long for CUDA's y or z into x, which must stay below its
    # limit, and it addresses large buffers with 64 bits.
    def check(batch: int, _: Any) -> None:
        require_at_most(batch * math.prod(grid), MOST_ALONG_X - 1, "programs")

    operands = checked_under_vmap(operands, check)
    if not interpret and (capability := least_compute_capability()) < 8.0:
        raise UnsupportedError(f"Triton needs compute capability 8.0, this GPU has {capability}")
    return pallas().pallas_call(
        kernel,
        out_shape=jax.tree.map(_on_one_device, result),
        grid=grid,
        name=f"jsparse_{name}",
        compiler_params=triton_dialect().CompilerParams(
            num_warps=config.warps, num_stages=config.stages
        ),
        interpret=interpret,
    )(*operands)

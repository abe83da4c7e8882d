"""SpMM and SDDMM in Mosaic GPU, for Hopper.

Hopper gathers one row at a time, so a warpgroup walks its entries in a loop, with a lane for each
of 128 columns. Other widths are padded to a multiple of that. Long rows are not split.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jsparse._core._compat import mosaic_dialect
from jsparse._core.dtypes import require_real_float
from jsparse._core.errors import UnsupportedError
from jsparse._core.loops import Loop, ceil_div, loop
from jsparse.kernels.config import Config, powers_of_two
from jsparse.kernels.grids import (
    MOST_ALONG_Y_OR_Z,
    checked_under_vmap,
    least_compute_capability,
    require_at_most,
)

_LANES = 128


@dataclasses.dataclass(frozen=True)
class MosaicConfig(Config):
    """The config of the Mosaic GPU kernels for SpMM and SDDMM.

    Attributes:
      items: The number of rows (in SpMM) or entries (in SDDMM) that each warpgroup computes.
    """

    items: int = powers_of_two(1, 256)


def _padded(dense: Array) -> Array:
    return jnp.pad(dense, ((0, 0), (0, -dense.shape[1] % _LANES)))


def _row(ref: Any, row: Array, tile: Any) -> Array:
    """A tile of a row, in float32. A row that is out of range reads another."""
    columns = jax.ds(tile * _LANES, _LANES)
    return ref[jnp.clip(row, 0, ref.shape[0] - 1), columns].astype(jnp.float32)


def _for_own_items(count: int, config: MosaicConfig, body: Callable[[Array], None]) -> None:
    first = lax.axis_index("items") * config.items
    loop(jnp.minimum(count - first, config.items), lambda i, _: body(first + i), None)


def _spmm_kernel(*refs: Any, config: MosaicConfig) -> None:
    offsets_ref, cols_ref, values_ref, dense_ref, out_ref = refs
    tile, capacity = lax.axis_index("tiles"), cols_ref.shape[0]

    def sum_row(row: Array) -> None:
        begin, end = (jnp.clip(offsets_ref[row + i], 0, capacity) for i in range(2))

        def add(i: Array, total: Array) -> Array:
            return total + values_ref[begin + i] * _row(dense_ref, cols_ref[begin + i], tile)

        entries = Loop(end - begin, min(capacity, dense_ref.shape[0]), out_ref.dtype)
        total = entries.sum(add, jnp.zeros(_LANES, jnp.float32))
        out_ref[row, jax.ds(tile * _LANES, _LANES)] = total.astype(out_ref.dtype)

    _for_own_items(out_ref.shape[0], config, sum_row)


def _sddmm_kernel(*refs: Any, config: MosaicConfig) -> None:
    rows_ref, cols_ref, left_ref, right_ref, out_ref = refs
    tiles = left_ref.shape[1] // _LANES

    def sample(entry: Array) -> None:
        row, col = rows_ref[entry], cols_ref[entry]

        def add(tile: Array, total: Array) -> Array:
            return total + _row(left_ref, row, tile) * _row(right_ref, col, tile)

        total = Loop(tiles, tiles, left_ref.dtype).sum(add, jnp.zeros(_LANES, jnp.float32))
        out_ref[entry] = jnp.sum(total)

    _for_own_items(out_ref.shape[0], config, sample)


def _launch(
    kernel: Any,
    operands: Any,
    result: jax.ShapeDtypeStruct,
    tiles: int,
    config: MosaicConfig,
    interpret: bool,
) -> Array:
    require_real_float(dtype := operands[-1].dtype)
    if dtype == jnp.float64 or any(operand.size == 0 for operand in operands):
        raise UnsupportedError("it takes neither float64 nor empty operands")

    # Mosaic reverses the grid: the items lie on CUDA's x, the tiles on y, and all batches on z.
    def check(batch: int, operands: Any) -> None:
        require_at_most(tiles, MOST_ALONG_Y_OR_Z, "tiles of columns")
        require_at_most(batch, MOST_ALONG_Y_OR_Z, "calls under vmap")
        for size in (batch * result.size, *(operand.size for operand in operands)):
            require_at_most(size, 2**31 - 1, "numbers in a buffer")

    operands = checked_under_vmap(operands, check)
    dialect = mosaic_dialect(interpret)
    if not interpret and (capability := least_compute_capability()) < 9.0:
        raise UnsupportedError(f"it needs compute capability 9.0, and this GPU has {capability}")
    return dialect.kernel(
        functools.partial(kernel, config=config),
        out_type=result,
        grid=(tiles, ceil_div(result.shape[0], config.items)),
        grid_names=("tiles", "items"),
        compiler_params=dialect.CompilerParams(
            lowering_semantics=dialect.LoweringSemantics.Warpgroup
        ),
        interpret=dialect.InterpretGPUParams(detect_races=True) if interpret else None,
    )(*operands)


def spmm(
    offsets: Array,
    cols: Array,
    values: Array,
    dense: Array,
    *,
    config: MosaicConfig,
    interpret: bool,
) -> Array:
    """Compressed rows times `dense`."""
    wide, n_rows = _padded(dense), offsets.shape[0] - 1
    if n_rows == 0:
        return jnp.zeros((0, dense.shape[1]), dense.dtype)
    result = jax.ShapeDtypeStruct((n_rows, wide.shape[1]), dense.dtype)
    operands = offsets, cols, values.astype(jnp.float32), wide
    return _launch(_spmm_kernel, operands, result, wide.shape[1] // _LANES, config, interpret)[
        :, : dense.shape[1]
    ]


def sddmm(
    rows: Array, cols: Array, left: Array, right: Array, *, config: MosaicConfig, interpret: bool
) -> Array:
    """The dot product of `left[rows[k]]` and `right[cols[k]]` for each k. Padding holds junk."""
    operands = (rows, cols, _padded(left), _padded(right))
    result = jax.ShapeDtypeStruct(cols.shape, jnp.float32)
    return _launch(_sddmm_kernel, operands, result, 1, config, interpret).astype(left.dtype)

"""SDDMM in Triton. A program owns a run of entries, so the lengths of rows do not matter."""

import dataclasses
import functools
from typing import Any

import jax.numpy as jnp
from jax import Array, ShapeDtypeStruct

from jsparse._core.dtypes import accumulator, require_real_float
from jsparse._core.loops import Loop, ceil_div
from jsparse.kernels.config import TritonConfig, powers_of_two
from jsparse.kernels.triton import dialect as triton
from jsparse.kernels.triton.dialect import lanes, tile


@dataclasses.dataclass(frozen=True)
class SddmmConfig(TritonConfig):
    """The config of the Triton kernel for SDDMM.

    Attributes:
      entries: The number of entries that each program computes.
      columns: How many columns of the dense operands are gathered at each step.
    """

    entries: int = powers_of_two(1, 1024)
    columns: int = powers_of_two(1, 256)

    @classmethod
    def default(cls, width: int) -> "SddmmConfig":
        columns = min(triton.power_of_two(width), 64)
        return cls(entries=min(2048 // columns, 256), columns=columns)


def _kernel(*refs: Any, config: SddmmConfig) -> None:
    rows_ref, cols_ref, left_ref, right_ref, out_ref = refs
    (n_rows, width), n_cols = left_ref.shape, right_ref.shape[0]
    dtype = accumulator(out_ref.dtype)
    entry = tile(0, config.entries)
    stored = entry < out_ref.shape[0]
    row = triton.load(rows_ref, (entry,), stored, -1)[:, None]
    col = triton.load(cols_ref, (entry,), stored, -1)[:, None]
    live = (row >= 0) & (row < n_rows) & (col >= 0) & (col < n_cols)

    def add(i: Array, total: Array) -> Array:
        column = i * config.columns + lanes(config.columns)[None, :]
        mask = live & (column < width)
        left = triton.load(left_ref, (row, column), mask).astype(dtype)
        return total + left * triton.load(right_ref, (col, column), mask).astype(dtype)

    steps = ceil_div(width, config.columns)
    zeros = jnp.zeros((config.entries, config.columns), dtype)
    total = Loop(steps, steps, out_ref.dtype).sum(add, zeros)
    triton.store(out_ref, (entry,), jnp.sum(total, axis=1), stored)


def sddmm(
    rows: Array, cols: Array, left: Array, right: Array, *, interpret: bool, config: SddmmConfig
) -> Array:
    """The dot product of `left[rows[k]]` and `right[cols[k]]` for each k."""
    require_real_float(left.dtype)
    if 0 in (cols.size, left.size, right.size):
        return jnp.zeros(cols.shape, left.dtype)
    return triton.launch(
        functools.partial(_kernel, config=config),
        (rows, cols, left, right),
        ShapeDtypeStruct(cols.shape, left.dtype),
        name="sddmm",
        grid=(ceil_div(cols.shape[0], config.entries),),
        config=config,
        interpret=interpret,
    )

"""Bindings of the pooling kernels. Half precision is widened on the way in.

A table has a row for each tap, and a column for each row of the result. Where `status` holds an
error, the whole result is NaN.
"""

from collections.abc import Sequence

import numpy as np
from jax import Array, ShapeDtypeStruct

from jsparse._core.dtypes import accumulator, require_real_float
from jsparse.kernels.cpu.calls import call, status_or_valid


def _run(
    kernel: str,
    indices: Sequence[Array],
    status: Array | None,
    x: Array,
    n_rows: int,
    attributes: Sequence[int] = (),
    with_winners: bool = False,
) -> list[Array]:
    require_real_float(x.dtype)
    shape, wide = (n_rows, x.shape[1]), accumulator(x.dtype)
    results = [ShapeDtypeStruct(shape, wide), ShapeDtypeStruct(shape, np.int16)]
    operands = [*indices, x.astype(wide), status_or_valid(status)]
    out, *winners = call(kernel, operands, results[: 1 + with_winners], attributes)
    return [out.astype(x.dtype), *winners]


def max_pool(sources: Array, status: Array | None, x: Array, *, with_winners: bool) -> list[Array]:
    """Each window's maximum, and if asked, the tap that it lies under."""
    return _run("max_pool", [sources], status, x, sources.shape[1], (), with_winners)


def sum_winners(
    table: Array, status: Array | None, winners: Array, x: Array, *, to_inputs: bool
) -> Array:
    """The sum of the terms whose tap won. With `to_inputs`, the table is the reversed one."""
    return _run("sum_winners", [table, winners], status, x, table.shape[1], [to_inputs])[0]


def avg_pool(table: Array, status: Array | None, x: Array, *, divisor: int | None) -> Array:
    """Each row's sum over `divisor`, or else over the number of its terms."""
    return _run("avg_pool", [table], status, x, table.shape[1], [divisor or 0])[0]


def avg_pool_grad(sources: Array, targets: Array, status: Array | None, g: Array) -> Array:
    """The transpose of `avg_pool` without a divisor."""
    return _run("avg_pool_grad", [sources, targets], status, g, targets.shape[1])[0]

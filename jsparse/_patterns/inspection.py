"""What a frozen pattern works out once for its products on a CPU."""

import dataclasses
from typing import Any

import jax
import numpy as np

from jsparse._core import native_library
from jsparse._core.host import to_device
from jsparse._core.settings import current_settings, expects_gpu_kernels
from jsparse._patterns.base import Pattern
from jsparse._patterns.convert import as_rows, bare_rows, require_one_matrix
from jsparse._patterns.index_op import index_op
from jsparse.kernels.cpu import schedules
from jsparse.primitives.indexing_rows import Rows

_STRIPE, _MOST_STRIPES = 1 << 16, 64  # The entries in one, and few enough to sum in float32.


def rows_for_products(op: str, pattern: Pattern, dtype: Any, blocks: tuple[int, ...] = ()) -> Rows:
    """`as_rows`, with schedules in place of the transpose if native kernels will follow them."""
    if pattern.frozen and dtype in schedules.DTYPES and _expects_native_kernels():
        require_one_matrix(op, pattern, blocks)
        if (rows := _inspected(pattern, blocks=blocks)) is not None:
            return dataclasses.replace(rows, status=pattern.padding_status)
    return as_rows(op, pattern, blocks)


def _expects_native_kernels() -> bool:
    is_cpu = jax.default_backend() == "cpu" and not expects_gpu_kernels()
    return is_cpu and current_settings().backend != "xla" and native_library.is_available()


def _stripes_for(rows: Rows) -> int:
    """Into how many stripes of rows to cut a transposed product.

    A long column reads each value from a cache line of its own. The values of a stripe stay in the
    cache from one column to the next, which pays if its columns are still fairly long.
    """
    stripes = min(rows.capacity // _STRIPE, rows.capacity // (32 * rows.n_cols + 1), _MOST_STRIPES)
    return stripes if stripes >= 4 and rows.capacity >= 8 * _STRIPE else 1


@index_op(jit=False)
def _inspected(pattern: Pattern, *, blocks: tuple[int, ...]) -> Rows | None:
    rows = bare_rows(pattern, blocks=blocks)
    offsets, cols, n_cols = np.asarray(rows.offsets), np.asarray(rows.cols), rows.n_cols
    stripes, apart = _stripes_for(rows), cols
    if stripes > 1:  # Each stripe gets columns of its own, and the kernel adds them up.
        apart = np.concatenate(
            [x + i * n_cols for i, x in enumerate(np.array_split(cols, stripes))]
        )
    if (mirror := schedules.inspect(offsets, apart, stripes * n_cols, transposed=True)) is None:
        return None
    both = to_device((schedules.inspect(offsets, cols, n_cols, transposed=False), mirror))
    return Rows(rows.offsets, rows.cols, None, n_cols, schedules=both)

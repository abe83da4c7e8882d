"""What a frozen pattern works out once for its products on a CPU."""

import dataclasses
import functools
from typing import Any

import jax

from jsparse._core import native_library
from jsparse._core.host import to_device
from jsparse._core.settings import current_settings, expects_gpu_kernels
from jsparse._patterns.base import Pattern
from jsparse._patterns.convert import as_rows, bare_rows, require_one_matrix
from jsparse._patterns.index_op import index_op
from jsparse.kernels.cpu import schedules
from jsparse.primitives.indexing_rows import Rows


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


@index_op(jit=False)
def _inspected(pattern: Pattern, *, blocks: tuple[int, ...]) -> Rows | None:
    rows = bare_rows(pattern, blocks=blocks)
    inspect = functools.partial(schedules.inspect, rows.offsets, rows.cols, rows.n_cols)
    if (mirror := inspect(transposed=True)) is None:
        return None
    both = to_device((inspect(transposed=False), mirror))
    return Rows(rows.offsets, rows.cols, None, rows.n_cols, schedules=both)

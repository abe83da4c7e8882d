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


def rows_for_products(op: str, pattern: Pattern, dtype: Any, blocks: tuple[int, ...] = ()) -> Rows:
    """`as_rows`, with schedules in place of the transpose if native kernels will follow them."""
    if not (pattern.frozen and dtype in schedules.DTYPES and _expects_native_kernels()):
        return as_rows(op, pattern, blocks)
    require_one_matrix(op, pattern, blocks)
    return dataclasses.replace(_inspected(pattern, blocks=blocks), status=pattern.padding_status)


def _expects_native_kernels() -> bool:
    is_cpu = jax.default_backend() == "cpu" and not expects_gpu_kernels()
    return is_cpu and current_settings().backend != "xla" and native_library.is_available()


@index_op(jit=False)
def _inspected(pattern: Pattern, *, blocks: tuple[int, ...]) -> Rows:
    rows = bare_rows(pattern, blocks=blocks)
    buffers = np.asarray(rows.offsets), np.asarray(rows.cols)
    both = [schedules.inspect(*buffers, rows.n_cols, transposed=flag) for flag in (False, True)]
    return Rows(rows.offsets, rows.cols, None, rows.n_cols, schedules=to_device(tuple(both)))

"""Bindings of the kernels that put matrices together."""

from collections.abc import Sequence

from jax import Array, ShapeDtypeStruct

from jsparse._core.errors import UnsupportedError
from jsparse._core.infer_meta import int32s
from jsparse.kernels.cpu.calls import call


def join_runs(
    runs: Sequence[Array], parts: Sequence[Array], fill: Array, *, shifts: Sequence[int], size: int
) -> Array:
    if fill.dtype.itemsize > 8:
        raise UnsupportedError(f"it takes items of up to 8 bytes, not {fill.dtype}")
    result = ShapeDtypeStruct((size, *parts[0].shape[1:]), fill.dtype)
    return call("join_runs", [*runs, *parts, fill], [result], shifts)[0]


def kron_rows(*buffers: Array, n_cols: tuple[int, int], size: int) -> tuple[Array, ...]:
    n_rows = (buffers[0].shape[0] - 1) * (buffers[2].shape[0] - 1)
    return tuple(call("kron_rows", buffers, [int32s(n_rows + 1), *[int32s(size)] * 3], n_cols))

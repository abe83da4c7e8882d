"""Bindings of batch norm's passes. Half precision is widened on the way in."""

from typing import Any

import jax.numpy as jnp
from jax import Array, ShapeDtypeStruct

from jsparse._core.dtypes import accumulator, require_real_float
from jsparse._core.status import NO_ERROR
from jsparse.kernels.cpu.calls import call


def _run(
    kernel: str, status: Array | None, operands: Any, shapes: Any, rectifies: bool = False
) -> Any:
    x = operands[0]
    require_real_float(x.dtype)
    wide = accumulator(x.dtype)
    status = jnp.array([x.shape[0], NO_ERROR], jnp.int32) if status is None else status
    buffers = [*(operand.astype(wide) for operand in operands), status]
    return call(kernel, buffers, [ShapeDtypeStruct(s, wide) for s in shapes], [rectifies])


def channel_moments(status: Array | None, x: Array) -> tuple[Array, ...]:
    return tuple(_run("channel_moments", status, [x], [(1, x.shape[1])] * 2))


def batch_norm(status: Array | None, x: Array, *rows: Array, rectifies: bool) -> Array:
    return _run("batch_norm", status, (x, *rows), [x.shape], rectifies)[0].astype(x.dtype)


def batch_norm_sums(status: Array | None, x: Array, *others: Array, rectifies: bool) -> Any:
    return tuple(_run("batch_norm_sums", status, (x, *others), [(1, x.shape[1])] * 2, rectifies))


def batch_norm_input_grad(status: Array | None, x: Array, *others: Array, rectifies: bool) -> Array:
    return _run("batch_norm_grad", status, (x, *others), [x.shape], rectifies)[0].astype(x.dtype)

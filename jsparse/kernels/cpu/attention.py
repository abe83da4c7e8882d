"""Bindings of fused attention. `inputs` is query, key, value, and a bias or None."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
from jax import Array, ShapeDtypeStruct

from jsparse._core.dtypes import accumulator, require_real_float
from jsparse.kernels.cpu.calls import call, status_or_valid
from jsparse.kernels.cpu.configs import NativeRowsConfig
from jsparse.kernels.dropout_draws import Dropout


def _run(
    kernel: str,
    pattern: Any,
    status: Any,
    visible: Any,
    dropout: Dropout | None,
    inputs: Any,
    scale: float,
    extra: Any,
    shapes: Any,
    config: NativeRowsConfig,
) -> list[Array]:
    *dense, bias = inputs
    require_real_float(dense[0].dtype)
    wide = accumulator(dense[0].dtype)
    bias = jnp.zeros((0, 0)) if bias is None else bias
    visible = jnp.zeros((0, 0), bool) if visible is None else visible
    floats = [jnp.asarray(x, wide) for x in (*dense, bias, scale, *extra)]
    results = [ShapeDtypeStruct(shape, wide) for shape in shapes]
    operands = [*pattern, visible, *floats, *(dropout or ()), status_or_valid(status)]
    return call(kernel, operands, results, [config.entries])


def attention(
    pattern: Sequence[Array],
    status: Array | None,
    visible: Array | None,
    dropout: Dropout | None,
    inputs: Sequence[Any],
    scale: float,
    config: NativeRowsConfig,
) -> tuple[Array, Array]:
    """The result, and each row's largest score and sum of exponentials."""
    query, _, value, _ = inputs
    shapes = [(*query.shape[:2], width) for width in (value.shape[2], 2)]
    out, statistics = _run(
        "attention", pattern, status, visible, dropout, inputs, scale, (), shapes, config=config
    )
    return out.astype(query.dtype), statistics


def attention_grad(
    pattern: Sequence[Array],
    status: Array | None,
    visible: Array | None,
    dropout: Dropout | None,
    inputs: Sequence[Any],
    scale: float,
    g: Array,
    config: NativeRowsConfig,
) -> list[Array]:
    """The query's gradient, the kept weights, and the scores' gradient."""
    entries = g.shape[0], pattern[1].shape[0]
    shapes = inputs[0].shape, entries, entries
    return _run(
        "attention_grad",
        pattern,
        status,
        visible,
        dropout,
        inputs,
        scale,
        [g],
        shapes,
        config=config,
    )

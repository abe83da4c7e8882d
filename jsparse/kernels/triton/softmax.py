"""Softmax over compressed rows in Triton, and its Jacobian.

A program owns some rows and columns. It walks their entries twice: to reduce, and to write.
Padding is left unwritten.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array, ShapeDtypeStruct

from jsparse._core.dtypes import accumulator, require_real_float
from jsparse._core.loops import Loop, Step, ceil_div, loop
from jsparse.kernels.config import TritonConfig, powers_of_two
from jsparse.kernels.triton import dialect as triton
from jsparse.kernels.triton.dialect import lanes, tile


@dataclasses.dataclass(frozen=True)
class SoftmaxConfig(TritonConfig):
    """The config of the Triton kernels for softmax.

    Attributes:
      rows: The number of rows that each program computes.
      entries: How many entries of each row are read at each step.
      columns: How many channels of a hybrid array each program computes.
    """

    rows: int = powers_of_two(1, 256)
    entries: int = powers_of_two(4, 2048)
    columns: int = powers_of_two(1, 64)

    @classmethod
    def default(cls, n_rows: int, capacity: int, width: int) -> "SoftmaxConfig":
        columns = min(triton.power_of_two(width), 32)
        entries = min(max(2 * triton.power_of_two(capacity // max(n_rows, 1)), 16), 1024 // columns)
        return cls(rows=max(512 // (entries * columns), 1), entries=entries, columns=columns)


class _Walk:
    """The entries of a program's rows, a tile at a time."""

    def __init__(self, offsets_ref: Any, out_ref: Any, config: SoftmaxConfig) -> None:
        self._out_ref, self._entries = out_ref, config.entries
        self._column = tile(1, config.columns)[None, None, :]
        begin, end = triton.row_bounds(offsets_ref, tile(0, config.rows), out_ref.shape[0])
        self._begin, self._length = begin[:, None, None], (end - begin)[:, None, None]
        steps = ceil_div(jnp.max(end - begin), config.entries)
        self.loop = Loop(steps, ceil_div(out_ref.shape[0], config.entries), out_ref.dtype)
        self.zeros = jnp.zeros((config.rows, 1, config.columns), accumulator(out_ref.dtype))

    def _tile(self, step: Array) -> tuple[tuple[Array, Array], Array]:
        capacity, width = self._out_ref.shape
        nth = step * self._entries + lanes(self._entries)[None, :, None]
        entry = jnp.where(nth < self._length, self._begin + nth, capacity)
        return (entry, self._column), (entry < capacity) & (self._column < width)

    def reading(self, refs: Any, other: float, combine: Callable[..., Any]) -> Step:
        def step(i: Array, state: Any) -> Any:
            tiles = [triton.load(ref, *self._tile(i), other) for ref in refs]
            return combine(state, *(x.astype(self.zeros.dtype) for x in tiles))

        return step

    def write(self, refs: Any, compute: Callable[..., Array]) -> None:
        def step(i: Array, _: None) -> None:
            index, live = self._tile(i)
            tiles = [triton.load(ref, index, live).astype(self.zeros.dtype) for ref in refs]
            triton.store(self._out_ref, index, compute(*tiles), live)

        loop(self.loop.steps, step, None)


def _softmax_kernel(offsets_ref: Any, x_ref: Any, out_ref: Any, *, config: SoftmaxConfig) -> None:
    def running(state: Any, x: Array) -> Any:
        peak = jnp.maximum(state[0], jnp.max(x, axis=1, keepdims=True))
        weights = jnp.sum(jnp.exp(x - peak), axis=1, keepdims=True)
        return peak, state[1] * jnp.exp(state[0] - peak) + weights

    walk = _Walk(offsets_ref, out_ref, config)
    lowest = walk.zeros + jnp.finfo(walk.zeros.dtype).min
    peak, total = walk.loop.softmax(walk.reading([x_ref], -jnp.inf, running), lowest, walk.zeros)
    total = jnp.where(total == 0, jnp.ones_like(total), total)  # A row of nothing but -inf.
    walk.write([x_ref], lambda x: jnp.exp(x - peak) / total)


def _grad_kernel(offsets_ref: Any, *refs: Any, config: SoftmaxConfig) -> None:
    *inputs, out_ref = refs
    walk = _Walk(offsets_ref, out_ref, config)
    add = walk.reading(inputs, 0, lambda dot, y, g: dot + jnp.sum(y * g, 1, keepdims=True))
    dot = walk.loop.sum(add, walk.zeros)
    walk.write(inputs, lambda y, g: y * (g - dot))


def _launch(
    kernel: Any, name: str, offsets: Array, *values: Array, interpret: bool, config: SoftmaxConfig
) -> Array:
    (capacity, width), dtype, n_rows = values[0].shape, values[0].dtype, offsets.shape[0] - 1
    require_real_float(dtype)
    if 0 in (n_rows, capacity, width):
        return jnp.zeros_like(values[0])
    return triton.launch(
        functools.partial(kernel, config=config),
        (offsets, *values),
        ShapeDtypeStruct((capacity, width), dtype),
        name=name,
        grid=(ceil_div(n_rows, config.rows), ceil_div(width, config.columns)),
        config=config,
        interpret=interpret,
    )


softmax = functools.partial(_launch, _softmax_kernel, "softmax")
softmax_grad = functools.partial(_launch, _grad_kernel, "softmax_grad")

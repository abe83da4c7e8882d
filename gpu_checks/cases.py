"""Generated inputs that reach every GPU kernel, forward and backward."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jsparse
from benchmarks import matrices
from jsparse.nn import functional

DTYPES = ("float32", "bfloat16")


@dataclasses.dataclass
class Case:
    """`function(sparse, *dense)`, where all arguments are built on first use."""

    name: str
    function: Callable[..., Any]
    build: Callable[[], tuple[Any, ...]]

    def with_gradients(self, *args: Any) -> Any:
        def total(*args: Any) -> Any:
            out = self.function(*args)
            out = out.data if isinstance(out, jsparse.SparseArray) else out
            return jnp.sum(jnp.sin(out.astype(jnp.float32))), out

        floats = [i for i, x in enumerate(args) if jnp.issubdtype(x.dtype, jnp.floating)]
        return jsparse.grad(total, floats, has_aux=True)(*args)


def _random(dtype: str, *shape: int, scale: float = 1) -> Any:
    return jax.device_put(
        (np.random.default_rng(shape).standard_normal(shape, np.float32) * scale).astype(
            jnp.dtype(dtype)
        )
    )


@functools.cache
def _graph(kind: str, scale: float) -> Any:
    return jsparse.from_scipy(matrices.prepared(matrices.GENERATORS[kind](scale)))


@functools.cache
def _scan(scale: float) -> Any:
    return jsparse.voxelize(matrices.lidar_rings(scale), voxel_size=0.05)[0]


def _product(kind: str, scale: float, dtype: str, width: int) -> tuple[Any, ...]:
    a = _graph(kind, scale).astype(dtype)
    return a, _random(dtype, a.shape[1], width, scale=0.1)


def _scores(scale: float, dtype: str, heads: int) -> tuple[Any, ...]:
    a = _graph("power_law", scale).to_sparse_coo()
    return (a.with_values(_random(dtype, a.capacity, heads)),)


def _cloud(scale: float, dtype: str, channels: int, group_width: int) -> tuple[Any, ...]:
    x = _scan(scale)
    weight = _random(dtype, 3, 3, 3, group_width, channels, scale=0.1)
    return x.with_values(_random(dtype, x.capacity, channels)), weight


def _convolve(x: Any, weight: Any) -> Any:
    return functional.subm_conv3d(x, weight, groups=x.shape[-1] // weight.shape[-2])


def _sequence(pattern: str, scale: float, dtype: str, width: int) -> tuple[Any, ...]:
    length = max(int(8192 * min(scale, 1)), 64)
    mask = (
        jsparse.masks.sliding_window(length, 256) if pattern == "window" else _graph(pattern, scale)
    )
    x = _random(dtype, 3, 1, 4, mask.shape[0], width)
    return mask.astype(bool), *x


def _attend(mask: Any, *inputs: Any) -> Any:
    return functional.attention(*inputs, mask)


def cases(scale: float) -> Iterator[Case]:
    """A scale of 1 has about a million entries, or 80,000 voxels."""
    make = functools.partial
    for dtype in DTYPES:
        for kind, width in (
            ("power_law", 1),
            ("power_law", 16),
            ("power_law", 100),
            ("stencil", 64),
            ("pruned", 256),
        ):
            yield Case(
                f"products {kind} {width} {dtype}",
                jsparse.matmul,
                make(_product, kind, scale, dtype, width),
            )
        for heads in (1, 8):
            softmax = make(functional.softmax, axis=1)
            yield Case(f"softmax {heads} {dtype}", softmax, make(_scores, scale, dtype, heads))
        for channels in ((16, 16), (64, 64), (64, 1)):
            name = f"convolution {channels[0]}{' depthwise' * (channels[1] == 1)} {dtype}"
            yield Case(name, _convolve, make(_cloud, scale, dtype, *channels))
        for pattern, width in (("power_law", 32), ("window", 64), ("window", 128)):
            yield Case(
                f"attention {pattern} {width} {dtype}",
                _attend,
                make(_sequence, pattern, scale, dtype, width),
            )

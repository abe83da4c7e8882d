"""Generated inputs that reach every GPU kernel, forward and backward."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jsparse
from benchmarks import matrices
from jsparse.nn import functional

DTYPES = ("float32", "bfloat16")
# For the first word of a case's name, the primitives whose kernels the case is there to reach.
PRIMITIVES_OF = {
    "products": ("matmul", "masked_matmul"),
    "softmax": ("softmax", "softmax_grad"),
    "convolution": ("conv", "conv_weight_grad"),
    "attention": ("attention", "attention_grad"),
    "sums": ("gather", "scatter_add"),
    "messages": ("message_sums", "extreme_messages", "winning_messages"),
    "pooling": ("max_pool3d", "max_pool_grad", "avg_pool3d"),
}
_LARGE = 1_100_000  # Rows. It is past 2**20, and far past what CUDA's y and z axes can number.


@dataclasses.dataclass
class Case:
    """`function(sparse, *dense)`, where all arguments are built on first use."""

    name: str
    function: Callable[..., Any]
    build: Callable[[], tuple[Any, ...]]
    precision: str | None = None  # For `jax.default_matmul_precision`.

    @property
    def primitives(self) -> tuple[str, ...]:
        return PRIMITIVES_OF[self.name.split()[0]]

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


def _large_rows(scale: float) -> int:
    return max(int(_LARGE * min(scale, 1)), 64)


@functools.cache
def _graph(kind: str, scale: float) -> Any:
    if kind == "large":
        rows = _large_rows(scale)
        return jsparse.from_scipy(matrices.prepared(matrices.power_law(rows, 6 * rows)))
    return jsparse.from_scipy(matrices.prepared(matrices.GENERATORS[kind](scale)))


@functools.cache
def _scan(scale: float) -> Any:
    return jsparse.voxelize(matrices.lidar_rings(scale), voxel_size=0.05)[0]


def _terrain(scale: float) -> Any:
    """Rolling ground, with one voxel over each square of a grid."""
    x, y = np.indices((math.isqrt(_large_rows(scale)),) * 2).reshape(2, -1)
    points = np.stack([x, y, 8 * np.sin(x / 20) * np.cos(y / 30)], -1)
    return jsparse.voxelize(points + 0.5, voxel_size=1.0)[0]


def _product(kind: str, scale: float, dtype: str, width: int) -> tuple[Any, ...]:
    a = _graph(kind, scale).astype(dtype)
    return a, _random(dtype, a.shape[1], width, scale=0.1)


def _scores(scale: float, dtype: str, heads: int, kind: str = "power_law") -> tuple[Any, ...]:
    a = _graph(kind, scale).to_sparse_coo()
    return (a.with_values(_random(dtype, a.capacity, heads)),)


def _cloud(
    scale: float, dtype: str, channels: int, group_width: int, sites: Any = _scan
) -> tuple[Any, ...]:
    x = sites(scale)
    weight = _random(dtype, 3, 3, 3, group_width, channels, scale=0.1)
    return x.with_values(_random(dtype, x.capacity, channels)), weight


def _convolve(x: Any, weight: Any) -> Any:
    return functional.subm_conv3d(x, weight, groups=x.shape[-1] // weight.shape[-2])


def _widening(scale: float, dtype: str) -> tuple[Any, ...]:
    return _cloud(scale, dtype, 24, 24)[0], _random(dtype, 3, 3, 3, 24, 40, scale=0.1)


def _downsample(x: Any, weight: Any) -> Any:
    return functional.conv3d(x, weight, stride=2, padding=1, capacity=8 * x.capacity)


def _voxels(scale: float, dtype: str, channels: int, sites: Any = _scan) -> tuple[Any, ...]:
    return _cloud(scale, dtype, channels, 1, sites)[:1]


def _pool(x: Any) -> Any:
    window = {"kernel_size": 3, "stride": 2, "padding": 1}
    table = functional.neighbour_table(x, capacity=4 * x.capacity, **window)
    pools = functional.max_pool3d, functional.avg_pool3d
    return sum(pool(x, table=table, **window).data for pool in pools)


def _sequence(pattern: str, scale: float, dtype: str, width: int) -> tuple[Any, ...]:
    length = max(int(8192 * min(scale, 1)), 64)
    mask = (
        jsparse.masks.sliding_window(length, 256) if pattern == "window" else _graph(pattern, scale)
    )
    x = _random(dtype, 3, 1, 4, mask.shape[0], width)
    return mask.astype(bool), *x


def _long_sequence(pattern: str, scale: float, dtype: str, width: int) -> tuple[Any, ...]:
    rows = _large_rows(scale)
    mask = jsparse.masks.sliding_window(rows, 16) if pattern == "window" else _graph(pattern, scale)
    return mask.astype(bool), *_random(dtype, 3, 1, 1, rows, width)


def _attend(mask: Any, *inputs: Any) -> Any:
    return functional.attention(*inputs, mask)


def _duplicates(rows: int, dtype: str, width: int) -> tuple[Any, ...]:
    """Four terms for each row on average, of which the first row has a tenth."""
    rng = np.random.default_rng(0)
    indices = np.where(rng.random(4 * rows) < 0.1, 0, rng.integers(0, rows, 4 * rows))
    return jnp.asarray(indices[None], jnp.int32), _random(dtype, 4 * rows, width, scale=0.1)


def _merge(indices: Any, values: Any) -> Any:
    return jsparse.sparse_coo_tensor(indices, values, (len(values) // 4, values.shape[1]))


def _sum_columns(x: Any) -> Any:
    return jsparse.sum(x, axis=0)


def _features(kind: str, scale: float, dtype: str, width: int) -> tuple[Any, ...]:
    a = _graph(kind, scale).astype(dtype)
    return a, _random(dtype, a.shape[0], width), _random(dtype, a.capacity, width, scale=0.1)


def _pass_messages(a: Any, x: Any, edge: Any) -> Any:
    graph = jsparse.graph.Graph.from_sparse(a)
    best = graph.propagate("mul", x, edge=a.data, reduce="max")
    return best + graph.propagate("mul", x, edge=edge)


def cases(scale: float, dtypes: Sequence[str] = DTYPES) -> Iterator[Case]:
    """A scale of 1 has about a million entries, or 80,000 voxels."""
    make = functools.partial
    for dtype in dtypes:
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
        rows = max(int(200_000 * scale), 16)
        yield Case(f"sums duplicates 35 {dtype}", _merge, make(_duplicates, rows, dtype, 35))
        yield Case(f"sums columns 32 {dtype}", _sum_columns, make(_scores, scale, dtype, 32))
        build = make(_features, "power_law", scale, dtype, 64)
        yield Case(f"messages power_law 64 {dtype}", _pass_messages, build)
        yield Case(f"pooling 64 {dtype}", _pool, make(_voxels, scale, dtype, 64))


def _large_cases(scale: float, dtype: str) -> Iterator[Case]:
    make, softmax = functools.partial, functools.partial(functional.softmax, axis=1)
    for width in (1, 16, 64):
        build = make(_product, "large", scale, dtype, width)
        yield _frozen(Case(f"products large {width} {dtype}", jsparse.matmul, build))
    for name, function, build in (
        ("softmax large 2", softmax, make(_scores, scale, dtype, 2, "large")),
        ("convolution large 16", _convolve, make(_cloud, scale, dtype, 16, 16, _terrain)),
        ("attention large 16", _attend, make(_long_sequence, "large", scale, dtype, 16)),
        ("attention large window 16", _attend, make(_long_sequence, "window", scale, dtype, 16)),
        ("sums large 32", _merge, make(_duplicates, _large_rows(scale), dtype, 32)),
        ("messages large 8", _pass_messages, make(_features, "large", scale, dtype, 8)),
        ("pooling large 16", _pool, make(_voxels, scale, dtype, 16, _terrain)),
    ):
        yield Case(f"{name} {dtype} unfrozen", function, build)


def _frozen(case: Case) -> Case:
    def build() -> tuple[Any, ...]:
        return tuple(x.freeze() if isinstance(x, jsparse.SparseArray) else x for x in case.build())

    return dataclasses.replace(case, build=build)


def gpu_cases(scale: float, dtype: str) -> Iterator[Case]:
    """The cases for a real GPU. From a scale of 1, the large ones have over a million rows.

    Patterns are frozen unless the name says otherwise, since peers too get theirs prepared.
    """
    yield from _large_cases(scale, dtype)  # They take longest, so they start first.
    # Only here does the gradient of a convolution's input make a call unlike the forward one.
    build = functools.partial(_widening, scale, dtype)
    strided = Case(f"convolution strided 24 to 40 {dtype}", _downsample, build)
    for case in (*cases(scale, [dtype]), strided):
        yield (frozen := _frozen(case))
        if dtype != "float32":
            continue
        if case.name.startswith(("convolution", "attention window")):
            yield dataclasses.replace(frozen, name=f"{case.name} highest", precision="highest")
        if case.name.startswith("products power_law 100"):
            yield dataclasses.replace(case, name=f"{case.name} unfrozen")

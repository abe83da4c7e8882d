"""Small calls of the public ops that reach the corners of the GPU kernels."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
import scipy.sparse

import jsparse
from gpu_checks import references
from gpu_checks.references import Expected, Pattern
from jsparse.graph import Graph
from jsparse.nn import functional

PADDING, HEADS = 301, 2
PRODUCTS = "matmul", "masked_matmul"


@dataclasses.dataclass(frozen=True)
class Problem:
    """`function(structure, *operands)` gives a dense array, and so does each of its gradients.

    Attributes:
      ops: The ops whose kernels it is meant to run.
      structure: A pytree that holds all the indices.
      shapes: Those of the floating operands.
      reference: A function of `gpu_checks.references`, given its first argument.
      corruptions: For each kind, a function that returns `structure` with wild indices.
      is_multilinear: Whether it only sums products, so that it need round only its results.
      uses_matrix_units: Whether it obeys `jax.default_matmul_precision`.
      stored: The number of entries before the padding, where some kernel leaves that unwritten.
    """

    ops: tuple[str, ...]
    function: Callable[..., Any]
    structure: Any
    shapes: list[tuple[int, ...]]
    reference: Callable[..., list[Expected]]
    corruptions: dict[str, Callable[[Any], Any]] = dataclasses.field(default_factory=dict)
    is_multilinear: bool = True
    uses_matrix_units: bool = False
    stored: int | None = None


@functools.cache
def skewed() -> Pattern:
    """Rows of many lengths, a long run of empty ones, and one long column."""
    rng, (n_rows, n_cols) = np.random.default_rng(0), (403, 1101)
    lengths = rng.integers(0, 5, n_rows)
    lengths[[3, 4, 5, 70, 71, 300, 301, 350]] = 31, 32, 33, 128, 1050, 257, 0, 64
    mask = rng.random((n_rows, n_cols)).argsort(axis=1) < lengths[:, None]
    mask[:, 7] = True
    mask[:2] = mask[100:235] = mask[-3:] = False
    return Pattern(mask)


@functools.cache
def banded() -> Pattern:
    """Blocks that are full, ragged or cut by the edge, and a whole row of blocks that is empty."""
    rows, cols = np.indices((203, 235))
    mask = (abs(rows - cols) < 70) & (
        np.random.default_rng(0).random(rows.shape) < 1.2 - rows / 400
    )
    mask[64:96] = mask[130] = False
    return Pattern(mask)


@functools.cache
def sites() -> np.ndarray:
    """A solid corner, in which all taps are filled, and a thin haze, in which few are."""
    is_site = np.random.default_rng(0).random((14, 14, 14)) < 0.08
    is_site[:5, :5, :6] = True
    return np.argwhere(is_site)


def _wild(indices: Any) -> np.ndarray:
    rng, edges = np.random.default_rng(1), (indices.max(), indices.max() + 1, indices.size + 1)
    wild = np.array([-1, -2, -(2**31), 2**31 - 1, 2**30, 0, *edges], np.int32)
    # A wild offset makes a row of all the entries, which takes long to execute, so they are few.
    places = rng.choice(indices.size, max(indices.size // 64, wild.size), replace=False)
    corrupt = indices.copy()
    corrupt.flat[places] = np.resize(wild, places.size)
    return corrupt


def _corrupting(choose: Callable[[Any], list[Any]]) -> Callable[[Any], Any]:
    """No constructor lets wild indices in, but a pytree's leaves can be anything."""

    def corrupt(structure: Any) -> Any:
        chosen = set(map(id, choose(structure)))
        return jax.tree.map(lambda x: _wild(np.asarray(x)) if id(x) in chosen else x, structure)

    return corrupt


def _on_rows(
    pattern: Pattern, layout: str = "csr", frozen: bool = False
) -> tuple[Any, dict[str, Any]]:
    """A padded sparse array, and the fields that the problems on it share."""
    source = scipy.sparse.coo_array(pattern) if layout == "coo" else pattern
    x = jsparse.from_scipy(source, np.float32, capacity=pattern.nnz + PADDING)
    corruptions = {
        "offsets": _corrupting(lambda x: [x.pattern.buffers[0]]),  # In COO, these are the rows.
        "columns": _corrupting(lambda x: [x.pattern.buffers[1]]),
    }
    x = x.freeze() if frozen else x
    return x, {"structure": x, "corruptions": {} if frozen else corruptions, "stored": pattern.nnz}


def _multiply(x: Any, values: Any, dense: Any) -> Any:
    return x.with_values(values) @ dense


def product(*width: int, frozen: bool = False) -> Problem:
    x, shared = _on_rows(skewed(), frozen=frozen)
    shapes = [(x.capacity,), (x.shape[1], *width)]
    reference = functools.partial(references.product, skewed())
    return Problem(PRODUCTS, _multiply, shapes=shapes, reference=reference, **shared)


def batch_of_products(batch: int, width: int) -> Problem:
    one = product(width)
    return dataclasses.replace(
        one,
        function=jax.vmap(_multiply, (None, 0, 0)),
        shapes=[(batch, *shape) for shape in one.shapes],
        reference=functools.partial(references.batch_of_products, skewed()),
    )


def sampled_product(width: int) -> Problem:
    def sample(x: Any, left: Any, right: Any) -> Any:
        return jsparse.masked_matmul(left, right.T, x).values()

    x, shared = _on_rows(skewed())
    shapes = [(size, width) for size in x.shape]
    reference = functools.partial(references.sampled_product, skewed())
    return Problem(PRODUCTS, sample, shapes=shapes, reference=reference, **shared)


def softmax(*width: int) -> Problem:
    def normalise(x: Any, scores: Any) -> Any:
        return functional.softmax(x.with_values(scores), axis=1).values()

    x, shared = _on_rows(skewed(), "coo" if width else "csr")
    return Problem(
        ("softmax", "softmax_grad"),
        normalise,
        shapes=[(x.capacity, *width)],
        reference=functools.partial(references.softmax, skewed()),
        is_multilinear=False,
        **shared,
    )


def attention(
    pattern: Callable[[], Pattern],
    width: int,
    value_width: int,
    frozen: bool,
    rate: float = 0.0,
    heads: tuple[int, int] = (HEADS, HEADS),
) -> Problem:
    """`rate` is that of dropout, and `heads` are those of the query and of the key."""
    mask, shared = _on_rows(pattern(), frozen=frozen)
    n_queries, n_keys = mask.shape
    visible = np.random.default_rng(0).random(n_keys) < 0.9

    def attend(mask: Any, query: Any, key: Any, value: Any, bias: Any) -> Any:
        dropout = {"dropout_rate": rate, "dropout_key": jax.random.key(0)}
        return functional.attention(query, key, value, mask, visible[None], bias=bias, **dropout)

    def reference(*operands: np.ndarray) -> list[Expected]:
        factors = references.dropout_factors(jax.random.key(0), rate, (1, heads[0], *mask.shape))
        return references.attention((pattern(), visible, factors), *operands)

    by_key = [(1, heads[1], n_keys, size) for size in (width, value_width)]
    return Problem(
        ("attention", "attention_grad", *PRODUCTS),
        attend,
        shapes=[(1, heads[0], n_queries, width), *by_key, (mask.capacity,)],
        reference=reference,
        is_multilinear=False,
        uses_matrix_units=pattern is banded,
        **shared,
    )


def _voxels(channels: int) -> Any:
    indices, shape = np.pad(sites().T, ((1, 0), (0, 0))), (1, 14, 14, 14, channels)
    values, capacity = np.ones((len(sites()), channels), np.float32), len(sites()) + PADDING
    return jsparse.sparse_coo_tensor(indices, values, shape, capacity=capacity)


def convolution(n_in: int, n_out: int, groups: int) -> Problem:
    def convolve(structure: Any, values: Any, weight: Any) -> Any:
        x, table = structure
        x = x.with_values(values)
        return functional.subm_conv3d(x, weight, groups=groups, table=table).values()

    x = _voxels(n_in)
    return Problem(
        ("conv", "conv_weight_grad"),
        convolve,
        (x, functional.neighbour_table(x, 3, submanifold=True)),
        [x.data.shape, (3, 3, 3, n_in // groups, n_out)],
        functools.partial(references.convolution, sites()),
        {"sources": _corrupting(lambda structure: [structure[1]._taps.sources])},
        uses_matrix_units=groups < n_in,
    )


def pooling(reduce: str, width: int, divisor: int | None = None, forward: bool = False) -> Problem:
    """With `forward`, the maxima are taken in forward mode, as the tangent of `x` along `x`."""
    x, window = _voxels(width), (3, 2, 1)
    options = {"divisor_override": divisor} if divisor else {}

    def pool(structure: Any, values: Any) -> Any:
        def of(values: Any) -> Any:
            op = getattr(functional, f"{reduce}_pool3d")
            return op(structure[0].with_values(values), *window, table=structure[1], **options).data

        return jax.jvp(of, [jax.lax.stop_gradient(values)], [values])[1] if forward else of(values)

    def tables(structure: Any) -> list[Any]:
        return [structure[1]._taps.sources, structure[1]._taps.targets]

    return Problem(
        ("max_pool3d", "max_pool_grad") if reduce == "max" else ("avg_pool3d",),
        pool,
        (x, functional.neighbour_table(x, *window, capacity=7**3 + 5)),
        [x.data.shape],
        functools.partial(references.pooling, (sites(), reduce, divisor)),
        {"tables": _corrupting(tables)},
    )


def duplicates(*width: int) -> Problem:
    """Building an array sums its duplicates, and the gradient of that gathers."""
    rows = skewed().tocoo().coords[0].astype(np.int32)
    keys, n_rows = np.random.default_rng(0).permutation(rows), skewed().shape[0]

    def merge(keys: Any, values: Any) -> Any:
        shape = n_rows, *width
        return jsparse.sparse_coo_tensor(keys[None], values, shape, capacity=n_rows).values()

    reference, corruptions = functools.partial(references.merged, keys), {"targets": _wild}
    shapes = [(len(keys), *width)]
    return Problem(("gather", "scatter_add"), merge, keys, shapes, reference, corruptions)


def messages(message: str, reduce: str, width: int, edge_width: int) -> Problem:
    """The entries of the skewed matrix, shuffled, are edges from their columns to their rows."""
    ends = np.random.default_rng(0).permutation(np.stack(skewed().tocoo().coords[::-1]), axis=1)
    graph = Graph(ends[0], ends[1], skewed().shape[::-1], skewed().nnz + PADDING)

    def propagate(graph: Graph, src: Any, edge: Any) -> Any:
        return graph.propagate(message, src, edge=edge, reduce=reduce)

    def named(*endings: str) -> Callable[[Any], Any]:
        def choose(graph: Graph) -> list[Any]:
            leaves = jax.tree.leaves_with_path(graph)
            return [leaf for (key,), leaf in leaves if key.name.endswith(endings)]

        return _corrupting(choose)

    return Problem(
        ("message_sums",) if reduce == "sum" else ("extreme_messages", "winning_messages"),
        propagate,
        graph,
        [(skewed().shape[1], width), (graph.capacity, edge_width)],
        functools.partial(references.messages, (ends, message, reduce)),
        {"columns": named("others"), "offsets": named("offsets", "order", "senders", "receivers")},
    )


def _named() -> Iterator[tuple[str, Callable[[], Problem]]]:
    make = functools.partial
    yield "product of a vector", product
    for width in (7, 16, 100, 520):
        yield f"product {width}", make(product, width)
    yield "product 64, frozen", make(product, 64, frozen=True)
    yield "product 8, vmapped", make(batch_of_products, 3, 8)
    yield "product 36, sampled", make(sampled_product, 36)
    yield "softmax of a vector", softmax
    for width in (3, 8, 100):
        yield f"softmax {width}", make(softmax, width)
    for width, value_width in ((32, 32), (7, 20), (256, 256)):
        yield f"attention by rows {width}", make(attention, skewed, width, value_width, False)
    for width, value_width in ((64, 64), (20, 7), (256, 256)):
        yield f"attention by blocks {width}", make(attention, banded, width, value_width, True)
    yield "attention by blocks 32, traced", make(attention, banded, 32, 32, False)
    for n_in, n_out in ((32, 64), (3, 20), (144, 80)):
        yield f"convolution {n_in} to {n_out}", make(convolution, n_in, n_out, 1)
    yield "convolution in groups", make(convolution, 32, 48, 2)
    yield "convolution in narrow groups", make(convolution, 12, 18, 6)
    yield "convolution, depthwise", make(convolution, 40, 40, 40)
    yield "duplicates of a vector", duplicates
    for width in (16, 35):
        yield f"duplicates {width}", make(duplicates, width)
    for message, reduce, width, edge_width in (
        ("mul", "sum", 20, 20),
        ("mul", "max", 64, 1),
        ("add", "min", 7, 7),
        ("mul", "min", 1, 1),
        ("mul", "max", 264, 264),
    ):
        name = f"messages, {reduce} of {message} {width} by {edge_width}"
        yield name, make(messages, message, reduce, width, edge_width)
    for method, pattern in (("rows", skewed), ("blocks", banded)):
        attend = make(attention, pattern, frozen=pattern is banded)
        yield f"attention with dropout by {method} 64", make(attend, 64, 64, rate=0.25)
        yield f"attention with dropout by {method} 256", make(attend, 256, 256, rate=0.5)
        yield f"attention in groups by {method}", make(attend, 20, 7, rate=0.25, heads=(4, 2))
    for reduce, width in itertools.product(("max", "avg"), (7, 64, 264)):
        yield f"pooling, {reduce} {width}", make(pooling, reduce, width)
    yield "pooling, max 20 in forward mode", make(pooling, "max", 20, forward=True)
    yield "pooling, avg 1 with a divisor", make(pooling, "avg", 1, divisor=27)


PROBLEMS = dict(_named())

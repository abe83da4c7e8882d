"""The kernels of the built-in messages, at widths that reach every shape of panel and team."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse

import jsparse
from jsparse._core import native_library
from tests.helpers import assert_close, mosaic_kernels, needs_native, on_mosaic
from tests.ops.message_passing.graphs import (
    normal,
    random_graph,
    reduced,
    with_gradients,
    with_junk,
)

GRAPH, ENDS = random_graph(1000, (30, 41), 24)
# The message, the reduction, whether there are node features, and an edge's width or "all".
FORMS = [
    ("copy", "sum", True, None),
    ("copy", "min", False, "all"),
    ("mul", "sum", True, "all"),
    ("mul", "max", True, 1),
    ("mul", "min", True, "all"),
    ("add", "max", True, "all"),
]


def small_integers(dtype, *shape):
    """They tie often, and their products are exact in every dtype."""
    return jnp.round(normal(*shape)).astype(dtype)


def all_forms(propagate, width, dtype):
    src, edge = small_integers(dtype, 30, width), small_integers(dtype, 1000, width)

    def results(src, edge):
        edges = {None: None, 1: edge[:, :1], "all": edge}
        return [
            propagate(message, src if has_src else None, edges[edge_width], reduce)
            for message, reduce, has_src, edge_width in FORMS
        ]

    return with_gradients(results, src, edge)


def ours(message, src, edge, reduce):
    edge = None if edge is None else with_junk(edge, 1024).astype(edge.dtype)
    return GRAPH.propagate(message, src, edge=edge, reduce=reduce)


def plain(message, src, edge, reduce):
    given = [x for x in (None if src is None else src[ENDS[0]], edge) if x is not None]
    messages = {"copy": lambda x: x, "mul": jnp.multiply, "add": jnp.add}[message](*given)
    return reduced(messages, ENDS[1], 41, reduce)


def assert_as_plain(actual, width, dtype):
    expected, epsilon = all_forms(plain, width, "float64"), float(jnp.finfo(dtype).eps)
    for got, wanted in zip(*map(jax.tree.leaves, (actual, expected)), strict=True):
        assert got.dtype == dtype
        assert np.abs(np.float64(got) - wanted).max() <= 8 * epsilon * np.abs(wanted).max()


@needs_native
@pytest.mark.extended(but={"dtype": "float32", "width": 70})
@pytest.mark.parametrize(
    ("dtype", "width"),
    [("float32", width) for width in (1, 3, 7, 13, 16, 40, 70, 300)]
    + [(dtype, 21) for dtype in ("float64", "bfloat16", "float16")],
)
def test_each_instruction_set(dtype, width, use_instruction_set):
    for name in native_library.instruction_sets():
        use_instruction_set(name)
        with jsparse.backend("native"):
            assert_as_plain(all_forms(ours, width, dtype), width, dtype)


@pytest.mark.exhaustive
@pytest.mark.parametrize(("dtype", "width"), [("float32", 1), ("float32", 140), ("bfloat16", 24)])
def test_mosaic_in_the_interpreter(dtype, width):
    with on_mosaic():
        assert_as_plain(all_forms(ours, width, dtype), width, dtype)


@pytest.mark.extended
def test_a_gpu_gets_the_mosaic_kernels(x32):
    def gradient(src, edge, weights):
        def loss(src, edge, weights):
            best = GRAPH.propagate("mul", src, edge=weights, reduce="max")
            return jnp.sum(best * GRAPH.propagate("mul", src, edge=edge))

        return jax.grad(loss, (0, 1, 2))(src, edge, weights)

    found = mosaic_kernels(gradient, jnp.ones((30, 8)), jnp.ones((1024, 8)), jnp.ones(1024))
    assert found >= {"message_sums", "best_messages", "winning_sums", "winning_dots"}


@pytest.mark.parametrize("reduce", ["max", "min", "mean"])
@pytest.mark.extended(but={"reduce": "max"})
def test_a_matrix_reduces_its_stored_terms_and_a_tie_goes_to_the_first(reduce, backend):
    matrix = scipy.sparse.random_array((23, 17), density=0.2, rng=0, format="csr")
    (rows, cols), a = matrix.tocoo().coords, jsparse.from_scipy(matrix, capacity=matrix.nnz + 3)
    operands = small_integers(float, matrix.nnz), small_integers(float, 17, 5)

    def actual(values, x):
        return jsparse.matmul(a.with_values(with_junk(values, a.capacity)), x, reduce=reduce)

    def expected(values, x):
        return reduced(values[:, None] * x[cols], rows, 23, reduce)

    assert_close(*(with_gradients(f, *operands) for f in (actual, expected)))

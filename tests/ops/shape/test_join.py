"""Joins and Kronecker products."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jsparse
from tests.helpers import assert_close, build, compilations, primitives_in
from tests.ops.forms import assert_all_match, example, on_each_form

A, B = np.array([[1.0, 0, 2], [0, 3, 0]]), np.array([[0.0, 4], [5, 0]])


def every_join(numpy, x):
    lengths = [(slice(None),) * axis + (slice(0),) for axis in range(3)]
    joins = [numpy.concatenate([x, x[empty], 2 * x], axis) for axis, empty in enumerate(lengths)]
    return [*joins, *(numpy.stack([x, 2 * x], axis) for axis in range(4))]


@on_each_form
def test_known_arrays_along_every_axis(layout, sparse_dim):
    x, dense = example(layout, sparse_dim)
    assert_all_match(every_join(jsparse, x), every_join(np, dense))


@pytest.mark.extended
@on_each_form
def test_traced_arrays_along_every_axis(layout, sparse_dim):
    x, dense = example(layout, sparse_dim)
    assert_all_match(jax.jit(lambda x: every_join(jsparse, x))(x), every_join(np, dense))


def test_channels_on_one_pattern_join_without_a_merge():
    x, _ = example("coo", 2)

    def skip(x):
        return jsparse.concatenate([x, jsparse.tanh(x)], -1)

    assert set(primitives_in(skip, x)) == {"tanh", "concatenate"}
    assert skip(x).pattern is x.pattern
    assert jax.eval_shape(skip, x).capacity == x.capacity


def test_the_first_sparse_array_gives_the_layout_and_dtypes_are_promoted(layout):
    x = build({(0, 1): 1}, (2, 2), layout, dtype=np.int32)
    out = jsparse.concatenate([B, x, jsparse.eye(2)], 1)
    assert (out.layout, out.dtype, out.nnz()) == (layout, np.float64, 5)
    assert jsparse.kron(B, x).layout == layout
    assert jsparse.block_diag(iter([A, B])).layout == "csr"


def test_zeros_of_a_dense_operand_get_their_gradients():
    x = jsparse.to_sparse_csr(A)
    gradient = jax.grad(lambda b: jsparse.kron(x, b).sum() + jsparse.block_diag([x, b]).sum())(B)
    assert_close(gradient, np.full((2, 2), A.sum() + 1))


def test_kron_of_different_ranks():
    x, dense = example("coo", 2)
    assert_close(jsparse.kron(x, [1.0, 0, 2]).to_dense(), np.kron(dense, [1, 0, 2]))


def test_a_loader_joins_without_compiling(layout):
    parts = [build({(0, 1): 1.0}, (2, 2), layout, capacity=n) for n in (17, 19)]
    with compilations() as compiled:
        jsparse.block_diag(parts, capacity=8), jsparse.stack(parts), jsparse.kron(*parts)
        jsparse.block_array([parts, [None, B]])
    assert not compiled


@pytest.mark.parametrize("axis", [0, 1])
def test_too_small_a_capacity_is_loud(layout, axis):
    x = build({(0, 1): 1.0, (1, 0): 2.0}, (2, 2), layout)

    def results(x):
        return jsparse.concatenate([x, x], axis, capacity=3), jsparse.kron(x, x, capacity=3)

    with pytest.raises(jsparse.CapacityError, match="concatenate: 4 entries do not fit capacity 3"):
        results(x)
    for out in jax.jit(results)(x):
        assert jnp.isnan(out.data).all()
        with pytest.raises(jsparse.CapacityError, match="capacity=4 or more"):
            jsparse.check(out)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda a: jsparse.concatenate([a, B]), ValueError, r"\(2, 3\) .*\[1\] has shape \(2, 2\)"),
        (lambda a: jsparse.concatenate([a, a[0]], 1), ValueError, "differ only along axis 1"),
        (lambda a: jsparse.concatenate([a, a], 2), ValueError, "concatenate: axis has 2"),
        (lambda a: jsparse.concatenate([]), ValueError, "concatenate: arrays is empty"),
        (lambda a: jsparse.concatenate(a, a), TypeError, "arrays must be a list, got CsrArray"),
        (lambda a: jsparse.concatenate([a, None]), TypeError, r"arrays\[1\] is None"),
        (lambda a: jsparse.stack([a, jsparse.to_scipy(a)]), TypeError, "from_scipy"),
        (lambda a: jsparse.stack([a, a.T]), ValueError, "stack: .* must be equal"),
        (lambda a: jsparse.block_diag([a, a[0]]), ValueError, r"arrays\[1\] has shape \(3,\)"),
        (lambda a: jsparse.block_array([a, a]), TypeError, r"blocks\[0\] must be a list"),
        (lambda a: jsparse.block_array([[a, a], [a]]), ValueError, r"lengths \[2, 1\]"),
        (lambda a: jsparse.block_array([[a], [B]]), ValueError, r"\[1\]\[0\] .* as many columns"),
        (lambda a: jsparse.kron(a, jsparse.zeros((1, 2**30))), ValueError, "kron: .* 3221225472"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call(jsparse.to_sparse_csr(A))

"""Random chains of ops against dense NumPy, which also tracks what is stored."""

from operator import methodcaller

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jsparse
from jsparse.nn import functional
from tests.generic.problem import stored_positions
from tests.helpers import assert_canonical, assert_close, from_mask

SHAPES = [(4, 6), (6, 4), (2, 3, 4), (4, 3, 2)]


def draw_array(draw, shape, hybrid=True):
    """A sparse array, its dense values and its stored positions."""
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    layouts = ["coo"] + ["csr"] * (len(shape) in (2, 3)) + ["hybrid"] * (hybrid and len(shape) > 1)
    layout = draw(st.sampled_from(layouts))
    mask = rng.random(shape[: len(shape) - (layout == "hybrid")]) < draw(
        st.sampled_from([0.5, 0.2, 1, 0])
    )
    dense = np.zeros(shape)
    dense[mask] = rng.uniform(-2, 2, dense[mask].shape)
    return (
        from_mask(mask, dense[mask], layout, mask.sum() + draw(st.integers(0, 2))),
        dense,
        dense != 0,
    )


def binary(draw, dense, stored, axis):
    name = draw(st.sampled_from(["add", "subtract", "multiply", "maximum", "minimum"]))
    y, other, other_stored = draw_array(draw, dense.shape)
    pattern = stored & other_stored if name == "multiply" else stored | other_stored
    return getattr(jsparse, name), y, getattr(np, name)(dense, other), pattern


def matmul(draw, dense, stored, axis):
    y, other, other_stored = draw_array(draw, (dense.shape[-1], 3), hybrid=False)

    def function(x, y):
        return jsparse.matmul(x.to_sparse_coo(x.ndim), y, capacity=x.size * 3)

    return function, y, dense @ other, stored @ other_stored


def softmax(draw, dense, stored, axis):
    weights = np.exp(dense - dense.max(axis, keepdims=True, initial=0)) * stored
    totals = np.maximum(weights.sum(axis, keepdims=True), 1e-300)
    return lambda x, _: functional.softmax(x, axis), None, weights / totals, stored


def reduction(draw, dense, stored, axis):
    reduce = methodcaller(draw(st.sampled_from(["sum", "mean", "max", "min"])), axis, keepdims=True)
    return lambda x, _: reduce(x), None, reduce(dense), stored.any(axis, keepdims=True)


def on_values(draw, dense, stored, axis):
    return (
        lambda x, _: jsparse.tanh(x.map_values(jnp.cos)),
        None,
        np.tanh(np.cos(dense)) * stored,
        stored,
    )


def move(draw, dense, stored, axis):
    shape, before = dense.shape, (slice(None),) * axis
    perm, step = draw(st.permutations(range(dense.ndim))), draw(st.sampled_from([1, 2, -1]))
    moves = [
        lambda x: x.transpose(perm),
        lambda x: x.reshape(-1, shape[axis]),
        lambda x: x[*before, shape[axis] // 2 :: step],
    ]
    function = draw(st.sampled_from(moves))
    return lambda x, _: function(x), None, function(dense), function(stored)


def take(draw, dense, stored, axis):
    size = dense.shape[axis]
    picks = np.array(draw(st.lists(st.integers(-size, size - 1), min_size=1, max_size=5)))
    return lambda x, i: x.take(i, axis), picks, dense.take(picks, axis), stored.take(picks, axis)


def select(draw, dense, stored, axis):
    k, everywhere = draw(st.integers(-1, 1)), np.ones(dense.shape, bool)
    choices = [
        (lambda x: jsparse.triu(x, k), np.triu(everywhere, k)),
        (lambda x: jsparse.tril(x, k), np.tril(everywhere, k)),
        (lambda x: jsparse.select(x, x > 0.3), dense > 0.3),
    ]
    function, keep = draw(st.sampled_from(choices))
    return lambda x, _: function(x.to_sparse_coo(x.ndim)), None, dense * keep, stored & keep


def concatenate(draw, dense, stored, axis):
    shape = (*dense.shape[:axis], draw(st.integers(1, 3)), *dense.shape[axis + 1 :])
    y, other, other_stored = draw_array(draw, shape, hybrid=False)
    expected = np.concatenate([other, dense], axis), np.concatenate([other_stored, stored], axis)
    return lambda x, y: jsparse.concatenate([y, x], axis), y, *expected


def kron(draw, dense, stored, axis):
    y, other, other_stored = draw_array(draw, (2, 2))
    return jsparse.kron, y, np.kron(dense, other), np.kron(stored, other_stored)


def draw_step(draw, dense, stored):
    """A function of the array and of a second operand, that operand, and the expected result."""
    steps = [binary, matmul, softmax, reduction, on_values, move, take, select, concatenate, kron]
    return draw(st.sampled_from(steps))(draw, dense, stored, draw(st.integers(0, dense.ndim - 1)))


@pytest.mark.extended
@settings(max_examples=30)
@given(st.data())
def test_random_chains(data):
    x, dense, stored = draw_array(data.draw, data.draw(st.sampled_from(SHAPES)))
    functions, operands = [], []
    for _ in range(4):
        function, operand, dense, stored = draw_step(data.draw, dense, stored)
        functions.append(function)
        operands.append(operand)

    def chain(x, operands):
        for function, operand in zip(functions, operands, strict=True):
            x = function(x, operand)
        return x

    out = (jax.jit(chain) if data.draw(st.integers(0, 3)) else chain)(x, operands)
    assert_canonical(out)
    np.testing.assert_array_equal(stored_positions(out), stored)
    assert_close(out.to_dense(), dense)

"""Random chains of ops against dense NumPy, which also tracks what is stored."""

import jax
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


def draw_step(draw, dense, stored):
    """A function of the array and of a second one, that second one, and the expected result."""
    shape, axis = dense.shape, draw(st.integers(0, dense.ndim - 1))
    name = draw(
        st.sampled_from(
            [
                "add",
                "subtract",
                "multiply",
                "matmul",
                "transpose",
                "reshape",
                "slice",
                "sum",
                "softmax",
                "tanh",
            ]
        )
    )
    if name in ("add", "subtract", "multiply"):
        y, other, other_stored = draw_array(draw, shape)
        pattern = stored & other_stored if name == "multiply" else stored | other_stored
        return getattr(jsparse, name), y, getattr(np, name)(dense, other), pattern
    if name == "matmul":
        y, other, other_stored = draw_array(draw, (shape[-1], 3), hybrid=False)

        def matmul(x, y):
            return jsparse.matmul(x.to_sparse_coo(x.ndim), y, capacity=x.size * 3)

        return matmul, y, dense @ other, stored @ other_stored
    if name == "softmax":
        weights = np.exp(dense - dense.max(axis, keepdims=True, initial=0)) * stored
        totals = np.maximum(weights.sum(axis, keepdims=True), 1e-300)
        return lambda x, _: functional.softmax(x, axis), None, weights / totals, stored
    if name == "sum":
        expected = dense.sum(axis, keepdims=True), stored.any(axis, keepdims=True)
        return lambda x, _: x.sum(axis, keepdim=True), None, *expected
    if name == "tanh":
        return lambda x, _: jsparse.tanh(x), None, np.tanh(dense), stored
    perm, step = draw(st.permutations(range(dense.ndim))), draw(st.sampled_from([1, 2, -1]))
    move = {
        "transpose": lambda x: x.transpose(perm),
        "reshape": lambda x: x.reshape(-1, shape[axis]),
        "slice": lambda x: x[(slice(None),) * axis + (slice(shape[axis] // 2, None, step),)],
    }[name]
    return lambda x, _: move(x), None, move(dense), move(stored)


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

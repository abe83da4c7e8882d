"""`same_pattern=True`, for patterns that have been through one of JAX's wrappers."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jsparse
from tests.helpers import assert_close, from_mask, primitives_in

MASK = np.array([[1, 0, 1], [0, 1, 0]], bool)
OPS = {
    name: getattr(jsparse, name)
    for name in ("add", "subtract", "multiply", "divide", "maximum", "minimum")
} | {"concatenate": lambda *arrays, **options: jsparse.concatenate(arrays, -1, **options)}
WRAPPERS = {
    "jit": jax.jit,
    "checkpoint": jax.checkpoint,
    "cond": lambda f: lambda x: jax.lax.cond(x.sum() > 0, f, jsparse.neg, x),
    "scan": lambda f: lambda x: jax.lax.scan(lambda x, _: (f(x), None), x, length=1)[0],
}


def hybrid(mask=MASK, capacity=5):
    values = np.arange(1.0, 7).reshape(3, 2)
    return jsparse.sparse_coo_tensor(np.argwhere(mask).T, values, (2, 3, 2), capacity=capacity)


@pytest.mark.extended(but={"op": "add"})
@pytest.mark.parametrize("op", OPS)
@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_the_pattern_is_kept_without_a_merge(op, wrapper):
    def promised(x):
        return OPS[op](x, WRAPPERS[wrapper](jsparse.sin)(x), same_pattern=True)

    def plain(x):
        return OPS[op](x, jsparse.sin(x))

    x = hybrid()
    assert promised(x).pattern is x.pattern
    assert_close(jax.jit(promised)(x).values(), plain(x).values())
    assert not {"jsparse_unite_rows", "jsparse_merge_duplicates"} & set(primitives_in(promised, x))
    gradients = (jax.jit(jsparse.grad(lambda x, f=f: f(x).sum()))(x) for f in (promised, plain))
    assert_close(*(gradient.values() for gradient in gradients))


@pytest.mark.extended(but={"op": "add"})
@pytest.mark.parametrize("op", OPS)
def test_a_broken_promise_is_loud(op):
    x, y = hybrid(), hybrid(~MASK)
    run = functools.partial(OPS[op], same_pattern=True)
    with pytest.raises(ValueError, match=f"{op}: same_pattern=True, but the operands store diff"):
        run(x, y)
    out = jax.jit(run)(x, y)
    assert np.isnan(out.data).all()
    with pytest.raises(ValueError, match="same_pattern=True, but its operands' patterns differed"):
        jsparse.check(out)
    gradients = jax.jit(jsparse.grad(lambda x, y: run(x, y).values().sum(), (0, 1)))(x, y)
    assert all(np.isnan(gradient.data).all() for gradient in gradients)


@pytest.mark.extended
def test_rows_are_compared_and_each_of_a_stack_for_itself():
    masks = np.array([[[1, 0], [0, 1]], [[1, 1], [0, 0]]], bool)  # The columns are the same.
    x, y = (from_mask(mask, np.ones(2), "csr") for mask in masks)
    stack = jax.tree.map(lambda *leaves: jnp.stack(leaves), x, y)
    sums = jax.vmap(lambda y: jsparse.add(x.freeze(), y, same_pattern=True).sum())(stack)
    assert sums[0] == 4 and np.isnan(sums[1])


@pytest.mark.extended
@pytest.mark.parametrize("order", [1, -1])
def test_an_overflow_is_reported_before_the_difference_that_it_causes(order):
    overflowed = jax.jit(lambda x: x.with_capacity(2))(hybrid())
    other = jsparse.sparse_coo_tensor([[1, 1], [0, 2]], np.ones((2, 2)), (2, 3, 2))
    operands = [overflowed, other][::order]
    for run in (lambda f: f, jax.jit):
        with pytest.raises(jsparse.CapacityError):
            jsparse.check(run(functools.partial(jsparse.add, same_pattern=True))(*operands))


def test_operands_that_cannot_share_a_pattern():
    x = hybrid()
    with pytest.raises(ValueError, match=r"COO \(2, 3\) with capacity 5 and another .* capacity 4"):
        jsparse.add(x, hybrid(capacity=4), same_pattern=True)
    with pytest.raises(TypeError, match="all sparse, got hybrid, dense"):
        jsparse.multiply(x, np.ones(2), same_pattern=True)
    with pytest.raises(ValueError, match="is for a dense axis, but axis 1 is one of the 2 sparse"):
        jsparse.concatenate([x, x], 1, same_pattern=True)

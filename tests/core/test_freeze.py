"""Frozen patterns: plain jax.grad, optimisers, and index work done once."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jsparse
from tests.helpers import assert_close, build, entries_of, primitives_in

A, X = {(0, 1): 1, (1, 0): 2}, np.array([3.0, 4.0])


def test_values_are_the_only_leaf(layout):
    x = build(A, (2, 2), layout).freeze()
    assert [leaf.tolist() for leaf in jax.tree.leaves(x)] == [[1, 2]]
    assert x.is_frozen
    assert not x.thaw().is_frozen
    assert entries_of(x.thaw()) == A


def test_structures_are_equal_exactly_when_patterns_are(layout):
    def structure(entries, shape=(2, 2), capacity=None):
        return jax.tree.structure(build(entries, shape, layout, capacity=capacity).freeze())

    assert structure(A) == structure({(1, 0): 7, (0, 1): 8})
    others = structure({(0, 0): 1, (1, 0): 2}), structure(A, (2, 3)), structure(A, capacity=3)
    assert structure(A) not in others


def make_step(optimizer, traces):
    @jax.jit
    def step(params, state):
        traces.append(None)
        gradients = jax.grad(lambda params: (params["w"] @ X).sum())(params)
        updates, state = optimizer.update(gradients, state, params)
        return optax.apply_updates(params, updates), state

    return step


def test_sgd_compiles_once(layout):
    traces, optimizer = [], optax.sgd(0.1)
    step, params = make_step(optimizer, traces), {"w": build(A, (2, 2), layout).freeze()}
    params, state = step(params, optimizer.init(params))
    assert_close(params["w"].values(), np.array([0.6, 1.7]))
    for _ in range(99):
        params, state = step(params, state)
    assert_close(params["w"].values(), np.array([-39, -28]))
    assert len(traces) == 1


def test_adamw_with_clipping_matches_dense_and_leaves_padding_alone(layout):
    optimizer = optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(0.1))
    params, dense = {"w": build(A, (2, 2), layout, capacity=3).freeze()}, jnp.array([1.0, 2.0])
    step, state, dense_state = (
        make_step(optimizer, []),
        optimizer.init(params),
        optimizer.init(dense),
    )
    for _ in range(3):
        params, state = step(params, state)
        updates, dense_state = optimizer.update(X[::-1], dense_state, dense)
        dense = optax.apply_updates(dense, updates)
    assert_close(params["w"].data, np.append(dense, 0))


def test_no_index_work_is_left_in_the_step(layout):
    def loss(w):
        return (w.T @ (w.to_sparse_coo() @ X)).sum() + w.to_sparse_csr().to_dense().sum()

    index_work = {"row_offsets", "entry_rows", "transpose_rows", "sort_coordinates"}
    x = build(A, (2, 2), layout)
    assert index_work & set(primitives_in(jsparse.grad(loss), x))
    frozen = x.freeze()
    assert not index_work & set(primitives_in(jax.grad(loss), frozen))
    assert frozen.T.pattern is frozen.T.pattern


def test_a_traced_pattern_cannot_be_frozen():
    with pytest.raises(TypeError, match="freeze: the pattern is traced"):
        jax.jit(lambda x: x.freeze())(build(A, (2, 2)))


@pytest.mark.parametrize("optimizer", [optax.adam(1e-3), optax.sgd(0.1)], ids=["adam", "sgd"])
def test_an_optimiser_step_on_an_unfrozen_array_is_caught(layout, optimizer):
    x = build(A, (2, 2), layout)
    gradient = jsparse.grad(lambda x: (x @ X).sum())(x)
    stepped = optax.apply_updates(x, optimizer.update(gradient, optimizer.init(x))[0])
    for ruined in (stepped, jax.tree.map(jnp.add, gradient, gradient)):
        assert np.isnan(jax.jit(jsparse.mv)(ruined, X)).all()
        with pytest.raises(ValueError, match=r"indices were overwritten.*\.freeze\(\)"):
            ruined @ X


def test_donating_an_array_spares_one_frozen_from_it(layout):
    x = build(A, (2, 2), layout)
    frozen = (x * 2).freeze()
    jax.jit(jsparse.neg, donate_argnums=0)(x)
    assert (frozen @ X).tolist() == [8, 12]

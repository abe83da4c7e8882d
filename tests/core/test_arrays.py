"""The array types: accessors, operators, printing and pytree behaviour."""

import copy
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse

import jsparse
from tests.helpers import assert_canonical, assert_close, build, entries_of

A = {(0, 1): 1, (1, 0): 2}


def test_accessors_show_padding(layout):
    x = build(A, (2, 3), layout, capacity=3)
    assert (x.shape, x.ndim, x.size, x.dtype, x.capacity, x.nnz()) == ((2, 3), 2, 6, "f8", 3, 2)
    assert (x.layout, x.sparse_dim(), x.dense_dim(), x.is_coalesced()) == (layout, 2, 0, True)
    assert x.values().tolist() == [1, 2, 0]
    assert x.indices().tolist() == [[0, 1, 2], [1, 0, 3]]
    assert (x.crows().tolist(), x.cols().tolist()) == ([0, 1, 2], [1, 0, 3])
    assert x.indices().dtype == x.crows().dtype == x.cols().dtype == np.int32


def test_wider_indices_are_kept_by_later_ops(layout):
    x = jsparse.sin(jsparse.cast(build(A, (2, 3), layout), index_dtype="int64").T)
    assert x.indices().dtype == x.crows().dtype == x.cols().dtype == np.int64
    with pytest.raises(ValueError, match="index_dtype must be int32 or int64, got int8"):
        jsparse.cast(x, "int8")


def test_operators(layout):
    x, dense = build(A, (2, 2), layout), np.array([[0.0, 1], [2, 0]])
    for actual, expected in [
        (-x, -dense),
        (abs(-x), dense),
        (x**2, dense**2),
        (x * 3, dense * 3),
        (np.float64(3) * x, dense * 3),
        (jnp.float64(3) * x, dense * 3),
        (x / 4, dense / 4),
        (x.T, dense.T),
        (x @ np.ones((2, 3)), dense @ np.ones((2, 3))),
        (np.ones((3, 2)) @ x, np.ones((3, 2)) @ dense),
        (jnp.ones(2) @ x, np.ones(2) @ dense),
    ]:
        assert_close(jsparse.to_dense(actual), expected)


def test_with_values_ignores_padding_and_sets_dense_axes():
    x = build(A, (2, 2), capacity=3).with_values(np.full((3, 4), np.nan))
    assert (x.shape, x.layout) == ((2, 2, 4), "hybrid")
    assert_canonical(x)
    with pytest.raises(ValueError, match=r"values must have shape \(3, ...\).* got \(2,\)"):
        x.with_values(np.ones(2))
    with pytest.raises(ValueError, match=r"values must have shape \(2,\).* got \(2, 4\)"):
        build(A, (2, 2), "csr").with_values(np.ones((2, 4)))


def test_nothing_densifies_unasked():
    for densify in (np.asarray, jnp.sin, np.sin, bool, lambda x: x != np.eye(2)):
        with pytest.raises(TypeError):
            densify(build(A, (2, 2)))


def test_repr():
    x = build(A, (2, 2), "csr", "float32", capacity=4)
    assert repr(x) == "CsrArray(float32[2, 2], nnz=2, capacity=4, {(0, 1): 1.0, (1, 0): 2.0})"
    assert "frozen" in repr(x.freeze())
    assert repr(build(dict.fromkeys(range(9), 1), (9,))).endswith("5: 1.0, ...})")
    assert "stacked=(2,)" in repr(jax.tree.map(lambda leaf: jnp.stack([leaf, leaf]), x))
    assert "OVERFLOWED (needs 2)" in repr(jax.jit(lambda x: x.with_capacity(1))(x))
    assert repr(jax.tree.map(lambda _: "leaf", x)) == "CsrArray([2, 2], data='leaf')"
    seen = []
    jax.eval_shape(lambda x: seen.append(repr(x)), x)
    assert seen == ["CsrArray(float32[2, 2], capacity=4)"]


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies_keep_entries_and_structure(layout, clone):
    for x in (build(A, (2, 2), layout, capacity=3), build(A, (2, 2), layout).freeze()):
        assert entries_of(clone(x)) == A
        assert jax.tree.structure(clone(x)) == jax.tree.structure(x)


def test_changed_leaves_get_advice(layout):
    x = build(A, (2, 2), layout)
    with pytest.raises(TypeError, match=r"matmul: the indices of x have become.*freeze\(\)"):
        jax.tree.map(lambda leaf: leaf * 0.5, x) @ np.ones(2)
    for array in (x, x.freeze()):
        with pytest.raises(ValueError, match=r"sin: x has values of shape \(2, 2\).*jax.vmap"):
            jsparse.sin(jax.tree.map(lambda leaf: jnp.stack([leaf, leaf]), array))
    with pytest.raises(TypeError, match="not called directly.*sparse_coo_tensor"):
        jsparse.CooArray([[0]], [1.0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jsparse.sin(np.ones(2)), r"sin does not take \(x: dense\). It takes:\n.*coo"),
        (lambda: jsparse.mv(build({0: [1, 2]}, (2, 2)), [1, 2]), r"\(x: hybrid, vec: dense\)"),
        (lambda: jsparse.matmul(np.eye(2), np.eye(2)), r"\(x: dense, y: dense\)"),
        (lambda: jsparse.pow(build(A, (2, 2)), [1, 2]), "factor: dense.*\n.*factor: scalar"),
        (lambda: jsparse.tanh(scipy.sparse.eye_array(2)), "jsparse.from_scipy"),
        (lambda: jsparse.pow(build(A, (2, 2))), "missing its argument 'factor'"),
    ],
)
def test_a_layout_that_the_spec_lacks_is_refused(call, message):
    with pytest.raises(TypeError, match=message):
        call()

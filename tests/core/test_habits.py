"""What users of other libraries type either works, or raises an error that says what to type."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse

import jsparse
from tests.helpers import assert_close, build, entries_of

ENTRIES = {(0, 1): 1 + 2j, (1, 0): 2, (1, 2): -3j}


@pytest.mark.parametrize(
    "code",
    [
        "a.todense()",
        "a.toarray()",
        "a.tocsr().tocoo().copy()",
        "a.dot(np.arange(3))",
        "a.dot(a.T)",
        "a.dot(2)",
        "a.multiply(a)",
        "a.conj()",
        "a.real",
        "a.imag",
        "a != 0",
        "np.sum(a)",
        "np.sum(a, axis=0)",
        "np.amax(a.real)",
        "np.transpose(a)",
        "np.shape(a)",
        "np.iscomplexobj(a)",
        "np.ones((2, 3)) - a",
        "np.arange(3) * a",
    ],
)
def test_the_same_code_gives_what_scipy_does(code):
    ours = build(ENTRIES, (2, 3), "csr", complex, capacity=4)
    theirs = scipy.sparse.csr_array(([*ENTRIES.values()], np.transpose([*ENTRIES])))
    results = (eval(code, {"a": a, "np": np}) for a in (ours, theirs))
    assert_close(*(np.asarray(r.toarray() if hasattr(r, "toarray") else r) for r in results))


def test_a_batch_is_measured_and_transposed_as_in_numpy():
    x = build({(1, *site): value for site, value in ENTRIES.items()}, (4, 2, 3), "csr", complex)
    dense = np.asarray(x.to_dense())
    assert len(x) == 4
    for out, expected in (
        (x.mT, dense.mT),
        (x.H, dense.mT.conj()),
        (x.transpose(0, 2, 1), dense.mT),
    ):
        assert_close(out.to_dense(), expected)


@pytest.mark.parametrize(
    ("code", "error", "advice"),
    [
        ("a.at[0, 0].set(1)", AttributeError, "x.with_values"),
        ("a[0, 0] = 1", TypeError, "x.with_values"),
        ("a.indptr", AttributeError, "x.crows()"),
        ("a.nse", AttributeError, "x.capacity"),
        ("a.tocsc()", AttributeError, "jsparse.to_scipy"),
        ("a.sqrt()", AttributeError, "jsparse.sqrt(x)"),
        ("jsparse.hstack([a, a])", AttributeError, "jsparse.concatenate(arrays, axis=1)"),
        ("jsparse.find(a)", AttributeError, "x.indices()"),
        ("jsparse.linalg.spsolve", AttributeError, "jsparse.linalg.solve(a, b)"),
        ("jsparse.linalg.nothing", AttributeError, "'jsparse.linalg' has no attribute 'nothing'"),
        ("jsparse.nothing", AttributeError, "module 'jsparse' has no attribute 'nothing'"),
        ("jsparse.eye(2, format='csc')", ValueError, 'format must be "csr" or "coo"'),
        ("jsparse.nn.functional.gelu(a, 'none')", TypeError, "True or False"),
        ("a.nothing", AttributeError, "object has no attribute 'nothing'"),
        ("a.nnz + 1", TypeError, "write x.nnz()"),
        ("1 / a.nnz", TypeError, "write x.nnz()"),
        ("a.nnz == 3", TypeError, "write x.nnz()"),
        ("a.nnz != a.T.nnz", TypeError, "write x.nnz()"),
        ("not a.nnz", TypeError, "write x.nnz()"),
        ("range(a.nnz)", TypeError, "write x.nnz()"),
        ("a.indices[:, 0]", TypeError, "write x.indices()"),
        ("a.values.shape", AttributeError, "write x.values()"),
        ("np.asarray(a.cols)", TypeError, "write x.cols()"),
        ("jnp.sum(a)", TypeError, "jsparse.sum(x)"),
        ("jnp.exp(a)", TypeError, "x.map_values(fn)"),
        ("jnp.dot(a, np.ones(3))", TypeError, "x @ y"),
        ("jax.nn.relu(a)", TypeError, "x.map_values(fn)"),
        ("jnp.asarray(a)", TypeError, "x.to_dense()"),
        ("np.linalg.svd(a)", TypeError, "x.to_dense()"),
        ("np.exp(a)", TypeError, "jsparse.exp"),
        ("np.floor(a)", TypeError, "x.map_values(jnp.floor)"),
        ("y = np.ones((2, 3)); y += a", TypeError, "y = y + x"),
        ("a // 2", TypeError, "x.map_values"),
        ("a.dot(np.ones((2, 3, 4)))", ValueError, "x @ other"),
        ("a[0].mT", ValueError, "rank 2 or more, got shape (3,)"),
    ],
)
def test_the_error_names_what_to_type(code, error, advice):
    a = build({(0, 1): 1}, (2, 3), "csr")
    with pytest.raises(error) as raised:
        exec(code, {"a": a, "np": np, "jnp": jnp, "jax": jax, "jsparse": jsparse})
    assert advice in str(raised.value)


def test_exclusive_or_and_unary_plus():
    x, y = build({0: 1, 1: 1, 2: -1}, (4,)), build({1: 1, 3: 1}, (4,))
    assert ((+x > 0) ^ (y > 0)).to_dense().tolist() == [True, False, False, True]
    assert (np.ones(4, bool) ^ (y > 0)).tolist() == [True, False, True, False]


def test_accessors_are_still_methods(layout):
    x = build({(0, 1): 1}, (2, 3), layout)
    assert x.nnz == x.nnz != x.values and x.nnz.__doc__ == jsparse.SparseArray.nnz.__doc__
    assert jax.jit(x.values)().tolist() == jax.jit(type(x).values)(x).tolist() == [1]


def test_dense_operators_still_defer_under_jit(layout):
    x, dense = build({(0, 1): 3}, (2, 2), layout), np.array([[1.0, 2], [3, 4]])
    product, scaled = jax.jit(lambda dense, x: (dense @ x, dense * x))(dense, x)
    assert (product.tolist(), entries_of(scaled)) == ([[0, 3], [0, 9]], {(0, 1): 6})


@pytest.mark.parametrize("is_frozen", [False, True])
def test_a_copy_outlives_the_donation_of_its_original(is_frozen):
    x = build({0: 1}, (2,))
    x = x.freeze() if is_frozen else x
    copy = x.copy()
    jax.jit(lambda x: x * 2, donate_argnums=0)(x)
    assert x.data.is_deleted()
    assert (entries_of(copy), copy.is_frozen) == ({0: 1}, is_frozen)
    assert entries_of(jax.jit(jsparse.SparseArray.copy)(copy)) == {0: 1}

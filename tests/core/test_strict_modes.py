"""JAX's strict modes, on what is not an op or has no sample. The generic tests take the ops."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jsparse
from jsparse.nn import functional as F
from tests.helpers import assert_close

POINTS = np.float32([[0.1, 0.2, 0.3], [1.5, 0.5, 2.5], [1.6, 0.4, 2.4]])


def cloud(x, reduce="mean"):
    return jsparse.voxelize(POINTS + 0 * x[:1].astype("f4"), x, shape=(1, 4, 4, 4), reduce=reduce)[
        0
    ]


def attend(x, **options):
    heads = x[None, None]
    return F.attention(heads, heads, heads, jsparse.masks.causal(3), **options)


def sparse(x):
    return jsparse.to_sparse_csr(x)


CALLS = {
    "to_sparse_csr": lambda x: sparse(x),
    "check": lambda x: jsparse.check(sparse(x)),
    "accessors": lambda x: (sparse(x).indices(), sparse(x).crows(), sparse(x).nnz()),
    "bcoo": lambda x: jsparse.from_bcoo(jsparse.to_bcsr(sparse(x))),
    "from_edges": lambda x: jsparse.from_edges(np.array([[0, 1, 1], [1, 0, 0]]), x),
    "indexing": lambda x: (sparse(x)[1], sparse(x)[::-1, None], sparse(x)[1, 1]),
    "scalars": lambda x: jsparse.scale(sparse(x) ** 2 * 3, 2, 1, bias_after_scale=False),
    "integers": lambda x: (sparse(x).astype(int).sum(0), sparse(x).astype(int) / 2),
    "pca_lowrank": lambda x: jsparse.pca_lowrank(sparse(x), 1)[1],
    "voxelize": lambda x: [cloud(x, how) for how in ("mean", "max", "sum")],
    "dense softmax": lambda x: F.softmax(cloud(x)),
    "ceil_mode": lambda x: F.max_pool3d(cloud(x), 3, ceil_mode=True),
    "attention's masks": lambda x: attend(x, key_padding_mask=x[:1], attn_mask=x != 0),
    "attention's extras": lambda x: attend(
        x, scale=x[0, 0], bias=x[:2].ravel(), return_softmax=True
    ),
}


def numbers(tree):
    is_sparse = lambda node: isinstance(node, jsparse.SparseArray)  # noqa: E731
    leaves = jax.tree.leaves(tree, is_leaf=is_sparse)
    return [np.asarray(jsparse.to_dense(leaf), float) for leaf in leaves]


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("dtype", ["float16", pytest.param("float32", marks=pytest.mark.extended)])
def test_strict_modes_change_no_result(x32, name, dtype):
    x = jnp.array([[1, 0, 2], [0, 3, 0], [4, 0, 5]], dtype)
    expected = numbers(jax.jit(CALLS[name])(x))
    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        actual = jax.jit(CALLS[name])(x)
    assert_close(numbers(actual), expected)


def test_strict_modes_outside_jit(x32):
    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        a = jsparse.to_sparse_csr(jnp.eye(3))
        out = F.conv2d(jsparse.to_sparse_coo(jnp.ones((1, 2, 2, 1)), 3), jnp.ones((2, 2, 1, 1)))
    assert (a.nnz(), out.values().tolist()) == (3, [[4]])


def test_strict_promotion_still_refuses_operands_of_two_dtypes():
    a = jsparse.to_sparse_csr(np.eye(2, dtype="f4"))
    with jax.numpy_dtype_promotion("strict"), pytest.raises(ValueError, match="promotion=strict"):
        a @ np.ones(2, "f2")


def test_float64_that_has_outlived_x64_keeps_its_digits():
    a = jsparse.sparse_coo_tensor([[1]], [1 + 2.0**-40], (2,))
    with jax.enable_x64(False):
        outs = a.to_dense()[1], a.with_capacity(3).values()[0], a[1], a.freeze().sum()
    assert [float(out) for out in outs] == [1 + 2.0**-40] * 4

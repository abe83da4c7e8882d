"""Principal components by a randomised SVD (Halko, Martinsson and Tropp, 2011)."""

import jax
import jax.numpy as jnp
from jax import Array

from jsparse._arrays import SparseArray
from jsparse._arrays.dispatch import public_op
from jsparse._core.dtypes import accumulator, floating
from jsparse._core.inputs import as_int


def _adjoint(matrix: Array) -> Array:
    return matrix.mT.conj()


def _orthonormal(columns: Array) -> Array:
    return jnp.linalg.qr(columns)[0]


@public_op
def pca_lowrank(
    x: SparseArray,
    q: int | None = None,
    center: bool = True,
    niter: int = 2,
    *,
    key: Array | None = None,
) -> tuple[Array, Array, Array]:
    """Find the leading principal components of a sparse matrix by a randomised SVD.

    It returns dense arrays `U`, `S` and `V`, of shapes `(m, q)`, `(q,)` and `(n, q)`. The product
    `U @ diag(S) @ V.T` approximates `x`, after centring if `center` is true.

    Args:
      x: A matrix of shape `(m, n)`, or a batch of them. It is never made dense.
      q: The number of components, by default `min(6, m, n)`. Ask for a few more than you need.
      center: Whether to first subtract each column's mean, which is taken over all `m` rows.
      niter: The number of rounds of subspace iteration. More rounds help where the singular values
        fall slowly.
      key: A `jax.random` key. By default a fixed key is used, so results are repeatable.

    Example:
      >>> x = jsparse.to_sparse_csr([[3.0, 0.0, 4.0], [0.0, 2.0, 0.0]])
      >>> u, s, v = jsparse.pca_lowrank(x, q=2, center=False)
      >>> print(u.shape, np.asarray(s).round(3), v.shape)
      (2, 2) [5. 2.] (3, 2)
    """
    op = "pca_lowrank"
    if x.ndim < 2:
        raise ValueError(f"{op}: x must have rank 2 or more, got shape {x.shape}")
    *batch, m, n = x.shape
    q, niter = min(6, m, n) if q is None else as_int(op, "q", q), as_int(op, "niter", niter)
    if not 0 <= q <= min(m, n):
        raise ValueError(f"{op}: q must be from 0 to {min(m, n)} for shape {x.shape}, got {q}")
    if niter < 0:
        raise ValueError(f"{op}: niter must not be negative, got {niter}")
    x = x.astype(accumulator(floating(x.dtype)))

    # Centring the columns of x is the same as centring those of whatever it gives or takes.
    def centred(columns: Array) -> Array:
        return columns - columns.mean(-2, keepdims=True) if center else columns

    def project(basis: Array) -> Array:
        return _adjoint(centred(basis)) @ x

    probe = jax.random.normal(jax.random.key(0) if key is None else key, (*batch, n, q), x.dtype)
    basis = _orthonormal(centred(x @ probe))
    for _ in range(niter):
        basis = _orthonormal(centred(x @ _orthonormal(_adjoint(project(basis)))))
    u, s, vh = jnp.linalg.svd(project(basis), full_matrices=False)
    return jnp.matmul(basis, u, precision="highest"), s, _adjoint(vh)

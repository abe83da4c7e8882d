"""Presents a matrix to lineax."""

from typing import Any

import jax

from jsparse._arrays import SparseArray, require_unstacked
from jsparse._arrays.dispatch import layout_of
from jsparse._core.dtypes import floating
from jsparse._ops.matmul import mv


def as_lineax(a: SparseArray, tags: Any = ()) -> Any:
    """Return a lineax operator that multiplies by the matrix `a`, which need not be square.

    Give it to one of lineax's iterative solvers, because the direct ones make it dense. Gradients
    reach the stored values of `a`. `tags` declares properties of the matrix to lineax. This needs
    the extra `jsparse[lineax]`.

    Example:
      >>> import lineax
      >>> a = jsparse.to_sparse_csr([[2.0, 1.0], [1.0, 3.0]])
      >>> operator = jsparse.linalg.as_lineax(a, lineax.positive_semidefinite_tag)
      >>> solver = lineax.CG(rtol=1e-6, atol=1e-6)
      >>> x = lineax.linear_solve(operator, jnp.array([4.0, 7.0]), solver).value
      >>> print(np.asarray(x).round(4))
      [1. 2.]
    """
    try:
        import lineax
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            "as_lineax needs lineax: pip install 'jsparse[lineax]'", name=error.name
        ) from error

    op = "as_lineax"
    if layout_of(a) not in ("coo", "csr") or a.ndim != 2:
        got = f"{layout_of(a)} of shape {getattr(a, 'shape', ())}"
        raise TypeError(f"{op}: a must be one COO or CSR matrix, got {got}")
    require_unstacked(op, "a", a)
    if (dtype := floating(a.dtype)) != a.dtype:
        a = a.astype(dtype)
    vector = jax.ShapeDtypeStruct(a.shape[1:], dtype)
    return lineax.FunctionLinearOperator(jax.tree_util.Partial(mv, a), vector, tags)

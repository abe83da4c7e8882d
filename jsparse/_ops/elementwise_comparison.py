"""Comparisons of the stored values with a scalar."""

import jax.numpy as jnp
from jax.typing import ArrayLike

from jsparse._arrays.dispatch import public_op
from jsparse._core.dtypes import in_dtype
from jsparse._core.inputs import as_scalar
from jsparse._ops.elementwise import Sparse, ordered_dtype, promoted
from jsparse.primitives import elementwise as primitives


def _compare(op: str, x: Sparse, scalar: ArrayLike) -> Sparse:
    dtype = promoted(x, scalar) if op in ("equal", "not_equal") else ordered_dtype(op, x, scalar)
    # The scalar is rounded to half precision too, or 0.1 would not equal a stored 0.1.
    bound = jnp.asarray(as_scalar(op, "scalar", scalar, dtype), dtype)
    compare, status = primitives.compare.as_op[op], x.pattern.padding_status
    return x._with_data(compare(status, in_dtype(x.data, dtype), bound, relation=op))


@public_op
def less(x: Sparse, scalar: ArrayLike) -> Sparse:
    """Say which stored values are less than `scalar`, as `x < scalar` does.

    The result is boolean and has the pattern of `x`. A position that is not stored is False.

    Example:
      >>> x = jsparse.to_sparse_coo([1.0, 0.0, 2.0, 3.0])
      >>> jsparse.less(x, 2).to_dense().tolist()
      [True, False, False, False]
    """
    return _compare("less", x, scalar)


@public_op
def less_equal(x: Sparse, scalar: ArrayLike) -> Sparse:
    """Say which stored values are at most `scalar`, as `x <= scalar` does.

    The result is boolean and has the pattern of `x`. A position that is not stored is False.

    Example:
      >>> x = jsparse.to_sparse_coo([1.0, 0.0, 2.0, 3.0])
      >>> jsparse.less_equal(x, 2).to_dense().tolist()
      [True, False, True, False]
    """
    return _compare("less_equal", x, scalar)


@public_op
def greater(x: Sparse, scalar: ArrayLike) -> Sparse:
    """Say which stored values are greater than `scalar`, as `x > scalar` does.

    The result is boolean and has the pattern of `x`. A position that is not stored is False.

    Example:
      >>> x = jsparse.to_sparse_coo([1.0, 0.0, 2.0, 3.0])
      >>> jsparse.greater(x, 2).to_dense().tolist()
      [False, False, False, True]
    """
    return _compare("greater", x, scalar)


@public_op
def greater_equal(x: Sparse, scalar: ArrayLike) -> Sparse:
    """Say which stored values are at least `scalar`, as `x >= scalar` does.

    The result is boolean and has the pattern of `x`. A position that is not stored is False.

    Example:
      >>> x = jsparse.to_sparse_coo([1.0, 0.0, 2.0, 3.0])
      >>> jsparse.greater_equal(x, 2).to_dense().tolist()
      [False, False, True, True]
    """
    return _compare("greater_equal", x, scalar)


@public_op
def equal(x: Sparse, scalar: ArrayLike) -> Sparse:
    """Say which stored values are equal to `scalar`, as `x == scalar` does.

    The result is boolean and has the pattern of `x`. A position that is not stored is False.

    Example:
      >>> x = jsparse.to_sparse_coo([1.0, 0.0, 2.0, 3.0])
      >>> jsparse.equal(x, 2).to_dense().tolist()
      [False, False, True, False]
    """
    return _compare("equal", x, scalar)


@public_op
def not_equal(x: Sparse, scalar: ArrayLike) -> Sparse:
    """Say which stored values are different from `scalar`, as `x != scalar` does.

    The result is boolean and has the pattern of `x`. A position that is not stored is False.

    Example:
      >>> x = jsparse.to_sparse_coo([1.0, 0.0, 2.0, 3.0])
      >>> jsparse.not_equal(x, 2).to_dense().tolist()
      [True, False, False, True]
    """
    return _compare("not_equal", x, scalar)

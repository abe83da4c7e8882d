"""The parts and the conjugates of stored values."""

from jsparse._arrays.dispatch import public_op
from jsparse._ops.elementwise import Sparse, apply
from jsparse.primitives import elementwise as primitives


@public_op
def conj(x: Sparse) -> Sparse:
    """Return the complex conjugate of each stored value, as `x.conj()` does.

    Example:
      >>> x = jsparse.to_sparse_coo([1 + 2j, 0, 3 - 4j])
      >>> jsparse.conj(x).values().tolist()
      [(1-2j), (3+4j)]
    """
    return apply(primitives.conj, x, x.dtype)


@public_op
def real(x: Sparse) -> Sparse:
    """Return the real part of each stored value, as `x.real` does.

    Example:
      >>> x = jsparse.to_sparse_coo([1 + 2j, 0, 3 - 4j])
      >>> jsparse.real(x).to_dense().tolist()
      [1.0, 0.0, 3.0]
    """
    return apply(primitives.real, x, x.dtype)


@public_op
def imag(x: Sparse) -> Sparse:
    """Return the imaginary part of each stored value, as `x.imag` does.

    The pattern is kept, so a real array gives stored zeros.

    Example:
      >>> x = jsparse.to_sparse_coo([1 + 2j, 0, 3 - 4j])
      >>> jsparse.imag(x).to_dense().tolist()
      [2.0, 0.0, -4.0]
    """
    return apply(primitives.imag, x, x.dtype)

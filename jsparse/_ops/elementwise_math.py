"""Elementary functions of the stored values. Their results are floating, whatever the input is."""

from jsparse._arrays.dispatch import public_op
from jsparse._core.dtypes import floating
from jsparse._core.primitive import SparsePrimitive
from jsparse._ops.elementwise import Sparse, apply
from jsparse.primitives import elementwise as primitives


def _in_floats(primitive: SparsePrimitive, x: Sparse) -> Sparse:
    return apply(primitive, x, floating(x.dtype))


@public_op
def acos(x: Sparse) -> Sparse:
    """Return the inverse cosine of each stored value.

    Positions that are not stored stay 0, although the inverse cosine of 0 is π/2.

    Example:
      >>> x = jsparse.to_sparse_coo([0.5, 0.0, -1.0])
      >>> print(np.asarray(jsparse.acos(x).to_dense()).round(3))
      [1.047 0.    3.142]
    """
    return _in_floats(primitives.acos, x)


@public_op
def acosh(x: Sparse) -> Sparse:
    """Return the inverse hyperbolic cosine of each stored value.

    Positions that are not stored stay 0, although the function has no real value at 0.

    Example:
      >>> x = jsparse.to_sparse_coo([2.0, 0.0, 10.0])
      >>> print(np.asarray(jsparse.acosh(x).to_dense()).round(3))
      [1.317 0.    2.993]
    """
    return _in_floats(primitives.acosh, x)


@public_op
def asin(x: Sparse) -> Sparse:
    """Return the inverse sine of each stored value.

    Example:
      >>> x = jsparse.to_sparse_coo([0.5, 0.0, -1.0])
      >>> print(np.asarray(jsparse.asin(x).to_dense()).round(3))
      [ 0.524  0.    -1.571]
    """
    return _in_floats(primitives.asin, x)


@public_op
def asinh(x: Sparse) -> Sparse:
    """Return the inverse hyperbolic sine of each stored value.

    Example:
      >>> x = jsparse.to_sparse_coo([0.5, 0.0, -1.0])
      >>> print(np.asarray(jsparse.asinh(x).to_dense()).round(3))
      [ 0.481  0.    -0.881]
    """
    return _in_floats(primitives.asinh, x)


@public_op
def atan(x: Sparse) -> Sparse:
    """Return the inverse tangent of each stored value.

    Example:
      >>> x = jsparse.to_sparse_coo([0.5, 0.0, -1.0])
      >>> print(np.asarray(jsparse.atan(x).to_dense()).round(3))
      [ 0.464  0.    -0.785]
    """
    return _in_floats(primitives.atan, x)


@public_op
def atanh(x: Sparse) -> Sparse:
    """Return the inverse hyperbolic tangent of each stored value.

    Example:
      >>> x = jsparse.to_sparse_coo([0.5, 0.0, -1.0])
      >>> print(np.asarray(jsparse.atanh(x).to_dense()).round(3))
      [0.549 0.     -inf]
    """
    return _in_floats(primitives.atanh, x)


@public_op
def exp(x: Sparse) -> Sparse:
    """Return the exponential of each stored value.

    Positions that are not stored stay 0, although the exponential of 0 is 1.

    Example:
      >>> x = jsparse.to_sparse_coo([0.5, 0.0, -1.0])
      >>> print(np.asarray(jsparse.exp(x).to_dense()).round(3))
      [1.649 0.    0.368]
    """
    return _in_floats(primitives.exp, x)


@public_op
def expm1(x: Sparse) -> Sparse:
    """Return `exp(v) - 1` for each stored value `v`.

    Example:
      >>> x = jsparse.to_sparse_coo([0.5, 0.0, -1.0])
      >>> print(np.asarray(jsparse.expm1(x).to_dense()).round(3))
      [ 0.649  0.    -0.632]
    """
    return _in_floats(primitives.expm1, x)


@public_op
def log(x: Sparse) -> Sparse:
    """Return the natural logarithm of each stored value.

    Positions that are not stored stay 0, but a stored 0 gives `-inf`.

    Example:
      >>> x = jsparse.to_sparse_coo([0.5, 0.0, 10.0])
      >>> print(np.asarray(jsparse.log(x).to_dense()).round(3))
      [-0.693  0.     2.303]
    """
    return _in_floats(primitives.log, x)


@public_op
def log1p(x: Sparse) -> Sparse:
    """Return `log(1 + v)` for each stored value `v`.

    Example:
      >>> x = jsparse.to_sparse_coo([0.5, 0.0, -1.0])
      >>> print(np.asarray(jsparse.log1p(x).to_dense()).round(3))
      [0.405 0.     -inf]
    """
    return _in_floats(primitives.log1p, x)


@public_op
def sin(x: Sparse) -> Sparse:
    """Return the sine of each stored value, which is in radians.

    Example:
      >>> x = jsparse.to_sparse_coo([np.pi / 2, 0.0, -np.pi / 6])
      >>> print(np.asarray(jsparse.sin(x).to_dense()).round(3))
      [ 1.   0.  -0.5]
    """
    return _in_floats(primitives.sin, x)


@public_op
def sinh(x: Sparse) -> Sparse:
    """Return the hyperbolic sine of each stored value.

    Example:
      >>> x = jsparse.to_sparse_coo([0.5, 0.0, -1.0])
      >>> print(np.asarray(jsparse.sinh(x).to_dense()).round(3))
      [ 0.521  0.    -1.175]
    """
    return _in_floats(primitives.sinh, x)


@public_op
def sqrt(x: Sparse) -> Sparse:
    """Return the square root of each stored value.

    Example:
      >>> x = jsparse.to_sparse_coo([4.0, 0.0, 2.0])
      >>> print(np.asarray(jsparse.sqrt(x).to_dense()).round(3))
      [2.    0.    1.414]
    """
    return _in_floats(primitives.sqrt, x)


@public_op
def tan(x: Sparse) -> Sparse:
    """Return the tangent of each stored value, which is in radians.

    Example:
      >>> x = jsparse.to_sparse_coo([np.pi / 4, 0.0, -1.0])
      >>> print(np.asarray(jsparse.tan(x).to_dense()).round(3))
      [ 1.     0.    -1.557]
    """
    return _in_floats(primitives.tan, x)


@public_op
def tanh(x: Sparse) -> Sparse:
    """Return the hyperbolic tangent of each stored value.

    Example:
      >>> x = jsparse.to_sparse_coo([0.5, 0.0, -1.0])
      >>> print(np.asarray(jsparse.tanh(x).to_dense()).round(3))
      [ 0.462  0.    -0.762]
    """
    return _in_floats(primitives.tanh, x)


@public_op
def deg2rad(x: Sparse) -> Sparse:
    """Convert each stored value from degrees to radians.

    Example:
      >>> x = jsparse.to_sparse_coo([180.0, 0.0, -90.0])
      >>> print(np.asarray(jsparse.deg2rad(x).to_dense()).round(3))
      [ 3.142  0.    -1.571]
    """
    return _in_floats(primitives.deg2rad, x)


@public_op
def rad2deg(x: Sparse) -> Sparse:
    """Convert each stored value from radians to degrees.

    Example:
      >>> x = jsparse.to_sparse_coo([np.pi, 0.0, -np.pi / 2])
      >>> print(np.asarray(jsparse.rad2deg(x).to_dense()).round(3))
      [180.   0. -90.]
    """
    return _in_floats(primitives.rad2deg, x)

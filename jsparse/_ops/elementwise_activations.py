"""Activations, on the stored values."""

from jax.typing import ArrayLike

from jsparse._arrays.dispatch import public_op
from jsparse._core.dtypes import floating
from jsparse._ops.elementwise import Sparse, apply, ordered_dtype
from jsparse.primitives import elementwise as primitives


@public_op
def relu(x: Sparse) -> Sparse:
    """Return `max(v, 0)` for each stored value `v`.

    Values that become 0 stay stored. The derivative at 0 is 0.

    Example:
      >>> x = jsparse.to_sparse_coo([2.0, 0.0, -3.0])
      >>> F.relu(x)
      CooArray(float32[3], nnz=2, capacity=2, {0: 2.0, 2: 0.0})
    """
    if hasattr(x, "_rectified") and x._rectified[0] is x.data:
        return x._with_data(x._rectified[1]())
    return apply(primitives.relu, x, ordered_dtype("relu", x))


@public_op
def relu6(x: Sparse) -> Sparse:
    """Return `min(max(v, 0), 6)` for each stored value `v`.

    The derivative at 0 and at 6 is 0.

    Example:
      >>> x = jsparse.to_sparse_coo([8.0, 0.0, -3.0])
      >>> F.relu6(x).to_dense().tolist()
      [6.0, 0.0, 0.0]
    """
    return apply(primitives.relu6, x, ordered_dtype("relu6", x))


@public_op
def leaky_relu(x: Sparse, negative_slope: ArrayLike = 0.01) -> Sparse:
    """Multiply each negative stored value by `negative_slope`, and keep the others.

    The derivative at 0 is 1.

    Example:
      >>> x = jsparse.to_sparse_coo([2.0, 0.0, -3.0])
      >>> F.leaky_relu(x, 0.5).to_dense().tolist()
      [2.0, 0.0, -1.5]
    """
    dtype = ordered_dtype("leaky_relu", x, negative_slope)
    return apply(primitives.leaky_relu, x, dtype, negative_slope=negative_slope)


@public_op
def elu(x: Sparse, alpha: ArrayLike = 1.0) -> Sparse:
    """Return `alpha * (exp(v) - 1)` for each stored value `v` up to 0, and keep the others.

    The derivative at 0 is `alpha`.

    Example:
      >>> x = jsparse.to_sparse_coo([0.5, 0.0, -1.0])
      >>> print(np.asarray(F.elu(x).to_dense()).round(3))
      [ 0.5    0.    -0.632]
    """
    return apply(primitives.elu, x, floating(ordered_dtype("elu", x, alpha)), alpha=alpha)


@public_op
def gelu(x: Sparse, approximate: bool = True) -> Sparse:
    """Return the Gaussian error linear unit of each stored value.

    As in `jax.nn.gelu`, it uses the approximation by `tanh` unless `approximate` is false.

    Example:
      >>> x = jsparse.to_sparse_coo([0.5, 0.0, -1.0])
      >>> print(np.asarray(F.gelu(x).to_dense()).round(3))
      [ 0.346  0.    -0.159]
    """
    if isinstance(approximate, str):  # PyTorch's "none" would count as true.
        raise TypeError(f"gelu: approximate must be True or False, got {approximate!r}")
    primitive = primitives.gelu if approximate else primitives.exact_gelu
    dtype = floating(ordered_dtype("gelu", x))
    return apply(primitive, x, dtype, "gelu")


@public_op
def sigmoid(x: Sparse) -> Sparse:
    """Return `1 / (1 + exp(-v))` for each stored value `v`.

    Positions that are not stored stay 0, although the sigmoid of 0 is 0.5.

    Example:
      >>> x = jsparse.to_sparse_coo([0.5, 0.0, -1.0])
      >>> print(np.asarray(F.sigmoid(x).to_dense()).round(3))
      [0.622 0.    0.269]
    """
    return apply(primitives.sigmoid, x, floating(ordered_dtype("sigmoid", x)))


@public_op
def silu(x: Sparse) -> Sparse:
    """Return `v * sigmoid(v)` for each stored value `v`.

    Example:
      >>> x = jsparse.to_sparse_coo([0.5, 0.0, -1.0])
      >>> print(np.asarray(F.silu(x).to_dense()).round(3))
      [ 0.311  0.    -0.269]
    """
    return apply(primitives.silu, x, floating(ordered_dtype("silu", x)))

"""The layers' parameters: how they are made and read, and where an optimiser keeps their state."""

import functools
import operator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from jsparse._ops.indexing_carry import Carry


def float_dtype(op: str, name: str, dtype: Any) -> np.dtype | None:
    """A layer's `dtype` or `param_dtype`."""
    if dtype is not None and not jnp.issubdtype(dtype, jnp.inexact):
        raise TypeError(f"{op}: {name} must be a floating dtype, got {jnp.dtype(dtype)}")
    return None if dtype is None else jax.dtypes.canonicalize_dtype(dtype)


def cast(x: Any, dtype: Any) -> Any:
    """`x` in `dtype`, if there is one. What is no array is left for the op to refuse.

    A sparse array's `astype` would pass over its values even if they have that dtype.
    """
    return x if dtype is None or getattr(x, "dtype", dtype) == dtype else x.astype(dtype)


def parameter(
    name: str, attr: Any, default: Any, shape: tuple[int, ...], rngs: nnx.Rngs | None, dtype: Any
) -> Any:
    """An `nnx.Param` from Paddle's `weight_attr` or `bias_attr`, or None for False."""
    if attr is False:
        return None
    initialiser = default if attr is None or attr is True else attr
    if not callable(initialiser):
        raise TypeError(
            f"{name} must be None, False or a jax.nn.initializers function, got {attr!r}"
        )
    key = jax.random.key(0) if rngs is None else rngs.params()
    return nnx.Param(initialiser(key, shape, jnp.float32 if dtype is None else dtype))


def value_of(variable: Any, dtype: Any = None) -> Any:
    return None if variable is None else cast(variable.get_value(), dtype)


def carry_state(op: str, carry: Carry, optimizer: Any, model: Any, values: nnx.Variable) -> None:
    """Apply `carry` to the state that an `nnx.Optimizer` of `model` keeps for `values`."""
    if not isinstance(optimizer, nnx.Optimizer):
        raise TypeError(
            f"{op}: optimizer must be an nnx.Optimizer, got {type(optimizer).__name__}. For a bare "
            "optax state, use the carry that this method returns."
        )
    params = nnx.state(model, optimizer.wrt)
    paths = [path for path, variable in nnx.to_flat_state(params) if variable is values]
    if not paths:
        raise ValueError(f"{op}: the layer is not among the parts of model that optimizer trains")
    structure: Any
    variables, structure = jax.tree.flatten(optimizer.opt_state, _is_variable)
    try:
        state = carry(
            structure.unflatten(map(value_of, variables)),
            jax.tree.map(value_of, params, is_leaf=_is_variable),
            lambda tree: functools.reduce(operator.getitem, paths[0], tree),
        )
    except ValueError as error:
        raise ValueError(
            f"{op}: the optimizer's state does not have the structure of the parameters of "
            f"{type(model).__name__}. Pass the module that the optimizer was made for as model=."
        ) from error
    for variable, value in zip(variables, structure.flatten_up_to(state), strict=True):
        variable.set_value(value)


def _is_variable(node: Any) -> bool:
    return isinstance(node, nnx.Variable)

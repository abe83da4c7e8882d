"""Gradients with respect to sparse arrays that are not frozen."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax

from jsparse._arrays import SparseArray
from jsparse._core.inputs import as_ints


def _is_sparse(node: Any) -> bool:
    return isinstance(node, SparseArray)


def _values_of(tree: Any) -> Any:
    return jax.tree.map(lambda x: x.data if _is_sparse(x) else x, tree, is_leaf=_is_sparse)


def _on_patterns_of(tree: Any, values: Any) -> Any:
    def rebuild(x: Any, data: Any) -> Any:
        return x._with_data(data) if _is_sparse(x) else data

    return jax.tree.map(rebuild, tree, values, is_leaf=_is_sparse)


def value_and_grad(
    fun: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    allow_int: bool = False,
) -> Callable[..., tuple[Any, Any]]:
    """Like `jax.value_and_grad`, but it also accepts sparse arrays that are not frozen.

    The gradient with respect to a sparse array is a sparse array on the same pattern.

    Example:
      >>> x = jsparse.to_sparse_coo([2.0, 0.0, -3.0])
      >>> value, gradient = jsparse.value_and_grad(lambda x: jsparse.square(x).sum())(x)
      >>> value.item(), gradient.to_dense().tolist()
      (13.0, [4.0, 0.0, -6.0])
    """
    positions = as_ints("grad", "argnums", argnums)

    @functools.wraps(fun)
    def differentiated(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        valid = all(-len(args) <= i < len(args) for i in positions)
        if not valid or len({i % len(args) for i in positions}) != len(positions):
            raise TypeError(
                f"grad: argnums={argnums} must name distinct ones of the {len(args)} positional "
                "arguments given"
            )
        chosen = tuple(args[i] for i in positions)

        def of_values(values: tuple[Any, ...]) -> Any:
            given = list(args)
            for i, argument in zip(positions, _on_patterns_of(chosen, values), strict=True):
                given[i] = argument
            return fun(*given, **kwargs)

        options = {"has_aux": has_aux, "holomorphic": holomorphic, "allow_int": allow_int}
        value, gradients = jax.value_and_grad(of_values, 0, **options)(_values_of(chosen))  # type: ignore[arg-type]
        gradients = _on_patterns_of(chosen, gradients)
        return value, gradients if isinstance(argnums, Sequence) else gradients[0]

    return differentiated


def grad(
    fun: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    allow_int: bool = False,
) -> Callable[..., Any]:
    """Like `jax.grad`, but it also accepts sparse arrays that are not frozen.

    The gradient with respect to a sparse array is a sparse array on the same pattern.

    Example:
      >>> x = jsparse.to_sparse_csr([[1.0, 0.0, 2.0], [0.0, 3.0, 0.0]])
      >>> gradient = jsparse.grad(lambda x: (x @ jnp.array([1.0, 10.0, 100.0])).sum())(x)
      >>> gradient.to_dense().tolist()
      [[1.0, 0.0, 100.0], [0.0, 10.0, 0.0]]
    """
    with_value = value_and_grad(fun, argnums, has_aux, holomorphic, allow_int)

    @functools.wraps(fun)
    def differentiated(*args: Any, **kwargs: Any) -> Any:
        value, gradients = with_value(*args, **kwargs)
        return (gradients, value[1]) if has_aux else gradients

    return differentiated

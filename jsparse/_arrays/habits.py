"""What users of SciPy, NumPy and `jax.experimental.sparse` type: it works, or says what does."""

# mypy: disable-error-code="misc"
# That error is for a `self` that is typed as the subclass, which is all that these mixins serve.

from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from jax import Array

import jsparse
from jsparse._arrays.advice import FOR_ATTRIBUTES, FOR_DENSE_FUNCTIONS, IMMUTABLE
from jsparse._arrays.methods import Sparse

# NumPy's operators arrive as these ufuncs. Each has the method for either side.
_OPERATORS = {
    np.add: ("__add__", "__radd__"),
    np.subtract: ("__sub__", "__rsub__"),
    np.multiply: ("__mul__", "__rmul__"),
    np.divide: ("__truediv__", "__rtruediv__"),
    np.matmul: ("__matmul__", "__rmatmul__"),
    np.less: ("__lt__", "__gt__"),
    np.less_equal: ("__le__", "__ge__"),
    np.greater: ("__gt__", "__lt__"),
    np.greater_equal: ("__ge__", "__le__"),
    np.equal: ("__eq__", "__eq__"),
    np.not_equal: ("__ne__", "__ne__"),
    np.bitwise_and: ("__and__", "__rand__"),
    np.bitwise_or: ("__or__", "__ror__"),
    np.bitwise_xor: ("__xor__", "__rxor__"),
}
_METHODS = {np.amax: "max", np.amin: "min"} | {
    getattr(np, name): name
    for name in ("sum", "mean", "max", "min", "argmax", "argmin", "trace", "diagonal")
}


class AdvisingType(type):
    """Puts advice into the errors of `jax.numpy`, which format the type of what they refuse.

    JAX's only hook is `__jax_array__`. Its operators call that too, before they defer to ours, so
    an error from there would break `dense @ sparse`.
    """

    def __format__(cls, specification: str) -> str:
        return format(f"{cls!r} ({FOR_DENSE_FUNCTIONS})", specification)


class Habits(metaclass=AdvisingType):
    __slots__ = ()
    __array_priority__ = 100  # The operators of masked arrays defer by this, and not by ufuncs.

    def todense(self: Sparse) -> Array:
        """Call `to_dense`, under its name in SciPy and `jax.experimental.sparse`.

        Example:
          >>> jsparse.to_sparse_coo([2.0, 0.0]).todense().tolist()
          [2.0, 0.0]
        """
        return self.to_dense()

    def toarray(self: Sparse) -> Array:
        """Call `to_dense`, under SciPy's name. The result is a JAX array.

        Example:
          >>> jsparse.to_sparse_coo([2.0, 0.0]).toarray().tolist()
          [2.0, 0.0]
        """
        return self.to_dense()

    def tocoo(self: Sparse) -> "jsparse.CooArray":
        """Call `to_sparse_coo`, under SciPy's name.

        Example:
          >>> jsparse.to_sparse_csr(np.eye(2)).tocoo().layout
          'coo'
        """
        return self.to_sparse_coo()

    def tocsr(self: Sparse) -> "jsparse.CsrArray":
        """Call `to_sparse_csr`, under SciPy's name.

        Example:
          >>> jsparse.to_sparse_coo(np.eye(2)).tocsr().layout
          'csr'
        """
        return self.to_sparse_csr()

    def multiply(self: Sparse, other: Any) -> Any:
        """Return the elementwise product `x * other`, under SciPy's name.

        Example:
          >>> x = jsparse.to_sparse_csr([[1.0, 0.0, 2.0], [0.0, 3.0, 0.0]])
          >>> x.multiply(x).values().tolist()
          [1.0, 4.0, 9.0]
        """
        return jsparse.multiply(self, other)

    def dot(self: Sparse, other: Any) -> Any:
        """Return `x @ other` for a matrix or a vector, and `x * other` for a scalar.

        Example:
          >>> x = jsparse.to_sparse_csr([[1.0, 0.0, 2.0], [0.0, 3.0, 0.0]])
          >>> x.dot(jnp.ones(3)).tolist()
          [3.0, 3.0]
        """
        if (rank := np.ndim(other)) > 2:
            raise ValueError(
                f"dot: other must have rank 2 at most, got shape {np.shape(other)}. For a batch of "
                "products, write x @ other."
            )
        return self @ other if rank else self * other

    def __len__(self: Sparse) -> int:
        return self.shape[0]

    def __setitem__(self, key: Any, value: Any) -> NoReturn:
        raise TypeError(IMMUTABLE)

    if not TYPE_CHECKING:  # Or a type checker would accept any attribute.

        def __getattr__(self, name: str) -> Any:
            if name in FOR_ATTRIBUTES:
                kind = type(self).__name__
                raise AttributeError(f"a {kind} has no attribute {name!r}: {FOR_ATTRIBUTES[name]}")
            return object.__getattribute__(self, name)  # It raises Python's own error again.

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError(
            f"a {type(self).__name__} is never densified unasked. {FOR_DENSE_FUNCTIONS}."
        )

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if ufunc in _OPERATORS and method == "__call__" and not kwargs:
            (left, right), (forward, reflected) = inputs, _OPERATORS[ufunc]
            return getattr(self, forward)(right) if left is self else getattr(self, reflected)(left)
        name, advice = ufunc.__name__, FOR_DENSE_FUNCTIONS
        if "out" in kwargs:
            advice = "NumPy cannot write the result in place, so write y = y + x for y += x"
        elif method == "__call__" and name in jsparse.__all__:
            advice = f"Use jsparse.{name}, which acts on the stored values, or x.to_dense()"
        elif method == "__call__" and ufunc.nin == 1:
            advice = f"Use x.map_values(jnp.{name}) for the stored values, or x.to_dense()"
        raise TypeError(f"np.{name} does not take a {type(self).__name__}. {advice}.")

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function in _METHODS and args and args[0] is self:
            return getattr(self, _METHODS[function])(*args[1:], **kwargs)
        # NumPy's own code, which reads attributes such as `shape`, or else ends in `__array__`.
        return np.empty(0).__array_function__(function, (), args, kwargs)

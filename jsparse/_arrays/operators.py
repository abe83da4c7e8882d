"""Python's operators, on sparse arrays."""

# mypy: disable-error-code="misc"
# That error is for a `self` that is typed as the subclass, which is all that these mixins serve.

import numbers
from typing import Any, NoReturn

import numpy as np
from jax import Array

import jsparse
from jsparse._arrays.broadcasting import refuse_huge_broadcast
from jsparse._arrays.methods import Sparse


class Operators:
    __slots__ = ()

    def __neg__(self: Sparse) -> Sparse:
        return jsparse.neg(self)

    def __pos__(self: Sparse) -> Sparse:
        return self

    def __abs__(self: Sparse) -> Sparse:
        return jsparse.abs(self)

    def __pow__(self: Sparse, factor: Any) -> Sparse:
        return jsparse.pow(self, factor)

    def __add__(self: Sparse, other: Any) -> Any:
        return jsparse.add(self, other)

    def __radd__(self: Sparse, other: Any) -> Any:
        starts_builtin_sum = type(other) is int and other == 0
        return self if starts_builtin_sum else jsparse.add(other, self)

    def __sub__(self: Sparse, other: Any) -> Any:
        return jsparse.subtract(self, other)

    def __rsub__(self: Sparse, other: Any) -> Any:
        return jsparse.subtract(other, self)

    def __mul__(self: Sparse, other: Any) -> Sparse:
        return jsparse.multiply(self, other)

    def __rmul__(self: Sparse, other: Any) -> Sparse:
        return jsparse.multiply(other, self)

    def __truediv__(self: Sparse, other: Any) -> Sparse:
        return jsparse.divide(self, other)

    def __rtruediv__(self: Sparse, other: Any) -> Sparse:
        return jsparse.divide(other, self)

    def __getitem__(self: Sparse, key: Any) -> Any:
        """Index the array as NumPy does.

        An index is an integer, which may be traced, a slice, None, `...`, an array of integers or a
        boolean mask. The result is dense if integers or paired arrays index all of the sparse axes,
        as in `x[rows, cols]`.

        Example:
          >>> x = jsparse.to_sparse_csr([[1.0, 0.0, 2.0], [0.0, 3.0, 0.0]])
          >>> x[0, ::-1]
          CooArray(float32[3], nnz=2, capacity=2, {0: 2.0, 2: 1.0})
          >>> x[1, 1].item()
          3.0
        """
        return jsparse._ops.indexing_keys.getitem(self, key)

    __iter__ = None  # Or Python, and NumPy, would iterate by indexing.

    def __matmul__(self: Sparse, other: Any) -> Any:
        return jsparse.matmul(self, other)

    def __rmatmul__(self: Sparse, other: Any) -> Any:
        return jsparse.matmul(other, self)

    def __lt__(self: Sparse, other: Any) -> Sparse:
        return jsparse.less(self, _scalar("<", self, other))

    def __le__(self: Sparse, other: Any) -> Sparse:
        return jsparse.less_equal(self, _scalar("<=", self, other))

    def __gt__(self: Sparse, other: Any) -> Sparse:
        return jsparse.greater(self, _scalar(">", self, other))

    def __ge__(self: Sparse, other: Any) -> Sparse:
        return jsparse.greater_equal(self, _scalar(">=", self, other))

    def __eq__(self: Any, other: Any) -> Any:
        if other is self or not isinstance(other, _NUMERIC):
            return other is self  # Containers and caches compare arrays with anything.
        return jsparse.equal(self, _scalar("==", self, other))

    def __ne__(self: Any, other: Any) -> Any:
        if other is self or not isinstance(other, _NUMERIC):
            return other is not self
        return jsparse.not_equal(self, _scalar("!=", self, other))

    __hash__ = object.__hash__

    def __and__(self: Sparse, other: Any) -> Sparse:
        _require_boolean("&", self, other)
        return jsparse.multiply(self, other).astype(bool)

    __rand__ = __and__

    def __or__(self: Sparse, other: Any) -> Any:
        _require_boolean("|", self, other)
        return jsparse.add(self, other)

    __ror__ = __or__

    def __xor__(self: Sparse, other: Any) -> Any:
        _require_boolean("^", self, other)
        return jsparse.subtract(self.astype(np.int8), other.astype(np.int8)) != 0

    __rxor__ = __xor__

    def __invert__(self: Sparse) -> Sparse:
        _require_boolean("~", self)
        return jsparse.equal(self, False)

    def _needs_map_values(self, *args: Any) -> NoReturn:
        raise TypeError(
            "sparse arrays have no //, %, round() or number ** x. Apply it to the stored values, "
            "as in x.map_values(lambda v: v // 2)."
        )

    __floordiv__ = __mod__ = __round__ = __rpow__ = _needs_map_values

    def __bool__(self: Sparse) -> NoReturn:
        raise TypeError(
            f"a {type(self).__name__} has no truth value: look at .nnz() or .values(). To join "
            "comparisons, write (x > 0) & (x < 1)."
        )


_NUMERIC = (Operators, Array, np.ndarray, np.generic, numbers.Number)


def _scalar(operator: str, x: Any, other: Any) -> Any:
    if np.ndim(other):
        if not isinstance(other, Operators):
            advice = f" With either as y, compare by (x - y) {operator} 0."
            refuse_huge_broadcast(operator, x, np.shape(other), advice)
        raise TypeError(
            f"{operator} compares a sparse array with a scalar, got shape {np.shape(other)}. For "
            f"two arrays write (x - y) {operator} 0, whose .sum() counts the stored matches, or "
            "compare .to_dense()."
        )
    return other


def _require_boolean(operator: str, *operands: Any) -> None:
    for operand in operands:
        if (dtype := getattr(operand, "dtype", type(operand).__name__)) != "bool":
            raise TypeError(f"{operator} takes boolean arrays, such as x > 0, got {dtype}")

"""Python's operators, on sparse arrays."""

# mypy: disable-error-code="misc"
# That error is for a `self` that is typed as the subclass, which is all that these mixins serve.

from typing import Any, NoReturn

import numpy as np
from jax import Array

import jsparse
from jsparse._arrays.methods import Sparse


class Operators:
    __slots__ = ()

    def __neg__(self: Sparse) -> Sparse:
        return jsparse.neg(self)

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
        return jsparse._ops.indexing.getitem(self, key)

    __iter__ = None  # Or Python, and NumPy, would iterate by indexing.

    def __matmul__(self: Sparse, other: Any) -> Any:
        return jsparse.matmul(self, other)

    def __rmatmul__(self: Sparse, other: Any) -> Any:
        return jsparse.matmul(other, self)

    __array_ufunc__ = None  # NumPy's operators then defer to the reflected ones above.

    def __array__(self: Sparse, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError(f"a {type(self).__name__} is never densified unasked: call .to_dense()")

    def __eq__(self, other: object) -> bool:
        if other is not self and isinstance(other, Operators | Array | np.ndarray | int | float):
            raise TypeError("sparse arrays have no == or !=: compare .values() or .to_dense()")
        return other is self

    __hash__ = object.__hash__

    def __bool__(self: Sparse) -> NoReturn:
        raise TypeError(f"a {type(self).__name__} has no truth value: look at .nnz() or .values()")

"""The methods that hand an array over to the public op of the same meaning."""

# mypy: disable-error-code="misc"
# That error is for a `self` that is typed as the subclass, which is all that these mixins serve.

from collections.abc import Callable
from typing import Any, TypeVar

from jax import Array

import jsparse

Sparse = TypeVar("Sparse", bound="jsparse.SparseArray")


class Methods:
    __slots__ = ()

    @property
    def T(self: Sparse) -> Sparse:
        """The array with its axes reversed."""
        return jsparse.transpose(self)

    @property
    def mT(self: Sparse) -> Sparse:
        """The array with its last two axes swapped, which transposes each matrix of a batch."""
        if self.ndim < 2:
            raise ValueError(f"mT and H need an array of rank 2 or more, got shape {self.shape}")
        return jsparse.transpose(self, (*range(self.ndim - 2), self.ndim - 1, self.ndim - 2))

    @property
    def H(self: Sparse) -> Sparse:
        """The conjugate transpose of a matrix, or of each matrix of a batch."""
        return jsparse.conj(self.mT)

    @property
    def real(self: Sparse) -> Sparse:
        """The real parts of the stored values, on the same pattern."""
        return jsparse.real(self)

    @property
    def imag(self: Sparse) -> Sparse:
        """The imaginary parts of the stored values, on the same pattern."""
        return jsparse.imag(self)

    def conj(self: Sparse) -> Sparse:
        """Return the complex conjugate, as `jsparse.conj` does.

        Example:
          >>> jsparse.to_sparse_coo([1 + 2j, 0]).conj().values().tolist()
          [(1-2j)]
        """
        return jsparse.conj(self)

    def map_values(self: Sparse, fn: Callable[[Array], Any], *, fill: Any = None) -> Any:
        """Apply any JAX function or Flax module to the stored values, and keep the pattern.

        `fn` gets an array of shape `(capacity, *dense axes)`, and may change its dtype and dense
        axes. The rows of padding hold copies of the first entry, or `fill`, so that they give no
        NaN in values or gradients. A function that combines different entries must leave those rows
        out with `valid_mask()`. `jsparse.map_values` has the details.

        Example:
          >>> x = jsparse.to_sparse_coo([2.0, 0.0, -4.0], capacity=4)
          >>> x.map_values(lambda v: 1 / v).values().tolist()
          [0.5, -0.25, 0.0, 0.0]
        """
        return jsparse.map_values(self, fn, fill=fill)

    def to_dense(self: Sparse) -> Array:
        """Convert to a dense array, which has 0 wherever nothing is stored.

        Example:
          >>> jsparse.sparse_coo_tensor([[0, 2]], [1.0, 2.0]).to_dense().tolist()
          [1.0, 0.0, 2.0]
        """
        return jsparse.to_dense(self)

    def to_sparse_coo(self: Sparse, sparse_dim: int | None = None) -> "jsparse.CooArray":
        """Convert to COO, as `jsparse.to_sparse_coo` does.

        Example:
          >>> x = jsparse.to_sparse_csr([[1.0, 0.0, 2.0], [0.0, 3.0, 0.0]])
          >>> x.to_sparse_coo().indices().tolist()
          [[0, 0, 1], [0, 2, 1]]
        """
        return jsparse.to_sparse_coo(self, sparse_dim)

    def to_sparse_csr(self: Sparse) -> "jsparse.CsrArray":
        """Convert an array of rank 2 or 3 to CSR, as `jsparse.to_sparse_csr` does.

        Example:
          >>> jsparse.sparse_coo_tensor([[0, 1], [1, 0]], [1.0, 2.0]).to_sparse_csr()
          CsrArray(float32[2, 2], nnz=2, capacity=2, {(0, 1): 1.0, (1, 0): 2.0})
        """
        return jsparse.to_sparse_csr(self)

    def astype(self: Sparse, dtype: Any) -> Sparse:
        """Convert the values to `dtype`. The pattern is kept, even where a value becomes 0.

        Example:
          >>> jsparse.to_sparse_coo([2.5, 0.0, 0.5]).astype("int32")
          CooArray(int32[3], nnz=2, capacity=2, {0: 2, 2: 0})
        """
        return jsparse.cast(self, value_dtype=dtype)

    def sum(
        self: Sparse,
        axis: Any = None,
        dtype: Any = None,
        keepdim: bool = False,
        *,
        keepdims: bool = False,
    ) -> Any:
        """Sum over `axis`, or by default over all axes, as `jsparse.sum` does.

        `keepdims` is NumPy's name for `keepdim`.

        Example:
          >>> x = jsparse.to_sparse_csr([[1.0, 0.0, 2.0], [0.0, 3.0, 0.0]])
          >>> x.sum(axis=1).to_dense().tolist()
          [3.0, 3.0]
        """
        return jsparse.sum(self, axis, dtype, keepdim or keepdims)

    def mean(
        self: Sparse,
        axis: Any = None,
        dtype: Any = None,
        *,
        keepdims: bool = False,
        explicit: bool = False,
    ) -> Any:
        """Average over `axis`, or by default over all axes, as `jsparse.mean` does.

        Example:
          >>> x = jsparse.to_sparse_csr([[1.0, 0.0, 2.0], [0.0, 3.0, 0.0]])
          >>> x.mean(axis=1).to_dense().tolist()
          [1.0, 1.0]
          >>> x.mean(axis=1, explicit=True).to_dense().tolist()
          [1.5, 3.0]
        """
        return jsparse.mean(self, axis, dtype, keepdims=keepdims, explicit=explicit)

    def max(
        self: Sparse, axis: Any = None, *, keepdims: bool = False, explicit: bool = False
    ) -> Any:
        """Return the largest value along `axis`, as `jsparse.max` does.

        Example:
          >>> x = jsparse.to_sparse_csr([[1.0, 0.0, 2.0], [0.0, 3.0, 0.0]])
          >>> x.max(axis=1).to_dense().tolist()
          [2.0, 3.0]
        """
        return jsparse.max(self, axis, keepdims=keepdims, explicit=explicit)

    def min(
        self: Sparse, axis: Any = None, *, keepdims: bool = False, explicit: bool = False
    ) -> Any:
        """Return the smallest value along `axis`, as `jsparse.min` does.

        Example:
          >>> x = jsparse.to_sparse_csr([[1.0, 0.0, 2.0], [0.0, 3.0, 0.0]])
          >>> x.min(axis=1, explicit=True).to_dense().tolist()
          [1.0, 3.0]
        """
        return jsparse.min(self, axis, keepdims=keepdims, explicit=explicit)

    def argmax(
        self: Sparse, axis: Any = None, *, keepdims: bool = False, explicit: bool = False
    ) -> Any:
        """Return the index of the largest value along `axis`, as `jsparse.argmax` does.

        Example:
          >>> x = jsparse.to_sparse_csr([[1.0, 0.0, 2.0], [0.0, 3.0, 0.0]])
          >>> jsparse.to_dense(x.argmax(axis=1)).tolist()
          [2, 1]
        """
        return jsparse.argmax(self, axis, keepdims=keepdims, explicit=explicit)

    def argmin(
        self: Sparse, axis: Any = None, *, keepdims: bool = False, explicit: bool = False
    ) -> Any:
        """Return the index of the smallest value along `axis`, as `jsparse.argmin` does.

        Example:
          >>> x = jsparse.to_sparse_csr([[1.0, 0.0, 2.0], [0.0, 3.0, 0.0]])
          >>> jsparse.to_dense(x.argmin(axis=1, explicit=True)).tolist()
          [0, 1]
        """
        return jsparse.argmin(self, axis, keepdims=keepdims, explicit=explicit)

    def diagonal(self: Sparse, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
        """Return a diagonal, as `jsparse.diagonal` does.

        Example:
          >>> x = jsparse.to_sparse_csr([[1.0, 0.0, 2.0], [0.0, 3.0, 0.0]])
          >>> jsparse.to_dense(x.diagonal()).tolist()
          [1.0, 3.0]
        """
        return jsparse.diagonal(self, offset, axis1, axis2)

    def trace(self: Sparse, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
        """Return the sum of a diagonal, as `jsparse.trace` does.

        Example:
          >>> x = jsparse.to_sparse_csr([[1.0, 0.0, 2.0], [0.0, 3.0, 0.0]])
          >>> jsparse.to_dense(x.trace()).item()
          4.0
        """
        return jsparse.trace(self, offset, axis1, axis2)

    def take(self: Sparse, indices: Any, axis: int) -> Any:
        """Pick the slices at `indices` along `axis`, as `jsparse.take` does.

        Example:
          >>> x = jsparse.to_sparse_csr([[1.0, 0.0, 2.0], [0.0, 3.0, 0.0]])
          >>> x.take([2, 0], axis=1).to_dense().tolist()
          [[2.0, 1.0], [0.0, 0.0]]
        """
        return jsparse.take(self, indices, axis)

    def reshape(self: Sparse, *shape: Any) -> Sparse:
        """Give the array another shape, as `jsparse.reshape` does.

        The sizes may be given as one sequence or as separate arguments.

        Example:
          >>> x = jsparse.to_sparse_csr([[1.0, 0.0, 2.0], [0.0, 3.0, 0.0]])
          >>> x.reshape(3, 2).to_dense().tolist()
          [[1.0, 0.0], [2.0, 0.0], [3.0, 0.0]]
        """
        return jsparse.reshape(self, shape[0] if len(shape) == 1 else shape)

    def transpose(self: Sparse, perm: Any = None, *more: int) -> Sparse:
        """Put the axes in the order `perm`, or reverse them, as `jsparse.transpose` does.

        The axes may be given as one sequence or as separate arguments.

        Example:
          >>> x = jsparse.to_sparse_csr([[1.0, 0.0, 2.0], [0.0, 3.0, 0.0]])
          >>> x.transpose((1, 0)).to_dense().tolist()
          [[1.0, 0.0], [0.0, 3.0], [2.0, 0.0]]
        """
        return jsparse.transpose(self, (perm, *more) if more else perm)

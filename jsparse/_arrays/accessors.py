"""The methods that read an array's entries."""

# mypy: disable-error-code="misc"
# That error is for a `self` that is typed as the subclass, which is all that these mixins serve.

from typing import Any

import jax.numpy as jnp
from jax import Array

import jsparse
from jsparse._arrays.methods import Sparse
from jsparse._arrays.uncalled import must_be_called
from jsparse._core.status import require_int32
from jsparse._patterns import accessors
from jsparse._patterns.guards import guarded, raise_if_invalid


class Accessors:
    __slots__ = ()

    @must_be_called
    def nnz(self: Sparse) -> Any:
        """Return the number of stored entries, which does not include the padding.

        It is an int, or an int32 array if the pattern is traced or the array is a stack of arrays.

        Example:
          >>> x = jsparse.to_sparse_coo([2.0, 0.0, -3.0], capacity=4)
          >>> x.nnz(), x.capacity
          (2, 4)
        """
        require_int32("nnz", "x", self.pattern.status)
        if not self.pattern.is_known or self.pattern.status.ndim != 1:
            return jnp.where(self.pattern.error == 0, self.pattern.status[..., 0], -1)
        raise_if_invalid("nnz", self.pattern)
        return self.pattern.host_status[0]

    @must_be_called
    def values(self: Sparse) -> Array:
        """Return the stored values, with shape `(capacity, *dense axes)`. Padding reads as 0.

        Example:
          >>> x = jsparse.to_sparse_coo([2.0, 0.0, -3.0], capacity=4)
          >>> x.values().tolist()
          [2.0, -3.0, 0.0, 0.0]
        """
        return jsparse.values(self)

    def valid_mask(self: Sparse) -> Array:
        """Return a boolean vector of length `capacity`, which is False for padding.

        Use it to leave padding out of your own reductions over `values()`.

        Example:
          >>> x = jsparse.to_sparse_coo([2.0, 0.0, 4.0], capacity=4)
          >>> x.valid_mask().tolist()
          [True, True, False, False]
          >>> x.values().mean(where=x.valid_mask()).item()
          3.0
        """
        require_int32("valid_mask", "x", self.pattern.status)
        raise_if_invalid("valid_mask", self.pattern)
        count = self.pattern.status[..., :1]
        if not self.pattern.is_known:
            count = guarded("valid_mask", self.pattern.status, count)
        return jnp.arange(self.capacity, dtype=jnp.int32)[(None,) * (count.ndim - 1)] < count

    @must_be_called
    def indices(self: Sparse) -> Array:
        """Return the coordinates of the entries, with shape `(sparse_dim, capacity)`.

        The indices of padding read as the length of their axis.

        Example:
          >>> x = jsparse.to_sparse_coo([2.0, 0.0, -3.0], capacity=4)
          >>> x.indices().tolist()
          [[0, 2, 3, 3]]
        """
        require_int32("indices", "x", self.pattern.status)
        return accessors.indices("indices", self.pattern, self.index_dtype)

    @must_be_called
    def crows(self: Sparse) -> Array:
        """Return the offset at which each row's entries start, and then the end of the last row.

        In a batch, the offsets start again from 0 for each matrix. A COO array is converted to CSR
        first.

        Example:
          >>> x = jsparse.to_sparse_csr([[1.0, 0.0, 2.0], [0.0, 3.0, 0.0]])
          >>> x.crows().tolist()
          [0, 2, 3]
        """
        return accessors.crows("crows", self._as_csr("crows"), self.index_dtype)

    @must_be_called
    def cols(self: Sparse) -> Array:
        """Return the column of each entry. Padding reads as the number of columns.

        Example:
          >>> x = jsparse.to_sparse_csr([[1.0, 0.0, 2.0], [0.0, 3.0, 0.0]])
          >>> x.with_capacity(4).cols().tolist()
          [0, 2, 1, 3]
        """
        return accessors.cols("cols", self._as_csr("cols"), self.index_dtype)

    def find(self: Sparse, coordinates: Any) -> Any:
        """Return the number of the entry at each position, or -1 where nothing is stored.

        `coordinates` has shape `(sparse_dim, ...)`. The result is int32, has the shape of its
        further axes, and indexes `values()`.

        Example:
          >>> x = jsparse.to_sparse_csr([[1.0, 0.0, 2.0], [0.0, 3.0, 0.0]])
          >>> x.find([[1, 0, 0], [1, 1, 2]]).tolist()
          [2, -1, 1]
        """
        return jsparse._ops.indexing_find.find(self, coordinates)

    def _as_csr(self: Sparse, op: str) -> Any:
        require_int32(op, "x", self.pattern.status)
        return (self if self.pattern.layout == "csr" else self.to_sparse_csr()).pattern

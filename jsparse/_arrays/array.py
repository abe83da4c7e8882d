"""The two sparse array types. Their methods hand over to the public ops."""

import math
from typing import Any, NoReturn, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import GetAttrKey
from jax.typing import ArrayLike

import jsparse
from jsparse import _pickling
from jsparse._arrays.show import describe
from jsparse._core.host import padded, suits_numpy, to_device
from jsparse._core.inputs import as_capacity, as_dense
from jsparse._core.status import require_int32
from jsparse._patterns import accessors, host
from jsparse._patterns.base import Pattern, resize
from jsparse._patterns.guards import nan_grad_if_invalid, raise_if_invalid
from jsparse._patterns.index_op import with_capacity
from jsparse.primitives import elementwise

INT32 = np.dtype(np.int32)


class SparseArray:
    """The base of `CooArray` and `CsrArray`: a pytree of a pattern and values.

    Entries are sorted row-major and each is stored once. The buffers have room for `capacity`
    entries; those past `nnz()` are padding, which no op counts.
    """

    __slots__ = ("__weakref__", "data", "index_dtype", "pattern", "shape")

    pattern: Pattern
    data: Array
    shape: tuple[int, ...]
    index_dtype: np.dtype

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise TypeError(
            f"{type(self).__name__} is not called directly. Build one with sparse_coo_tensor, "
            "sparse_csr_tensor, to_sparse_coo, to_sparse_csr or from_scipy."
        )

    def __init_subclass__(cls) -> None:
        jax.tree_util.register_pytree_with_keys(
            cls, cls._flatten_with_keys, cls._unflatten, cls._flatten
        )

    def _flatten(self) -> tuple[tuple[Any, Any], Any]:
        return (self.pattern, self.data), (self.shape, self.index_dtype)

    def _flatten_with_keys(self) -> tuple[Any, Any]:
        children = (GetAttrKey("pattern"), self.pattern), (GetAttrKey("data"), self.data)
        return children, (self.shape, self.index_dtype)

    @classmethod
    def _unflatten(cls, static: Any, children: Any) -> Self:
        # No checks: JAX puts all sorts of things in the leaves.
        array = object.__new__(cls)
        array.shape, array.index_dtype = static
        array.pattern, array.data = children
        return array

    def _with_data(self, data: Any) -> Self:
        """The same pattern and shape around values whose padding is already 0."""
        return self._unflatten((self.shape, self.index_dtype), (self.pattern, data))

    def _on(self, pattern: Pattern, data: Array) -> Any:
        """A result of an op on this array."""
        return assemble(pattern, data, self.index_dtype)

    @property
    def dtype(self) -> np.dtype:
        return self.data.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of positions, stored or not."""
        return math.prod(self.shape)

    @property
    def capacity(self) -> int:
        """How many entries there is room for."""
        require_int32("capacity", "x", self.pattern.status)
        return self.pattern.capacity

    @property
    def layout(self) -> str:
        """`"coo"`, `"hybrid"`, `"csr"` or `"batched_csr"`."""
        if self.pattern.layout == "csr":
            return "csr" if self.ndim == 2 else "batched_csr"
        return "hybrid" if self.dense_dim() else "coo"

    @property
    def is_frozen(self) -> bool:
        return self.pattern.frozen

    @property
    def T(self) -> Self:
        """The array with its axes reversed."""
        return jsparse.transpose(self)

    def sparse_dim(self) -> int:
        """The number of leading axes that the pattern covers."""
        return len(self.pattern.shape)

    def dense_dim(self) -> int:
        """The number of trailing axes that are stored whole."""
        return self.ndim - self.sparse_dim()

    def is_coalesced(self) -> bool:
        """Always true."""
        return True

    def nnz(self) -> Any:
        """The number of stored entries: an int, or an int32 array if traced or stacked."""
        require_int32("nnz", "x", self.pattern.status)
        if not self.pattern.is_known or self.pattern.status.ndim != 1:
            return jnp.where(self.pattern.error == 0, self.pattern.status[..., 0], -1)
        raise_if_invalid("nnz", self.pattern)
        return self.pattern.host_status[0]

    def values(self) -> Array:
        """The stored values, with shape `(capacity, *dense axes)`. Padding reads 0."""
        return jsparse.values(self)

    def indices(self) -> Array:
        """The coordinates, with shape `(sparse_dim, capacity)`. Padding reads the shape."""
        require_int32("indices", "x", self.pattern.status)
        return accessors.indices("indices", self.pattern, self.index_dtype)

    def crows(self) -> Array:
        """Where each row's entries start, from 0 again in each batch. COO is converted."""
        return accessors.crows("crows", self._as_csr("crows"), self.index_dtype)

    def cols(self) -> Array:
        """The column of each entry. Padding reads the number of columns."""
        return accessors.cols("cols", self._as_csr("cols"), self.index_dtype)

    def _as_csr(self, op: str) -> Any:
        require_int32(op, "x", self.pattern.status)
        return (self if self.pattern.layout == "csr" else self.to_sparse_csr()).pattern

    def to_dense(self) -> Array:
        return jsparse.to_dense(self)

    def to_sparse_coo(self, sparse_dim: int | None = None) -> "CooArray":
        return jsparse.to_sparse_coo(self, sparse_dim)

    def to_sparse_csr(self) -> "CsrArray":
        return jsparse.to_sparse_csr(self)

    def astype(self, dtype: Any) -> Self:
        return jsparse.cast(self, value_dtype=dtype)

    def sum(self, axis: Any = None, dtype: Any = None, keepdim: bool = False) -> Any:
        return jsparse.sum(self, axis, dtype, keepdim)

    def reshape(self, *shape: Any) -> Self:
        return jsparse.reshape(self, shape[0] if len(shape) == 1 else shape)

    def transpose(self, perm: Any = None) -> Self:
        return jsparse.transpose(self, perm)

    def with_values(self, values: ArrayLike) -> Self:
        """The same pattern with other values, one for each of `capacity` entries.

        Values given for padding are ignored. On COO, trailing axes become the dense axes.
        """
        require_int32("with_values", "x", self.pattern.status)
        data = as_dense("with_values", "values", values)
        is_csr = self.pattern.layout == "csr"
        if data.shape[:1] != (self.capacity,) or (is_csr and data.ndim != 1):
            wanted = f"({self.capacity},)" if is_csr else f"({self.capacity}, ...)"
            raise ValueError(
                f"with_values: values must have shape {wanted}, one for each entry of the "
                f"capacity, got {data.shape}"
            )
        return self._on(self.pattern, elementwise.values(self.pattern.padding_status, data))

    def with_capacity(self, capacity: int | None) -> Self:
        """The same entries with room for `capacity`. None leaves no padding, if `nnz` is known."""
        op = "with_capacity"
        require_unstacked(op, "x", self)
        capacity = as_capacity(op, capacity)
        if capacity == self.capacity or (capacity is None and not self.pattern.is_known):
            return self
        refit = host.with_capacity if self.pattern.suits_numpy else with_capacity
        pattern = refit(self.pattern, op=op, capacity=capacity)
        if pattern.suits_numpy and suits_numpy(self.data):
            stored = np.asarray(self.data)[: pattern.host_status[0]]
            return self._on(pattern, to_device(padded(stored, pattern.capacity), self.data))
        data = resize(nan_grad_if_invalid(pattern, self.data), pattern.capacity)
        return self._on(pattern, elementwise.values(pattern.padding_status, data))

    def freeze(self) -> Self:
        """The same array with its pattern in the pytree's structure, so values are the only leaf.

        Plain `jax.grad` and optimisers then work on it, and index work is done once for good.
        `jit` compiles again for each different frozen pattern.
        """
        if not self.pattern.is_known:
            raise TypeError(
                "freeze: the pattern is traced. Freeze the array before passing it to jit."
            )
        if self.is_frozen:
            return self
        require_unstacked("freeze", "x", self)
        raise_if_invalid("freeze", self.pattern)
        return self._unflatten((self.shape, self.index_dtype), (self.pattern.freeze(), self.data))

    def thaw(self) -> Self:
        """The same array with its pattern among the leaves again."""
        pattern = self.pattern.copy() if self.is_frozen else self.pattern
        return self._unflatten((self.shape, self.index_dtype), (pattern, self.data))

    def block_until_ready(self) -> Self:
        return jax.block_until_ready(self)

    def __neg__(self) -> Self:
        return jsparse.neg(self)

    def __abs__(self) -> Self:
        return jsparse.abs(self)

    def __pow__(self, factor: Any) -> Self:
        return jsparse.pow(self, factor)

    def __add__(self, other: Any) -> Any:
        return jsparse.add(self, other)

    def __radd__(self, other: Any) -> Any:
        starts_builtin_sum = type(other) is int and other == 0
        return self if starts_builtin_sum else jsparse.add(other, self)

    def __sub__(self, other: Any) -> Any:
        return jsparse.subtract(self, other)

    def __rsub__(self, other: Any) -> Any:
        return jsparse.subtract(other, self)

    def __mul__(self, other: Any) -> Self:
        return jsparse.multiply(self, other)

    def __rmul__(self, other: Any) -> Self:
        return jsparse.multiply(other, self)

    def __truediv__(self, other: Any) -> Self:
        return jsparse.divide(self, other)

    def __rtruediv__(self, other: Any) -> Self:
        return jsparse.divide(other, self)

    def __getitem__(self, key: Any) -> Any:
        """NumPy's basic indexing: integers, slices, None and `...`."""
        return jsparse._ops.indexing.getitem(self, key)

    __iter__ = None  # Or Python, and NumPy, would iterate by indexing.

    def __matmul__(self, other: Any) -> Any:
        return jsparse.matmul(self, other)

    def __rmatmul__(self, other: Any) -> Any:
        return jsparse.matmul(other, self)

    __array_ufunc__ = None  # NumPy's operators then defer to the reflected ones above.

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError(f"a {type(self).__name__} is never densified unasked: call .to_dense()")

    def __eq__(self, other: object) -> bool:
        if other is not self and isinstance(other, SparseArray | Array | np.ndarray | int | float):
            raise TypeError("sparse arrays have no == or !=: compare .values() or .to_dense()")
        return other is self

    __hash__ = object.__hash__

    def __bool__(self) -> NoReturn:
        raise TypeError(f"a {type(self).__name__} has no truth value: look at .nnz() or .values()")

    def __reduce__(self) -> tuple[Any, ...]:
        fields = self.shape, str(self.index_dtype), self.pattern, self.data
        return _pickling.restore, (_pickling.VERSION, type(self).__name__, *fields)

    def __repr__(self) -> str:
        return describe(type(self).__name__, self.shape, self.pattern, self.data)


class CooArray(SparseArray):
    """A sparse array of any rank, stored as coordinates. Its trailing axes may be dense."""

    __slots__ = ()


class CsrArray(SparseArray):
    """A sparse matrix, or a batch of them, stored as compressed rows."""

    __slots__ = ()


def assemble(pattern: Pattern, data: Array, index_dtype: np.dtype = INT32) -> Any:
    """The array of a pattern and values that fit it."""
    kind = CsrArray if pattern.layout == "csr" else CooArray
    return kind._unflatten((pattern.shape + data.shape[1:], index_dtype), (pattern, data))


def require_unstacked(op: str, name: str, x: SparseArray) -> None:
    """Refuse an array whose leaves were changed behind its back."""
    require_int32(op, name, x.pattern.status)
    pattern = x.pattern
    if x.data is None:
        raise TypeError(f"{op}: the values of {name} are None, as after a filter on its leaves")
    wanted = (pattern.capacity, *x.shape[len(pattern.shape) :])
    if x.data.shape != wanted or pattern.status.ndim != 1:
        raise ValueError(
            f"{op}: {name} has values of shape {x.data.shape}, where its pattern calls for "
            f"{wanted}. If it is a stack of arrays, apply the op with jax.vmap."
        )

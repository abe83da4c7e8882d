"""The two sparse array types, as pytrees of a pattern and values. Mixins hold most methods."""

import math
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import GetAttrKey
from jax.typing import ArrayLike

from jsparse import _pickling
from jsparse._arrays.accessors import Accessors
from jsparse._arrays.habits import Habits
from jsparse._arrays.methods import Methods
from jsparse._arrays.operators import Operators
from jsparse._arrays.show import describe
from jsparse._core.host import padded, suits_numpy, to_device
from jsparse._core.inputs import as_capacity, as_dense
from jsparse._core.status import require_int32
from jsparse._patterns import host
from jsparse._patterns.base import Pattern, resize
from jsparse._patterns.guards import nan_grad_if_invalid, raise_if_invalid
from jsparse._patterns.index_op import with_capacity
from jsparse.primitives import elementwise

INT32 = np.dtype(np.int32)


class SparseArray(Accessors, Methods, Operators, Habits):
    """The base class of `CooArray` and `CsrArray`, which are pytrees of a pattern and values.

    The entries are sorted in row-major order, and each is stored once. The buffers have room for
    `capacity` entries. Those past `nnz()` are padding, which contributes to no op's result.

    The operators `+`, `-`, `*`, `/`, `@` and `**` call `add`, `subtract`, `multiply`, `divide`,
    `matmul` and `pow`. Unary `-` calls `neg`, and the built-in `abs()` calls `abs`.

    `<`, `<=`, `>`, `>=`, `==` and `!=` compare the stored values with a scalar, and give a boolean
    array on the same pattern. `&` and `|` join such arrays, and `~` inverts their stored values.
    `len(x)` is the length of the first axis.

    Attributes:
      shape: The length of each axis, sparse or dense.
      index_dtype: The dtype that `indices()`, `crows()` and `cols()` return.
      data: The pytree leaf that holds the values.
      pattern: The other child of the pytree. It is opaque.

    Example:
      >>> x = jsparse.to_sparse_coo([2.0, 0.0, -3.0])
      >>> abs(-x * 2 + x)
      CooArray(float32[3], nnz=2, capacity=2, {0: 2.0, 2: 3.0})
    """

    __slots__ = (
        "__weakref__",
        "_rectified",
        "_transposed_from",
        "data",
        "index_dtype",
        "pattern",
        "shape",
    )

    pattern: Pattern
    data: Array
    shape: tuple[int, ...]
    index_dtype: np.dtype
    # Set by an op that can give `relu` of its values for free: those values, and how.
    _rectified: tuple[Array, Callable[[], Array]]
    # Set on a traced transpose of a matrix: its values, the trace that it is in, and that matrix.
    _transposed_from: tuple[Array, Any, "SparseArray"]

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
        """The dtype of the values."""
        return self.data.dtype

    @property
    def ndim(self) -> int:
        """The number of axes, sparse and dense together."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of positions, whether they are stored or not."""
        return math.prod(self.shape)

    @property
    def capacity(self) -> int:
        """The number of entries that the buffers have room for."""
        require_int32("capacity", "x", self.pattern.status)
        return self.pattern.capacity

    @property
    def layout(self) -> str:
        """The name of the layout: `"coo"`, `"hybrid"`, `"csr"` or `"batched_csr"`."""
        if self.pattern.layout == "csr":
            return "csr" if self.ndim == 2 else "batched_csr"
        return "hybrid" if self.dense_dim() else "coo"

    @property
    def is_frozen(self) -> bool:
        """Whether the pattern is frozen, so that the values are the pytree's only leaf."""
        return self.pattern.frozen

    def sparse_dim(self) -> int:
        """Return the number of sparse axes, which are the leading axes that the pattern covers.

        Example:
          >>> jsparse.to_sparse_coo(np.ones((2, 3, 4)), sparse_dim=2).sparse_dim()
          2
        """
        return len(self.pattern.shape)

    def dense_dim(self) -> int:
        """Return the number of dense axes, which are the trailing axes that are stored whole.

        Example:
          >>> jsparse.to_sparse_coo(np.ones((2, 3, 4)), sparse_dim=2).dense_dim()
          1
        """
        return self.ndim - self.sparse_dim()

    def is_coalesced(self) -> bool:
        """Return True, because every array is sorted and free of duplicates once it is built.

        Example:
          >>> jsparse.sparse_coo_tensor([[2, 0, 2]], [1.0, 5.0, 2.0]).is_coalesced()
          True
        """
        return True

    def with_values(self, values: ArrayLike) -> Self:
        """Return an array with the same pattern and other values.

        `values` has one item for each entry of the capacity, and those given for padding are
        ignored. For a COO array, any further axes of `values` become the dense axes.

        Example:
          >>> x = jsparse.to_sparse_coo([2.0, 0.0, -3.0], capacity=4)
          >>> x.with_values(jnp.array([5.0, 6.0, 7.0, 8.0])).values().tolist()
          [5.0, 6.0, 0.0, 0.0]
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
        """Return an array with the same entries and room for `capacity` of them.

        None removes all padding if the pattern is known, and changes nothing if it is traced.

        Example:
          >>> x = jsparse.to_sparse_coo([2.0, 0.0, -3.0]).with_capacity(4)
          >>> x.values().tolist(), x.with_capacity(None).values().tolist()
          ([2.0, -3.0, 0.0, 0.0], [2.0, -3.0])
        """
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
        """Return the same array with its pattern as a static part of the pytree.

        The values are then the only leaf, so plain `jax.grad` and optimisers work on the array.
        Work that depends only on the pattern is done once and cached. `jit` compiles again for each
        different frozen pattern.

        Example:
          >>> x = jsparse.to_sparse_coo([2.0, 0.0, -3.0]).freeze()
          >>> [leaf.tolist() for leaf in jax.tree.leaves(x)]
          [[2.0, -3.0]]
          >>> jax.grad(lambda x: jsparse.square(x).sum())(x)
          CooArray(float32[3], nnz=2, capacity=2, frozen, {0: 4.0, 2: -6.0})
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
        """Undo `freeze`: return the same array with its pattern among the pytree's leaves.

        Example:
          >>> x = jsparse.to_sparse_coo([2.0, 0.0, -3.0]).freeze()
          >>> x.is_frozen, x.thaw().is_frozen
          (True, False)
        """
        pattern = self.pattern.copy() if self.is_frozen else self.pattern
        return self._unflatten((self.shape, self.index_dtype), (pattern, self.data))

    def copy(self) -> Self:
        """Return an equal array with buffers of its own, which survives if this one is donated.

        Example:
          >>> jsparse.to_sparse_coo([2.0, 0.0, -3.0]).copy()
          CooArray(float32[3], nnz=2, capacity=2, {0: 2.0, 2: -3.0})
        """
        if not self.pattern.is_known:
            return jax.tree.map(jnp.copy, self)
        pattern = self.pattern if self.is_frozen else self.pattern.copy()
        return self._unflatten((self.shape, self.index_dtype), (pattern, jnp.copy(self.data)))

    def block_until_ready(self) -> Self:
        """Wait until the array's buffers have been computed, and return the array.

        Example:
          >>> x = jsparse.to_sparse_coo([2.0, 0.0, -3.0])
          >>> (x * 2).block_until_ready()
          CooArray(float32[3], nnz=2, capacity=2, {0: 4.0, 2: -6.0})
        """
        return jax.block_until_ready(self)

    def __reduce__(self) -> tuple[Any, ...]:
        fields = self.shape, str(self.index_dtype), self.pattern, self.data
        return _pickling.restore, (_pickling.VERSION, type(self).__name__, *fields)

    def __repr__(self) -> str:
        return describe(type(self).__name__, self.shape, self.pattern, self.data)


class CooArray(SparseArray):
    """A sparse array of any rank, stored as coordinates.

    Its trailing axes may be dense, and it is then called hybrid. Build one with `sparse_coo_tensor`
    or `to_sparse_coo`. Its members are those of `SparseArray`.
    """

    __slots__ = ()


class CsrArray(SparseArray):
    """A sparse matrix, or a batch of them, stored as compressed rows.

    Build one with `sparse_csr_tensor` or `to_sparse_csr`. Its members are those of `SparseArray`.
    """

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

"""A matrix split by rows over a mesh axis, for graphs too large for one device.

Devices get equal numbers of entries, and so unequal numbers of rows. Dense operands are therefore
kept *split*: each device's rows, padded with zeros to one length, and sharded over the axis.
"""

import dataclasses
import itertools
from collections.abc import Hashable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
from jax import Array
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import jsparse
from jsparse._arrays import CsrArray, SparseArray
from jsparse._arrays.dispatch import public_op
from jsparse._core.inputs import as_host_array, narrow
from jsparse._core.limits import require_index
from jsparse._core.status import NO_ERROR
from jsparse._patterns.csr import CsrPattern

__all__ = ["RowSharded", "masked_matmul", "shard_rows"]

Bounds = tuple[int, ...]


def _longest(bounds: Bounds) -> int:
    return max(*np.diff(bounds).tolist(), 1)


def _place(parts: Any, shape: tuple[int, ...], sharding: NamedSharding) -> Array:
    """An array whose part `i` along axis 0 is `parts(i)`, made only for this process's devices."""
    rows = shape[0] // sharding.mesh.shape[sharding.spec[0]]

    def part_at(index: Any) -> np.ndarray:
        return parts((index[0].start or 0) // rows)

    return jax.make_array_from_callback(shape, sharding, part_at)


def _was_overwritten(status: Array) -> bool:
    return any(np.asarray(shard.data)[0, 1] != NO_ERROR for shard in status.addressable_shards)


def _padded(part: np.ndarray, length: int, fill: int = 0) -> np.ndarray:
    return np.concatenate([part, np.full((length - len(part), *part.shape[1:]), fill, part.dtype)])


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, repr=False)
class RowSharded:
    """A sparse matrix that is split by rows over a mesh axis, as `shard_rows` returns it.

    It is a pytree, and `jsparse.grad` differentiates it.
    """

    _blocks: CsrArray  # Stacked, with one block on each device.
    _bounds: tuple[Bounds, Bounds] = dataclasses.field(metadata={"static": True})
    mesh: Mesh = dataclasses.field(metadata={"static": True})
    axis_name: Hashable = dataclasses.field(metadata={"static": True})

    __array_ufunc__ = None

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of the whole matrix."""
        return self._bounds[0][-1], self._bounds[1][-1]

    @property
    def _sharding(self) -> NamedSharding:
        return NamedSharding(self.mesh, PartitionSpec(self.axis_name))

    def __repr__(self) -> str:
        return f"RowSharded({self.shape}, rows cut at {self._bounds[0]} over {self.axis_name!r})"

    def values(self) -> Array:
        """Return the stored values, with shape `(devices, capacity)`. Padding reads as 0.

        Example:
          >>> mesh = jax.sharding.Mesh(jax.devices(), "nodes")
          >>> a = jsparse.distributed.shard_rows(jsparse.to_sparse_csr(np.tri(4)), mesh, "nodes")
          >>> len(a.values()) == jax.device_count(), a.values().sum().item()
          (True, 10.0)
        """
        return self._blocks.data

    def with_values(self, values: Array) -> "RowSharded":
        """Return a matrix with the same pattern and other values, in the shape of `values()`.

        Example:
          >>> mesh = jax.sharding.Mesh(jax.devices(), "nodes")
          >>> a = jsparse.distributed.shard_rows(jsparse.to_sparse_csr(np.tri(4)), mesh, "nodes")
          >>> doubled = a.with_values(a.values() * 2)
          >>> a.join(doubled @ a.split(np.ones(4))).tolist()
          [2.0, 4.0, 6.0, 8.0]
        """
        if values.shape != (shape := self._blocks.data.shape):
            raise ValueError(f"with_values: values must have shape {shape}, got {values.shape}")
        return self._with_data(
            self._on_devices(lambda a, v: a.with_values(v[0]).data[None], values)
        )

    def _with_data(self, data: Array) -> "RowSharded":
        return dataclasses.replace(self, _blocks=self._blocks._with_data(data))

    def split(self, dense: Any, axis: int = 0) -> Array:
        """Put a dense host array into split form, in which each device holds its own rows.

        `dense` has a row for each row of this matrix, or with `axis=1`, for each of its columns.
        Each device's rows are padded with zeros to a common length.

        Example:
          >>> mesh = jax.sharding.Mesh(jax.devices(), "nodes")
          >>> a = jsparse.distributed.shard_rows(jsparse.to_sparse_csr(np.tri(4)), mesh, "nodes")
          >>> x = a.split(np.ones(4))
          >>> len(x) % jax.device_count(), x.sum().item()  # The padding adds only zeros.
          (0, 4.0)
        """
        bounds, host = self._bounds_on("split", axis), as_host_array("split", "dense", dense)
        if host.shape[:1] != bounds[-1:]:
            raise ValueError(f"split: dense must have {bounds[-1]} rows, got shape {host.shape}")
        length, dtype = _longest(bounds), jax.dtypes.canonicalize_dtype(host.dtype)

        def part(i: int) -> np.ndarray:
            return _padded(narrow("split", "dense", host[bounds[i] : bounds[i + 1]], dtype), length)

        return _place(part, ((len(bounds) - 1) * length, *host.shape[1:]), self._sharding)

    def join(self, split: Array, axis: int = 0) -> Array:
        """Undo `split`: return the array without its padded rows, whole on every device.

        Example:
          >>> mesh = jax.sharding.Mesh(jax.devices(), "nodes")
          >>> a = jsparse.distributed.shard_rows(jsparse.to_sparse_csr(np.tri(4)), mesh, "nodes")
          >>> a.join(a.split(np.arange(4.0))).tolist()
          [0.0, 1.0, 2.0, 3.0]
        """
        bounds = self._bounds_on("join", axis)
        self._require_split("join", "split", split, axis)
        whole = jax.jit(lambda x: x, out_shardings=NamedSharding(self.mesh, PartitionSpec()))(split)
        runs = zip(range(0, len(whole), _longest(bounds)), np.diff(bounds), strict=True)
        # JAX cannot place an empty slice on an explicit mesh.
        parts = [whole[at : at + n] for at, n in runs if n]
        return jnp.concatenate(parts) if parts else jnp.zeros((0, *whole.shape[1:]), whole.dtype)

    def _bounds_on(self, op: str, axis: int) -> Bounds:
        if axis not in (0, 1):
            raise ValueError(f"{op}: axis must be 0 or 1, got {axis!r}")
        return self._bounds[axis]

    def _require_split(self, op: str, name: str, dense: Any, axis: int) -> None:
        rows = (len(self._bounds[axis]) - 1) * _longest(self._bounds[axis])
        if jnp.shape(dense)[:1] != (rows,):
            raise ValueError(
                f"{op}: {name} must have the {rows} rows that .split(array, axis={axis}) gives, "
                f"got shape {jnp.shape(dense)}"
            )

    def _on_devices(self, function: Any, *operands: Array) -> Array:
        def on_device(blocks: CsrArray, *parts: Array) -> Array:
            return function(jax.tree.map(lambda leaf: leaf[0], blocks), *parts)

        pattern, spec = self._blocks.pattern, self._sharding.spec
        if pattern.is_known and _was_overwritten(pattern.status):
            raise ValueError("the matrix's indices were overwritten: train its .values() alone")
        return jax.shard_map(on_device, mesh=self.mesh, in_specs=spec, out_specs=spec)(
            self._blocks, *operands
        )

    def _gathered(self, part: Array) -> Array:
        return jax.lax.all_gather(part, self.axis_name, tiled=True)

    @public_op
    def __matmul__(self, dense: Array) -> Array:
        """Multiply by a dense vector or matrix in split form, as `a @ dense`.

        The operand must be split like the columns of this matrix, and the result is split like its
        rows.

        Example:
          >>> mesh = jax.sharding.Mesh(jax.devices(), "nodes")
          >>> a = jsparse.distributed.shard_rows(jsparse.to_sparse_csr(np.tri(4)), mesh, "nodes")
          >>> a.join(a @ a.split(np.ones(4), axis=1)).tolist()
          [1.0, 2.0, 3.0, 4.0]
        """
        self._require_split("matmul", "the dense operand", dense, 1)
        if dense.ndim > 2:
            raise ValueError(f"matmul: the dense operand must have rank 1 or 2, got {dense.shape}")
        return self._on_devices(lambda a, x: a @ self._gathered(x), dense)


@public_op
def masked_matmul(left: Array, right: Array, mask: RowSharded) -> RowSharded:
    """Compute `left @ right.T` only where the row-sharded matrix `mask` stores an entry.

    Both operands are in split form: `left` is split like the rows of `mask`, and `right` like its
    columns. Unlike `jsparse.masked_matmul`, this takes `right` untransposed, because only rows can
    be split.

    Example:
      >>> mesh = jax.sharding.Mesh(jax.devices(), "nodes")
      >>> a = jsparse.distributed.shard_rows(jsparse.to_sparse_csr(np.tri(4)), mesh, "nodes")
      >>> x = a.split(np.array([[1.0], [2.0], [3.0], [4.0]]))
      >>> scores = jsparse.distributed.masked_matmul(x, x, a)
      >>> a.join(scores @ a.split(np.ones(4))).tolist()  # The sum of each row.
      [1.0, 6.0, 18.0, 40.0]
    """
    mask._require_split("masked_matmul", "left", left, 0)
    mask._require_split("masked_matmul", "right", right, 1)

    def sample(block: CsrArray, left: Array, right: Array) -> Array:
        return jsparse.masked_matmul(left, mask._gathered(right).T, block).data[None]

    return mask._with_data(mask._on_devices(sample, left, right))


def shard_rows(matrix: Any, mesh: Mesh, axis_name: Hashable) -> RowSharded:
    """Cut a SciPy or jsparse matrix into one block of rows for each device on a mesh axis.

    The blocks hold consecutive rows, and have about the same number of entries. Every process
    passes the whole matrix, and keeps only the blocks of its own devices. The columns of a square
    matrix are cut at the same places as its rows, so that a product can be multiplied again.

    Example:
      >>> mesh = jax.sharding.Mesh(jax.devices(), "nodes")
      >>> a = jsparse.distributed.shard_rows(jsparse.to_sparse_csr(np.tri(4)), mesh, "nodes")
      >>> a.join(a @ (a @ a.split(np.ones(4)))).tolist()
      [1.0, 3.0, 6.0, 10.0]
    """
    op = "shard_rows"
    matrix = jsparse.to_scipy(matrix) if isinstance(matrix, SparseArray) else matrix
    if not scipy.sparse.issparse(matrix) or matrix.ndim != 2:
        raise TypeError(f"{op}: matrix must be a SciPy or jsparse matrix of rank 2, got {matrix!r}")
    if axis_name not in mesh.shape:
        raise ValueError(f"{op}: the mesh has the axes {mesh.axis_names}, not {axis_name!r}")
    require_index(op, "the number of rows", matrix.shape[0])
    csr, parts = scipy.sparse.csr_array(matrix, copy=True), mesh.shape[axis_name]
    csr.sum_duplicates()
    (n_rows, n_cols), shares = csr.shape, np.arange(1, parts) / parts
    rows = (0, *np.searchsorted(csr.indptr, csr.nnz * shares).tolist(), n_rows)
    cols = rows if n_rows == n_cols else (0, *(n_cols * shares).astype(int).tolist(), n_cols)
    extents = _longest(rows), parts * _longest(cols)
    runs = [slice(*ends) for ends in itertools.pairwise(csr.indptr[list(rows)].tolist())]
    capacity = max(run.stop - run.start for run in runs)
    require_index(op, "a block's size", max(*extents, capacity))
    dtype = jax.dtypes.canonicalize_dtype(csr.dtype)

    def offsets(i: int) -> np.ndarray:
        return _padded(
            csr.indptr[rows[i] : rows[i + 1] + 1] - runs[i].start,
            extents[0] + 1,
            runs[i].stop - runs[i].start,
        )

    def columns(i: int) -> np.ndarray:
        owner = np.searchsorted(cols, csr.indices[runs[i]], side="right") - 1
        moved = csr.indices[runs[i]] - np.array(cols)[owner] + owner * _longest(cols)
        return _padded(moved, capacity, extents[1])

    def stacked(part: Any, size: int, dtype: Any = np.int32) -> Array:
        sharding = NamedSharding(mesh, PartitionSpec(axis_name))
        return _place(
            lambda i: narrow(op, "matrix", part(i), np.dtype(dtype))[None], (parts, size), sharding
        )

    status = stacked(lambda i: np.array([runs[i].stop - runs[i].start, NO_ERROR]), 2)
    pattern = CsrPattern(
        (stacked(offsets, extents[0] + 1), stacked(columns, capacity)), status, extents
    )
    values = stacked(lambda i: _padded(csr.data[runs[i]], capacity), capacity, dtype)
    blocks = CsrArray._unflatten((extents, np.dtype(np.int32)), (pattern, values))
    return RowSharded(blocks, (rows, cols), mesh, axis_name)

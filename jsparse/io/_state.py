"""A sparse array as a dict of plain arrays: the versioned form in checkpoints and `.npz` files."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jsparse._arrays import SparseArray, assemble
from jsparse._core.host import padded
from jsparse._core.inputs import converted
from jsparse._interop.checks import require_on_host
from jsparse._ops.construct import sparse_coo_tensor, sparse_csr_tensor
from jsparse._patterns import host

FORMAT_KEY, VERSION = "jsparse_format", 1


def state_of(x: SparseArray) -> dict[str, Any]:
    require_on_host("to_state", x)
    # Orbax stores no empty array, so there is always room for one entry; NumPy has no bfloat16.
    count, size = x.nnz(), max(x.capacity, 1)
    values = padded(np.asarray(x.data), size)
    if x.pattern.layout == "csr":
        cols = padded(np.asarray(x.pattern.buffers[1]), size)
        pattern = {"crows": host.restarting_offsets(x.pattern), "cols": cols}
    else:
        pattern = {"indices": host.padded_coordinates(x.pattern, size)}
    pattern = {name: indices.astype(x.index_dtype) for name, indices in pattern.items()}
    is_bfloat16 = x.dtype == jnp.bfloat16
    numbers = {FORMAT_KEY: VERSION, "shape": x.shape, "nnz": count, "capacity": x.capacity}
    flags = {"frozen": x.is_frozen, "bfloat16": is_bfloat16}
    arrays = {name: np.asarray(value) for name, value in (numbers | flags).items()}
    return arrays | pattern | {"values": values.astype(np.float32) if is_bfloat16 else values}


def array_of(state: Mapping[str, Any], dtype: np.dtype | None = None) -> Any:
    if (version := int(state[FORMAT_KEY])) != VERSION:
        raise ValueError(f"its format has version {version}, and this jsparse reads {VERSION}")
    stored = np.asarray(state["values"])
    natural = jnp.bfloat16 if state["bfloat16"] else jax.dtypes.canonicalize_dtype(stored.dtype)
    wanted = np.dtype(dtype or natural)
    values = stored if wanted == stored.dtype else converted("its state", "values", stored, wanted)
    shape, capacity = np.asarray(state["shape"]).tolist(), int(state["capacity"])
    if capacity > len(values):
        raise ValueError(f"it promises a capacity of {capacity}, and holds {len(values)} values")
    names = ("crows", "cols") if "crows" in state else ("indices",)
    indices = [np.asarray(state[name]) for name in names]
    build: Any = sparse_csr_tensor if "crows" in state else sparse_coo_tensor
    x = build(
        *indices, values, shape, capacity=capacity, nnz=int(state["nnz"]), assume_canonical=True
    )
    x = assemble(x.pattern, x.data, jax.dtypes.canonicalize_dtype(indices[0].dtype))
    return x.freeze() if state["frozen"] else x


def to_state(tree: Any) -> Any:
    """Replace each sparse array in the pytree `tree` with a dict of NumPy arrays.

    Give the result to a checkpoint library. The dict includes the pattern, which is not among the
    leaves of a frozen array.

    Example:
      >>> weight = jsparse.to_sparse_coo([2.0, 0.0, -3.0]).freeze()
      >>> state = jsparse.io.to_state({"w": weight})
      >>> state["w"]["indices"].tolist(), state["w"]["values"].tolist()
      ([[0, 2]], [2.0, -3.0])
    """

    def is_sparse(node: Any) -> bool:
        return isinstance(node, SparseArray)

    return jax.tree.map(lambda x: state_of(x) if is_sparse(x) else x, tree, is_leaf=is_sparse)


def from_state(tree: Any) -> Any:
    """Rebuild the sparse arrays in a pytree that came from `to_state`.

    Capacities are kept, and frozen arrays come back frozen.

    Example:
      >>> weight = jsparse.to_sparse_coo([2.0, 0.0, -3.0], capacity=4).freeze()
      >>> jsparse.io.from_state(jsparse.io.to_state({"w": weight}))
      {'w': CooArray(float32[3], nnz=2, capacity=4, frozen, {0: 2.0, 2: -3.0})}
    """

    def is_state(node: Any) -> bool:
        return isinstance(node, Mapping) and FORMAT_KEY in node

    try:
        return jax.tree.map(lambda x: array_of(x) if is_state(x) else x, tree, is_leaf=is_state)
    except KeyError as error:
        raise ValueError(f"from_state: an array's state lacks {error}") from None
    except ValueError as error:
        raise ValueError(f"from_state: {error}") from None

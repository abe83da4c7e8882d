"""Primitives that move values: between patterns, and to and from dense arrays."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, ShapeDtypeStruct

from jsparse.kernels.cpu import moves as native
from jsparse.primitives.base import SparsePrimitive, infer_meta
from jsparse.primitives.checks import require, require_entries, require_indices, require_tally
from jsparse.primitives.padding import filler, seal
from jsparse.primitives.sums import long_accumulator

Coordinates = tuple[Array, ...]


def gather(x: Array, *index: Array) -> Array:
    """`x[index]`, with zeros wherever an index is out of range."""
    if 0 in x.shape[: len(index)]:
        return jnp.zeros(index[0].shape + x.shape[len(index) :], x.dtype)
    zero = x.dtype.type(0).item()
    return x.at[index].get(mode="fill", fill_value=zero, wrap_negative_indices=False)


def add_at(total: Array, target: Array, x: Array) -> Array:
    """`total[target] += x`, leaving out targets that are out of range."""
    if total.shape[0] == 0:
        return total
    combine = total.at[target].max if total.dtype == bool else total.at[target].add
    return combine(x.astype(total.dtype), mode="drop", wrap_negative_indices=False)


@infer_meta
def taken(op: str, source: Any, x: Any) -> ShapeDtypeStruct:
    require_indices(op, "source", source)
    require(x.ndim > 0, op, "x must have an axis of entries, got a scalar")
    return ShapeDtypeStruct(source.shape + x.shape[1:], x.dtype)


@infer_meta
def scattered(op: str, target: Any, x: Any, *, size: int) -> ShapeDtypeStruct:
    require_indices(op, "target", target)
    require_entries(op, "x", x, target.shape[0])
    return ShapeDtypeStruct((size, *x.shape[1:]), x.dtype)


@infer_meta
def densified(op: str, tally: Any, coordinates: Any, x: Any, *, extents: Any) -> ShapeDtypeStruct:
    require_tally(op, tally)
    require_indices(op, "coordinates", *coordinates)
    require_entries(op, "x", x, coordinates[0].shape[0])
    require(len(extents) == len(coordinates), op, f"{len(coordinates)} axes cannot fill {extents}")
    return ShapeDtypeStruct(extents + x.shape[1:], x.dtype)


@infer_meta
def sampled(op: str, tally: Any, coordinates: Any, x: Any) -> ShapeDtypeStruct:
    require_tally(op, tally)
    require_indices(op, "coordinates", *coordinates)
    rank = len(coordinates)
    require(x.ndim >= rank, op, f"x must have at least {rank} axes, got shape {x.shape}")
    return ShapeDtypeStruct(coordinates[0].shape + x.shape[rank:], x.dtype)


def _scatter_add(target: Array, x: Array, *, size: int) -> Array:
    with jax.enable_x64(True):
        zeros = jnp.zeros((size, *x.shape[1:]), long_accumulator(x.dtype, x.shape[0]))
        return add_at(zeros, target, x).astype(x.dtype)


def _to_dense(tally: Array | None, coordinates: Coordinates, x: Array, *, extents: Any) -> Array:
    dense = jnp.full(extents + x.shape[1:], filler(tally, x.dtype))
    if 0 in extents:
        return dense
    return dense.at[coordinates].set(seal(tally, x), mode="drop", wrap_negative_indices=False)


def _sample(tally: Array | None, coordinates: Coordinates, x: Array) -> Array:
    return seal(tally, gather(x, *coordinates))


def taking(name: str) -> SparsePrimitive:
    """The primitive of an op that gives each of its entries the value of one source entry."""
    return SparsePrimitive(name, lambda source, x: gather(x, source), native=native.take)


def summing(name: str) -> SparsePrimitive:
    """The primitive of an op that adds each of its input's values to one target entry."""
    return SparsePrimitive(name, _scatter_add, native=native.scatter_add)


take = taking("take")
transpose = taking("transpose")
slice = taking("slice")
scatter_add = summing("scatter_add")
sparse_coo_tensor = summing("sparse_coo_tensor")
sparse_csr_tensor = summing("sparse_csr_tensor")
to_dense = SparsePrimitive("to_dense", _to_dense)
mask_as = SparsePrimitive("mask_as", _sample)
to_sparse_coo = SparsePrimitive("to_sparse_coo", _sample)
to_sparse_csr = SparsePrimitive("to_sparse_csr", _sample)

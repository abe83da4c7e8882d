"""Gradients of the ops that move values: gathering and scattering undo each other."""

from jax import Array

from jsparse.primitives import moves
from jsparse.rules.base import Saved, define_rule


def _sum_into_sources(g: Array, saved: Saved) -> Array:
    return moves.scatter_add(saved.source, g, size=saved.type_of("x").shape[0])


def _densify(g: Array, saved: Saved) -> Array:
    extents = saved.type_of("x").shape[: len(saved.coordinates)]
    return moves.to_dense(saved.tally, saved.coordinates, g, extents=extents)


for _taking in (moves.take, moves.transpose, moves.slice):
    define_rule(_taking, x=_sum_into_sources)

for _summing in (moves.scatter_add, moves.sparse_coo_tensor, moves.sparse_csr_tensor):
    define_rule(_summing, x=lambda g, s: moves.take(s.target, g))

for _sampling in (moves.mask_as, moves.to_sparse_coo, moves.to_sparse_csr):
    define_rule(_sampling, x=_densify)

define_rule(moves.to_dense, x=lambda g, s: moves.mask_as(s.tally, s.coordinates, g))

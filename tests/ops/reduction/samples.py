import jax.numpy as jnp
import numpy as np

import jsparse
from tests.generic.sample import Masked, Sample, Sparse


def summed(layout, axis, keepdim=False, is_dense=False):
    def reference(x):
        total = x.dense.sum(axis, keepdims=keepdim)
        return total if is_dense else Masked(total, x.stored.any(axis, keepdims=keepdim))

    def call(x):
        return jsparse.sum(x, axis, keepdim=keepdim)

    return Sample("sum", (Sparse(layout),), call, reference, f"{axis}-{keepdim}")


def averaged(layout, axis, explicit=False, is_dense=False):
    def reference(x):
        terms = np.maximum((x.stored | (not explicit)).sum(axis), 1)
        mean = x.dense.sum(axis) / terms
        return mean if is_dense else Masked(mean, x.stored.any(axis))

    def call(x):
        return jsparse.mean(x, axis, explicit=explicit)

    return Sample("mean", (Sparse(layout),), call, reference, f"{axis}" + "-explicit" * explicit)


def _dense_extremum(name, x, axis, explicit):
    """The extremum, and the values that took part."""
    worst = -jnp.inf if name == "max" else jnp.inf
    terms = jnp.where(x.stored | (not explicit), x.dense, worst)
    return jnp.where(x.stored.any(axis), getattr(terms, name)(axis), 0), terms


def extremum(op, layout, axis, explicit=False, is_dense=False, **fields):
    def reference(x):
        best, _ = _dense_extremum(op, x, axis, explicit)
        return best if is_dense else Masked(best, x.stored.any(axis))

    def call(x):
        return getattr(jsparse, op)(x, axis, explicit=explicit)

    note = f"{axis}" + "-explicit" * explicit
    return Sample(op, (Sparse(layout),), call, reference, note, **fields)


def position(op, layout, axis, explicit=False, **fields):
    """The indices are multiplied by the sums, so that there is something to differentiate."""

    def reference(x):
        places = getattr(_dense_extremum(op[3:], x, axis, explicit)[1], op)(axis)
        return Masked(x.dense.sum(axis) * places, x.stored.any(axis))

    def call(x):
        places = getattr(jsparse, op)(x, axis, explicit=explicit)
        return jsparse.sum(x, axis) * places.map_values(lambda v: v.astype(x.dtype))

    note = f"{axis}" + "-explicit" * explicit
    return Sample(op, (Sparse(layout),), call, reference, note, **fields)


def softmax(layout, axis):
    def reference(x):
        weights = jnp.where(x.stored, jnp.exp(x.dense), 0)
        totals = weights.sum(axis, keepdims=True) + ~x.stored.any(axis, keepdims=True)
        return Masked(weights / totals, x.stored)

    def call(x):
        return jsparse.nn.functional.softmax(x, axis)

    return Sample("softmax", (Sparse(layout),), call, reference, str(axis))


SAMPLES = [
    summed("coo", None, is_dense=True),
    summed("csr", 0),
    summed("batched_csr", (0, -1), keepdim=True),
    summed("hybrid", (0, 2)),
    summed("hybrid", (0, 1), is_dense=True),
    averaged("csr", 1, explicit=True),
    averaged("coo", None, explicit=True, is_dense=True),
    averaged("batched_csr", (0, 2)),
    averaged("hybrid", (0, 2), explicit=True),
    extremum("max", "csr", 1),
    extremum("max", "coo", None, is_dense=True),
    extremum("max", "hybrid", 0, explicit=True),
    extremum("max", "batched_csr", (1, 2), is_redundant=True),
    extremum("min", "hybrid", (1, 2)),
    extremum("min", "batched_csr", 1, explicit=True),
    extremum("min", "csr", 0, is_redundant=True),
    extremum("min", "coo", 1, is_redundant=True),
    position("argmax", "csr", 1),
    position("argmax", "hybrid", 0),
    position("argmax", "coo", 0, explicit=True, is_redundant=True),
    position("argmax", "batched_csr", 1, is_redundant=True),
    position("argmin", "coo", 0),
    position("argmin", "hybrid", 2, is_redundant=True),
    position("argmin", "csr", 1, explicit=True, is_redundant=True),
    position("argmin", "batched_csr", 2, is_redundant=True),
    softmax("csr", -1),
    softmax("coo", 0),
    softmax("batched_csr", 2),
    softmax("hybrid", 1),
    softmax("hybrid", -1),
]

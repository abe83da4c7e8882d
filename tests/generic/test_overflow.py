"""An overflow reaches every result and every derivative, and the host is never asked about it."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jsparse
from tests.generic.problem import Problem
from tests.generic.sample import Sparse
from tests.generic.samples import SAMPLES
from tests.generic.selection import on_samples

# The gradient of a dense term of a sum does not depend on the other term.
SUMS = {"add", "addmm"}


def numbers_of(out):
    return out.to_dense() if isinstance(out, jsparse.SparseArray) else out


def derivatives(function, inputs):
    """The tangent, and the gradients."""
    out, tangent = jax.jvp(function, (inputs,), (jax.tree.map(jnp.ones_like, inputs),))
    return tangent, jax.vjp(function, inputs)[1](jnp.ones_like(out))[0]


@on_samples("safety", [s for s in SAMPLES if any(isinstance(a, Sparse) for a in s.args)])
def test_an_overflow_travels_on(sample):
    problem = Problem(sample)
    sparse = {i: t.capacity for i, t in enumerate(problem.templates) if t is not None}

    def overflowing(position, templates, inputs):
        args = problem.arguments(templates, inputs)
        args[position] = args[position].with_capacity(sparse[position] - 1)
        return sample.call(*args, **sample.when_traced)

    @jax.jit
    def each_in_turn(templates, inputs):
        results = []
        for position in sparse:
            function = functools.partial(overflowing, position, templates)
            out = function(inputs)
            slopes = out.dtype != bool and derivatives(
                lambda x, f=function: numbers_of(f(x)), inputs
            )
            results.append((out, slopes))
        return results

    results = each_in_turn(problem.templates, problem.inputs)
    sound = jax.jit(jax.grad(lambda x: jnp.sum(jnp.sin(problem.expected(x)))))(problem.inputs)
    for (position, needed), (out, slopes) in zip(sparse.items(), results, strict=True):
        must_be_nan = {i for i, gradient in enumerate(sound) if np.any(gradient)}
        if isinstance(out, jsparse.SparseArray):
            with pytest.raises(jsparse.CapacityError, match=f"capacity={needed} or more"):
                jsparse.check(out)
            out = out.data
        elif sample.op in SUMS:
            must_be_nan &= {position}
        if out.dtype != bool:
            tangent, gradients = slopes
            for numbers in (out, tangent, *(gradients[i] for i in must_be_nan)):
                assert np.isnan(numbers).all()

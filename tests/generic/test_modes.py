"""Every op under JAX's strict modes and `checkify`, and on float64 that has outlived x64."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import checkify

from tests.generic.problem import Problem
from tests.generic.samples import SAMPLES
from tests.generic.selection import on_samples
from tests.helpers import assert_close, densify


def with_pullback(function, inputs):
    out, pullback = jax.vjp(function, inputs)
    return out, pullback(out) if out.dtype != bool else ()


@on_samples("safety", backends=True)
@pytest.mark.parametrize(
    "dtype", [jnp.bfloat16, pytest.param(np.float32, marks=pytest.mark.exhaustive)]
)
def test_strict_promotion_of_dtypes_and_ranks(sample, backend, dtype):
    problem = Problem(sample, padding=2, dtype=dtype)

    def everything(templates, inputs):
        function = functools.partial(problem.actual, templates)
        return with_pullback(function, inputs), jax.jvp(function, (inputs,), (inputs,))

    with jax.enable_x64(False):
        usual = jax.eval_shape(everything, problem.templates, problem.inputs)
        with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
            strict = jax.jit(everything).lower(problem.templates, problem.inputs).out_info
    types = ([(x.shape, x.dtype) for x in jax.tree.leaves(tree)] for tree in (strict, usual))
    assert next(types) == next(types)


@on_samples("matrix")
def test_padding_gives_checkify_no_alarm(sample):
    problem = Problem(sample, padding=3)

    def values_and_gradients(templates, inputs):
        def numbers(inputs):
            out = problem.result(templates, inputs)
            return getattr(out, "data", out)

        return with_pullback(numbers, inputs)

    checked = checkify.checkify(values_and_gradients, checkify.automatic_checks)
    assert jax.jit(checked)(problem.templates, problem.inputs)[0].get() is None


@on_samples(
    "matrix", [s for s in SAMPLES if s.op != "cast"]
)  # It refuses to be asked for float64 there.
@pytest.mark.filterwarnings("ignore:Explicitly requested dtype")  # As dense JAX warns.
def test_float64_outside_the_block_that_enabled_it(sample):
    problem = Problem(sample, padding=1)
    args = problem.arguments(problem.templates, list(map(jnp.asarray, problem.inputs)))
    with jax.enable_x64(False):
        out = sample.call(*args)
    assert_close(densify(out), jax.jit(problem.expected)(problem.inputs), 2e-5)

"""vmap over each input alone and over patterns, with gradients taken inside it and outside."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from tests.generic.problem import Problem, first_order, loss_of
from tests.generic.selection import on_samples
from tests.helpers import assert_close, primitives_in


def over_each_input(function, inputs, others):
    """Each input in turn gets a batch axis, at its end, while the rest are shared."""
    results = []
    for i, other in enumerate(others):
        axes = [-1 if j == i else None for j in range(len(inputs))]
        batched = [*inputs[:i], jnp.stack([inputs[i], other], -1), *inputs[i + 1 :]]
        results.append(first_order(jax.vmap(function, in_axes=(axes,)), batched))
    return results


def two_problems(sample):
    return Problem(sample, padding=1), Problem(sample, seed=1, padding=1, missing=2)


@functools.cache
def expected_results(sample):
    first, second = two_problems(sample)

    @jax.jit
    def expected(inputs, others):
        each = [jax.grad(loss_of(p.expected))(x) for p, x in ((first, inputs), (second, others))]
        stacked = jax.tree.map(lambda *gradients: jnp.stack(gradients), *each)
        return over_each_input(first.expected, inputs, others), stacked

    return expected(first.inputs, second.inputs)


@on_samples("matrix", backends=True)
def test_vmap(sample, backend):
    first, second = two_problems(sample)
    stacked = jax.tree.map(
        lambda *leaves: np.stack(leaves), *((p.templates, p.inputs) for p in (first, second))
    )

    def gradient(templates, inputs):
        return jax.grad(loss_of(functools.partial(first.actual, templates)))(inputs)

    @jax.jit
    def actual(templates, inputs, others, stacked):
        each = over_each_input(functools.partial(first.actual, templates), inputs, others)
        return each, jax.vmap(gradient)(*stacked)

    results = actual(first.templates, first.inputs, second.inputs, stacked)
    assert_close(results, expected_results(sample), 1e-9)
    unbatched = primitives_in(first.result, first.templates, first.inputs)
    assert primitives_in(jax.vmap(first.result), *stacked) == unbatched

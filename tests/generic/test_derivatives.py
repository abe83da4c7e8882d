"""Derivatives of both modes and orders, against JAX's own of the dense float64 reference."""

import functools

import jax
import numpy as np

from tests.generic.problem import Problem, loss_of
from tests.generic.selection import on_samples
from tests.helpers import assert_close


def derivatives(function, inputs, *, every_mode):
    """The gradient, a directional derivative, and a Hessian-vector product in all four modes."""
    loss = loss_of(function)
    direction = [np.sin(1.0 + np.arange(x.size)).reshape(x.shape) for x in inputs]

    def along(gradients):
        return sum((g * d).sum() for g, d in zip(gradients, direction, strict=True))

    def slope(inputs):
        return jax.jvp(loss, (inputs,), (direction,))[1]

    gradient, curvature = jax.jvp(jax.grad(loss), (inputs,), (direction,))
    if not every_mode:
        return gradient, along(gradient), [curvature] * 3, along(curvature)
    reverse_over_reverse = jax.grad(lambda x: along(jax.grad(loss)(x)))(inputs)
    forward, forward_over_forward = jax.jvp(slope, (inputs,), (direction,))
    products = [curvature, reverse_over_reverse, jax.grad(slope)(inputs)]
    return gradient, forward, products, forward_over_forward


@functools.cache
def expected_derivatives(sample):
    problem = Problem(sample, padding=3)
    return jax.jit(lambda x: derivatives(problem.expected, x, every_mode=False))(problem.inputs)


@on_samples("matrix", backends=True)
def test_first_and_second_order_in_both_modes(sample, backend):
    problem = Problem(sample, padding=3)

    @jax.jit
    def actual(templates, inputs):
        return derivatives(functools.partial(problem.actual, templates), inputs, every_mode=True)

    assert_close(actual(problem.templates, problem.inputs), expected_derivatives(sample), 1e-9)

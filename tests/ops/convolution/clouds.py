"""Voxels for the tests of convolution and pooling, and a comparison with dense ops."""

import jax
import jax.numpy as jnp
import numpy as np

import jsparse
from tests.generic.problem import stored_positions
from tests.helpers import (
    assert_canonical,
    assert_close,
    build,
    from_mask,
)


def cloud(rng, extents, channels, density=0.3):
    mask = rng.random(extents) < density
    x = from_mask(mask, rng.normal(size=(mask.sum(), channels)), capacity=mask.sum() + 3)
    return x, stored_positions(x)


def line(values, length=4, capacity=None):
    """Voxels along D with one channel, from `{position: value}`."""
    sites = {(0, d, 0, 0): [value] for d, value in values.items()}
    return build(sites, (1, length, 1, 1, 1), capacity=capacity)


def assert_same_with_gradients(sparse, dense, x, stored, sites, *others):
    """`sparse(x, *others)` is `dense(x.to_dense(), *others)` on `sites`, and so are gradients."""

    def loss(function):
        def weighted(*args):
            out = function(*args)
            whole = jsparse.to_dense(out)
            return jnp.sum(whole * np.cos(np.arange(whole.size)).reshape(whole.shape)), out

        return jsparse.grad(weighted, range(1 + len(others)), has_aux=True)

    @jax.jit
    def both(x, *others):
        (dx, *rest), out = loss(sparse)(x, *others)
        masked = loss(lambda *args: jnp.where(sites, dense(*args), 0))
        (expected_dx, *expected_rest), expected = masked(x.to_dense(), *others)
        return (
            out,
            (out.to_dense(), dx.to_dense(), rest),
            (expected, expected_dx * stored, expected_rest),
        )

    out, actual, expected = both(x, *others)
    assert_canonical(out)
    np.testing.assert_array_equal(stored_positions(out)[..., :1], sites)
    assert_close(actual, expected)

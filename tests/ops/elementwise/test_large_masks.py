"""Large, narrow values, whose padding is cleared in place on a CPU."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jsparse
from tests.helpers import assert_close, compiled_text, lower_for_cuda, needs_native

pytestmark = needs_native
KERNEL, PADDING = "jsparse_clear_padding", 7


@pytest.fixture(params=[(70_000,), (9_000, 8)], ids=["flat", "narrow"])
def x(request):
    values = np.random.default_rng(0).uniform(1, 2, request.param).astype(np.float32)
    return jsparse.to_sparse_coo(values, 1, capacity=len(values) + PADDING)


def log_and_slope(x):
    """The logarithm of padding is infinite, and so is its slope."""
    out, pullback = jax.vjp(lambda data: jsparse.log(x._with_data(data)).data, x.data)
    return out, *pullback(jnp.ones_like(out))


def test_results_and_derivatives_have_zeros_for_padding(x):
    assert compiled_text(log_and_slope, x).count(f'"{KERNEL}"') == 2
    curvature = jax.jit(jax.grad(lambda data: log_and_slope(x._with_data(data))[1].sum()))(x.data)
    stored = np.asarray(x.data[:-PADDING], float)
    expected = np.log(stored), 1 / stored, -(stored**-2)
    for found, wanted in zip((*jax.jit(log_and_slope)(x), curvature), expected, strict=True):
        assert_close(found[:-PADDING], wanted, 1e-6)
        assert not found[-PADDING:].any()


def test_the_operand_is_left_as_it_was(x):
    ones = jnp.ones_like(x.data)
    masked, same = jax.jit(lambda x, data: (x._with_data(data).values(), data + 0))(x, ones)
    assert masked.sum() == ones[:-PADDING].size
    assert same.all()
    assert ones.all()


def test_an_invalid_array_gives_nan(x):
    overflowed = jax.jit(lambda a: jsparse.to_sparse_coo(a, 1, capacity=len(a) - 1))
    results = jax.jit(lambda a: log_and_slope(overflowed(a)))(x.data[:-PADDING])
    assert np.isnan(results).all()


def test_under_vmap(x):
    stack = jax.tree.map(lambda *leaves: jnp.stack(leaves), x, x * 2)
    assert_close(jax.vmap(log_and_slope)(stack)[1][1], log_and_slope(x * 2)[1], 1e-6)


def test_gpus_exports_and_the_xla_backend_keep_the_plain_mask(x):
    assert KERNEL not in lower_for_cuda(log_and_slope, x)
    exported = jax.export.export(jax.jit(log_and_slope))(x)
    assert_close(exported.call(x)[1], log_and_slope(x)[1], 1e-6)
    with jsparse.backend("xla"):
        assert KERNEL not in compiled_text(log_and_slope, x)

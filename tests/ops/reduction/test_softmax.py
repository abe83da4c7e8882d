"""Softmax over stored entries."""

import jax
import numpy as np
import pytest

import jsparse
from jsparse.nn.functional import softmax
from tests.helpers import assert_close, build, entries_of


def test_duplicates_are_summed_first(backend):
    x = jsparse.sparse_coo_tensor([[0, 0, 0], [0, 0, 1]], [1.0, 1.0, 2.0])
    assert softmax(x).values().tolist() == [0.5, 0.5]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_extreme_values(backend, dtype):
    rows = [[1e4, 1e4], [-1e4, 0], [-np.inf, 3], [-np.inf, -np.inf], [np.nan, 0], [np.inf, 0]]
    x = jsparse.mask_as(np.array(rows, dtype), jsparse.to_sparse_csr(np.ones((6, 2)), capacity=14))
    expected = [[0.5, 0.5], [0, 1], [0, 1], [0, 0], [np.nan] * 2, [np.nan] * 2]
    np.testing.assert_array_equal(softmax(x).data, [*np.ravel(expected), 0, 0])


def test_a_masked_row_gives_zeros_and_so_do_its_derivatives(backend):
    x = build({(0, 1): -np.inf, (1, 0): -np.inf, (1, 2): -np.inf, (2, 0): 0, (2, 1): 0}, (3, 3))

    def weights(values):
        return softmax(x.with_values(values)).data

    def gradient(values):
        return jax.grad(lambda v: (weights(v) ** 2 * np.arange(5)).sum())(values)

    out, first, second = jax.jit(lambda v: (weights(v), gradient(v), jax.jacfwd(gradient)(v)))(
        x.data
    )
    assert out.tolist() == [0, 0, 0, 0.5, 0.5]
    assert first.tolist() == [0, 0, 0, -0.25, 0.25]
    assert_close(second, np.pad(0.875 * np.array([[1, -1], [-1, 1]]), (3, 0)))


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_a_grid_too_large_for_row_offsets(axis, x32):
    top = 2**31 - 2
    sites = [(top, top, top), (0, top, top), (top, 0, top), (top, top, 0)]
    x = build(dict.fromkeys(sites, 1), (top + 1,) * 3, capacity=6)
    expected = {site: 0.5 if site in (sites[0], sites[axis + 1]) else 1 for site in sites}
    assert entries_of(jax.jit(softmax, static_argnums=1)(x, axis)) == expected


def test_vectors_and_integers():
    assert_close(softmax(build({0: 0, 4: 0}, (9,), dtype="int32")).data, np.array([0.5, 0.5]))


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match="softmax: axis has 1.* from -1 to 0"):
        softmax(build({0: 1}, (2,)), 1)
    with pytest.raises(TypeError, match="softmax: x must be real, got complex128"):
        softmax(build({0: 1}, (2,), dtype=complex))

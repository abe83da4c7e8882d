"""Interpolation at points: its conventions, padding, bad points and memory."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import ndimage

import jsparse
from jsparse.nn import functional as F
from tests.helpers import assert_close, build, from_mask, on_cpu_backends, temporary_bytes
from tests.ops.convolution.clouds import cloud


def pair():
    return build({(0, 0): [10], (0, 1): [20]}, (1, 4, 1), capacity=3)


@pytest.mark.extended
@pytest.mark.parametrize("rank", [1, 2, 3, 4])
def test_it_matches_scipy(backend, rank):
    rng = np.random.default_rng(rank)
    x, _ = cloud(rng, (1, *[4] * rank), 1, 0.5)
    points = np.vstack([rng.uniform(-2, 5, (200, rank)), rng.integers(-1, 5, (20, rank))])
    dense = np.asarray(x.to_dense())[0, ..., 0]
    expected = ndimage.map_coordinates(dense, points.T, order=1, mode="grid-constant")
    for function in (F.interpolate, jax.jit(F.interpolate)):
        assert_close(function(x, points, origin=-0.5)[:, 0], expected)


@pytest.mark.extended
def test_a_linear_field_survives_voxelizing_and_pooling():
    size, origin, slope = np.array([0.1, 0.2, 0.4]), np.array([-3.0, 5, 1]), np.array([1.0, 2, 3])
    centres = origin + size * (np.indices((8, 8, 8)).reshape(3, -1).T + 0.5)
    x, _ = jsparse.voxelize(centres, centres @ slope[:, None], size, origin=origin)
    points = origin + size * np.random.default_rng(0).uniform(2.5, 6.5, (20, 3))
    by_two = F.conv3d(x, np.full((2, 2, 2, 1, 1), 1 / 8), stride=2)
    by_three = F.conv3d(x, np.full((3, 3, 3, 1, 1), 1 / 27), stride=2, padding=1)
    frames = (x, size, origin), (by_two, 2 * size, origin), (by_three, 2 * size, origin - size / 2)
    for grid, side, corner in frames:
        assert_close(F.interpolate(grid, points, side, origin=corner)[:, 0], points @ slope)
    by_points, by_origin = jax.grad(
        lambda points, origin: F.interpolate(x, points, size, origin=origin).sum(), (0, 1)
    )(points, origin)
    assert_close((by_points, by_origin), (np.tile(slope, (20, 1)), -20 * slope))


@jax.jit
def with_gradients(x, points, **how):
    def total(x, points):
        out = F.interpolate(x, points, **how)
        return out.sum(), out

    (dx, dpoints), out = jsparse.grad(total, (0, 1), has_aux=True)(x, points)
    return out.ravel(), dx.data.ravel(), dpoints.ravel()


def test_padding_is_inert_and_bad_points_are_loud():
    points = np.array([[1.0], [np.nan], [-1e30], [np.inf]])
    good = {
        "mask": np.array([True, False, True, True]),
        "count": 3,
        "batch": np.array([0, 9, 0, 9]),
    }
    expected = [15, 0, 0, 0], [0.5, 0.5, 0], [10, 0, 0, 0]
    assert_close(with_gradients(pair(), points, **good), tuple(map(np.array, expected)))
    assert F.interpolate(pair(), points, **good).ravel().tolist() == expected[0]
    for bad, message in (
        ({"count": 4, "batch": np.zeros(4, int)}, r"points\[3\] is \[inf\], one of 1"),
        ({"batch": np.array([0, 0, 1, 0])}, r"batch\[2\] is 1, but x has 1 samples"),
        ({"count": -1}, "count must be from 0 to the 4"),
    ):
        assert all(np.isnan(part).all() for part in with_gradients(pair(), points, **good | bad))
        with pytest.raises(ValueError, match=message):
            F.interpolate(pair(), points, **good | bad)


@pytest.mark.extended
def test_corners_that_are_not_stored_read_no_other_value(backend):
    x = build({(0, 0): [np.inf], (0, 3): [8], (0, 7): [np.inf]}, (1, 8, 1), capacity=4)
    points = np.array([[3.0], [2.5], [5.5], [100]])
    assert F.interpolate(x, points).ravel().tolist() == [4, 0, 0, 0]
    assert F.interpolate(x, points, normalize=True).ravel().tolist() == [8, 0, 0, 0]
    slopes = jax.grad(lambda p: F.interpolate(x, p, normalize=True).sum())(points)
    assert_close(slopes, np.zeros((4, 1)))


@pytest.mark.extended
def test_no_points_and_integers(backend):
    assert F.interpolate(pair(), np.zeros((0, 1))).shape == (0, 1)
    assert jax.jit(F.interpolate)(pair(), np.zeros((0, 1))).shape == (0, 1)
    assert jax.jit(F.interpolate)(pair().astype("int32"), np.array([[1]])).tolist() == [[15]]


@pytest.mark.extended
def test_map_coordinates_far_from_zero_keep_their_precision(x32):
    x, origin = build({(0, 0): [10], (0, 1): [20]}, (1, 4, 1), dtype="f4"), 5e6 + 0.3
    points = np.array([[origin + 0.125]])
    assert_close(F.interpolate(x, points, 0.1, origin=origin), np.array([[17.5]]), 1e-6)
    closed_over = jax.jit(lambda n: F.interpolate(x, points, 0.1, origin=origin, count=n))(1)
    assert_close(closed_over, np.array([[17.5]]), 1e-6)
    traced = jax.jit(lambda p: F.interpolate(x, p, 0.2, origin=origin))(jnp.array([[5e6 + 0.5]]))
    assert_close(traced, np.array([[15.0]]), 1e-6)


@pytest.mark.extended
@on_cpu_backends
def test_no_temporary_of_points_by_corners_by_channels(backend, x32):
    n, channels = 10**5, 128
    empty = from_mask(np.zeros((1, 2, 2, 2), bool), np.zeros((0, channels), "f4"))
    x = jax.eval_shape(lambda x: x.with_capacity(n), empty)
    gradient = jsparse.grad(lambda x, p: (F.interpolate(x, p) ** 2).sum(), (0, 1))
    points = jax.ShapeDtypeStruct((n, 3), "f4")
    assert temporary_bytes(gradient, x, points) < n * 8 * channels * 4 / 2


P = np.ones((2, 1))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda x: F.interpolate(x, P[:, 0]),
            r"shape \(n, 1\) for the grid \(4,\), got float64\[2\]",
        ),
        (lambda x: F.interpolate(x, np.ones((2, 2))), "Pass each point's sample as batch="),
        (lambda x: F.interpolate(x, P, 0.1), "voxel_size needs origin"),
        (lambda x: F.interpolate(x, P, 0, origin=0), "voxel_size must be finite and positive"),
        (lambda x: F.interpolate(x, P, origin=[0, 0]), "origin must be a real number, or 1 of"),
        (lambda x: F.interpolate(x, P, batch=[0]), r"batch must have shape \(2,\) .* got \(1,\)"),
        (lambda x: F.interpolate(x, P, mask=[1, 0]), r"mask must be bool\[2\] .* got int64\[2\]"),
        (lambda x: F.interpolate(jsparse.concatenate([x, x]), P), "2 samples, so pass batch="),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(pair())

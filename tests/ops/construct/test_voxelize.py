"""From points to voxels."""

import jax
import numpy as np
import pytest

import jsparse
from tests.helpers import SHARED_DATA, assert_close, entries_of, needs_data

POINTS = np.array([[-0.1, 0.6], [1.2, 0.0], [-0.4, 0.9], [0.1, -0.1]])
FEATURES = np.array([[1.0], [10.0], [3.0], [100.0]])


@pytest.mark.parametrize(("reduce", "merged"), [("mean", 2), ("max", 3), ("sum", 4)])
def test_negative_coordinates_and_the_map_back(reduce, merged):
    def run(points, **options):
        return jsparse.voxelize(points, FEATURES, 0.5, reduce=reduce, **options)

    for x, entries in (run(POINTS), jax.jit(lambda points: run(points, shape=(1, 4, 3)))(POINTS)):
        assert x.shape == (1, 4, 3, 1)
        assert entries_of(x) == {(0, 0, 2): [merged], (0, 1, 0): [100], (0, 3, 1): [10]}
        assert entries.tolist() == [0, 2, 0, 1]


def test_batches_origins_and_padded_points():
    points = np.concatenate([POINTS, [[np.nan, 1e9]]])

    def run(points, count):
        options = {"batch": [1, 0, 0, 1, 7], "origin": -2, "shape": (2, 4, 2), "capacity": 6}
        return jsparse.voxelize(points, voxel_size=(1, 2), count=count, **options)

    for x, entries in (run(points, 4), jax.jit(run)(points, 4)):
        assert list(entries_of(x)) == [(0, 1, 1), (0, 3, 1), (1, 1, 1), (1, 2, 0)]
        assert (entries.tolist(), x.capacity) == ([2, 1, 0, 3, -1], 6)


def test_features_get_gradients():
    gradient = jax.grad(lambda f: jsparse.sum(jsparse.voxelize(POINTS, f, 0.5)[0]))(FEATURES)
    assert_close(gradient[:, 0], np.array([0.5, 1, 0.5, 1]))


def test_no_points():
    x, entries = jsparse.voxelize(np.zeros((0, 3)))
    assert (x.shape, x.nnz(), entries.shape) == ((1, 1, 1, 1, 1), 0, (0,))


@pytest.mark.parametrize(
    ("points", "options", "message"),
    [
        ([[0, 1], [np.nan, 0]], {}, r"points\[1\] is \[nan  0.\], one of 1 that are NaN"),
        (
            POINTS,
            {"shape": (1, 2, 2)},
            r"1 points lie outside the grid \(1, 2, 2\), first points\[1\]",
        ),
        (POINTS, {"origin": 0}, "3 points lie outside"),
        (POINTS, {"voxel_size": 0}, "voxel_size must be finite and positive"),
        (POINTS, {"voxel_size": 1e-12}, "but the limit is"),
        (POINTS, {"features": FEATURES[:2]}, r"4 points need features \(4, C\)"),
        (POINTS, {"capacity": 1}, "4 entries do not fit capacity 1|3 entries do not fit"),
        (POINTS[0], {}, r"of shape \(n, axes\)"),
    ],
)
def test_bad_input_is_named(points, options, message):
    with pytest.raises(ValueError, match=message):
        jsparse.voxelize(points, **options)


def test_traced_nan_marks_the_array():
    x, _ = jax.jit(lambda p: jsparse.voxelize(p, origin=0, shape=(1, 2)))(np.array([[0], [np.nan]]))
    with pytest.raises(ValueError, match="a point was NaN, infinite or outside the grid"):
        jsparse.check(x)


@needs_data
def test_a_real_scan(x32):
    points = np.load(SHARED_DATA / "clouds/semantickitti.npz")["points"]
    assert jsparse.voxelize(points[:, :3], points[:, 3:], 0.05)[0].nnz() == 94_444

"""Cropping and capping points, as detectors do."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jsparse
from tests.helpers import (
    SHARED_DATA,
    assert_canonical,
    assert_close,
    compilations,
    entries_of,
    needs_data,
)

BOUNDS = (-1, 0, 2, 2)
LIMITS = {"bounds": BOUNDS, "outside": "drop", "max_voxels": 7, "max_points": 2}


def cloud(n=90, seed=0):
    rng = np.random.default_rng(seed)
    points, features = rng.uniform(-1.5, 2.5, (n, 2)), rng.normal(size=(n, 2))
    points[3], points[5, 1], points[8, 0] = np.nan, np.inf, -1e30
    features[3] = np.nan
    return points, features, rng.integers(0, 3, n), rng.random(n) < 0.8


def one_by_one(points, batch, mask, max_voxels=None, max_points=None, **_):
    """The points that each voxel pools, and the voxel of each point."""
    members, homes = {}, []
    for i, (point, sample) in enumerate(zip(points, batch, strict=True)):
        voxel = None
        if mask[i] and (point >= BOUNDS[:2]).all() and (point < BOUNDS[2:]).all():
            voxel = (int(sample), *map(int, (point - BOUNDS[:2]) // 0.5))
            if sum(other[0] == sample for other in members) != max_voxels:
                members.setdefault(voxel, [])
            if voxel in members and len(members[voxel]) != max_points:
                members[voxel].append(i)
        homes.append(voxel)
    order = sorted(members)
    return (
        [members[v] for v in order],
        order,
        [order.index(v) if v in members else -1 for v in homes],
    )


@pytest.mark.extended
@pytest.mark.parametrize("traced", ["nothing", "features", "all"])
@pytest.mark.parametrize(
    ("reduce", "limits"),
    [
        ("mean", LIMITS),
        ("max", LIMITS | {"max_voxels": None}),
        ("sum", LIMITS | {"max_points": None}),
        ("sum", LIMITS | {"max_points": 1}),
        ("mean", {"bounds": BOUNDS, "outside": "drop"}),
    ],
)
def test_the_first_voxels_and_points_are_kept(traced, reduce, limits, backend):
    points, features, batch, mask = cloud()
    members, voxels, expected = one_by_one(points, batch, mask & (np.arange(90) < 85), **limits)

    def run(features, points=points, batch=batch, mask=mask, count=85):
        options = {"batch": batch, "batch_size": 3, "mask": mask, "count": count, **limits}
        return jsparse.voxelize(points, features, 0.5, reduce=reduce, **options)

    def reference(features):
        return jnp.stack([getattr(features[np.array(rows)], reduce)(0) for rows in members])

    rest = (points, batch, mask, 85) if traced == "all" else ()
    x, entries = (run if traced == "nothing" else jax.jit(run))(features, *rest)
    assert_canonical(x)
    assert (x.shape, list(entries_of(x)), entries.tolist()) == ((3, 6, 4, 2), voxels, expected)
    assert x.capacity == (len(voxels) if not rest else 21 if limits.get("max_voxels") else 90)
    assert_close(x.values()[: len(voxels)], reference(features))
    if traced != "nothing":
        gradient = jax.jit(jax.grad(lambda *args: jnp.sum(run(*args)[0].values() ** 2)))
        wanted = jax.jit(jax.grad(lambda f: jnp.sum(reference(f) ** 2)))(features)
        assert_close(gradient(features, *rest), wanted)


@pytest.mark.extended
def test_a_stack_of_clouds_under_vmap():
    points, features, _, mask = map(np.stack, zip(cloud(), cloud(seed=1), strict=True))

    def run(points, features, mask):
        x, entries = jsparse.voxelize(points, features, 0.5, mask=mask, **LIMITS)
        return x.to_dense(), entries

    dense, entries = jax.vmap(run)(points, features, mask)
    for i in range(2):
        alone = run(points[i], features[i], mask[i])
        assert_close(dense[i], alone[0])
        assert entries[i].tolist() == alone[1].tolist()


def test_masked_points_do_not_move_the_default_origin():
    points, mask = np.array([[-9.0], [np.nan], [4.5], [3.5]]), np.array([0, 0, 1, 1], bool)

    def run(points, mask):
        return jsparse.voxelize(points, mask=mask, shape=(1, 2))

    for x, entries in (run(points, mask), jax.jit(run)(points, mask)):
        assert (list(entries_of(x)), entries.tolist()) == ([(0, 0), (0, 1)], [-1, -1, 1, 0])


@pytest.mark.extended
def test_a_shape_beyond_the_bounds_stays_empty():
    def run(points, outside="drop"):
        return jsparse.voxelize(points, bounds=[[0], [2]], shape=(2, 3), outside=outside)

    points = np.array([[2.0], [1.9], [0.0]])
    for x, entries in (run(points), jax.jit(run)(points)):
        assert (x.shape, entries.tolist()) == ((2, 3, 1), [-1, 1, 0])
    with pytest.raises(ValueError, match="a point was NaN, infinite or outside the grid"):
        jsparse.check(jax.jit(lambda points: run(points, "error"))(points))


@pytest.mark.extended
@pytest.mark.parametrize("n", [0, 3])
def test_no_point_is_left(n, backend):
    def run(points):
        return jsparse.voxelize(points, **LIMITS)

    for x, entries in (run(np.full((n, 2), 9.0)), jax.jit(run)(np.full((n, 2), 9.0))):
        assert (x.nnz(), entries.tolist()) == (0, [-1] * n)


@pytest.mark.extended
@pytest.mark.parametrize(
    ("sample", "count", "capacity", "message"),
    [(3, 90, None, "outside the grid"), (0, 91, None, "more than the"), (0, 90, 5, "capacity=7")],
)
def test_what_is_not_dropped_is_loud_under_jit(sample, count, capacity, message):
    def run(features, points, count):
        options = {"batch": np.full(90, sample), "batch_size": 3, "capacity": capacity, **LIMITS}
        return jsparse.voxelize(points, features, 0.5, count=count, **options)[0]

    points, features, *_ = cloud()
    with pytest.raises(ValueError, match=message):
        jsparse.check(jax.jit(run)(features, points, count))
    assert np.isnan(
        jax.jit(jax.grad(lambda *args: run(*args).sum()))(features, points, count)
    ).all()


def test_a_loader_compiles_nothing():
    with compilations() as compiled:
        for n in (50, 61, 72):
            points, features, batch, mask = cloud(n)
            jsparse.voxelize(points, features, 0.5, batch=batch, mask=mask, capacity=21, **LIMITS)
    assert not compiled


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"outside": "clip"}, ValueError, "outside must be 'error' or 'drop', got 'clip'"),
        ({"outside": "drop", "shape": (1, 2, 2)}, TypeError, "needs a fixed grid"),
        ({"mask": [True]}, ValueError, r"mask must have shape \(3,\), got \(1,\)"),
        ({"mask": [0, 1, 2]}, TypeError, "mask must hold booleans, got int"),
        ({"bounds": (0, 1, 2)}, ValueError, r"of shape \(4,\) or \(2, 2\), got \(3,\)"),
        ({"bounds": (0, 2, 4, 1)}, ValueError, r"go from \[0.0, 2.0\] to \[4.0, 1.0\]"),
        ({"bounds": BOUNDS, "origin": 0}, TypeError, "bounds sets the origin"),
        ({"bounds": BOUNDS, "shape": (1, 2, 2)}, ValueError, r"span the grid \(3, 2\)"),
        ({"bounds": BOUNDS, "mask": [False, True, True]}, ValueError, r"first points\[2\]"),
        ({"shape": (1, 9, 9), "batch_size": 1}, TypeError, "starts with the batch size"),
        ({"batch": [0, 2, 0], "batch_size": 2, **LIMITS}, ValueError, r"batch\[1\] is 2"),
        ({"max_voxels": 0}, ValueError, "max_voxels must be at least 1"),
        ({"max_points": 1.5}, TypeError, "max_points must be an integer"),
    ],
)
def test_bad_input_is_named(options, error, message):
    with pytest.raises(error, match=message):
        jsparse.voxelize([[5.0, 5.0], [0.0, 1.0], [3.0, 0.0]], **options)


def test_what_sets_a_shape_cannot_be_traced():
    points = np.zeros((2, 2))
    with pytest.raises(TypeError, match="Pass batch_size="):
        jax.jit(lambda batch: jsparse.voxelize(points, batch=batch, **LIMITS))(np.zeros(2, int))
    with pytest.raises(TypeError, match="bounds and voxel_size set a shape"):
        jax.jit(lambda size: jsparse.voxelize(points, None, size, **LIMITS))(0.5)


@needs_data
@pytest.mark.extended
@pytest.mark.parametrize("scan", ["semantickitti", "nuscenes"])
def test_a_real_scan_as_spconv_has_it(scan, x32):
    utils = pytest.importorskip("spconv.pytorch.utils", reason="spconv is not installed")
    torch = pytest.importorskip("torch", reason="torch is not installed")
    points = np.load(SHARED_DATA / f"clouds/{scan}.npz")["points"].astype(np.float32)
    points = np.round(points * 1024) / 1024  # spconv bins in float32, which is then exact too.
    size, bounds = [0.125, 0.125, 0.25], [0, -40, -3, 70, 40, 1]
    theirs = utils.PointToVoxel(size, bounds, points.shape[1], 3000, 5)
    rows, cells, counts, ids = map(np.asarray, theirs.generate_voxel_with_id(torch.tensor(points)))
    assert (len(cells), counts.max()) == (3000, 5)

    def run(points):
        limits = {"bounds": bounds, "outside": "drop", "max_voxels": 3000, "max_points": 5}
        return jsparse.voxelize(points[:, :3], points, size, **limits)

    order = np.lexsort(cells.T)
    for x, entries in (run(points), jax.jit(run)(points)):
        assert x.shape[1:4] == tuple(theirs.grid_size[::-1])
        assert (cells[order, ::-1] == np.asarray(x.indices())[1:].T).all()
        assert (np.where(entries >= 0, order[entries], -1) == ids).all()
        assert_close(x.values(), (rows.sum(1, np.float64) / counts[:, None])[order], 1e-5)

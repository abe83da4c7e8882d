"""Building and padding known arrays compiles nothing, and equals the traced result."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse

import jsparse
from jsparse import sparse_coo_tensor as coo
from tests.helpers import assert_canonical, assert_close, compilations, entries_of
from tests.ops.construct.host_data import edges, matrix

pytestmark = pytest.mark.usefixtures("x32")


def dense(count):
    return matrix(count).toarray()[:, : count // 10]


def points(count):
    return np.random.default_rng(count).random((count, 3))


def from_csr(m):
    return jsparse.sparse_csr_tensor(m.indptr, m.indices, m.data, m.shape, capacity=2048)


def through_a_file(count, name):
    jsparse.io.save(name, jsparse.from_scipy(matrix(count)))
    return jsparse.io.load(name)


LOADERS = {
    "from_edges": lambda n: jsparse.from_edges(edges(n), num_nodes=2000, capacity=2048),
    "edge features": lambda n: jsparse.from_edges(edges(n), points(n), 2000, capacity=2048),
    "eye": lambda n: jsparse.eye(n, k=1, capacity=2048),
    "diags": lambda n: jsparse.diags([-1.0, np.ones(n)], [1, 0], (n, n)),
    "zeros": lambda n: jsparse.zeros((n, n), capacity=n),
    "lists": lambda n: coo(edges(n).tolist(), [1] * n, (2000, 2000), "bfloat16"),
    "JAX input": lambda n: coo(*jax.device_put((edges(n), np.ones(n))), capacity=2048),
    "csr": lambda n: from_csr(matrix(n, "csr")),
    "from_scipy coo": lambda n: jsparse.from_scipy(matrix(n), capacity=2048),
    "from_scipy csc": lambda n: jsparse.from_scipy(matrix(n, "csc"), capacity=2048),
    "dense to coo": lambda n: jsparse.to_sparse_coo(dense(n), 1),
    "dense to csr": lambda n: jsparse.to_sparse_csr(dense(n), capacity=2048),
    "with_capacity": lambda n: jsparse.from_edges(edges(n)).with_capacity(2048),
    "unpadding": lambda n: jsparse.from_scipy(matrix(n, "csr"), capacity=n + 9).with_capacity(None),
    "layouts": lambda n: jsparse.from_edges(edges(n)).to_sparse_csr().to_sparse_coo(),
    "freezing": lambda n: jsparse.from_edges(edges(n)).freeze().with_capacity(2048).thaw(),
    "masks": lambda n: jsparse.masks.sliding_window(n, 3),
    "state": lambda n: jsparse.io.from_state(jsparse.io.to_state(jsparse.from_edges(edges(n)))),
    "mtx": lambda n: through_a_file(n, "a.mtx"),
    "npz": lambda n: through_a_file(n, "a.npz"),
    **{
        f"voxelize {how}": lambda n, how=how: jsparse.voxelize(
            points(n), points(n), 0.1, reduce=how, capacity=2048
        )[0]
        for how in ("mean", "max", "sum")
    },
}


@pytest.mark.parametrize("name", LOADERS)
def test_a_loader_compiles_nothing(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with compilations() as seen:
        batches = [LOADERS[name](count) for count in (1500, 1501)]
        assert "nnz=" in repr(batches[0])
    assert seen == []
    assert_canonical(batches[0])


def test_compilations_are_seen():
    with compilations() as seen:
        jax.jit(lambda x: x + 1)(np.ones(3))
    assert len(seen) == 1


def assert_same(known, traced):
    assert (known.shape, known.dtype) == (traced.shape, traced.dtype)
    if isinstance(known, jsparse.SparseArray):
        assert_canonical(known)
        assert (known.layout, entries_of(known)) == (traced.layout, entries_of(traced))
    else:
        assert known.tolist() == traced.tolist()


@pytest.mark.extended(but={"dtype": "float32"})
@pytest.mark.parametrize(
    "extents", [(7,), (5, 6), (2**31 - 1, 2**31 - 1), (3, 2**31 - 1, 2**31 - 1, 2), (1, 4, 1)]
)
@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int8", "bool", "complex64"])
def test_known_and_traced_indices_build_the_same(extents, dtype):
    rng = np.random.default_rng(0)
    indices = np.stack([n - 1 - rng.integers(0, min(n, 4), 40) for n in extents]).astype(np.uint32)
    values = rng.integers(0, 3, (40, 2)).astype(jnp.dtype(dtype))

    def build(indices, values):
        return coo(indices, values, (*extents, 2), nnz=37)

    known = build(indices, values)
    assert_same(known, jax.jit(build)(indices, values))
    assert_same(known, jax.jit(lambda values: build(indices, values))(values))


@pytest.mark.parametrize("reduce", ["mean", "max", "sum"])
@pytest.mark.parametrize("dtype", ["float32", "float16", "int32"])
def test_known_and_traced_points_give_the_same(reduce, dtype):
    cloud, features = np.float32([[0.5], [2.5], [0.1], [9]]), np.array([[1], [7], [2], [4]], dtype)

    def run(cloud, features):
        return jsparse.voxelize(cloud, features, shape=(1, 3), reduce=reduce, count=3)

    for traced in (jax.jit(run)(cloud, features), jax.jit(lambda f: run(cloud, f))(features)):
        for pair in zip(run(cloud, features), traced, strict=True):
            assert_same(*pair)


def test_what_is_stored_of_a_dense_array_is_the_same_known_and_traced():
    values = np.float32([0, -0.0, 1e-42, 1e-37, np.nan, -np.inf])
    for x in (jsparse.to_sparse_coo(values), jax.jit(jsparse.to_sparse_coo)(values)):
        assert list(entries_of(x)) == [3, 4, 5]


@pytest.mark.parametrize("format", ["coo", "csr"])
def test_duplicates_are_summed_before_they_are_converted(format):
    given = scipy.sparse.csr_array((np.uint8([255, 1]), [0, 0], [0, 2]), (1, 1)).asformat(format)
    assert entries_of(jsparse.from_scipy(given, dtype="float32")) == {(0, 0): 256}
    assert entries_of(coo([[0, 0]], given.data, dtype="float32")) == {0: 256}
    with pytest.raises(ValueError, match="holds 256, which uint8 cannot"):
        jsparse.from_scipy(given)
    assert given.data.tolist() == [255, 1]


@pytest.mark.parametrize(
    "value",
    [np.int32(2**30), np.float32(3e38), np.float16(6e4), np.int8(-100), np.complex64(3e38j)],
)
def test_duplicates_that_overflow_are_refused(value):
    values = np.array([value, value])
    for build in (
        lambda: coo([[0, 0]], values),
        lambda: coo([[0, 0]], jnp.asarray(values)),
        lambda: jsparse.sparse_csr_tensor([0, 2], [0, 0], values),
        lambda: jsparse.from_edges([[0, 0], [1, 1]], values),
        lambda: jsparse.voxelize(np.zeros((2, 1)), values[:, None], reduce="sum"),
    ):
        with pytest.raises(ValueError, match=f"a sum of .* which {value.dtype} cannot"):
            build()
    assert entries_of(coo([[0, 0, 0]], np.array([value, value, -value]))) == {0: value}


@pytest.mark.parametrize("value", [np.int64(2**62), np.uint64(2**63), np.float64(1e308)])
def test_duplicates_that_overflow_64_bits_are_refused(value):
    with jax.enable_x64(True):
        with pytest.raises(ValueError, match=f"sum to more than {value.dtype} holds"):
            coo([[0, 0]], np.array([value, value]))
        assert entries_of(coo([[0, 0]], [np.inf, 1.0])) == {0: np.inf}


@pytest.mark.parametrize("rank", [1, 2])
def test_many_duplicates_are_summed_accurately(rank):
    x = coo(np.zeros((rank, 10**7), np.int32), np.full(10**7, 0.1, np.float32))
    assert x.values().tolist() == [1e6]


@pytest.mark.parametrize("index", ["int32", "int64", "uint16"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("shape", [(1, 5000), (900, 70), (60_000, 60_000)])
def test_many_triplets_match_scipy(shape, dtype, index):
    rng = np.random.default_rng(0)
    indices = (rng.random((70_000, 2)) ** 3 * shape).astype(index).T
    values = rng.integers(-9, 9, 70_000).astype(dtype)
    given = scipy.sparse.coo_array((values[:-9], tuple(indices[:, :-9])), shape)
    with jax.enable_x64(True):
        built = coo(indices, values, shape, nnz=70_000 - 9), jsparse.from_scipy(given)
    given.sum_duplicates()
    for x in built:
        assert_canonical(x)
        assert x.dtype == dtype
        assert_close(jsparse.to_scipy(x).coords, given.coords)
        assert_close(jsparse.to_scipy(x).data, given.data)


@pytest.mark.parametrize(
    ("row", "col", "value", "message"),
    [
        (9, 0, 1, r"indices\[0, 50000\] is 9"),
        (0, -1, 1, r"indices\[1, 50000\] is -1"),
        (0, 2**32, 1, "is 4294967296"),
        (0, 0, 3e38, "a sum of duplicates holds"),
    ],
)
def test_a_fault_among_many_triplets_is_named(row, col, value, message):
    indices, values = np.zeros((2, 50_001), int), np.full(50_001, 1e33, np.float32)
    indices[:, -1], values[-1] = (row, col), value
    with pytest.raises(ValueError, match=message):
        coo(indices, values, (9, 9))


@pytest.mark.parametrize("given", [np.float64(1e-42), np.float32(1e-42), 1e-60, 1e-42j])
def test_values_that_become_zero_give_a_warning(given):
    with pytest.warns(RuntimeWarning, match="1 values, such as .* are 0 in"):
        x = jsparse.from_scipy(scipy.sparse.coo_array(np.array([[given, given + 1]])))
    assert x.values().real.tolist() == [0, 1]


def test_our_own_file_reports_what_another_dtype_loses(tmp_path):
    with jax.enable_x64(True):
        jsparse.io.save(tmp_path / "a.npz", coo([[0, 1]], [1.5, 1e-60]))
    with pytest.warns(RuntimeWarning, match="such as 1e-60, are 0 in float32"):
        assert jsparse.io.load(tmp_path / "a.npz").values().tolist() == [1.5, 0]
    with pytest.raises(ValueError, match="holds 1.5, which int32 cannot"):
        jsparse.io.load(tmp_path / "a.npz", "int32")


def test_host_data_is_copied_and_may_be_donated():
    given = matrix(50, "csr").astype(np.float32)
    x, expected = jsparse.from_scipy(given), given.toarray()
    given.data[:], given.indices[:], given.indptr[:] = 9, 0, 0
    assert_close(jax.jit(lambda x: x * 2, donate_argnums=0)(x).to_dense(), 2 * expected)


def test_an_array_stays_on_its_device():
    device = jax.devices()[1]
    x = jax.device_put(jsparse.from_edges(edges(50)), device)
    for out in (x.with_capacity(99), x[3:], x.to_sparse_csr(), x.indices(), x[0, 0]):
        assert {d for leaf in jax.tree.leaves(out) for d in leaf.devices()} == {device}

"""Long float32 sums in the native kernels, against float64.

The terms are equal, which is the worst case: each addition then rounds the same way.
"""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse

import jsparse
from jsparse.nn import functional
from jsparse.tuning import NativeProductConfig, pin
from tests.helpers import needs_native

pytestmark = [
    needs_native,
    pytest.mark.usefixtures("x32", "backend"),
    pytest.mark.parametrize("backend", ["native"], indirect=True),
]

TENTH = float(np.float32(0.1))
# On both sides of each length at which a kernel changes its method.
LENGTHS = np.array([0, 3, 256, 257, 512, 513, 1100, 2048, 2049, 4097, 9, 30_000, 200_000, 1])


def assert_accurate(actual, expected):
    assert actual.dtype == np.float32
    np.testing.assert_allclose(actual, np.broadcast_to(expected, actual.shape), rtol=1e-5)


def ones(*shape):
    return np.ones(shape, np.float32)


def tenths(*shape):
    return np.full(shape, TENTH, np.float32)


def rows_of(lengths):
    """Tenths, with each row's at its start."""
    offsets = np.r_[0, np.cumsum(lengths)]
    cols = np.arange(offsets[-1]) - np.repeat(offsets[:-1], lengths)
    return scipy.sparse.csr_array((tenths(offsets[-1]), cols, offsets))


def unfrozen(matrix):
    """With traced indices there is no stored transpose, so transposed products scatter."""
    return jsparse.from_scipy(matrix, np.float32)


multiplied = jax.jit(lambda x, dense: x @ dense)


@jax.jit
def dense_gradient(x, dense, g):
    return jax.vjp(lambda dense: x @ dense, dense)[1](g)[0]


def assert_column_sums(x, counts, width):
    n_rows, n_cols = x.shape
    gradient = dense_gradient(x, ones(n_cols, width), ones(n_rows, width))
    assert_accurate(gradient, TENTH * counts[:, None])


@pytest.fixture(scope="module")
def long_rows():
    return unfrozen(rows_of(LENGTHS))


@pytest.fixture(scope="module")
def long_columns():
    return unfrozen(rows_of(LENGTHS).T.tocsr())


@pytest.mark.parametrize("width", [1, 3, 16, 70])
def test_products_of_long_rows_and_columns(instruction_set, long_rows, long_columns, width):
    assert_accurate(multiplied(long_rows, ones(LENGTHS.max(), width)), TENTH * LENGTHS[:, None])
    assert_column_sums(long_columns, LENGTHS, width)


def test_a_long_row_among_short_ones_at_width_1(instruction_set):
    lengths = np.ones(20_000, int)
    lengths[[100, 15_000]] = 4000, 9000
    x = unfrozen(rows_of(lengths))
    assert_accurate(multiplied(x, ones(9000)), TENTH * lengths)


@pytest.mark.extended
def test_ten_million_terms_in_a_row_or_a_column():
    n = 10**7
    counting, values = np.arange(n + 1, dtype=np.int32), tenths(n)

    @jax.jit
    def totals(counting, values):
        how = {"values": values, "assume_canonical": True}
        row = jsparse.sparse_csr_tensor(counting[::n], counting[:-1], shape=(1, n), **how)
        column = jsparse.sparse_csr_tensor(counting, 0 * counting[:-1], shape=(n, 1), **how)
        pairs = jnp.ones((n, 2))
        products = row @ pairs[:, 0], row @ pairs, pairs[:, 0] @ column, pairs.T @ column
        return *products, row.sum(axis=1), column.sum(axis=0)

    for total in totals(counting, values):
        total = total.to_dense() if isinstance(total, jsparse.SparseArray) else total
        assert_accurate(total, TENTH * n)


@pytest.mark.parametrize("width", [1, 4])
def test_hubs_among_a_million_columns(width):
    """The hubs' rows are random, periodic or consecutive, and none may escape the sample."""
    n, rng = 10**6, np.random.default_rng(0)
    hubs = [rng.choice(n, size, replace=False) for size in (1500, 4000, 20_000) * 20]
    hubs += [np.arange(start, n, step) for step in (32, 250, 256, 512) for start in range(32)]
    hubs += [np.arange(start, start + 3000) for start in (0, 499_000, n - 3000)]
    rows = np.concatenate([np.arange(n), *hubs])
    cols = np.r_[np.arange(n), np.repeat(5000 * np.arange(len(hubs)), [len(h) for h in hubs])]
    matrix = scipy.sparse.csr_array((ones(len(rows)), (rows, cols)))
    matrix.data[:] = TENTH
    assert_column_sums(unfrozen(matrix), np.bincount(matrix.indices), width)


@pytest.mark.parametrize("columns", [0, 32])
def test_dots_of_very_wide_rows(instruction_set, columns):
    mask = unfrozen(scipy.sparse.csr_array(np.tri(3)))
    with pin("masked_matmul", config=NativeProductConfig(columns=columns)):
        for width in (40_000, 10**6 + 1):
            left = tenths(3, width) * np.float32([[1], [2], [4]])
            dots = jsparse.masked_matmul(left, ones(width, 3), mask).values()
            assert_accurate(dots, TENTH * width * np.array([1, 2, 2, 4, 4, 4]))


@pytest.mark.parametrize("width", [1, 3, 8])
@pytest.mark.parametrize("is_sorted", [True, False])
def test_sums_of_duplicates(is_sorted, width):
    places = np.repeat(np.arange(len(LENGTHS)), LENGTHS)
    places = places if is_sorted else np.random.default_rng(0).permutation(places)

    @jax.jit
    def summed(places, values):
        return jsparse.sparse_coo_tensor(places[None], values, (len(LENGTHS), width)).to_dense()

    assert_accurate(summed(places, tenths(len(places), width)), TENTH * LENGTHS[:, None])


@pytest.mark.parametrize("transposed", [False, True])
def test_narrow_heads(transposed):
    matrix = rows_of(LENGTHS).T.tocsr() if transposed else rows_of(LENGTHS)
    graph = unfrozen(matrix.tocoo()).with_values(tenths(matrix.nnz, 2))

    @jax.jit
    def aggregated(graph, x):
        out, pullback = jax.vjp(lambda x: functional.aggregate(graph, x), x)
        return out, *pullback(jnp.ones_like(out))

    out, d_x = aggregated(graph, ones(matrix.shape[1], 2, 3))
    assert_accurate(out, TENTH * np.diff(matrix.indptr)[:, None, None])
    assert_accurate(d_x, TENTH * np.bincount(matrix.indices)[:, None, None])


def with_a_peak(matrix):
    """Scores that are 1 at the start of each row and 0 after it, their softmax, and the rows."""
    rows, cols = matrix.tocoo().coords
    scores = (cols == 0).astype(np.float32)
    terms = np.exp(scores.astype(float))
    return scores, terms / np.bincount(rows, terms)[rows], rows


def test_softmax_of_long_rows(long_rows):
    scores, weights, rows = with_a_peak(rows_of(LENGTHS))
    out, pullback = jax.vjp(lambda s: functional.softmax(long_rows.with_values(s)).data, scores)
    g = 1 - scores
    assert_accurate(out, weights)
    # Only at the peaks is the gradient a sum of one sign.
    expected = weights * (g - np.bincount(rows, weights * g)[rows])
    assert_accurate(pullback(g)[0][g == 0], expected[g == 0])


@jax.jit
def attended(mask, query, key, value):
    def attend(*inputs):
        return functional.attention(*(x[None, None] for x in inputs), mask, scale=1.0)[0, 0]

    out, pullback = jax.vjp(attend, query, key, value)
    return out, *pullback(jnp.ones_like(out))


def test_attention_to_many_keys(instruction_set, long_rows):
    _, weights, rows = with_a_peak(rows_of(LENGTHS))
    is_peak = np.arange(LENGTHS.max()) == 0
    key, value = np.float32([is_peak, is_peak]).T / 2, np.float32([~is_peak, ~is_peak]).T
    out, d_query, _, _ = attended(long_rows, ones(len(LENGTHS), 2), key, value)
    peak = np.zeros(len(LENGTHS))
    np.maximum.at(peak, rows, weights)
    rest = np.where(LENGTHS > 0, 1 - peak, 0)
    assert_accurate(out, rest[:, None])
    assert_accurate(d_query, -(peak * rest)[:, None])


def test_attention_from_many_queries():
    n = 10**5
    mask = unfrozen(scipy.sparse.csr_array(ones(n, 3)))
    value = np.float32([[1], [0], [0]])
    _, _, d_key, d_value = attended(mask, ones(n, 2), ones(3, 2), value)
    assert_accurate(d_key, n * np.array([[2], [-1], [-1]]) / 9)
    assert_accurate(d_value, n / 3)


def full_image(height, width, channels):
    sites = np.indices((1, height, width)).reshape(3, -1)
    shape = 1, height, width, channels
    values = tenths(height * width, channels)
    return jsparse.sparse_coo_tensor(sites, values, shape, assume_canonical=True)


@pytest.mark.parametrize(("side", "channels", "groups"), [(40, 5, 5), (500, 5, 5), (2000, 2, 1)])
def test_weight_gradient_over_many_sites(instruction_set, side, channels, groups):
    weight = ones(1, 1, channels // groups, channels)
    assert_accurate(weight_gradient(full_image(side, side, channels), weight), TENTH * side**2)


@jax.jit
def weight_gradient(x, weight):
    groups = x.shape[-1] // weight.shape[2]
    out, pullback = jax.vjp(lambda w: functional.subm_conv2d(x, w, groups=groups).data, weight)
    return pullback(jnp.ones_like(out))[0]


@pytest.mark.parametrize(
    ("side", "channels", "groups"),
    [(1, 300_001, 1), (3, 4000, 2), (45, 1, 1), (45, 2, 1), (45, 2, 2)],
)
def test_convolution_of_many_taps_and_channels(instruction_set, side, channels, groups):
    weight = ones(side, side, channels // groups, groups)
    out = functional.conv2d(full_image(side, side, channels), weight, groups=groups, capacity=1)
    assert_accurate(out.values(), TENTH * weight.size / groups)


def test_the_mean_of_a_large_window(instruction_set):
    assert_accurate(functional.avg_pool2d(full_image(45, 45, 2), 45, capacity=1).values(), TENTH)


@pytest.mark.parametrize("long_axis", ["rows", "inner", "columns"])
def test_sparse_times_sparse(long_axis):
    lines = rows_of(LENGTHS)
    n_lines, longest = lines.shape
    x, y = {
        "rows": (lines.T, ones(n_lines, 2)),
        "inner": (lines, ones(longest, 2)),
        "columns": (ones(2, n_lines), lines),
    }[long_axis]
    x, y = (scipy.sparse.csr_array(matrix, dtype=float).sorted_indices() for matrix in (x, y))
    left, right = unfrozen(x), unfrozen(y)
    plan = jsparse.matmul_plan(left, right)

    def product(a, b):
        return jsparse.matmul(left.with_values(a), right.with_values(b), plan=plan).data

    out, pullback = jax.vjp(product, left.data, right.data)
    d_x, d_y = pullback(jnp.ones_like(out))
    assert_accurate(out, (x @ y).sorted_indices().data)
    assert_accurate(d_x, y.sum(1)[x.indices])
    assert_accurate(d_y, np.repeat(x.sum(0), np.diff(y.indptr)))


@pytest.mark.parametrize("heads", [(), (3,), (4,)])
def test_softmax_of_a_masked_row_is_zero(instruction_set, heads):
    inf, nan = np.inf, np.nan
    lowest = np.finfo(np.float32).min
    scores = [[-inf], [-inf] * 40, [-inf, 2], [lowest, -inf], [-inf, nan], [nan], [-inf, inf]]
    expected = [[0], [0] * 40, [0, 1], [1, 0], [nan, nan], [nan], [nan, nan]]
    x = unfrozen(rows_of([len(row) for row in scores]).tocoo())
    scores, expected = (
        np.multiply.outer(np.concatenate(rows, dtype=np.float32), ones(*heads))
        for rows in (scores, expected)
    )
    out, pullback = jax.vjp(lambda s: functional.softmax(x.with_values(s), 1).data, scores)
    np.testing.assert_array_equal(out, expected)
    np.testing.assert_array_equal(pullback(jnp.ones_like(out))[0], 0 * expected)

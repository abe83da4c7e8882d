"""Sums of many terms are within 1e-5 of float64, on the XLA lowerings and the Pallas kernels.

Equal terms are the worst case, since each addition rounds the same way. A case returns pairs of a
result and its value in float64.
"""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special

import jsparse
from jsparse.nn import functional as F
from jsparse.tuning import SpmmConfig
from tests.helpers import from_mask, lower_for_cuda, needs_triton, on_mosaic

pytestmark = pytest.mark.usefixtures("x32")
TENTH = float(np.float32(0.1))


def tenths(*shape, dtype="f4"):
    return np.full(shape, 0.1, dtype)


def ones(*shape, dtype="f4"):
    return np.ones(shape, dtype)


def full(shape, layout="csr", block=(), dtype="f4"):
    """Stores 0.1 everywhere, and has padding."""
    count = int(np.prod(shape))
    return from_mask(np.ones(shape, bool), tenths(count, *block, dtype=dtype), layout, count + 3)


def stored(x):
    return x.data[:-3]


def pulled(function, x, g):
    """The gradient of the dense `x`, for a cotangent that holds `g` everywhere."""
    out, pullback = jax.vjp(function, x)
    return pullback(jnp.full_like(out, g))[0]


def axis_sums(n):
    sums = jax.jit(lambda x, y: (x.sum(1).data[0], x.sum(), jsparse.sum(y, (0, 1))))
    return [(total, n * TENTH) for total in sums(full((1, n)), full((1, n), "coo", (3,)))]


def sum_of_a_product(n):
    weigh = jax.jit(lambda x, w: jsparse.sum(x.with_values(x.data * w), 1).data)
    return [(weigh(from_mask(np.ones(3, bool), tenths(3, n)).freeze(), ones(1, n)), n * TENTH)]


def gradients_of_shared_operands(n):
    def loss(scalar, row, x):
        return jsparse.sum(x * scalar) + jsparse.sum(x * row)

    x = from_mask(np.ones(n, bool), tenths(n, 2)).freeze()
    scalar, row = jax.jit(jax.grad(loss, (0, 1)))(np.float32(1), ones(2), x)
    return [(scalar, 2 * n * TENTH), (row, n * TENTH)]


def duplicates(n):
    build = jax.jit(lambda at, x: jsparse.sparse_coo_tensor(at, x, (2,)).data[0])
    return [(build(np.zeros((1, n), "i4"), tenths(n)), n * TENTH)]


def global_pool(n):
    return [(jax.jit(F.global_pool)(full((1, n), "coo", (2,))), TENTH)]


def voxelize(n):
    def mean(points, features):
        grid = {"voxel_size": 1.0, "origin": (0, 0, 0), "shape": (1, 2, 2, 2), "capacity": 2}
        return jsparse.voxelize(points, features, **grid)[0].data[0]

    return [(jax.jit(mean)(tenths(n, 3), tenths(n, 2)), TENTH)]


def broadcast_gradients(n):
    @jax.jit
    def gradients(x, terms):
        return (
            pulled(lambda w: (x * w).data, ones(1, 1), 1),
            pulled(lambda w: F.edge_scores(w, terms, x).data, ones(1), 0.1),
        )

    factors = jax.jit(lambda x: pulled(lambda w: (x * w).data, ones(2, 1), 1))(full((2, n)))
    return [(g, n * TENTH) for g in (factors, *gradients(full((1, n)), ones(n)))]


def products(n, width=1):
    def both_ways(row, column, dense):
        return (
            row @ dense,
            dense.T @ column,
            pulled(lambda x: column @ x, dense[:1], 1),
            pulled(lambda x: x.T @ row, dense[:1], 1),
        )

    results = jax.jit(both_ways)(full((1, n)), full((n, 1), "coo"), ones(n, width))
    return [(result, n * TENTH) for result in results]


def wide_products(n):
    return products(n, 5)


def sampled_product(n):
    def dots(mask, left, right):
        batch = jax.vmap(lambda x: jsparse.masked_matmul(x, right, mask).data[0])
        return batch(left), pulled(lambda v: mask.with_values(v) @ right.T, mask.data, 0.1)[0]

    results = jax.jit(dots)(from_mask(np.ones((1, 1), bool), ones(1)), tenths(3, 1, n), ones(n, 1))
    return [(result, n * TENTH) for result in results]


def addmm_scalars(n):
    def gradients(x, dense, g):
        return jax.vjp(lambda *s: jsparse.addmm(dense[0], x, dense, *s), 1.0, 1.0)[1](g)

    results = jax.jit(gradients)(full((3, 3)), ones(3, n), tenths(3, n))
    return zip(results, (3 * n * TENTH, 9 * n * TENTH**2), strict=True)


def scores_of(n):
    """Equal but for the first, and slowly rising, which moves a running maximum at each step."""
    return np.stack([np.where(np.arange(n), np.log(0.1), 0), np.linspace(0, 3, n)]).astype("f4")


def softmax(n):
    def both_passes(x, g):
        out, pullback = jax.vjp(lambda v: stored(F.softmax(x.with_values(v))), x.data)
        return out.reshape(2, n), pullback(g.ravel())[0][: 2 * n : n]

    scores, g = scores_of(n), tenths(2, n)
    g[:, 0] = 0
    x = from_mask(np.ones((2, n), bool), scores.ravel(), "csr", 2 * n + 3)
    y = scipy.special.softmax(scores.astype(float), 1)
    return zip(jax.jit(both_passes)(x, g), (y, -y[:, 0] * (y * g).sum(1)), strict=True)


def attention_over_keys(n, rows=1):
    """Each row's first half holds the value 0.1, and its second half the value and the key 0."""

    def both_passes(mask, query, key, value, bias):
        out, pullback = jax.vjp(
            lambda q: F.attention(q, key, value, mask, bias=bias, scale=1), query
        )
        return out[0, :, :, 0].T, pullback(jnp.ones_like(out))[0][0, :, :, 0].T

    scores, half = scores_of(n), np.where(np.arange(n) < n // 2, 0.1, 0).astype("f4")
    dense = np.broadcast_to(half[:, None], (1, 2, n, 1))
    bias = np.pad(np.tile(scores, rows), ((0, 0), (0, 3)))
    results = jax.jit(both_passes)(full((rows, n)), 0 * ones(1, 2, rows, 1), dense, dense, bias)
    mean = scipy.special.softmax(scores.astype(float), 1) @ half
    return zip(results, (mean, mean * (TENTH - mean)), strict=True)


def attention_over_queries(n, keys=2):
    """The keys are equal, and only the first has a value."""

    def gradients(mask, query, key, value):
        out, pullback = jax.vjp(lambda k, v: F.attention(query, k, v, mask, scale=1), key, value)
        d_key, d_value = pullback(jnp.full_like(out, 0.1))
        return d_key[0, 0, 0], d_value

    value = np.eye(keys, 1, dtype="f4")[None, None]
    results = jax.jit(gradients)(full((n, keys)), ones(1, 1, n, 1), 0 * value, value)
    return zip(results, n * TENTH / keys * np.array([1 - 1 / keys, 1]), strict=True)


def blocks_over_keys(n):
    return attention_over_keys(n, 16)


def blocks_over_queries(n):
    return attention_over_queries(n, 16)


def convolution_weights(n):
    def gradients(x):
        def of(groups):
            weight = ones(1, 1, 2 // groups, 2)
            return pulled(lambda w: F.subm_conv2d(x, w, groups=groups).data, weight, 1)

        return of(1), of(2)

    return [(g, n * TENTH) for g in jax.jit(gradients)(full((1, 1, n), "coo", (2,)))]


def convolution_taps(n):
    convolve = jax.jit(lambda x, w: F.conv2d(x, w, capacity=1).data)
    return [(convolve(full((1, 1, n), "coo", (1,)), ones(1, n, 1, 1)), n * TENTH)]


def pooling_taps(n):
    def gradient(x):
        def pool(values):
            return F.max_pool3d(
                x.with_values(values), (1, 1, n), 1, (0, 0, n // 2), capacity=n
            ).data

        return pulled(pool, x.data, 0.1)

    mask = np.arange(n)[None, None, None] == n // 2
    return [(jax.jit(gradient)(from_mask(mask, ones(1, 1))), n * TENTH)]


def batch_norm(n):
    def statistics_and_gradients(x):
        def normalize(scale, bias):
            zeros = 0 * ones(2)
            out, *running = F.batch_norm(x, zeros, zeros, scale, bias, training=True, momentum=0)
            return out.data, running

        out, pullback, running = jax.vjp(normalize, ones(2), 0 * ones(2), has_aux=True)
        return *running, *pullback(jnp.where(out > 0, jnp.float32(0.1), 0))

    values = tenths(n, 2) * (np.arange(n) % 2).astype("f4")[:, None]
    x, spread = from_mask(np.ones((1, n), bool), values), TENTH / 2
    expected = spread, spread**2, n * spread**2 / np.sqrt(spread**2 + 1e-5), n * spread
    return zip(jax.jit(statistics_and_gradients)(x), expected, strict=True)


def sparse_products(n):
    @jax.jit
    def sums(row, column, one):
        def product(x, y):
            return jsparse.matmul(x, y, capacity=n).data

        return (
            product(row, column.with_values(jnp.ones_like(column.data)))[0],
            pulled(lambda v: product(one.with_values(v), row), one.data, 1)[0],
            pulled(lambda v: product(column, one.with_values(v)), one.data, 1)[0],
        )

    return [(total, n * TENTH) for total in sums(full((1, n)), full((n, 1)), full((1, 1)))]


def assert_accurate(pairs, tolerance=1e-5):
    for actual, expected in pairs:
        actual = np.asarray(actual).astype(np.result_type(expected, float))
        assert actual.size
        np.testing.assert_allclose(actual, np.broadcast_to(expected, actual.shape), rtol=tolerance)


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.extended)


@pytest.mark.parametrize("n", [slow(250), slow(1000), slow(4096), 100_000, slow(10**7)])
@pytest.mark.parametrize(
    "case",
    [
        axis_sums,
        sum_of_a_product,
        gradients_of_shared_operands,
        duplicates,
        global_pool,
        voxelize,
        broadcast_gradients,
        products,
        wide_products,
        sampled_product,
        addmm_scalars,
        softmax,
        attention_over_keys,
        attention_over_queries,
        convolution_weights,
        batch_norm,
        sparse_products,
    ],
)
def test_xla(case, n):
    with jsparse.backend("xla"):
        assert_accurate(case(n))


@pytest.mark.extended
@pytest.mark.parametrize("case", [convolution_taps, pooling_taps])
def test_xla_over_many_taps(case):
    with jsparse.backend("xla"):
        assert_accurate(case(2001))


@pytest.mark.extended(but={"n": 300000})
@needs_triton
@pytest.mark.parametrize(
    ("case", "n"),
    [
        (sampled_product, 300_000),
        (softmax, 10**6),
        (attention_over_keys, 200_000),
        (blocks_over_keys, 40_000),
        (convolution_taps, 2001),
        slow(products, 10**7),
        slow(wide_products, 10**7),
        slow(softmax, 10**7),
        slow(attention_over_queries, 100_000),
        slow(blocks_over_queries, 100_000),
        slow(convolution_weights, 10**7),
    ],
)
def test_triton(case, n):
    with jsparse.backend("pallas"):
        assert_accurate(case(n))


@needs_triton
@pytest.mark.parametrize("split", [64, 4096])
def test_triton_products_that_take_one_entry_at_a_time(split):
    config = SpmmConfig(rows=1, entries=1, columns=1, split=split)
    with jsparse.tuning.pin("mv", config=config):
        assert_accurate([(jax.jit(jsparse.mv)(full((1, 200_000)), ones(200_000)), 200_000 * TENTH)])


@needs_triton
def test_triton_weight_gradient_in_one_program(monkeypatch):
    monkeypatch.setattr("jsparse.kernels.triton.convolution._PROGRAMS", 1)
    with jsparse.backend("pallas"):
        assert_accurate(convolution_weights(200_000))


@pytest.mark.extended(but={"n": 300000})
@pytest.mark.parametrize(
    ("case", "n"),
    [
        (sampled_product, 300_000),
        (products, 10**6),
        (softmax, 10**6),
        (attention_over_keys, 200_000),
        (blocks_over_keys, 40_000),
        (convolution_taps, 2001),
        slow(products, 10**7),
        slow(wide_products, 10**7),
        slow(softmax, 10**7),
        slow(attention_over_queries, 100_000),
        slow(blocks_over_queries, 100_000),
        slow(convolution_weights, 10**7),
    ],
)
def test_mosaic(case, n):
    with on_mosaic():
        assert_accurate(case(n))


@pytest.mark.parametrize(
    ("dtype", "n"), [("complex64", 100_000), ("float16", 10**6), slow("bfloat16", 10**7)]
)
def test_other_dtypes(dtype, n):
    term = np.asarray(0.01 + 0.01j if dtype == "complex64" else 0.01, dtype)
    x = from_mask(np.ones((1, n), bool), np.full(n, term), "csr")
    sums = jax.jit(lambda x, dense: (x.sum(1).data[0], x.sum(), x @ dense[:, 0], x @ dense))
    with jsparse.backend("xla"):
        results = sums(x, ones(n, 5, dtype=dtype))
    assert {result.dtype for result in results} == {term.dtype}
    rounding = max(float(jnp.finfo(dtype).eps) / 2, 1e-5)
    assert_accurate([(result, n * term.item()) for result in results], rounding)


def ragged():
    """Rows of every length around those at which they are cut, between empty ones."""
    lengths = np.array([0, 127, 128, 129, 0, 255, 256, 257, 1, 383, 384, 511, 1000, 3000, 2, 0])
    return np.arange(3000) < lengths[:, None]


@pytest.mark.parametrize("frozen", [False, True])
def test_each_term_of_ragged_rows_and_columns_is_added_once(frozen):
    rng = np.random.default_rng(0)
    matrix = ragged() * rng.integers(1, 4, ragged().shape).astype("f4")
    dense = rng.integers(-3, 4, (3000, 300)).astype("f4")  # Wide enough for several chunks.
    x, y = (from_mask(m > 0, m[m > 0], "csr", 7001) for m in (matrix, matrix.T))
    x, y = (x.freeze(), y.freeze()) if frozen else (x, y)
    with jsparse.backend("xla"):
        for result in jax.jit(lambda x, y, d: (x @ d, (d.T @ y).T))(x, y, dense):
            np.testing.assert_array_equal(result, matrix @ dense)


def test_one_long_row_in_a_batch_of_patterns():
    masks = np.eye(3000, dtype=bool), np.eye(3000, 1, dtype=bool).repeat(3000, 1)
    batch = jax.tree.map(
        lambda *x: np.stack(x), *(from_mask(m, tenths(3000), "csr") for m in masks)
    )
    with jsparse.backend("xla"):
        results = jax.jit(jax.vmap(jsparse.matmul, (0, None)))(batch, ones(3000, 5))
    assert_accurate(zip(results, (m.sum(1, keepdims=True) * TENTH for m in masks), strict=True))


@pytest.mark.parametrize("backend", ["xla", "pallas"], indirect=True)
def test_infinities_and_nans_spread_as_in_a_plain_sum(backend):
    terms = tenths(5, 20_000)
    terms[:4, 300], terms[2, 15_000] = [np.inf, -np.inf, np.inf, np.nan], -np.inf
    terms[4] = 3e34

    @jax.jit
    def sums(x, mask, terms):
        return (x @ ones(20_000, 5))[:, 0], jsparse.masked_matmul(terms, ones(20_000, 1), mask).data

    x = from_mask(np.ones(terms.shape, bool), terms.ravel(), "csr")
    for result in sums(x, from_mask(np.ones((5, 1), bool), ones(5)), terms):
        np.testing.assert_array_equal(result, [np.inf, -np.inf, np.nan, np.nan, np.inf])


def test_export_with_a_symbolic_width():
    def all_three(row, column, left, dense):
        return row @ dense, dense.T @ column, jsparse.masked_matmul(left, dense.T, row).data[0]

    n, width = 3000, jax.export.symbolic_shape("w")[0]
    patterns, types = (
        (full((1, n)), full((n, 1))),
        [jax.ShapeDtypeStruct((m, width), "f4") for m in (1, n)],
    )
    with jsparse.backend("xla"):
        exported = jax.export.export(jax.jit(all_three))(*patterns, *types)
    assert_accurate(
        (total, n * TENTH) for total in exported.call(*patterns, tenths(1, n), ones(n, n))
    )


def test_no_branch_on_the_data_makes_the_host_wait_for_a_gpu():
    branch = re.compile(r'\(tensor<i1>\) -> tensor<i32>\n.*"stablehlo.case"')
    args = full((300, 300)), ones(300, 300)
    with jsparse.backend("xla"):
        assert branch.search(jax.jit(jsparse.matmul).lower(*args).as_text())
        assert not branch.search(lower_for_cuda(lambda x, d: (x @ d, d @ x), *args))


def test_short_sums_and_devices_without_float64_stay_in_float32(monkeypatch):
    def has_float64(n):
        return "f64" in lower_for_cuda(lambda x: (x @ ones(n), x.sum()), full((1, n)))

    with jsparse.backend("xla"):
        assert has_float64(1000)
        assert not has_float64(200)
        monkeypatch.setattr("jsparse._core.long_sums._PLATFORMS_WITH_FLOAT64", ())
        assert not has_float64(1001)

"""An input gives one answer whether it is known or traced, and what is known stays known."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jsparse
from jsparse.nn import functional as F
from tests.helpers import assert_close, build, entries_of

pytestmark = pytest.mark.usefixtures("x32")


def test_a_point_just_inside_the_last_face():
    def run(points):
        return jsparse.voxelize(points, None, 0.05, origin=-40, shape=(1, 1600))[0]

    points = np.float32([[39.999996]])
    assert entries_of(run(points)) == entries_of(jax.jit(run)(points)) == {(0, 1599): [1]}


@pytest.mark.parametrize(("size", "origin"), [(0.05, -40), (0.1, None), (3, -51.2), (49, 0)])
def test_points_on_and_beside_every_face(size, origin):
    faces = np.float32(np.arange(1, 1500) * size + (origin or 0))
    points = np.concatenate([np.nextafter(faces, -np.inf), faces, np.nextafter(faces, np.inf)])
    points = points[np.abs(points) > 1e-30, None]

    def cells(points, count=None):
        x, entries = jsparse.voxelize(
            points, None, size, origin=origin, shape=(1, 1600), count=count
        )
        return x.indices()[1][entries]

    expected = cells(points).tolist()
    assert jax.jit(cells)(points).tolist() == expected
    assert jax.jit(jax.vmap(cells))(points[None])[0].tolist() == expected


def test_known_float64_points_keep_their_precision_beside_a_traced_count():
    points = 5e6 + np.array([[0.01], [0.11], [0.21]])

    def run(count):
        return jsparse.voxelize(points, None, 0.1, origin=5e6, shape=(1, 3), count=count)[1]

    assert run(3).tolist() == jax.jit(run)(3).tolist() == [0, 1, 2]


@pytest.mark.parametrize(("exponent", "expected"), [(-1, 0.5), (0, 1), (5, 32)])
@pytest.mark.parametrize("dtype", ["int32", "uint8"])
def test_an_integer_to_an_integer_power(dtype, exponent, expected):
    x = build({0: 2}, (1,), dtype=dtype)
    for power in (jsparse.pow, jax.jit(jsparse.pow)):
        assert entries_of(power(x, exponent)) == {0: expected}


def test_an_exponent_that_cannot_be_negative_keeps_integers():
    out = jax.jit(jsparse.pow)(build({0: 3}, (1,), dtype="int32"), np.uint8(19))
    assert (out.dtype, entries_of(out)) == (np.int32, {0: 3**19})


def test_attention_scales_half_precision_alike():
    query, key = np.float16([[[[6e4]]]]), np.float16([[[[1e-5], [2e-5]]]])
    value, mask = np.float16([[[[0], [1]]]]), jsparse.to_sparse_csr(np.ones((1, 2)))

    def attend(scale):
        return F.attention(query, key, value, mask, scale=scale)

    expected = jax.nn.softmax(2 * 6e4 * np.float32(key).ravel())[1]
    for out in (attend(2.0), jax.jit(attend)(2.0)):
        assert out.dtype == np.float16
        assert_close(out.reshape(()), expected, 1e-3)


@pytest.mark.parametrize("name", ["attn_mask", "key_padding_mask"])
def test_an_additive_mask_raises_or_gives_nan(name):
    x, pairs = np.ones((1, 1, 2, 1), np.float32), jsparse.to_sparse_csr(np.ones((2, 2)))
    additive = np.float32([[0, -np.inf]] * (2 if name == "attn_mask" else 1))

    def attend(mask):
        return F.attention(x, x, x, pairs, **{name: mask})

    with pytest.raises(ValueError, match="it is not additive"):
        attend(additive)
    assert np.isnan(jax.jit(attend)(additive)).all()
    assert jax.jit(attend)(np.float32(additive == 0)).ravel().tolist() == [1, 1]


@pytest.mark.parametrize(
    "rebuild",
    [
        lambda a: jsparse.sparse_coo_tensor(a.indices(), a.values(), a.shape),
        lambda a: jsparse.sparse_csr_tensor(a.crows(), a.cols(), a.values(), a.shape),
        lambda a: jsparse.from_edges(a.indices(), a.values()),
        lambda a: jsparse.from_bcoo(jsparse.to_bcoo(a)),
        lambda a: jsparse.from_bcoo(jsparse.to_bcsr(a)),
        lambda a: a.thaw(),
    ],
)
def test_a_known_pattern_stays_known_under_jit(layout, rebuild):
    a = build({(0, 1): 1, (1, 0): 2}, (2, 2), layout).freeze()
    square = jax.jit(lambda a: rebuild(a) @ rebuild(a))(a)
    assert (square.capacity, entries_of(square)) == (2, {(0, 0): 2, (1, 1): 2})


def test_a_masked_row_along_a_dense_axis_gives_zeros():
    x = build({0: [-np.inf, -np.inf], 1: [0, -np.inf]}, (2, 2), dtype="float32")
    gradient = jsparse.grad(lambda x: jnp.sum(F.softmax(x).values() ** 2))(x)
    assert (F.softmax(x).values().tolist(), gradient.data.tolist()) == (
        [[0, 0], [1, 0]],
        [[0, 0], [0, 0]],
    )

"""Transposed convolution and upsampling, and convolutions of any rank."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jsparse
from jsparse.nn import functional as F
from tests.helpers import assert_close, build, entries_of
from tests.ops.convolution.clouds import assert_same_with_gradients, cloud, line
from tests.ops.convolution.samples import covered, dense_conv, dense_conv_transpose, landed


@pytest.mark.extended
@pytest.mark.parametrize("rank", [1, 2, 3, 4])
def test_random_convolutions_of_any_rank_match_lax(backend, rank):
    rng = np.random.default_rng([rank, len(backend)])
    size, stride, dilation = (tuple(rng.integers(1, top, rank).tolist()) for top in (4, 4, 3))
    padding = rng.integers(0, 2, (rank, 2)).tolist()
    extra = rng.integers(np.maximum(stride, dilation)).tolist()
    groups, group_in, group_out = [(1, 3, 2), (2, 2, 3), (4, 1, 1)][rng.integers(3)]
    x, stored = cloud(rng, (2, *[5] * rank), groups * group_in, 0.4 / rank**2)
    weight = rng.normal(size=(*size, group_in, groups * group_out))
    for op, dense, sites, window in (
        (F.conv, dense_conv, covered, (stride, padding, dilation)),
        (F.conv_transpose, dense_conv_transpose, landed, (stride, padding, extra, dilation)),
    ):
        assert_same_with_gradients(
            lambda x, w, b, op=op, window=window: op(x, w, b, *window, groups),
            lambda x, w, b, dense=dense, window=window: dense(x, w, *window, groups) + b,
            *(x, stored, sites(stored, size, *window), weight, rng.normal(size=weight.shape[-1])),
        )


@pytest.mark.extended
def test_the_arguments_and_the_layouts_in_errors_are_those_of_torch():
    torch = pytest.importorskip("torch")
    rng = np.random.default_rng(0)
    x, _ = cloud(rng, (2, 4, 5, 3), 4)
    theirs = rng.normal(size=(4, 6, 3, 2, 3))
    window = {"stride": (2, 3, 1), "padding": (1, 0, 2), "output_padding": 1, "dilation": (1, 1, 2)}
    with pytest.raises(
        ValueError, match=r"\(in, out, \*kernel\), pass weight.transpose\(2, 3, 4, 0"
    ):
        F.conv_transpose3d(x, theirs, **window)
    dense = torch.tensor(np.moveaxis(np.array(x.to_dense()), -1, 1))
    expected = torch.nn.functional.conv_transpose3d(dense, torch.tensor(theirs), **window)
    out = F.conv_transpose3d(x, theirs.transpose(2, 3, 4, 0, 1), **window)
    assert_close(out.to_dense(), np.moveaxis(expected.numpy(), 1, -1))


@pytest.mark.extended
@pytest.mark.parametrize(("size", "stride"), [(3, 2), (4, 2), (2, 3)])
@pytest.mark.parametrize("padding", ["SAME", "VALID"])
def test_named_padding_transposes_the_convolution_of_that_name(size, stride, padding):
    rng = np.random.default_rng(0)
    x, weight = cloud(rng, (1, 6), 2, 0.6)[0], rng.normal(size=(size, 2, 2))
    out = F.conv_transpose(x, weight, stride=stride, padding=padding)
    assert out.shape[1] == (6 * stride if padding == "SAME" else 5 * stride + size)
    transpose = jax.linear_transpose(
        lambda fine: dense_conv(fine, weight.mT, (stride,), padding, None), jnp.zeros(out.shape)
    )
    assert_close(out.to_dense(), transpose(x.to_dense())[0])


WEIGHT = np.array([1.0, 10, 100]).reshape(3, 1, 1, 1, 1)
WINDOW = {"stride": (2, 1, 1), "padding": (1, 0, 0), "output_padding": (1, 0, 0)}


def test_a_table_built_ahead():
    x = line({0: 1, 1: 2})
    table = F.neighbour_table(x, (3, 1, 1), transposed=True, **WINDOW)
    step = jax.jit(lambda x, table: F.conv_transpose3d(x, WEIGHT, **WINDOW, table=table))
    out = step(x, table)
    assert out.to_dense().ravel().tolist() == [10, 102, 20, 200, 0, 0, 0, 0]
    F.subm_conv3d(out, WEIGHT, table=F.neighbour_table(table, (3, 1, 1), submanifold=True))
    assert np.isnan(step(line({0: 1, 2: 2}), table).data).all()
    with pytest.raises(ValueError, match="made with transposed=True, but this call needs"):
        F.conv3d(x, WEIGHT, stride=(2, 1, 1), padding=(1, 0, 0), table=table)
    with pytest.raises(ValueError, match=r"table gives the grid \(1, 8, 1, 1\), but this call"):
        F.conv_transpose3d(x, WEIGHT, stride=(2, 1, 1), padding=(1, 0, 0), table=table)
    with pytest.raises(ValueError, match="made with transposed=False, but this call needs"):
        F.conv_transpose3d(x, WEIGHT, table=F.neighbour_table(x, (3, 1, 1)))


GENERATIVE = {
    "conv_transpose3d": lambda x, **how: F.conv_transpose3d(x, WEIGHT, **WINDOW, **how),
    "upsample": lambda x, **how: F.upsample(x, (2, 1, 1), **how),
}


@pytest.mark.extended
@pytest.mark.parametrize(("op", "default"), [("conv_transpose3d", 6), ("upsample", 4)])
def test_capacities(op, default):
    x, grow = line({0: 1, 1: 2}), GENERATIVE[op]
    assert jax.eval_shape(grow, x).capacity == default
    assert jax.eval_shape(grow, x.with_capacity(50)).capacity == 8  # The whole grid.
    measured = jsparse.measure_capacities(lambda x, c: grow(x, capacity=c["up"]), [x])["up"]
    roomy = jsparse.check(jax.jit(lambda x: grow(x, capacity=measured))(x))
    assert_close(roomy.to_dense(), grow(x).to_dense())
    with pytest.raises(jsparse.CapacityError, match=f"{op}: 4 entries do not fit capacity 3"):
        grow(x, capacity=3)
    loss = jsparse.value_and_grad(lambda x: grow(x, capacity=3).data.sum())
    value, gradient = jax.jit(loss)(x)
    assert np.isnan(value) and np.isnan(gradient.data).all()


@pytest.mark.extended
def test_a_grid_of_more_cells_than_int32_holds(x32):
    top = 10**5 - 1
    x = build({(1, top, top, top): [3], (0, 0, 0, 0): [5]}, (2, *[top + 1] * 3, 1), dtype="f4")
    fine = jax.jit(lambda x: F.upsample(x, (1, 1, 2)))(x)
    expected = {(0, 0, 0, k): [5] for k in (0, 1)}
    expected |= {(1, top, top, 2 * top + k): [3] for k in (0, 1)}
    assert entries_of(fine) == entries_of(F.upsample(x, (1, 1, 2), like=fine)) == expected
    ones = np.ones((1, 1, 2, 1, 1), "f4")
    assert entries_of(F.conv_transpose3d(x, ones, stride=(1, 1, 2))) == expected
    assert F.interpolate(x, [[top + 0.5, top + 0.5, top + 1]], batch=[1]).tolist() == [[1.5]]


def test_upsampling_onto_sites_without_a_coarse_one():
    fine = line({1: 7, 2: 7, 4: 7}, 5, capacity=4)
    out = F.upsample(line({0: 3}, 2, capacity=2), (2, 1, 1), like=fine)
    assert out.data.ravel().tolist() == [3, 0, 0, 0]
    assert (out + fine).capacity == 4


def grid(*shape):
    return build({(0,) * (len(shape) - 1): [1] * shape[-1]}, shape)


TORCH = (
    r"torch's \(out, in, \*kernel\), pass weight.transpose\(2, 3, 4, 1, 0\), of shape \(3, 3, 3,"
)
SPCONV = r"spconv's \(out, \*kernel, in\), pass weight.transpose\(1, 2, 3, 4, 0\)"


@pytest.mark.parametrize("op", ["conv3d", "subm_conv3d", "conv", "subm_conv"])
@pytest.mark.parametrize(
    ("shape", "hint"),
    [
        ((8, 4, 3, 3, 3), TORCH),
        ((2, 4, 3, 3, 3), TORCH),
        ((8, 3, 3, 3, 4), SPCONV),
        ((3, 3, 3, 8, 4), r"\(\*kernel, out, in\), pass weight.transpose\(0, 1, 2, 4, 3\)"),
        ((27, 4, 8), "MinkowskiEngine"),
    ],
)
def test_a_weight_in_another_layout_is_recognised(op, shape, hint):
    with pytest.raises(ValueError, match=hint) as error:
        getattr(F, op)(grid(1, 5, 5, 5, 4), np.ones(shape))
    assert str(error.value).startswith(
        f"{op}: weight must have shape (kD, kH, kW, 4, output channels) for x of shape "
        f"(1, 5, 5, 5, 4), got {shape}."
    )


W = np.ones((3, 3, 3, 3, 4))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: F.subm_conv3d(x, np.ones((8, 3, 3, 3, 3)), np.ones(8)), f"bias .*{TORCH}"),
        (lambda x: F.subm_conv3d(x, W, np.ones(8)), r"of weight \(3, 3, 3, 3, 4\).$"),
        (lambda x: F.inverse_conv3d(x, np.ones((3, 8, 2, 2, 2)), x), r"torch's \(in, out"),
        (lambda x: F.conv(x, W[0]), r"conv: weight must have shape \(kD, kH, kW, 3, output"),
        (lambda x: F.conv(grid(5, 3), W), r"conv: x must have shape \(N, \*spatial axes, C\)"),
        (lambda x: F.conv_transpose2d(x, W), "conv_transpose2d: x must be NHWC"),
        (lambda x: F.conv_transpose3d(x, W, output_padding=1), r"less than the stride \(1, 1, 1\)"),
        (lambda x: F.conv_transpose3d(x, W, output_padding=(0, 0)), "an int, or 3 of them"),
        (lambda x: F.conv_transpose3d(x, W, padding=4), r"\(5, 5, 5\) to \(-1, -1, -1\)"),
        (lambda x: F.neighbour_table(x, 3, 2, output_padding=1), "needs transposed=True"),
        (lambda x: F.neighbour_table(x, 3, transposed=True, submanifold=True), "neither"),
        (lambda x: F.upsample(x, (2, 2)), "scale_factor must be a positive int, or 3"),
        (lambda x: F.upsample(x, 2, like=x), r"\(1, 9, 9, 9\) to \(1, 11, 11, 11\), got \(1, 5,"),
        (lambda x: F.upsample(x, 1, like=x, capacity=4), "keeps the capacity of like"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(grid(1, 5, 5, 5, 3))

"""Convolution against JAX's dense one, tables, and errors."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jsparse
from jsparse.nn import functional as F
from tests.helpers import (
    assert_close,
    build,
    compiled_text,
    entries_of,
    from_mask,
    needs_native,
    on_cpu_backends,
    temporary_bytes,
)
from tests.ops.convolution.clouds import assert_same_with_gradients, cloud, line
from tests.ops.convolution.samples import covered, dense_conv


def along_depth(*taps):
    return np.array(taps, float).reshape(-1, 1, 1, 1, 1)


@pytest.mark.extended(but={"backend": "native"})
@pytest.mark.parametrize("seed", range(6))
def test_random_convolutions_match_lax(backend, seed):
    rng = np.random.default_rng([seed, len(backend)])
    rank, submanifold = 2 + seed % 2, seed % 3 == 0
    size, stride, dilation = (tuple(rng.integers(1, top, rank).tolist()) for top in (5, 4, 3))
    padding = "SAME" if seed == 1 else rng.integers(0, 3, (rank, 2)).tolist()
    groups, group_in, group_out = [(1, 3, 5), (2, 2, 3), (4, 1, 1), (3, 1, 2)][rng.integers(4)]
    x, stored = cloud(rng, (2, *rng.integers(7, 9, rank)), groups * group_in, 0.1)
    weight = rng.normal(size=(*size, group_in, groups * group_out))
    op = getattr(F, f"{'subm_' * submanifold}conv{rank}d")
    window = stride, padding, dilation
    if submanifold:
        centred = [(k // 2 * d, (k - 1 - k // 2) * d) for k, d in zip(size, dilation, strict=True)]
        window = (1,) * rank, centred, dilation
    assert_same_with_gradients(
        lambda x, w, b: op(x, w, b, stride, padding, dilation, groups),
        lambda x, w, b: dense_conv(x, w, *window, groups) + b,
        *(x, stored, stored[..., :1] if submanifold else covered(stored, size, *window)),
        *(weight, rng.normal(size=weight.shape[-1])),
    )


@pytest.mark.parametrize(
    "padding",
    [
        [1, 2, 0, 1],
        [(1, 2), (0, 1)],
        [[0, 0], [1, 2], [0, 1], [0, 0]],
        "same",
        np.array([1, 2, 0, 1]),
    ],
)
def test_every_form_of_padding(padding):
    x, _ = cloud(np.random.default_rng(0), (1, 4, 5), 1)
    weight = np.arange(8.0).reshape(4, 2, 1, 1)
    expected = dense_conv(x.to_dense(), weight, (1, 1), [(1, 2), (0, 1)], None)
    assert_close(F.conv2d(x, weight, padding=padding).to_dense(), expected)


def test_second_derivatives(backend):
    def loss(values):
        return jnp.sum(
            F.subm_conv3d(
                line({0: 1, 1: 1}).with_values(values[:, None]), along_depth(1, 2, 3)
            ).data
            ** 2
        )

    assert jax.jit(jax.hessian(loss))(jnp.ones(2)).tolist() == [[10, 16], [16, 26]]


def test_the_order_of_the_input_does_not_matter(backend):
    out = F.subm_conv3d(line({3: 4, 0: 1, 1: 2}), along_depth(1, 10, 100), key="k")
    assert {site[1]: value for site, (value,) in entries_of(out).items()} == {0: 210, 1: 21, 3: 40}


def test_infinite_values_reach_live_pairs_only(backend):
    out = F.subm_conv3d(line({0: 1, 1: 2, 3: 4}, capacity=5), along_depth(np.inf, 10, 100))
    assert out.data.ravel().tolist() == [210, np.inf, 40, 0, 0]


def test_a_key_never_reuses_another_kernels_table():
    x = line({0: 1, 1: 2})
    outs = [F.subm_conv3d(x, np.ones((*k, 1, 1)), key="same") for k in ((3, 1, 1), (1, 3, 1))]
    assert [out.data.ravel().tolist() for out in outs] == [[3, 3], [1, 2]]


@on_cpu_backends
def test_a_grid_of_more_cells_than_int32_holds(backend, x32):
    top = 99_999
    x = build(
        {
            (3, top, top, top): [1],
            (3, top, top, top - 1): [2],
            (3, top, top - 1, 0): [4],
            (0, 0, 0, 0): [8],
        },
        (4, *[top + 1] * 3, 1),
    )
    ones = np.ones((3, 3, 3, 1, 1))
    same, halved = jax.jit(
        lambda x: (F.subm_conv3d(x, ones), F.conv3d(x, ones[1:, 1:, 1:], stride=2))
    )(x)
    assert same.data.ravel().tolist() == [8, 4, 3, 3]
    half = top // 2
    assert entries_of(halved) == {
        (0, 0, 0, 0): [8],
        (3, half, half, 0): [4],
        (3, half, half, half): [3],
    }


def u_net(x, weight, tables=(None, None)):
    fine = F.subm_conv3d(F.relu(F.subm_conv3d(x, weight, table=tables[0])), weight, table=tables[0])
    coarse = F.conv3d(fine, weight, stride=2, table=tables[1])
    up = F.inverse_conv3d(coarse, weight, fine, stride=2, table=tables[1])
    return jsparse.sum(F.subm_conv3d(up + fine, weight, table=tables[0]))


@pytest.fixture
def volume():
    rng = np.random.default_rng(0)
    return cloud(rng, (1, 5, 5, 5), 2)[0], rng.normal(size=(3, 3, 3, 2, 2))


@needs_native
def test_layers_on_one_pattern_build_its_table_once(volume):
    text = compiled_text(jax.grad(u_net, 1), *volume)
    assert text.count('custom_call_target="jsparse_find_neighbours"') == 2
    for _ in range(2):
        F.neighbour_table(volume[0], 3, submanifold=True)
    assert len(volume[0].pattern.memo) == 1


@needs_native
def test_tables_built_ahead_leave_no_index_work(volume):
    tables = F.neighbour_table(volume[0], 3, submanifold=True), F.neighbour_table(volume[0], 3, 2)
    step = jax.value_and_grad(u_net, 1)
    assert (
        "neighbours"
        not in compiled_text(step, *volume, tables).replace("test_", "").split("ENTRY")[1]
    )
    assert_close(jax.jit(step)(*volume, tables), jax.jit(step)(*volume))
    coarse = F.conv3d(*volume, stride=2)
    chained = F.neighbour_table(tables[1], 3, submanifold=True)
    assert_close(F.subm_conv3d(coarse, volume[1], table=chained), F.subm_conv3d(coarse, volume[1]))


def test_residual_blocks_keep_their_capacity(volume):
    x, weight = volume

    def block(_, state):
        x, table = state
        x = x + F.subm_conv3d(x, weight, table=table)
        return x + F.inverse_conv3d(F.conv3d(x, weight, stride=2), weight, x, stride=2), table

    state = x, F.neighbour_table(x, 3, submanifold=True)
    assert_close(jax.lax.fori_loop(0, 2, block, state)[0], block(1, block(0, state))[0], 1e-9)


def test_eager_tables_are_not_kept_for_a_whole_data_set():
    data_set = [line({0: 1, 1: 2}) for _ in range(40)]
    for x in data_set:
        F.subm_conv3d(x, along_depth(1, 1, 1))
    assert [len(x.pattern.memo) for x in data_set] == [0] * 24 + [1] * 16


def test_a_table_of_another_pattern_or_kernel_is_refused():
    x, other, weight = line({0: 1, 1: 2}), line({0: 1, 2: 2}), along_depth(1, 1, 1)
    table = F.neighbour_table(x, (3, 1, 1), submanifold=True)
    with pytest.raises(
        ValueError, match=r"table was made for kernel \(3, 1, 1\).* kernel \(1, 3, 1\)"
    ):
        F.subm_conv3d(x, np.ones((1, 3, 1, 1, 1)), table=table)
    with pytest.raises(ValueError, match="submanifold=True, but this call .* submanifold=False"):
        F.conv3d(x, weight, padding=(1, 0, 0), table=table)
    with pytest.raises(ValueError, match="subm_conv3d: table was made for another pattern"):
        F.subm_conv3d(other, weight, table=table)
    stale = jax.jit(lambda x, table: F.subm_conv3d(x, weight, table=table))(other, table)
    assert np.isnan(stale.data).all()
    with pytest.raises(ValueError, match="other patterns than it was made for"):
        jsparse.check(stale)


def test_no_voxel_is_dropped_silently():
    x, weight = line({1: 1, 5: 2}, 8), along_depth(1, 1)
    with pytest.raises(jsparse.CapacityError, match="conv3d: 4 entries do not fit capacity 3"):
        F.conv3d(x, weight, capacity=3)
    coarse = jax.jit(lambda x: F.max_pool3d(x, (2, 1, 1), 1, capacity=3))(x)
    for marked in (coarse, jax.jit(F.inverse_conv3d)(coarse, weight, x)):
        assert np.isnan(marked.data).all()
        with pytest.raises(jsparse.CapacityError, match="capacity=4 or more"):
            jsparse.check(marked)


@on_cpu_backends
def test_no_temporary_of_taps_by_voxels_by_channels(backend):
    voxels, channels = 10**5, 64
    empty = from_mask(np.zeros((1, 2, 2, 2), bool), np.zeros((0, channels), "f4"))
    x = jax.eval_shape(lambda x: x.with_capacity(voxels), empty)
    weight = jax.ShapeDtypeStruct((3, 3, 3, channels, channels), "f4")
    gradient = jsparse.grad(lambda x, w: jsparse.sum(F.subm_conv3d(x, w) ** 2), (0, 1))
    assert temporary_bytes(gradient, x, weight) < 27 * voxels * channels * 4 / 3


W = np.ones((3, 3, 3, 2, 4))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: F.conv3d(x, W[..., :1, :]), r"kW, 2, output .* got \(3, 3, 3, 1, 4\).$"),
        (lambda x: F.conv3d(x, W[0]), r"shape \(kD, kH, kW, 2, output .* got \(3, 3, 2, 4\).$"),
        (lambda x: F.conv3d(x, W[..., :1, :3], groups=2), "groups=2 must divide the 3 output"),
        (
            lambda x: F.conv3d(x, W, dilation=(1, 3, 1)),
            r"\(3, 7, 3\), but got the grid \(5, 5, 5\)",
        ),
        (lambda x: F.conv2d(x, W[0]), r"conv2d: x must be NHWC, of rank 4 .* \(1, 5, 5, 5, 2\)"),
        (lambda x: F.conv3d(x, W, data_format="NCDHW"), "must be 'NDHWC', got 'NCDHW'"),
        (lambda x: F.conv3d(x, W, groups=4), "groups=4 must divide the 2 channels"),
        (lambda x: F.conv3d(x, W, np.ones(3)), r"bias must have shape \(4,\), got \(3,\)"),
        (lambda x: F.conv3d(x, W, stride=0), "stride must be a positive int, or 3 of them"),
        (lambda x: F.conv3d(x, W, dilation=(1, 1)), "dilation must be a positive int, or 3"),
        (lambda x: F.conv3d(x, W, padding=-1), "padding must be .* not negative"),
        (lambda x: F.conv3d(x, W, padding=[(1, 1)] * 5), r"with \(0, 0\) for"),
        (lambda x: F.conv3d(x, W, padding="FULL"), "'SAME' or 'VALID', got 'FULL'"),
        (lambda x: F.neighbour_table(x, 33, submanifold=True), "35937 taps, but the limit"),
        (lambda x: F.inverse_conv3d(x, W, x, stride=2), r"to \(1, 2, 2, 2\), but x has the grid"),
    ],
)
def test_bad_arguments_are_named(volume, call, message):
    with pytest.raises(ValueError, match=message):
        call(volume[0])

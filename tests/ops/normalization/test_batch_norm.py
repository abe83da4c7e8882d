"""Batch norm: which statistics it uses, what it counts, and pooling them over devices."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import PartitionSpec

import jsparse
from jsparse.nn.functional import batch_norm, sync_batch_norm
from tests.helpers import assert_close, build

MEAN, VARIANCE, SCALE, BIAS = np.array([[10.0], [4.0], [1.0], [0.5]])


def sites(*values, capacity=8):
    x = build({(0, i): value for i, value in enumerate(values)}, (1, 9), capacity=capacity)
    return x.with_values(x.data[:, None])


def test_one_site_gives_the_bias_and_moves_the_statistics():
    out, mean, variance = batch_norm(sites(5), MEAN, VARIANCE, SCALE, BIAS, training=True)
    assert_close(
        (out.data[:2, 0], mean, variance), (np.array([0.5, 0]), np.array([9.5]), np.array([3.6]))
    )


def test_padding_is_never_counted():
    out, mean, variance = batch_norm(
        sites(1, 3), MEAN, VARIANCE, None, None, training=True, momentum=0
    )
    assert_close(out.data[:, 0], np.array([-1, 1, 0, 0, 0, 0, 0, 0]) / np.sqrt(1 + 1e-5))
    assert (mean.tolist(), variance.tolist()) == ([2], [1])


def test_an_empty_batch_leaves_the_statistics_alone():
    assert_close(
        batch_norm(sites(), MEAN, VARIANCE, SCALE, BIAS, training=True)[1:], (MEAN, VARIANCE)
    )


@pytest.mark.parametrize(
    ("training", "use_global_stats", "uses_batch"),
    [(True, None, True), (False, None, False), (True, True, False), (False, False, True)],
)
def test_the_choice_of_statistics_holds_for_gradients_too(training, use_global_stats, uses_batch):
    def sparse(values, scale):
        options = {"training": training, "use_global_stats": use_global_stats}
        out, mean, _ = batch_norm(
            sites(1, 3, 8, capacity=3).with_values(values), MEAN, VARIANCE, scale, BIAS, **options
        )
        return jnp.sum(out.data**3), mean

    def dense(values, scale):
        mean, variance = (values.mean(0), values.var(0)) if uses_batch else (MEAN, VARIANCE)
        out = (values - mean) / jnp.sqrt(variance + 1e-5) * scale + BIAS
        return jnp.sum(out**3), 0.9 * MEAN + 0.1 * mean

    values = np.array([[1.0], [3.0], [8.0]])
    assert_close(
        *(jax.value_and_grad(f, (0, 1), has_aux=True)(values, SCALE) for f in (sparse, dense))
    )


def test_a_large_mean_costs_no_precision(x32):
    out, *_ = batch_norm(sites(10_000, 10_002), MEAN, VARIANCE, None, None, training=True)
    assert_close(out.data[:2, 0], np.array([-1, 1]), 1e-4)


def test_devices_are_weighted_by_their_true_counts():
    parts = [sites(1, 3, 8), sites(), sites(20), sites(-4, 5)]
    stack = jax.tree.map(lambda *leaves: jnp.stack(leaves), *parts)
    mesh, each, shared = (
        jax.sharding.Mesh(jax.devices()[:4], "d"),
        PartitionSpec("d"),
        PartitionSpec(),
    )

    @jax.shard_map(mesh=mesh, in_specs=(each, shared), out_specs=shared)
    def on_devices(stack, scale):
        x = jax.tree.map(lambda leaf: leaf[0], stack)
        out, *running = sync_batch_norm(
            x, MEAN, VARIANCE, scale, BIAS, training=True, axis_name="d"
        )
        return jax.lax.psum(jsparse.sum(out**3), "d"), running

    def on_one(x, scale):
        out, *running = batch_norm(x, MEAN, VARIANCE, scale, BIAS, training=True)
        return jsparse.sum(out**3), running

    pooled, (dx, d_scale) = jax.jit(jsparse.value_and_grad(on_devices, (0, 1), True))(stack, SCALE)
    whole, (expected_dx, expected) = jsparse.value_and_grad(on_one, (0, 1), True)(
        sites(1, 3, 8, 20, -4, 5), SCALE
    )
    stored = np.concatenate(
        [values[: part.nnz()] for values, part in zip(np.asarray(dx.data), parts, strict=True)]
    )
    assert_close((pooled, d_scale, stored), (whole, expected, expected_dx.data[:6]))


def test_bad_arguments_are_named():
    with pytest.raises(
        ValueError, match=r"scale must have shape \(1,\), but scale has shape \(2,\)"
    ):
        batch_norm(sites(1), MEAN, VARIANCE, np.ones(2), BIAS, training=True)
    with pytest.raises(ValueError, match="data_format must be 'NLC', got 'NCL'"):
        batch_norm(sites(1), MEAN, VARIANCE, SCALE, BIAS, training=True, data_format="NCL")

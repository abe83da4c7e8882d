"""The ways out of an overflowed array. The generic tests follow an overflow through each op."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import serialize_executable
from jax.sharding import NamedSharding
from jax.sharding import PartitionSpec as P

import jsparse
from jsparse.nn import functional as F
from tests.helpers import build, lower_for_cuda, needs_native

FULL, HALF = np.ones((4, 4)), np.eye(4)


def overflow():
    return pytest.raises((jax.errors.JaxRuntimeError, ValueError), match="capacity=16 or more")


def of(dense, layout="coo"):
    return (jsparse.to_sparse_csr if layout == "csr" else jsparse.to_sparse_coo)(dense, capacity=4)


def messages(dense):
    rows, cols = of(dense).indices()
    return jax.ops.segment_sum(jnp.arange(4.0)[cols], rows, 4)


EXITS = {
    "indices": messages,
    "crows": lambda dense: jnp.diff(of(dense, "csr").crows()) * jnp.arange(4),
    "cols": lambda dense: of(dense).cols(),
    "to_bcoo": lambda dense: jsparse.to_bcoo(of(dense)) @ jnp.arange(4.0),
    "to_bcsr": lambda dense: jsparse.to_bcsr(of(dense)) @ jnp.arange(4.0),
    "from_bcoo": lambda dense: jsparse.from_bcoo(jsparse.to_bcoo(of(dense))) @ jnp.arange(4.0),
}


@pytest.mark.parametrize("name", EXITS)
def test_indices_leave_an_overflow_only_with_an_error(name):
    run = jax.jit(EXITS[name])
    assert run(HALF).tolist() == [0, 1, 2, 3]
    with overflow():
        jax.block_until_ready(run(FULL))
    assert run(HALF).tolist() == [0, 1, 2, 3]


def over_devices(function):
    mesh = jax.sharding.Mesh(jax.devices()[:2], "d")
    return jax.shard_map(jax.vmap(function), mesh=mesh, in_specs=P("d"), out_specs=P("d"))


def sharded(function):
    sharding = NamedSharding(jax.sharding.Mesh(jax.devices()[:2], "d"), P("d"))
    return jax.jit(jax.vmap(function), in_shardings=sharding)


@pytest.mark.parametrize(
    "batched",
    [
        jax.vmap,
        lambda f: jax.jit(jax.vmap(f)),
        lambda f: jax.jit(lambda stack: jax.lax.map(jax.checkpoint(f), stack)),
        lambda f: jax.jit(over_devices(f)),
        sharded,
    ],
)
def test_one_overflow_in_a_batch_is_found(batched):
    run = batched(messages)
    assert run(np.stack([HALF, HALF])).tolist() == [[0, 1, 2, 3]] * 2
    with overflow():
        jax.block_until_ready(run(np.stack([HALF, FULL])))


@pytest.mark.parametrize("finish", [jsparse.check, lambda x: x.astype(int).to_dense()])
def test_every_device_raises_so_that_none_waits_for_another(finish):
    def total(stack):
        jax.vmap(lambda dense: finish(of(dense)))(stack)
        return stack.sum()

    mesh = jax.sharding.Mesh(jax.devices()[:2], "d")
    run = jax.jit(total, in_shardings=NamedSharding(mesh, P("d")))
    with overflow():
        run(np.stack([HALF, FULL])).block_until_ready()
    assert run(np.stack([HALF, HALF])) == 8


def test_sound_indices_never_call_the_host(monkeypatch):
    run, stack = jax.jit(jax.vmap(messages)), np.stack([HALF, HALF])
    assert not run.trace(stack).jaxpr.effects, "effects take jit off its fast path"
    monkeypatch.setattr("jsparse._core.status._raise_for", lambda *_, **__: pytest.fail("called"))
    assert run(stack).tolist() == [[0, 1, 2, 3]] * 2


@pytest.mark.parametrize("read", [lambda x: x.values().sum(), lambda x: x.indices().sum()])
def test_no_room_at_all_raises_too(read):
    with overflow():
        jax.block_until_ready(jax.jit(lambda d: read(jsparse.to_sparse_coo(d, capacity=0)))(FULL))


def test_every_point_of_an_overflowed_grid_reads_nan():
    def at_points(points):
        x, entries = jsparse.voxelize(points, origin=0, shape=(1, 4), capacity=2)
        return x.values().at[entries].get(mode="fill", fill_value=0, wrap_negative_indices=False)

    for points in (np.arange(4.0), np.arange(4.0) + 9):
        assert np.isnan(jax.jit(at_points)(points[:, None])).all()


@needs_native
def test_on_a_cpu_a_step_that_reads_indices_can_be_serialised():
    compiled = jax.jit(messages).lower(HALF).compile()
    restored = serialize_executable.deserialize_and_load(
        *serialize_executable.serialize(compiled), execution_devices=jax.devices()[:1]
    )
    assert restored(HALF).tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("batched", [lambda f: jax.jit(jax.vmap(f)), sharded])
def test_without_the_native_kernels_the_host_raises(batched, monkeypatch):
    monkeypatch.setattr("jsparse._core.native_library.is_available", lambda: False)
    run = batched(lambda dense: messages(dense))
    assert "callback" in run.lower(np.stack([HALF, HALF])).as_text()
    assert run(np.stack([HALF, HALF])).tolist() == [[0, 1, 2, 3]] * 2
    with overflow():
        jax.block_until_ready(run(np.stack([HALF, FULL])))


def test_the_count_reads_minus_one():
    assert jax.jit(lambda dense: of(dense).nnz())(FULL) == -1


def test_an_exported_function_cannot_raise_so_its_indices_read_minus_one():
    with jsparse.backend("xla"):
        exported = jax.export.export(jax.jit(lambda dense: of(dense).cols()))(FULL)
    run = jax.export.deserialize(exported.serialize()).call
    assert (run(HALF).tolist(), run(FULL).tolist()) == ([0, 1, 2, 3], [-1] * 4)


def test_on_a_gpu_a_step_that_may_overflow_does_not_wait_for_the_host():
    def loss(dense):
        a = of(dense)
        return jnp.sum(F.softmax(jsparse.add(a, a.T, capacity=5))[1:].with_capacity(3) @ dense)

    text = lower_for_cuda(jax.grad(loss), np.float32(HALF))
    assert "callback" not in text
    assert "stablehlo.case" not in text


def voxels(x):
    return x.reshape(1, 4, 4, 1).with_values(x.values()[:, None])


SHRINKING = {
    "with_capacity": lambda x, n: x.with_capacity(n),
    "coo": lambda x, n: jsparse.sparse_coo_tensor(x.indices(), x.data, x.shape, capacity=n),
    "canonical csr": lambda x, n: jsparse.sparse_csr_tensor(
        x.crows(), x.cols(), x.data, x.shape, capacity=n, assume_canonical=True
    ),
    "to_sparse_csr": lambda x, n: jsparse.to_sparse_csr(x.to_dense(), capacity=n),
    "add": lambda x, n: jsparse.add(x, x.T, capacity=n),
    "multiply": lambda x, n: jsparse.multiply(x, x.T, capacity=n),
    "divide": lambda x, n: jsparse.divide(x, x.T, capacity=n),
    "sum": lambda x, n: jsparse.sum(x, 0, capacity=n),
    "slice": lambda x, n: jsparse.slice(x, [0], [1], [4], capacity=n),
    "transpose": lambda x, n: jsparse.transpose(x, capacity=n),
    "matmul": lambda x, n: jsparse.matmul(x, x, capacity=n),
    "max_pool3d": lambda x, n: F.max_pool3d(voxels(x), 1, capacity=n),
    "conv3d": lambda x, n: F.conv3d(voxels(x), np.ones((1, 1, 1, 1, 1)), capacity=n),
    "voxelize": lambda x, n: jsparse.voxelize(
        x.indices().T, x.data[:, None], shape=(1, 4, 4), capacity=n
    )[0],
}


@pytest.mark.extended
@pytest.mark.parametrize("name", SHRINKING)
def test_derivatives_through_an_overflow_are_nan_at_every_entry(name):
    @jax.jit
    def derivatives(x):
        def loss(values, capacity):
            return SHRINKING[name](x.with_values(values), capacity).to_dense().sum()

        modes = jax.grad, jax.jacfwd
        return [mode(loss)(x.data, capacity) for mode in modes for capacity in (2, 0)]

    assert np.isnan(derivatives(jsparse.to_sparse_coo(FULL))).all()


def test_both_parts_of_a_complex_overflow_are_nan():
    out = jax.jit(lambda x: x.with_capacity(1).to_dense())(
        build({0: 1j, 1: 2}, (3,), dtype=complex)
    )
    assert np.isnan([out.real, out.imag]).all()


def test_watching_for_an_overflow_changes_no_sound_gradient():
    x = build({0: 1j, 1: 2}, (3,), dtype=complex, capacity=4)
    slopes = np.array([np.inf, 1j, 0])

    @jax.jit
    def pulled_back(x):
        return jax.vjp(lambda v: x.with_values(v).with_capacity(3).to_dense(), x.data)[1](slopes)

    assert pulled_back(x)[0].tolist() == [np.inf, 1j, 0, 0]

"""Sharded operands under jit, matrices split by rows, and two processes."""

import re
import socket
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import jsparse
from jsparse import distributed
from jsparse.nn import functional as F
from tests.helpers import assert_close, compiled_text, run_python
from tests.integration import several_devices
from tests.kernels.matrices import skewed
from tests.ops.convolution.clouds import cloud
from tests.ops.matmul.operands import waves


@pytest.fixture
def mesh():
    return jax.sharding.Mesh(jax.devices(), "d")


def stack_of_clouds():
    clouds = [
        cloud(np.random.default_rng(i), (1, 3, 3, 3), 2)[0].with_capacity(20) for i in range(4)
    ]
    return jax.tree.map(lambda *leaves: np.stack(leaves), *clouds)


def convolve_each(stack, weight):
    return jax.vmap(lambda x: F.conv3d(F.subm_conv3d(x, weight), weight, padding=1).data)(stack)


A = skewed(9, 9)
SHARDED = {
    "width": lambda: (lambda x, a: a @ x, waves(9, 8), jsparse.from_scipy(A), P(None, "d")),
    "batch": lambda: (lambda x, a: a @ x, waves(4, 9, 3), jsparse.from_scipy(A), P("d")),
    "rows of a dense left side": lambda: (
        lambda x, a: x @ a,
        waves(8, 9),
        jsparse.from_scipy(A.tocoo()),
        P("d"),
    ),
    "sddmm": lambda: (
        lambda x, a: jsparse.masked_matmul(x, x.T, a).data,
        waves(9, 8),
        jsparse.from_scipy(A),
        P(None, "d"),
    ),
    "attention": lambda: (
        lambda x, a: F.attention(x, x, x, a),
        waves(4, 2, 9, 3),
        jsparse.from_scipy(A),
        P("d"),
    ),
    "patterns": lambda: (convolve_each, stack_of_clouds(), waves(3, 3, 3, 2, 2), P("d")),
}


@pytest.mark.parametrize("axis_type", [AxisType.Auto, AxisType.Explicit], ids=str)
@pytest.mark.parametrize("case", SHARDED)
def test_sharded_operands_are_not_gathered(case, axis_type):
    function, x, shared, spec = SHARDED[case]()
    step = jsparse.value_and_grad(lambda x, shared: jnp.sum(jnp.sin(function(x, shared))), (0, 1))
    mesh = jax.sharding.Mesh(jax.devices(), "d", axis_types=(axis_type,))
    args = jax.device_put((x, shared), (NamedSharding(mesh, spec), NamedSharding(mesh, P())))
    with jax.set_mesh(mesh):
        compiled = jax.jit(step).lower(*args).compile()
    assert not re.search(r" (all-gather|all-to-all|collective-permute)[\w-]*\(", compiled.as_text())
    assert_close(compiled(*args), jax.jit(step)(x, shared))


@pytest.mark.parametrize("shape", [(40, 40), (30, 7), (3, 9)])
def test_row_sharded_products_and_gradients(mesh, shape):
    matrix, left, right = skewed(*shape), waves(shape[0], 3), waves(shape[1], 3) + 1
    a = distributed.shard_rows(matrix, mesh, "d")

    def sharded(a, left, right):
        scores = distributed.masked_matmul(left, right, a)
        return jnp.sum(jnp.sin(a.with_values(scores.values() * a.values()) @ right))

    def whole(a, left, right):
        return jnp.sum(jnp.sin((jsparse.masked_matmul(left, right.T, a) * a) @ right))

    value, (da, d_left, d_right) = jax.jit(jsparse.value_and_grad(sharded, (0, 1, 2)))(
        a, a.split(left), a.split(right, 1)
    )
    expected = jax.jit(jsparse.value_and_grad(whole, (0, 1, 2)))(
        jsparse.from_scipy(matrix), left, right
    )
    stored = np.asarray(da.values())[np.asarray(a.values()) != 0]
    assert_close(
        (value, stored, a.join(d_left), a.join(d_right, 1)),
        (expected[0], expected[1][0].data, *expected[1][1:]),
    )


def test_rows_are_balanced_by_entries_and_only_the_dense_operand_moves(mesh):
    matrix = np.tri(400)
    a = distributed.shard_rows(jsparse.to_sparse_csr(matrix), mesh, "d")
    assert np.ptp(np.count_nonzero(a.values(), axis=1)) <= 2 * 400
    assert [shard.data.shape[0] for shard in a.values().addressable_shards] == [1] * 4
    text = compiled_text(lambda a, x: a @ x, a, a.split(np.ones((400, 5))))
    assert re.findall(r"= (\w+\[[\d,]*\])\S* all-\w+", text) == ["f64[800,5]"]
    with pytest.raises(
        ValueError, match=r"must have the 800 rows that .split\(array, axis=1\) gives"
    ):
        a @ np.ones((400, 5))


def test_tuning_takes_sharded_operands(mesh):
    x = jax.device_put(np.ones((9, 8)), NamedSharding(mesh, P(None, "d")))
    report = jsparse.tune(jsparse.matmul, jsparse.from_scipy(A), x, backends=["xla"], seconds=0)
    assert [trial.problem for trial in report.trials] == [None]


def test_an_update_of_all_leaves_is_caught(mesh):
    a = distributed.shard_rows(A, mesh, "d")
    with pytest.raises(ValueError, match=r"train its .values\(\) alone"):
        jax.tree.map(jnp.add, a, a) @ a.split(np.ones(9))


def test_training_steps_on_four_devices(mesh):
    several_devices.check_row_sharded_gcn(mesh)
    several_devices.check_data_parallel_convolution(mesh)


@pytest.mark.extended
def test_training_steps_in_two_processes():
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    direct = {"no_proxy": "127.0.0.1", "NO_PROXY": "127.0.0.1"}
    with ThreadPoolExecutor(2) as pool:
        runs = pool.map(
            lambda i: run_python("-m", "tests.integration.several_devices", address, i, **direct),
            range(2),
        )
        assert all("matched on 4 devices of 2 processes" in run.stdout for run in runs)


@pytest.mark.extended
def test_the_sharded_example_learns():
    text = run_python("examples/sharded_gcn.py", "--epochs", 60, JAX_NUM_CPU_DEVICES="4").stdout
    assert float(re.search(r"test accuracy ([\d.]+)%", text)[1]) > 90


def test_a_hub_row_may_leave_a_device_no_rows():
    star = np.zeros((100, 100))
    star[0] = star[:, 0] = 1
    a = distributed.shard_rows(jsparse.to_sparse_csr(star), jax.make_mesh((4,), ("n",)), "n")
    product = a @ a.split(np.ones((100, 2)))
    assert_close(a.join(product), star @ np.ones((100, 2)))
    with pytest.raises(ValueError, match="join: axis must be 0 or 1, got 2"):
        a.join(product, axis=2)


CACHED_PRODUCTS = """
import sys
import jax, numpy as np, jsparse
from jsparse._patterns.convert import as_rows
from jsparse.primitives.matmul import matmul

jax.config.update("jax_compilation_cache_dir", sys.argv[1])
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
jax.config.update("jax_remove_custom_partitioning_ptr_from_cache_key", True)
events = []
jax.monitoring.register_event_listener(lambda event, **_: events.append(event.split("/")[-1]))

matrix, mesh = np.tri(4, dtype="f4"), jax.sharding.Mesh(jax.devices(), "d")
a = jsparse.to_sparse_csr(matrix)
x = jax.device_put(np.ones((4, 4), "f4"), jax.NamedSharding(mesh, jax.P(None, "d")))
# The two programs differ in nothing but what their kernels do.
for transposed in (False, True):
    def step(a, x):
        return matmul(as_rows("step", a.pattern), a.data, x, transposed=transposed)
    print(np.asarray(jax.jit(step)(a, x))[:, 0].tolist())
print(events.count("cache_hits"))
"""


@pytest.mark.extended
def test_the_persistent_cache_serves_several_devices_and_keeps_kernels_apart(tmp_path):
    runs = [run_python("-c", CACHED_PRODUCTS, tmp_path, JAX_NUM_CPU_DEVICES="2") for _ in range(2)]
    products = "[1.0, 2.0, 3.0, 4.0]\n[4.0, 3.0, 2.0, 1.0]\n"
    assert [run.stdout for run in runs] == [products + "0\n", products + "2\n"]


def test_index_work_that_was_cached_under_one_mesh_serves_another():
    matrix = skewed(11, 13)
    a = jsparse.from_scipy(matrix).to_sparse_coo().freeze()
    for devices in (jax.devices()[:2], jax.devices()[2:]):
        with jax.set_mesh(jax.sharding.Mesh(devices, "d")):
            assert_close(a.T @ np.ones(11), matrix.T @ np.ones(11))

"""Two training steps over all devices, each checked against one device.

Run as a script, with a coordinator's address and a process number, it is one of two processes.
"""

import sys

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec

import jsparse
from jsparse.nn import functional as F
from tests.helpers import assert_close, from_mask
from tests.kernels.matrices import skewed


def check_row_sharded_gcn(mesh):
    rng, matrix = np.random.default_rng(0), skewed(50, 50) / 10
    features, targets, *params = (
        rng.normal(size=shape) for shape in ((50, 6), (50, 3), (6, 4), (4, 3))
    )

    @jax.jit
    @jax.value_and_grad
    def step(params, a, features, targets):
        return jnp.sum(
            jax.nn.log_softmax(a @ (jax.nn.relu(a @ (features @ params[0])) @ params[1])) * targets
        )

    a = jsparse.distributed.shard_rows(matrix, mesh, "d")
    sharded = step(params, a, a.split(features), a.split(targets))
    assert_close(sharded, step(params, jsparse.from_scipy(matrix), features, targets))


def check_data_parallel_convolution(mesh):
    rng, count = np.random.default_rng(0), mesh.size
    mask = rng.random((count, 4, 4, 4)) < np.linspace(0, 0.6, count).reshape(-1, 1, 1, 1)
    dense, weight = rng.normal(size=(*mask.shape, 2)), rng.normal(size=(3, 3, 3, 2, 3))
    parts = [from_mask(m[None], d[m], capacity=64) for m, d in zip(mask, dense, strict=True)]

    def place(*leaves):
        stack, sharding = np.stack(leaves), NamedSharding(mesh, PartitionSpec("d"))
        return jax.make_array_from_callback(stack.shape, sharding, stack.__getitem__)

    def loss(weight, x, normalize):
        out, *running = normalize(
            F.subm_conv3d(x, weight), np.zeros(3), np.ones(3), None, None, training=True
        )
        return jsparse.sum(F.relu(out) ** 2), running

    @jax.shard_map(
        mesh=mesh, in_specs=(PartitionSpec(), PartitionSpec("d")), out_specs=PartitionSpec()
    )
    def on_devices(weight, stack):
        x = jax.tree.map(lambda leaf: leaf[0], stack)
        total, running = loss(weight, x, lambda *a, **k: F.sync_batch_norm(*a, **k, axis_name="d"))
        return jax.lax.psum(total, "d"), running

    parallel = jax.jit(jax.value_and_grad(on_devices, has_aux=True))(
        weight, jax.tree.map(place, *parts)
    )
    alone = jax.value_and_grad(lambda w, x: loss(w, x, F.batch_norm), has_aux=True)
    assert_close(parallel, jax.jit(alone)(weight, from_mask(mask, dense[mask])))


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_num_cpu_devices", 2)
    jax.distributed.initialize(
        sys.argv[1], 2, int(sys.argv[2]), coordinator_bind_address=sys.argv[1]
    )
    mesh = jax.sharding.Mesh(jax.devices(), "d")
    check_row_sharded_gcn(mesh)
    check_data_parallel_convolution(mesh)
    print(f"matched on {mesh.size} devices of {jax.process_count()} processes")

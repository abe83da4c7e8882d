"""Kernels that close over constants, in a program for several devices."""

import re

import jax
import numpy as np
import pytest

import jsparse
from jsparse import tuning
from jsparse._core._compat import as_if_on
from jsparse.nn import functional as F
from tests.helpers import assert_close
from tests.ops.convolution.clouds import cloud


def sharded(x, *axes):
    mesh = jax.sharding.Mesh(jax.devices(), "d")
    return jax.device_put(x, jax.NamedSharding(mesh, jax.P(*axes)))


@pytest.mark.extended
@pytest.mark.parametrize(
    "op",
    [lambda x: F.subm_conv3d(x, np.ones((3, 3, 3, 2, 2))), lambda x: F.max_pool3d(x, 2)],
    ids=["convolution", "pooling"],
)
def test_neighbour_tables_are_built_on_each_device_by_xla(op):
    clouds = [cloud(np.random.default_rng(i), (1, 3, 3, 3), 2)[0] for i in range(4)]
    clouds = [x.with_capacity(27) for x in clouds]
    stack = sharded(jax.tree.map(lambda *leaves: np.stack(leaves), *clouds), "d")
    step = jax.jit(jax.vmap(lambda x: op(x).to_dense()))
    with jsparse.backend("xla"):
        assert_close(step(stack), np.stack([op(x).to_dense() for x in clouds]))
    with as_if_on("cuda"):
        lowered = step.trace(stack).lower(lowering_platforms=("cuda",))
    assert "CustomSPMDPartitioning" in lowered.as_text()


@pytest.mark.extended
@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit], ids=["plain", "in a jitted helper"])
def test_the_digest_for_the_persistent_cache_follows_a_kernels_constants(restore_kernels, wrap):
    a, x = jsparse.to_sparse_csr(np.eye(6)), sharded(np.ones((6, 4)), None, "d")

    def digest(factor):
        table = np.full((6, 1), factor)
        scaled = wrap(lambda dense: table * dense)
        tuning.register_kernel("matmul", "mine", lambda rows, values, dense, **_: scaled(dense))
        with tuning.pin("matmul", "mine"):
            lowered = jax.jit(jsparse.matmul).lower(a, x)
        assert_close(lowered.compile()(a, x), np.full((6, 4), factor))
        (found,) = re.findall(r"dense<(\[[^>]*)> : tensor<8xi32>", lowered.as_text())
        return found

    assert digest(1.0) == digest(1.0) != digest(2.0)

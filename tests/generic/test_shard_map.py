"""Every op inside shard_map, with its checks on: a pattern on each device, and inputs shared."""

import functools

import jax
import numpy as np
from jax.sharding import PartitionSpec

from tests.generic.problem import loss_of
from tests.generic.samples import SAMPLES
from tests.generic.selection import on_samples
from tests.generic.test_vmap import two_problems
from tests.helpers import assert_close


# Its sample pools over a vmap's axis, which JAX refuses here. test_batch_norm.py uses the mesh's.
@on_samples("matrix", [sample for sample in SAMPLES if sample.op != "sync_batch_norm"])
def test_shard_map(sample):
    problems, mesh = two_problems(sample), jax.sharding.Mesh(jax.devices()[:2], "d")
    first = problems[0]
    templates = jax.tree.map(lambda *leaves: np.stack(leaves), *(p.templates for p in problems))

    @jax.shard_map(
        mesh=mesh, in_specs=(PartitionSpec(), PartitionSpec("d")), out_specs=PartitionSpec()
    )
    def total(inputs, templates):
        own = jax.tree.map(lambda leaf: leaf[0], templates)
        return jax.lax.psum(
            loss_of(functools.partial(first.actual, own))(inputs) + 0 * jax.lax.axis_index("d"), "d"
        )

    def expected(inputs, _):
        return sum(loss_of(problem.expected)(inputs) for problem in problems)

    both = jax.jit(lambda *args: [jax.value_and_grad(f)(*args) for f in (total, expected)])
    assert_close(*both(first.inputs, templates), 1e-9)

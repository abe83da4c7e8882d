"""Graph attention, from its parts."""

import jax
import jax.numpy as jnp

from jsparse.nn import functional as F
from tests.helpers import (
    build,
    on_cpu_backends,
    temporary_bytes,
)


@on_cpu_backends
def test_graph_attention_makes_no_array_of_edges_by_width(backend):
    nodes, edges, heads, width = 1000, 10**6, 2, 256
    graph = jax.eval_shape(lambda x: x.with_capacity(edges), build({}, (nodes, nodes), "csr"))

    def loss(x, graph):
        weights = F.softmax(F.edge_scores(x[..., 0], x[..., 1], graph), 1)
        return jnp.sum(F.aggregate(weights, x) ** 2)

    x = jax.ShapeDtypeStruct((nodes, heads, width), "f4")
    assert temporary_bytes(jax.grad(loss), x, graph) < 16 * 4 * heads * edges

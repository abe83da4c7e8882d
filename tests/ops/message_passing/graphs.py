"""Random multigraphs, and message passing on them in plain JAX."""

import jax
import jax.numpy as jnp
import numpy as np

from jsparse.graph import Graph


def random_edges(count, num_nodes, seed=0):
    """In no order, with parallel edges, self loops, a hub, and a last node that gets nothing."""
    rng, (n_senders, n_receivers) = np.random.default_rng(seed), np.broadcast_to(num_nodes, 2)
    receivers = np.where(rng.random(count) < 0.3, 1, rng.integers(n_receivers - 1, size=count))
    return rng.integers(n_senders, size=count), receivers


def random_graph(count, num_nodes, padding=0, seed=0):
    ends = random_edges(count, num_nodes, seed)
    return Graph(*ends, num_nodes, capacity=count + padding), ends


def normal(*shape, seed=1):
    return jnp.asarray(np.random.default_rng([seed, *shape]).normal(size=shape))


def with_junk(edge, capacity):
    """Edge features whose padding is NaN."""
    return jnp.concatenate([edge, jnp.full((capacity - len(edge), *edge.shape[1:]), jnp.nan)])


def all_messages(function, ends, src=None, dst=None, edge=None):
    s, d = (jax.tree.map(lambda x, at=at: x[at], x) for x, at in zip((src, dst), ends, strict=True))
    return jax.vmap(function)(s, d, edge)


def reduced(messages, receivers, size, reduce):
    """Of equal messages, the first gets the gradient of a maximum or minimum."""
    counts = np.bincount(receivers, minlength=size).reshape(-1, *[1] * (messages.ndim - 1))
    if reduce in ("max", "min"):
        ranked = jax.lax.stop_gradient(messages if reduce == "max" else -messages)
        is_best = ranked == jax.ops.segment_max(ranked, receivers, size)[receivers]
        numbers = jax.lax.broadcasted_iota(jnp.int32, messages.shape, 0)
        first = jax.ops.segment_min(jnp.where(is_best, numbers, len(messages)), receivers, size)
        messages = jnp.where(numbers == first[receivers], messages, 0)
    sums = jax.ops.segment_sum(messages, receivers, size)
    return sums / np.maximum(counts, 1) if reduce == "mean" else sums


def with_gradients(function, *args):
    """The result, and the gradients of a loss that weighs each of its numbers differently."""

    def both(*args):
        out, pullback = jax.vjp(function, *args)
        weights = jax.tree.map(lambda x: jnp.cos(jnp.arange(x.size)).reshape(x.shape), out)
        return out, pullback(jax.tree.map(lambda w, x: w.astype(x.dtype), weights, out))

    return jax.jit(both)(*args)

"""Trains a multiplicative-integration LSTM (Wu et al., 2016) with pruned, sparse weights.

It reads each of scikit-learn's handwritten digits row by row, and then names it.
"""

import argparse
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

import jsparse


def pruned(key: jax.Array, n_in: int, n_out: int, density: float) -> jsparse.CsrArray:
    """The largest of some random weights. Frozen, so that only their values are trained."""
    dense = jax.random.normal(key, (n_out, n_in)) / n_in**0.5
    keep = abs(dense) >= jnp.quantile(abs(dense), 1 - density)
    return jsparse.to_sparse_csr(dense * keep).freeze()


def init(key: jax.Array, n_in: int, hidden: int, density: float) -> dict[str, Any]:
    keys, column = jax.random.split(key), jnp.ones((4 * hidden, 1))
    weights = {
        "W": pruned(keys[0], n_in, 4 * hidden, 0.5),
        "U": pruned(keys[1], hidden, 4 * hidden, density),
    }
    return weights | {"a": column, "b1": column, "b2": column, "bias": 0 * column}


def cell(params: dict[str, Any], state: Any, x: jax.Array) -> Any:
    """One step. Features run down the rows, and the batch across the columns."""
    h, c = state
    wx, uh = params["W"] @ x, params["U"] @ h
    gates = params["a"] * wx * uh + params["b1"] * wx + params["b2"] * uh + params["bias"]
    write, forget, read, candidate = jnp.split(gates, 4)
    c = jax.nn.sigmoid(forget + 1) * c + jax.nn.sigmoid(write) * jnp.tanh(candidate)
    return jax.nn.sigmoid(read) * jnp.tanh(c), c


def logits_of(params: dict[str, Any], images: jax.Array) -> jax.Array:
    zeros = jnp.zeros((params["head"].shape[0], len(images)))
    rows = images.transpose(1, 2, 0)
    (h, _), _ = jax.lax.scan(lambda state, x: (cell(params, state, x), None), (zeros, zeros), rows)
    return h.T @ params["head"]


def main() -> None:
    from sklearn.datasets import load_digits

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=600)
    parser.add_argument("--hidden", type=int, default=96)
    parser.add_argument("--density", type=float, default=0.1, help="of the recurrent weights")
    options = parser.parse_args()

    digits, rng = load_digits(), np.random.default_rng(0)
    images, labels = digits.images / 16, digits.target
    test, train = np.split(rng.permutation(len(labels)), [400])
    params = init(jax.random.key(0), 8, options.hidden, options.density)
    params["head"] = jnp.zeros((options.hidden, 10))
    optimizer = optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(0.01))
    print(f"recurrent weights: {params['U'].nnz()} of {params['U'].size}")

    @jax.jit
    def step(params: Any, state: Any, images: jax.Array, labels: jax.Array) -> Any:
        def loss_of(params: Any) -> jax.Array:
            return optax.softmax_cross_entropy_with_integer_labels(
                logits_of(params, images), labels
            ).mean()

        loss, grads = jax.value_and_grad(loss_of)(params)
        updates, state = optimizer.update(grads, state, params)
        return optax.apply_updates(params, updates), state, loss

    state = optimizer.init(params)
    for i in range(1, options.steps + 1):
        batch = rng.choice(train, 64)
        params, state, loss = step(params, state, images[batch], labels[batch])
        if i % 100 == 0:
            print(f"step {i:4}  loss {loss:.3f}")
    right = jax.jit(logits_of)(params, images[test]).argmax(1) == labels[test]
    print(f"test accuracy {right.mean():.1%}")


if __name__ == "__main__":
    main()

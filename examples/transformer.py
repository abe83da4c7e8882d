"""Trains a small transformer with windowed attention on sequences of 8192 tokens.

Most tokens repeat the one a fixed distance before. The model has to find that distance, with a
learned bias on each stored pair of its window.
"""

import argparse
import time
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx

import jsparse
from jsparse.nn import functional

VOCABULARY, WIDTH, HEADS, WINDOW, PERIOD = 16, 64, 2, 32, 19


def sequence(rng: np.random.Generator, length: int) -> np.ndarray:
    tokens = rng.integers(VOCABULARY, size=length + 1)
    for i in np.flatnonzero(rng.random(length + 1 - PERIOD) < 0.9):
        tokens[i + PERIOD] = tokens[i]
    return tokens


class Layer(nnx.Module):
    def __init__(self, rngs: nnx.Rngs) -> None:
        self.norms = nnx.List([nnx.RMSNorm(WIDTH, rngs=rngs) for _ in range(2)])
        self.qkv = nnx.LinearGeneral(WIDTH, (3, HEADS, WIDTH // HEADS), rngs=rngs)
        self.by_distance = nnx.Param(jnp.zeros(WINDOW))
        self.mix = nnx.LinearGeneral((HEADS, WIDTH // HEADS), WIDTH, axis=(-2, -1), rngs=rngs)
        self.expand = nnx.Linear(WIDTH, 2 * WIDTH, rngs=rngs)
        self.contract = nnx.Linear(2 * WIDTH, WIDTH, rngs=rngs)

    def __call__(self, x: jax.Array, mask: jsparse.CsrArray) -> jax.Array:
        query, key, value = self.qkv(self.norms[0](x)).transpose(2, 0, 3, 1, 4)
        row, col = mask.indices()
        bias = 10 * self.by_distance[...][row - col]  # The factor makes it learn faster.
        x += self.mix(functional.attention(query, key, value, mask, bias=bias).swapaxes(1, 2))
        return x + self.contract(jax.nn.gelu(self.expand(self.norms[1](x))))


class Transformer(nnx.Module):
    def __init__(self, rngs: nnx.Rngs) -> None:
        self.embed = nnx.Embed(VOCABULARY, WIDTH, rngs=rngs)
        self.layers = nnx.List([Layer(rngs) for _ in range(2)])
        self.norm = nnx.RMSNorm(WIDTH, rngs=rngs)

    def __call__(self, tokens: jax.Array, mask: jsparse.CsrArray) -> jax.Array:
        x = self.embed(tokens)
        for layer in self.layers:
            x = layer(x, mask)
        return self.embed.attend(self.norm(x))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--length", type=int, default=8192)
    parser.add_argument("--steps", type=int, default=150)
    options = parser.parse_args()
    rng, model = np.random.default_rng(0), Transformer(nnx.Rngs(0))
    optimizer = nnx.Optimizer(model, optax.adam(0.01), wrt=nnx.Param)
    mask = jsparse.masks.sliding_window(options.length, WINDOW, causal=True)
    print(
        f"{mask.nnz()} of {mask.size} pairs are attended to; about 90% of tokens can be predicted"
    )

    @nnx.jit
    def step(model: Transformer, optimizer: Any, tokens: jax.Array, mask: Any) -> Any:
        def loss_of(model: Transformer) -> Any:
            logits, targets = model(tokens[:, :-1], mask), tokens[:, 1:]
            loss = optax.softmax_cross_entropy_with_integer_labels(logits, targets).mean()
            return loss, (logits.argmax(-1) == targets).mean()

        scores, gradients = nnx.value_and_grad(loss_of, has_aux=True)(model)
        optimizer.update(model, gradients)
        return scores

    start = time.perf_counter()
    for i in range(1, options.steps + 1):
        loss, accuracy = step(model, optimizer, sequence(rng, options.length)[None], mask)
        if i % 10 == 0:
            print(
                f"step {i:4}  loss {loss:.3f}  test accuracy {accuracy:.1%}  "
                f"{time.perf_counter() - start:.0f} s"
            )


if __name__ == "__main__":
    main()

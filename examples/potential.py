"""Trains a small interatomic potential, after SchNet (Schütt et al., 2017), on forces alone.

The data are shaken crystals of two elements, in skewed periodic cells of several sizes. Their
forces come from an embedded-atom potential. One compiled step finds the neighbours of a batch,
differentiates its energy for the forces, and differentiates their error for the parameters.
"""

import argparse
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

import jsparse
from jsparse.graph import Batch, Graph, Neighbours, batch, radius_graph

CUTOFF, WIDTH, BASIS, LAYERS, BATCH_SIZE = 1.6, 16, 12, 2, 8
MOST_ATOMS = 18 * BATCH_SIZE
CAPACITY = 20 * MOST_ATOMS
Potential = Callable[[Graph, jax.Array, jax.Array], jax.Array]  # Gives each atom's energy.


def crystal(rng: np.random.Generator) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Atoms and their cell. Most cells are so small that an atom sees several images of another."""
    repeats = rng.integers([1, 2, 2], [3, 4, 4])
    lattice = rng.uniform(1, 1.15) * (np.eye(3) + rng.normal(0, 0.04, (3, 3)))
    sites = np.array([*itertools.product(*map(range, repeats))])
    positions = sites @ lattice + rng.normal(0, 0.06, sites.shape)
    atoms = {"position": positions, "element": rng.integers(2, size=len(sites))}
    return atoms, repeats[:, None] * lattice


def batches(crystals: list[Any]) -> Iterator[Batch]:
    for at in range(0, len(crystals), BATCH_SIZE):
        atoms, cells = zip(*crystals[at : at + BATCH_SIZE], strict=True)
        sizes = [len(one["element"]) for one in atoms]
        yield batch(sizes, atoms, None, cells, num_nodes=MOST_ATOMS, num_graphs=BATCH_SIZE)


def envelope(distance: jax.Array) -> jax.Array:
    """Falls smoothly to 0, so that the forces do not jump when an atom crosses the cutoff."""
    return (1 - (distance / CUTOFF) ** 4) ** 2


def embedded_atoms(g: Graph, elements: jax.Array, distances: jax.Array) -> jax.Array:
    def terms(sender: jax.Array, receiver: jax.Array, distance: jax.Array) -> Any:
        stretch = distance / (0.95 + 0.05 * (sender + receiver)) - 1
        return jnp.exp(jnp.array([-5.0, -2.0]) * stretch) * envelope(distance)

    repulsion, density = g.propagate(terms, elements, elements, distances).T
    return 0.3 * repulsion - 2 * jnp.sqrt(density + 0.1)


def init(key: jax.Array) -> Any:
    keys = iter(jax.random.split(key, 2 + 3 * LAYERS))

    def weight(rows: int, cols: int) -> jax.Array:
        return jax.random.normal(next(keys), (rows, cols)) / rows**0.5

    layers = [[weight(rows, WIDTH) for rows in (BASIS, WIDTH, WIDTH)] for _ in range(LAYERS)]
    return weight(2, WIDTH), layers, weight(WIDTH, 1)


def network(params: Any, g: Graph, elements: jax.Array, distances: jax.Array) -> jax.Array:
    embedding, layers, head = params
    gaps = distances[:, None] - jnp.linspace(0.6, CUTOFF, BASIS)
    basis, x = jnp.exp(-((6 * gaps) ** 2)) * envelope(distances)[:, None], embedding[elements]
    for radial, before, after in layers:
        x += jax.nn.silu(g.propagate("mul", src=x @ before, edge=basis @ radial) / 4) @ after
    return (jax.nn.silu(x) @ head)[:, 0]


def forces(potential: Potential, b: Batch) -> tuple[jax.Array, Neighbours]:
    where = {"cell": b.graph_features, "systems": b.graph_index, "mask": b.node_mask}
    pairs = radius_graph(b.node_features["position"], CUTOFF, capacity=CAPACITY, **where)

    def energy(positions: jax.Array) -> jax.Array:
        distances = jnp.linalg.norm(pairs.displacements(positions, b.graph_features), axis=1)
        return b.readout(potential(pairs.graph, b.node_features["element"], distances)).sum()

    return -jax.grad(energy)(b.node_features["position"]), pairs


def squared_error(params: Any, b: Batch) -> jax.Array:
    predicted, _ = forces(functools.partial(network, params), b)
    return ((predicted - b.node_features["force"]) ** 2).mean(where=b.node_mask[:, None])


def labelled(count: int, rng: np.random.Generator) -> list[Any]:
    """Crystals whose atoms have their true forces."""
    crystals, true_forces = [crystal(rng) for _ in range(count)], []
    label = jax.jit(functools.partial(forces, embedded_atoms))
    for b in batches(crystals):
        found, pairs = label(b)
        jsparse.check(pairs)  # An overflow would say what CAPACITY has to be.
        true_forces += [
            np.asarray(found)[b.graph_index == at] for at in np.flatnonzero(b.graph_mask)
        ]
    for (atoms, _), force in zip(crystals, true_forces, strict=True):
        atoms["force"] = force
    return crystals


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=40)
    epochs = parser.parse_args().epochs
    if epochs < 1:
        parser.error("--epochs must be at least 1")
    rng, compilations = np.random.default_rng(0), itertools.count()
    crystals = labelled(252, rng)
    train, test = crystals[:220], crystals[220:]
    steps = epochs * -(-len(train) // BATCH_SIZE)
    optimizer = optax.adam(optax.cosine_decay_schedule(0.02, steps))

    @jax.jit
    def step(params: Any, state: Any, b: Batch) -> Any:
        next(compilations)
        loss, grads = jax.value_and_grad(squared_error)(params, b)
        updates, state = optimizer.update(grads, state)
        return optax.apply_updates(params, updates), state, loss

    params = init(jax.random.key(0))
    state = optimizer.init(params)
    for epoch in range(1, epochs + 1):
        rng.shuffle(train)
        for b in batches(train):
            params, state, loss = step(params, state, b)
        if epoch % max(epochs // 10, 1) == 0:
            print(f"epoch {epoch:4}  force error {loss**0.5:.3f}")

    evaluate = jax.jit(squared_error)
    errors, atoms = np.transpose([(evaluate(params, b), b.node_mask.sum()) for b in batches(test)])
    error = np.average(errors, weights=atoms) ** 0.5
    scale = np.concatenate([one["force"] for one, _ in test]).std()
    print(
        f"{next(compilations)} compilation of the step; the RMS error of the test forces is "
        f"{error:.3f}, which is {error / scale:.1%} of their size"
    )


if __name__ == "__main__":
    main()

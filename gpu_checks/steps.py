"""Whole training steps of the examples, each with its arguments."""

import functools
import importlib
import sys
from pathlib import Path
from typing import Any

import jax
import numpy as np

import jsparse


def _example(name: str) -> Any:
    folder = str(Path(__file__).parent.parent / "examples")
    if folder not in sys.path:
        sys.path.insert(0, folder)
    return importlib.import_module(name)


def graph_step(name: str) -> tuple[Any, ...]:
    model, graph = getattr(_example(name), name.upper()), _example("graph_data").digits()
    params = model.init(jax.random.key(0), graph.features.shape[1], graph.n_classes)
    state, inputs = model.optimizer.init(params), model.prepare(graph)
    loop = _example("node_classification")
    return loop.make_step(model), params, state, loop.seeded(0), inputs, graph.labels, graph.train


def unet_step() -> tuple[Any, ...]:
    import optax
    from flax import nnx

    unet, optimizer = _example("unet"), optax.adam(0.01)
    points, labels = unet.street()
    voxels, entries = jsparse.voxelize(
        points, points.astype(np.float32), 0.2, shape=(1, 256, 256, 256)
    )
    graph, params, statistics = nnx.split(unet.UNet(3, 4, nnx.Rngs(0)), nnx.Param, ...)

    def step(
        params: Any, statistics: Any, state: Any, voxels: Any, entries: Any, labels: Any
    ) -> Any:
        def loss_of(params: Any) -> Any:
            model = nnx.merge(graph, params, statistics, copy=True)
            logits = model(voxels, entries, {3: 8192, 2: 4096, 1: 1024})
            return optax.softmax_cross_entropy_with_integer_labels(
                logits, labels
            ).mean(), nnx.state(model, nnx.BatchStat)

        gradients, running = jax.grad(loss_of, has_aux=True)(params)
        updates, state = optimizer.update(gradients, state)
        return optax.apply_updates(params, updates), running, state

    return step, params, statistics, optimizer.init(params), voxels, entries, labels


STEPS = {
    "GCN step": functools.partial(graph_step, "gcn"),
    "GAT step": functools.partial(graph_step, "gat"),
    "U-Net step": unet_step,
}

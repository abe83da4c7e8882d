"""Whole training steps, each with its arguments. None needs Flax.

The graph networks are the examples' own. The U-Net and the transformer are the examples' models,
written on `jsparse.nn.functional`. In a *lean* step the index work was done ahead.
"""

import functools
import importlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jsparse
from jsparse._core._compat import as_if_on
from jsparse.nn import functional as F

Step = tuple[Any, ...]  # A function, and then its arguments.
UNET_WIDTHS, UNET_CAPACITIES = (16, 32, 48, 64), (10240, 4096, 1024)
VOCABULARY, WIDTH, HEADS, WINDOW = 16, 64, 2, 32


def _example(name: str) -> Any:
    folder = str(Path(__file__).parent.parent / "examples")
    if folder not in sys.path:
        sys.path.insert(0, folder)
    return importlib.import_module(name)


def graph_step(name: str, frozen: bool = False) -> Step:
    model, graph = getattr(_example(name), name.upper()), _example("graph_data").digits()
    params = model.init(jax.random.key(0), graph.features.shape[1], graph.n_classes)
    state, inputs = model.optimizer.init(params), model.prepare(graph)
    inputs = tuple(x.freeze() for x in inputs) if frozen else inputs
    loop = _example("node_classification")
    return loop.make_step(model), params, state, loop.seeded(0), inputs, graph.labels, graph.train


def _with_adam(model: Callable[..., Any], params: Any, labels: Any, *inputs: Any) -> Step:
    """A step on `model(params, *inputs)`, which gives logits and any running statistics."""
    import optax

    optimizer = optax.adam(0.01)

    def step(params: Any, state: Any, labels: Any, *inputs: Any) -> Any:
        def loss_of(params: Any) -> Any:
            logits, running = model(params, *inputs)
            return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean(), running

        (loss, running), gradients = jax.value_and_grad(loss_of, has_aux=True)(params)
        updates, state = optimizer.update(gradients, state)
        return optax.apply_updates(params, updates), state, running, loss

    return step, params, optimizer.init(params), labels, *inputs


def _weights(shapes: dict[str, tuple[int, ...]]) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(0)
    return {name: rng.normal(0, 0.1, shape).astype(np.float32) for name, shape in shapes.items()}


def _unet_kernels(n_features: int) -> dict[str, tuple[int, ...]]:
    shapes: dict[str, tuple[int, ...]] = {"stem": (3, 3, 3, n_features, UNET_WIDTHS[0])}
    for level, width in enumerate(UNET_WIDTHS):
        shapes[f"mix{level}"] = (3, 3, 3, width, width)
        for below in UNET_WIDTHS[level + 1 : level + 2]:
            shapes[f"down{level}"] = (2, 2, 2, width, below)
            shapes[f"up{level}"] = (2, 2, 2, below, width)
            shapes[f"remix{level}"] = (3, 3, 3, width, width)
    return shapes


def _unet_tables(voxels: Any) -> dict[str, Any]:
    tables, above = {}, voxels
    for level in range(len(UNET_WIDTHS)):
        tables[f"within{level}"] = F.neighbour_table(above, 3, submanifold=True)
        for capacity in UNET_CAPACITIES[level : level + 1]:
            above = tables[f"below{level}"] = F.neighbour_table(above, 2, 2, capacity=capacity)
    return tables


def _unet(params: Any, statistics: Any, voxels: Any, entries: Any, tables: Any) -> Any:
    running = {}

    def block(name: str, convolve: Any, x: Any, *like: Any, **options: Any) -> Any:
        x = convolve(x, params["kernels"][name], *like, **options)
        x, *running[name] = F.batch_norm(
            x, *statistics[name], *params["norms"][name], training=True
        )
        return F.relu(x)

    def level(n: int, x: Any) -> Any:
        within, below = tables.get(f"within{n}"), tables.get(f"below{n}")
        x = block(f"mix{n}", F.subm_conv3d, x, table=within)
        if n == len(UNET_CAPACITIES):
            return x
        capacity = None if tables else UNET_CAPACITIES[n]
        coarse = block(f"down{n}", F.conv3d, x, stride=2, capacity=capacity, table=below)
        up = block(f"up{n}", F.inverse_conv3d, level(n + 1, coarse), x, stride=2, table=below)
        return block(f"remix{n}", F.subm_conv3d, x + up, table=within)

    x = level(0, block("stem", F.subm_conv3d, voxels, table=tables.get("within0")))
    return (x.values() @ params["head"] + params["bias"])[entries], running


def unet_step(frozen: bool = False, with_tables: bool = False) -> Step:
    points, labels = _example("scan_data").street()
    features = points.astype(np.float32)
    voxels, entries = jsparse.voxelize(points, features, 0.2, shape=(1, 256, 256, 256))
    voxels, kernels = voxels.freeze() if frozen else voxels, _unet_kernels(3)
    with as_if_on("cuda"):  # Only then does a table hold what GPU kernels read.
        tables = _unet_tables(voxels) if with_tables else {}
    ones = {name: np.ones(shape[-1], np.float32) for name, shape in kernels.items()}
    params = {
        "kernels": _weights(kernels),
        "norms": {name: (one, 0 * one) for name, one in ones.items()},
        **_weights({"head": (UNET_WIDTHS[0], 4), "bias": (4,)}),
    }
    statistics = {name: (0 * one, one) for name, one in ones.items()}
    return _with_adam(_unet, params, labels, statistics, voxels, entries, tables)


def _rms_norm(x: jax.Array, scale: jax.Array) -> jax.Array:
    return x * jax.lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + 1e-6) * scale


def _transformer(params: Any, tokens: jax.Array, mask: Any, distance: jax.Array) -> Any:
    x = params["embed"][tokens]
    for layer in params["layers"]:
        qkv = jnp.einsum("blw,wshd->sbhld", _rms_norm(x, layer["norm1"]), layer["qkv"])
        seen = F.attention(qkv[0], qkv[1], qkv[2], mask, bias=10 * layer["by_distance"][distance])
        x += jnp.einsum("bhld,hdw->blw", seen, layer["mix"])
        x += jax.nn.gelu(_rms_norm(x, layer["norm2"]) @ layer["expand"]) @ layer["contract"]
    return _rms_norm(x, params["norm"]) @ params["embed"].T, None


def transformer_step(frozen: bool = False, length: int = 8192) -> Step:
    mask = jsparse.masks.sliding_window(length, WINDOW, causal=True)
    row, col = np.asarray(mask.indices())
    layer = {
        "norm1": (WIDTH,),
        "qkv": (WIDTH, 3, HEADS, WIDTH // HEADS),
        "by_distance": (WINDOW,),
        "mix": (HEADS, WIDTH // HEADS, WIDTH),
        "norm2": (WIDTH,),
        "expand": (WIDTH, 2 * WIDTH),
        "contract": (2 * WIDTH, WIDTH),
    }
    params = {
        "layers": [_weights(layer), _weights(layer)],
        **_weights({"embed": (VOCABULARY, WIDTH), "norm": (WIDTH,)}),
    }
    tokens = np.random.default_rng(0).integers(VOCABULARY, size=(1, length + 1), dtype=np.int32)
    mask = mask.freeze() if frozen else mask
    return _with_adam(_transformer, params, tokens[:, 1:], tokens[:, :-1], mask, row - col)


def sparse_product_step(with_plan: bool = False) -> Step:
    """The square of a graph's adjacency, and the gradient of its norm."""
    graph = _example("graph_data").digits()
    a = jsparse.from_scipy(graph.adjacency, np.float32)
    with as_if_on("cuda"):
        plan = jsparse.matmul_plan(a, a) if with_plan else None
    capacity = None if with_plan else (graph.adjacency @ graph.adjacency).nnz

    def loss(values: jax.Array, a: Any, plan: Any) -> jax.Array:
        a = a.with_values(values)
        return jsparse.sum(jsparse.matmul(a, a, capacity=capacity, plan=plan) ** 2)

    return jax.value_and_grad(loss), a.values(), a, plan


# Every hot op of these has a GPU kernel.
STEPS: dict[str, Callable[[], Step]] = {
    "GCN step": functools.partial(graph_step, "gcn"),
    "GAT step": functools.partial(graph_step, "gat"),
    "U-Net step": unet_step,
    "transformer step": transformer_step,
}
LEAN_STEPS: dict[str, Callable[[], Step]] = {
    "GCN step, frozen": functools.partial(graph_step, "gcn", frozen=True),
    "GAT step, frozen": functools.partial(graph_step, "gat", frozen=True),
    "U-Net step, frozen": functools.partial(unet_step, frozen=True),
    "U-Net step, with tables": functools.partial(unet_step, with_tables=True),
    "transformer step, frozen": functools.partial(transformer_step, frozen=True),
    "sparse @ sparse, with a plan": functools.partial(sparse_product_step, with_plan=True),
}

"""Completes voxelised shapes of which a part is cut away, as MinkowskiEngine's network does.

Each level of the decoder generates finer voxels, adds the encoder's, classifies each voxel as part
of the shape or not, and prunes the others.
"""

import argparse
import itertools
from typing import Any

import jax
import numpy as np
import optax
import shape_data
from conv_blocks import Block
from flax import nnx
from shape_data import SIDE

import jsparse
from jsparse import CooArray, nn

BATCH, WIDTHS = 4, (8, 24, 48, 64, 64)


def is_in(shape: CooArray, x: CooArray) -> jax.Array:
    """Whether `shape` stores each site of `x`."""
    return shape.find(x.indices()) >= 0


class Prune(nn.CapacityLayer):
    """Keeps the voxels that it takes for part of the shape, and in training the true ones too."""

    def __init__(self, width: int, rngs: nnx.Rngs) -> None:
        # It starts by keeping nothing, so the untrained model measures the room for true voxels.
        start = nnx.initializers.zeros, nnx.initializers.constant(-1)
        self.classify = nn.SiteLinear(width, 1, *start, rngs=rngs)

    def __call__(self, x: CooArray, target: CooArray | None) -> tuple[CooArray, Any]:
        logits = self.classify(x).values()[:, 0]
        keep, loss = logits > 0, 0
        if target is not None:
            labels = is_in(target, x)
            keep |= labels
            loss = optax.sigmoid_binary_cross_entropy(logits, labels).mean(where=x.valid_mask())
        return jsparse.select(x, keep, capacity=self.capacity), loss


class Level(nnx.Module):
    """Halves the grid on the way down, and doubles it on the way up."""

    def __init__(self, fine: int, coarse: int, size: int, rngs: nnx.Rngs) -> None:
        self.down = nnx.Sequential(
            Block(nn.Conv3D, fine, coarse, 2, 2, rngs=rngs),
            Block(nn.SubmConv3D, coarse, coarse, 3, rngs=rngs),
        )
        self.generate = Block(nn.ConvTranspose3D, coarse, fine, size, 2, size // 2 - 1, rngs=rngs)
        self.mix = nnx.Sequential(
            *(Block(nn.SubmConv3D, fine, fine, 3, rngs=rngs) for _ in range(2))
        )
        self.prune = Prune(fine, rngs)
        self.halve_target = nn.MaxPool3D(2)


class CompletionNet(nnx.Module):
    def __init__(self, rngs: nnx.Rngs) -> None:
        self.stem = Block(nn.SubmConv3D, 1, WIDTHS[0], 3, rngs=rngs)
        # The coarsest level has a wider kernel, to reach the places where the input has nothing.
        self.levels = nnx.List(
            Level(fine, coarse, size, rngs)
            for (fine, coarse), size in zip(itertools.pairwise(WIDTHS), (2, 2, 2, 4), strict=True)
        )

    def __call__(self, part: CooArray, whole: CooArray | None = None) -> tuple[CooArray, Any]:
        """Features on the completed shape and, if `whole` is given, the loss of all levels."""
        x, target, skips, losses = self.stem(part), whole, [], []
        for level in self.levels:
            skips.append((level, x, target))
            x = level.down(x)
            target = None if target is None else level.halve_target(target)
        for level, skip, target in reversed(skips):
            x, loss = level.prune(level.mix(level.generate(x) + skip), target)
            losses.append(loss)
        return x, sum(losses) / len(losses)


def cut(cells: list[np.ndarray], rng: np.random.Generator, room: Any) -> tuple[CooArray, CooArray]:
    """What lies on one side of a random plane through each shape, and the whole shapes."""
    places = np.indices((SIDE,) * 3).reshape(3, -1) - SIDE / 2
    whole = np.stack([np.bincount(shape, minlength=SIDE**3) for shape in cells]).astype(np.float32)
    normals = rng.normal(size=(len(cells), 3))
    part = whole * (normals @ places < 2 * np.linalg.norm(normals, axis=1, keepdims=True))
    part, whole = (
        jsparse.to_sparse_coo(grid.reshape(-1, SIDE, SIDE, SIDE, 1), 4, capacity=room[name])
        for name, grid in (("part", part), ("whole", whole))
    )
    return part, whole


def overlap(x: CooArray, whole: CooArray) -> float:
    """The intersection of two sets of voxels over their union."""
    shared = is_in(whole, jsparse.check(x)).sum()
    return float(shared / (x.nnz() + whole.nnz() - shared))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1000)
    options = parser.parse_args()
    (train, test), rng = shape_data.load(None), np.random.default_rng(0)

    def batches(shapes: shape_data.Shapes) -> list[list[np.ndarray]]:
        return [[shapes.cells[i] for i in batch] for batch in shapes.batches(BATCH, rng)]

    model, train_batches = CompletionNet(nnx.Rngs(0)), batches(train)
    largest = max(train_batches, key=lambda cells: sum(map(len, cells)))
    room = jsparse.measure_capacities(lambda cells, c: cut(cells, rng, c), train_batches)
    # A classifier that is right about at least half of what it keeps needs at most twice the room.
    capacities = nn.fit_capacities(model, [cut(largest, rng, room)], headroom=2)
    print(f"{len(train.cells)} shapes; capacities {room | capacities}")
    schedule = optax.warmup_cosine_decay_schedule(0, 0.01, options.steps // 20, options.steps)
    optimizer = nnx.Optimizer(model, optax.adam(schedule), wrt=nnx.Param)
    compilations = []

    @nnx.jit
    def step(model: CompletionNet, optimizer: Any, part: CooArray, whole: CooArray) -> jax.Array:
        compilations.append(part.capacity)
        loss, gradients = nnx.value_and_grad(lambda model: model(part, whole)[1])(model)
        optimizer.update(model, gradients)
        return loss

    for i, cells in zip(range(1, options.steps + 1), itertools.cycle(train_batches)):
        loss = step(model, optimizer, *cut(cells, rng, room))
        if i % max(options.steps // 10, 1) == 0:
            print(f"step {i:4}  loss {loss:.3f}")

    model.eval()
    complete = nnx.jit(lambda model, part: model(part)[0])
    pairs = [cut(cells, rng, room) for cells in batches(test)]
    before = np.mean([overlap(part, whole) for part, whole in pairs])
    after = np.mean([overlap(complete(model, part), whole) for part, whole in pairs])
    print(
        f"{len(compilations)} compilation of the step; intersection over union on new shapes "
        f"{before:.1%} as cut, {after:.1%} once completed"
    )


if __name__ == "__main__":
    main()

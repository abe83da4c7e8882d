"""Occupancy grids of shapes: from a ModelNet `.npz`, or generated solids."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path

import numpy as np

SIDE, MARGIN = 32, 6


@dataclasses.dataclass
class Shapes:
    cells: list[np.ndarray]  # For each shape, the flat positions of its voxels. Some have none.
    labels: np.ndarray

    def batches(self, size: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
        """Every shape once, with -1 to fill up.

        Each batch takes one shape from each band of sizes, so little of a capacity is wasted.
        """
        by_size = np.argsort([len(cells) for cells in self.cells])
        bands = np.concatenate([np.full(-len(by_size) % size, -1), by_size]).reshape(size, -1)
        return iter(rng.permuted(bands, axis=1).T)

    def sites(self, batch: np.ndarray, rng: np.random.Generator | None = None) -> np.ndarray:
        """Sorted coordinates of shape (4, voxels). With `rng`, each shape is moved at random."""
        flat = [self.cells[i] + n * SIDE**3 for n, i in enumerate(batch) if i >= 0]
        sample, *position = np.unravel_index(np.concatenate(flat), (len(batch), SIDE, SIDE, SIDE))
        shift = (
            MARGIN // 2
            if rng is None
            else rng.integers(MARGIN + 1, size=(3, len(batch)))[:, sample]
        )
        return np.vstack([sample, np.stack(position) + shift]).astype(np.int32)


SOLIDS = {
    "ball": lambda x, y, z: np.sqrt(x * x + y * y + z * z),
    "box": lambda x, y, z: np.maximum(np.maximum(abs(x), abs(y)), abs(z)),
    "cylinder": lambda x, y, z: np.maximum(np.hypot(x, y), abs(z)),
    "diamond": lambda x, y, z: abs(x) + abs(y) + abs(z),
    "ring": lambda x, y, z: 3 * np.hypot(np.hypot(x, y) - 0.7, z),
}


def generated(count: int, seed: int) -> Shapes:
    """The surfaces of solids, each stretched, turned and moved at random."""
    rng, grid = np.random.default_rng(seed), np.indices((SIDE,) * 3).reshape(3, -1) - SIDE / 2
    labels, cells = rng.integers(len(SOLIDS), size=count), []
    for label in labels:
        x, y, z = grid - rng.uniform(-2, 2, (3, 1))
        turned = (x + 1j * y) * np.exp(1j * rng.uniform(0, np.pi))
        point = np.stack([turned.real, turned.imag, z]) / rng.uniform(7, 10, (3, 1))
        cells.append(np.flatnonzero(abs([*SOLIDS.values()][label](*point) - 0.9) < 0.1))
    return Shapes(cells, labels)


def load(path: Path | None) -> tuple[Shapes, Shapes]:
    """The training set and the test set."""
    if path is None:
        return generated(640, 0), generated(160, 1)
    try:
        with np.load(path) as file:
            train, test = (
                Shapes(
                    [np.flatnonzero(np.unpackbits(bits)) for bits in file[f"{part}_voxels"]],
                    file[f"{part}_labels"].astype(np.int32),
                )
                for part in ("train", "test")
            )
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise SystemExit(f"cannot read shapes from {path}: {error}") from None
    return train, test

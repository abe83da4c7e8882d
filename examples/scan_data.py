"""Labelled LiDAR scans: from an `.npz` file, or made up."""

from pathlib import Path

import numpy as np


def street() -> tuple[np.ndarray, np.ndarray]:
    """A made-up scan: ground, walls, cars and trees."""
    rng = np.random.default_rng(0)
    parts = [(0, rng.uniform((-20, -9, 0), (20, 9, 0.1), (9000, 3)))]
    parts += [(1, rng.uniform((-20, y, 0), (20, y + 0.1, 5), (3000, 3))) for y in (-9, 9)]
    for x in range(-16, 17, 8):
        shell = rng.normal(size=(900, 3))
        parts.append((2, shell / abs(shell).max(1, keepdims=True) * (2, 0.9, 0.7) + (x, -3, 0.9)))
        parts.append((3, shell * 0.7 + (x + 3, 5, 3.5)))
    labels = np.concatenate([np.full(len(points), label) for label, points in parts])
    return np.concatenate([points for _, points in parts]), labels


def load(path: Path | None) -> tuple[np.ndarray, np.ndarray]:
    if path is None:
        return street()
    try:
        with np.load(path) as file:
            return file["points"], np.unique(file["labels"], return_inverse=True)[1]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise SystemExit(f"cannot read a labelled scan from {path}: {error}") from None

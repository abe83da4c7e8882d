"""The matrices to time on: a folder of SciPy `.npz` files, or generated ones."""

from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse


def power_law(n: int, entries: int) -> Any:
    """A graph whose degrees, in and out, have a heavy tail."""
    rng = np.random.default_rng(0)
    weights = (10.0 + np.arange(n)) ** -0.8
    ends = [rng.permutation(n)[rng.choice(n, entries, p=weights / weights.sum())] for _ in "rc"]
    return scipy.sparse.coo_array((np.ones(entries), ends), shape=(n, n))


def stencil(side: int) -> Any:
    """The 27-point stencil on a cube."""
    line = scipy.sparse.diags_array([1.0, 1.0, 1.0], offsets=[-1, 0, 1], shape=(side, side))
    return scipy.sparse.kron(scipy.sparse.kron(line, line, "csr"), line, "csr")


def pruned(n_rows: int, n_cols: int) -> Any:
    """A weight matrix with a tenth of its entries left."""
    return scipy.sparse.random_array((n_rows, n_cols), density=0.1, rng=0)


GENERATORS = {
    "power_law": lambda scale: power_law(int(50_000 * scale), int(700_000 * scale)),
    "stencil": lambda scale: stencil(int(28 * scale ** (1 / 3))),
    "pruned": lambda scale: pruned(int(2048 * scale**0.5), int(768 * scale**0.5)),
}


def lidar_rings(scale: float) -> np.ndarray:
    """The rings that a spinning sensor draws on rolling ground."""
    angle = np.linspace(0, 2 * np.pi * min(scale, 1), int(1800 * scale) + 9)
    ring = np.geomspace(3, 40, 48)[:, None] * np.exp(1j * angle)
    return np.stack([ring.real, ring.imag, np.sin(ring.real / 3) / 2], -1).reshape(-1, 3)


def npz_files(source: str, what: str) -> list[Path]:
    paths = sorted(Path(source).glob("*.npz")) if Path(source).is_dir() else [Path(source)]
    if not paths or not paths[0].exists():
        raise SystemExit(f"no .npz {what} at {source}")
    return paths


def load(sources: list[str], scale: float) -> dict[str, Any]:
    """Canonical float32 CSR with int32 indices and random values, by name."""
    found: dict[str, Any] = {}
    for source in sources:
        if source == "generated":
            found.update((name, make(scale)) for name, make in GENERATORS.items())
            continue
        paths = npz_files(source, "matrices")
        found.update((path.stem, scipy.sparse.load_npz(path)) for path in paths)
    return {name: prepared(matrix) for name, matrix in found.items()}


def prepared(matrix: Any) -> Any:
    csr = scipy.sparse.csr_array(matrix)
    csr.sum_duplicates()
    values = np.random.default_rng(0).uniform(0.5, 1.5, csr.nnz).astype(np.float32)
    indices = csr.indices.astype(np.int32), csr.indptr.astype(np.int32)
    return scipy.sparse.csr_array((values, *indices), shape=csr.shape)

"""Graphs for node classification: from an `.npz` file, or built over scikit-learn's digits."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

KEYS = [
    "edges",
    "feat_indptr",
    "feat_indices",
    "feat_data",
    "feat_shape",
    "labels",
    "train",
    "val",
    "test",
]


@dataclasses.dataclass
class Graph:
    name: str
    adjacency: Any  # SciPy CSR, symmetric, with self loops.
    features: Any  # SciPy CSR.
    labels: np.ndarray
    train: np.ndarray
    val: np.ndarray
    test: np.ndarray

    @property
    def n_classes(self) -> int:
        return int(self.labels.max()) + 1

    def __str__(self) -> str:
        nodes, width = self.features.shape
        return (
            f"{self.name}: {nodes} nodes, {self.adjacency.nnz - nodes} edges, {width} features, "
            f"{self.n_classes} classes, {len(self.train)} labels to learn from"
        )


def with_self_loops(edges: Any) -> Any:
    return ((edges + edges.T + scipy.sparse.eye_array(edges.shape[0])) > 0).astype(float).tocsr()


def digits() -> Graph:
    """Handwritten digits (Alpaydin and Kaynak), each joined to its 8 nearest neighbours."""
    from sklearn.datasets import load_digits
    from sklearn.neighbors import kneighbors_graph

    pixels, labels = load_digits(return_X_y=True)
    adjacency = with_self_loops(scipy.sparse.csr_array(kneighbors_graph(pixels, 8)))
    order = np.random.default_rng(0).permutation(len(labels))
    features = scipy.sparse.csr_array(pixels / 16)
    return Graph("digits", adjacency, features, labels, *np.split(order, [200, 500]))


def from_file(path: Path) -> Graph:
    """A citation graph. As in the papers, each node's features are scaled to sum to 1."""
    try:
        with np.load(path) as file:
            if missing := [key for key in KEYS if key not in file]:
                raise ValueError(f"it lacks the keys {missing}")
            edges, indptr, indices, data, shape, *rest = (file[key] for key in KEYS)
    except (OSError, ValueError, TypeError) as error:
        raise SystemExit(f"cannot read a graph from {path}: {error}") from None
    features = scipy.sparse.csr_array((data, indices, indptr), shape=tuple(shape))
    totals = features.sum(axis=1)
    features = scipy.sparse.diags_array(1 / np.where(totals == 0, 1, totals)) @ features
    links = scipy.sparse.coo_array((np.ones(edges.shape[1]), edges), shape=(shape[0],) * 2)
    return Graph(path.stem, with_self_loops(links), features.tocsr(), *rest)


def load(path: Path | None) -> Graph:
    return digits() if path is None else from_file(path)

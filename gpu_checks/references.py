"""What the ops and their gradients must give, in float64 NumPy and SciPy.

Each function takes the op's dense operands and then the cotangent `g` of its result. It returns the
result, and then the gradient for each operand.
"""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
import scipy.sparse

Pattern = scipy.sparse.csr_array


class Expected(NamedTuple):
    """Rounding errors are in proportion to `size`, the sum of the terms' absolute values."""

    value: np.ndarray
    size: np.ndarray


def multilinear(function: Callable[..., list[np.ndarray]]) -> Callable[..., list[Expected]]:
    """For sums of products, the sizes are the results for the operands' absolute values."""

    def with_sizes(structure: object, *operands: np.ndarray) -> list[Expected]:
        sizes = function(structure, *map(abs, operands))
        return list(map(Expected, function(structure, *operands), sizes))

    return with_sizes


def _matrix(pattern: Pattern, values: np.ndarray) -> Pattern:
    return Pattern((values[: pattern.nnz], pattern.indices, pattern.indptr), pattern.shape)


def _padded(entries: np.ndarray, like: np.ndarray) -> np.ndarray:
    return np.concatenate([entries, np.zeros_like(like[len(entries) :])])


def _sampled(pattern: Pattern, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    rows, cols = pattern.tocoo().coords
    return (left[rows] * right[cols]).reshape(pattern.nnz, -1).sum(axis=1)


@multilinear
def product(pattern: Pattern, values: np.ndarray, dense: np.ndarray, g: np.ndarray) -> list:
    matrix = _matrix(pattern, values)
    return [matrix @ dense, _padded(_sampled(pattern, g, dense), values), matrix.T @ g]


def batch_of_products(pattern: Pattern, *operands: np.ndarray) -> list[Expected]:
    each = [product(pattern, *sample) for sample in zip(*operands, strict=True)]
    return [Expected(*np.stack(results, axis=1)) for results in zip(*each, strict=True)]


@multilinear
def sampled_product(pattern: Pattern, left: np.ndarray, right: np.ndarray, g: np.ndarray) -> list:
    matrix = _matrix(pattern, g)
    return [_padded(_sampled(pattern, left, right), g), matrix @ right, matrix.T @ left]


@multilinear
def merged(keys: np.ndarray, values: np.ndarray, g: np.ndarray) -> list:
    """The sums of the values that have equal keys, in the keys' order."""
    slots, sums = np.unique(keys, return_inverse=True)[1], np.zeros_like(g)
    np.add.at(sums, slots, values)
    return [sums, g[slots]]


def _first_best(receivers: np.ndarray, ranked: np.ndarray) -> np.ndarray:
    """For each message and column, whether it is the first of the largest at its receiver."""
    wins = np.zeros(ranked.shape, bool)
    for edges in (np.flatnonzero(receivers == node) for node in np.unique(receivers)):
        wins[edges[ranked[edges].argmax(0)], np.arange(ranked.shape[1])] = True
    return wins


def messages(structure: tuple[np.ndarray, str, str], *operands: np.ndarray) -> list[Expected]:
    """The structure is the edges' two ends, "mul" or "add", and the reduction."""
    (senders, receivers), message, reduce = structure
    combine, count = {"mul": np.multiply, "add": np.add}[message], len(senders)
    terms = combine(operands[0][senders], operands[1][:count])
    counts = reduce == "sum" or _first_best(receivers, terms if reduce == "max" else -terms)

    def results(src: np.ndarray, edge: np.ndarray, g: np.ndarray) -> list[np.ndarray]:
        s, e, cotangents = src[senders], edge[:count], g[receivers] * counts
        out, d_src, is_product = np.zeros_like(g), np.zeros_like(src), message == "mul"
        np.add.at(out, receivers, combine(s, e) * counts)
        np.add.at(d_src, senders, cotangents * (e if is_product else 1))
        d_edge = (cotangents * (s if is_product else 1)).reshape(*e.shape, -1).sum(-1)
        return [out, d_src, _padded(d_edge, edge)]

    return list(map(Expected, results(*operands), results(*map(abs, operands))))


def _row_sums(pattern: Pattern, entries: np.ndarray) -> np.ndarray:
    """For each entry, the sum over its row."""
    rows, sums = pattern.tocoo().coords[0], np.zeros((pattern.shape[0], *entries.shape[1:]))
    np.add.at(sums, rows, entries)
    return sums[rows]


def _normalised(pattern: Pattern, scores: np.ndarray) -> np.ndarray:
    totals = _row_sums(pattern, terms := np.exp(scores))
    return terms / np.where(totals == 0, 1, totals)


def softmax(pattern: Pattern, scores: np.ndarray, g: np.ndarray) -> list[Expected]:
    weights, g = _normalised(pattern, scores[: pattern.nnz]), g[: pattern.nnz]
    gradient = weights * (g - _row_sums(pattern, weights * g))
    size = weights * (abs(g) + _row_sums(pattern, weights * abs(g)))
    pairs = (weights, weights), (gradient, size)
    return [Expected(*(_padded(part, scores) for part in pair)) for pair in pairs]


def dropout_factors(key: jax.Array, rate: float, shape: tuple[int, ...]) -> np.ndarray:
    """What attention's dropout multiplies dense weights of shape `(B, H, L, S)` by."""
    starts, salts = np.asarray(jax.random.bits(key, (2, *shape[:3]), np.uint32))[..., None]
    words = (starts + np.arange(shape[3], dtype=np.uint32)) * np.uint32(0x61C88647)
    words = (words ^ (words >> 16) ^ salts) * np.uint32(0x21F0AAAD)
    words = (words ^ (words >> 15)) * np.uint32(0x735A2D97)
    return (words >> 8 >= round(rate * 2**24)) / (1 - rate)


def attention(
    structure: tuple[Pattern, np.ndarray, np.ndarray], *operands: np.ndarray
) -> list[Expected]:
    """The operands are query, key, value, bias and g, of one sample. The heads share the bias.

    The structure is the pattern, the visible keys, and each head's dense factors from dropout.
    """
    (pattern, visible, factors), (query, key, value, bias, g) = structure, operands
    offsets = np.where(visible[pattern.indices], bias[: pattern.nnz], -np.inf)
    key_heads, factors = key.shape[1], factors[:, :, *pattern.tocoo().coords]
    repeated = (np.repeat(x, query.shape[1] // key_heads, axis=1) for x in (key, value))
    heads = zip(*(x[0] for x in (factors, query, *repeated, g)), strict=True)
    *each, d_bias = zip(*(_one_head(pattern, offsets, *head) for head in heads), strict=True)
    out, d_query, *by_key = (np.stack(results, axis=1) for results in each)
    summed = (x.reshape(2, key_heads, -1, *x.shape[2:]).sum(axis=2) for x in by_key)
    return [
        *(Expected(*pair[:, None]) for pair in (out, d_query, *summed)),
        Expected(*(_padded(part, bias) for part in np.sum(d_bias, axis=0))),
    ]


def _one_head(
    pattern: Pattern, offsets: np.ndarray, factors: np.ndarray, *operands: np.ndarray
) -> list[Expected]:
    scale = operands[0].shape[1] ** -0.5
    weights = _normalised(pattern, scale * _sampled(pattern, *operands[:2]) + offsets)
    mixing = _matrix(pattern, weights * factors)

    def results(query: np.ndarray, key: np.ndarray, value: np.ndarray, g: np.ndarray, sign: int):
        d_weights = _sampled(pattern, g, value) * factors
        d_scores = weights * (d_weights + sign * _row_sums(pattern, weights * d_weights))
        scaled = _matrix(pattern, scale * d_scores)
        return mixing @ value, scaled @ key, scaled.T @ query, mixing.T @ g, d_scores

    return list(map(Expected, results(*operands, -1), results(*map(abs, operands), 1)))


@multilinear
def convolution(sites: np.ndarray, x: np.ndarray, weight: np.ndarray, g: np.ndarray) -> list:
    """A submanifold convolution with a window of 3 x 3 x 3. `sites` has a row for each entry."""
    entry_at = {site: entry for entry, site in enumerate(map(tuple, sites))}
    groups = x.shape[1] // weight.shape[3]
    group_in, group_out = (np.arange(n) // (n // groups) for n in (x.shape[1], g.shape[1]))
    is_linked = group_in[:, None] == group_out
    out, d_x, d_weight = np.zeros_like(g), np.zeros_like(x), np.zeros_like(weight)
    for tap in itertools.product(range(3), repeat=3):
        under = np.array([entry_at.get(tuple(site), -1) for site in sites + tap - 1])
        (outputs,), matrix = np.nonzero(under >= 0), np.tile(weight[tap], (groups, 1)) * is_linked
        inputs = under[outputs]
        out[outputs] += x[inputs] @ matrix
        d_x[inputs] += g[outputs] @ matrix.T
        d_weight[tap] = (
            (x[inputs].T @ g[outputs] * is_linked).reshape(groups, -1, g.shape[1]).sum(0)
        )
    return [out, d_x, d_weight]


def pooling(structure: tuple[np.ndarray, str, int | None], *operands: np.ndarray) -> list[Expected]:
    """Windows of 3 x 3 x 3 with stride 2 and padding 1.

    The structure is the sites, with a row for each entry, "max" or "avg", and any divisor.
    """
    sites, reduce, divisor = structure
    corners = sites[:, None] + 1 - np.array(list(np.ndindex(3, 3, 3)))
    lands = ((corners % 2 == 0) & (corners >= 0) & (corners <= sites.max())).all(-1)
    inputs, outputs = (
        np.nonzero(lands)[0],
        np.unique(corners[lands], axis=0, return_inverse=True)[1],
    )
    if reduce == "max":
        shares = _first_best(outputs, operands[0][inputs])
    else:
        shares = 1 / (divisor or np.bincount(outputs)[outputs, None])

    def results(x: np.ndarray, g: np.ndarray) -> list[np.ndarray]:
        out, d_x = np.zeros_like(g), np.zeros_like(x)
        np.add.at(out, outputs, x[inputs] * shares)
        np.add.at(d_x, inputs, g[outputs] * shares)
        return [out, d_x]

    return list(map(Expected, results(*operands), results(*map(abs, operands))))

"""A 10**9 x 10**9 array with three entries goes through the ops whose results are small."""

import jax
import numpy as np
import pytest

import jsparse
from tests.helpers import build, entries_of, temporary_bytes

N = 10**9
LAST = N - 1
ENTRIES = {(0, LAST): 1.0, (7, 7): -2.0, (LAST, 7): 3.0}
PICKS = np.array([LAST, 7, 1])
CORNER = np.array([[0.0, 2], [0, 0]])


def moved(function):
    return {function(*site): value for site, value in ENTRIES.items()}


def twice(function):
    return ENTRIES | moved(function)


CASES = {
    "rows": (lambda x, i: x[i], {(0, 7): 3, (1, 7): -2}),
    "columns": (lambda x, i: x[:, i], {(0, 0): 1, (7, 1): -2, (LAST, 1): 3}),
    "one row": (lambda x, i: x[i[0]], {7: 3}),
    "submatrix": (lambda x, i: x[i][:, i], {(0, 1): 3, (1, 1): -2}),
    "pairs": (lambda x, i: x[i, 7], [3, -2, 0]),
    "find": (lambda x, i: x.find([i, i]), [-1, 1, -1]),
    "trace": (lambda x, _: x.trace(), -2),
    "short diagonal": (lambda x, _: x.diagonal(LAST), [1]),
    "select": (lambda x, _: jsparse.select(x, x.T < 0), {(7, 7): -2}),
    "eliminate_zeros": (lambda x, _: jsparse.eliminate_zeros(x), ENTRIES),
    "triu": (lambda x, _: jsparse.triu(x, 1), {(0, LAST): 1}),
    "tril": (lambda x, _: jsparse.tril(x, -1), {(LAST, 7): 3}),
    "top_k": (lambda x, _: jsparse.top_k(x, 1, 0), {(0, LAST): 1, (LAST, 7): 3}),
    "below": (lambda x, _: jsparse.concatenate([x, x]), twice(lambda r, c: (r + N, c))),
    "beside": (lambda x, _: jsparse.concatenate([x, x], 1), twice(lambda r, c: (r, c + N))),
    "stack": (lambda x, _: jsparse.stack([x], 2), moved(lambda r, c: (r, c, 0))),
    "block_diag": (lambda x, _: jsparse.block_diag([x, x]), twice(lambda r, c: (r + N, c + N))),
    "block_array": (
        lambda x, _: jsparse.block_array([[x, None], [None, x]]),
        twice(lambda r, c: (r + N, c + N)),
    ),
    "kron": (lambda x, _: jsparse.kron(x, CORNER) / 2, moved(lambda r, c: (2 * r, 2 * c + 1))),
    "max": (lambda x, _: x.max(0), {7: 3, LAST: 1}),
    "mean": (lambda x, _: x.mean(0, explicit=True), {7: 0.5, LAST: 1}),
    "normalised": (lambda x, _: x / x.sum(1, keepdims=True), dict.fromkeys(ENTRIES, 1)),
    "map_values": (lambda x, _: x.map_values(lambda v: v / v), dict.fromkeys(ENTRIES, 1)),
}


def all_results(x, picks):
    return {name: function(x, picks) for name, (function, _) in CASES.items()}


@pytest.mark.parametrize("is_traced", [False, pytest.param(True, marks=pytest.mark.extended)])
def test_results(is_traced):
    x = build(ENTRIES, (N, N), capacity=4)
    if is_traced:
        assert temporary_bytes(all_results, x, PICKS) < 2**20
    for name, out in (jax.jit(all_results) if is_traced else all_results)(x, PICKS).items():
        actual = entries_of(out) if isinstance(out, jsparse.SparseArray) else out.tolist()
        assert actual == CASES[name][1], name

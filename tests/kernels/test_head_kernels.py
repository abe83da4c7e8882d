"""The native loops of dropout and of graph attention's parts, on each instruction set."""

import jax
import numpy as np
import pytest
import scipy.special

from jsparse.kernels.cpu import dropout, gather_scatter, matmul, softmax
from jsparse.kernels.cpu.configs import NativeRowsConfig
from tests.helpers import assert_close
from tests.ops.elementwise.samples import uniform_draws

LENGTHS = [3, 0, 1, 16, 17, 300, 8, 0, 33, 5]  # The last row ends within a vector of the buffer's.
OFFSETS, N_COLS, PADDING = np.cumsum([0, *LENGTHS], dtype=np.int32), 40, 2
COUNT, ROWS = OFFSETS[-1], np.repeat(np.arange(len(LENGTHS), dtype=np.int32), LENGTHS)
COLS = np.random.default_rng(0).integers(0, N_COLS, COUNT, np.int32)
STATUS, TOLERANCES = np.int32([COUNT, -1]), {"float32": 2e-5, "float64": 1e-12}

pytestmark = [pytest.mark.usefixtures("instruction_set")]
in_both_precisions = pytest.mark.parametrize("dtype", TOLERANCES)


def padded(x, fill=0):
    return np.concatenate([x, np.full((PADDING, *x.shape[1:]), fill, x.dtype)])


def normal(dtype, *shapes):
    rng = np.random.default_rng(1)
    return [rng.normal(size=shape).astype(dtype) for shape in shapes]


@in_both_precisions
@pytest.mark.parametrize(("heads", "width"), [(8, 8), (16, 16), (8, 4), (8, 1), (3, 13), (5, 32)])
def test_products(heads, width, dtype):
    weights, left, right = normal(
        dtype, (COUNT, heads), (len(LENGTHS), heads, width), (N_COLS, heads, width)
    )
    matrix = OFFSETS, padded(COLS, N_COLS), STATUS
    sums = np.zeros(left.shape)
    np.add.at(sums, ROWS, weights[..., None].astype(float) * right[COLS])
    assert_close(matmul.head_sums(*matrix, padded(weights, np.nan), right), sums, TOLERANCES[dtype])
    order = padded(np.arange(COUNT, dtype=np.int32)[::-1], -1)
    through_order = matmul.head_sums(*matrix, padded(weights[::-1], np.nan), right, order)
    assert_close(through_order, sums, TOLERANCES[dtype])
    dots = (left[ROWS].astype(float) * right[COLS]).sum(-1)
    assert_close(matmul.head_dots(*matrix, left, right), padded(dots), TOLERANCES[dtype])


@in_both_precisions
@pytest.mark.parametrize("heads", [1, 3, 8, 19])
def test_scores_and_their_softmax(heads, dtype):
    by_row, by_col, g = normal(dtype, (len(LENGTHS), heads), (N_COLS, heads), (COUNT, heads))
    x = by_row[ROWS] + by_col[COLS]
    scores = gather_scatter.edge_scores(STATUS, padded(ROWS), padded(COLS), by_row, by_col)
    assert np.array_equal(scores, padded(x))
    y, dx, config = np.zeros(x.shape), np.zeros(x.shape), NativeRowsConfig()
    for row in (row == ROWS for row in np.unique(ROWS)):
        y[row] = scipy.special.softmax(x[row].astype(float), axis=0)
        dx[row] = y[row] * (g[row] - (y[row] * g[row]).sum(0))
    weights = softmax.softmax(STATUS, OFFSETS, padded(x, np.nan), config)
    assert_close(weights, padded(y), TOLERANCES[dtype])
    gradient = softmax.softmax_grad(STATUS, OFFSETS, weights, padded(g, np.nan), config)
    assert_close(gradient, padded(dx), TOLERANCES[dtype])


@in_both_precisions
def test_dropout(dtype):
    key, (x,) = jax.random.key(0), normal(dtype, (COUNT, 3))
    draws = np.append(jax.random.bits(key, (2,), np.uint32), np.uint32(1 << 22)).view(np.int32)
    is_kept = uniform_draws(key, x.size).reshape(x.shape) >= 0.25
    out = dropout.dropout(STATUS, draws, padded(x, np.nan), np.array(2, dtype))
    assert np.array_equal(out, padded(2 * x * is_kept))

"""The builders of attention patterns."""

import numpy as np
import pytest

from jsparse import masks
from tests.helpers import (
    assert_canonical,
)


def test_builders_match_their_definitions():
    i, j = np.indices((7, 7))
    for mask, expected in [
        (masks.causal(7), j <= i),
        (masks.causal(3, key_length=7), (j <= i)[4:]),
        (masks.sliding_window(7, 3), abs(i - j) <= 1),
        (masks.sliding_window(7, 4), (j - i >= -2) & (j - i <= 1)),
        (masks.sliding_window(7, 3, causal=True), (j <= i) & (j > i - 3)),
        (masks.block(7, 3), i // 3 == j // 3),
        (masks.block(7, 3, causal=True), (i // 3 == j // 3) & (j <= i)),
        (masks.global_tokens(7, 2), (i < 2) | (j < 2)),
        (masks.global_tokens(7, [5]) + masks.block(7, 1), (i == 5) | (j == 5) | (i == j)),
        (masks.causal(7) * masks.sliding_window(7, 3), (j <= i) & (j >= i - 1)),
    ]:
        assert_canonical(mask)
        assert (mask.to_dense().tolist(), mask.nnz()) == (expected.tolist(), expected.sum())


def test_builders_need_no_square_and_refuse_bad_sizes():
    length = 500_000
    assert (
        masks.sliding_window(length, 3) + masks.global_tokens(length, 1)
    ).nnz() == 5 * length - 6
    with pytest.raises(ValueError, match="width must be at least 1, got 0"):
        masks.sliding_window(5, 0)
    with pytest.raises(ValueError, match="tokens must lie from 0 to 4, got 1 to 5"):
        masks.global_tokens(5, [1, 5])

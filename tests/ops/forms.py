"""One array of rank 3 in each form, for the ops that work along axes."""

import numpy as np
import pytest

import jsparse
from tests.helpers import assert_canonical, assert_close, from_mask

SHAPE = (4, 3, 6)


def example(layout, sparse_dim):
    rng = np.random.default_rng(0)
    mask = rng.random(SHAPE[:sparse_dim]) < 0.6
    x = from_mask(mask, rng.random((mask.sum(), *SHAPE[sparse_dim:])), layout, mask.sum() + 2)
    return x, np.asarray(x.to_dense())


on_each_form = pytest.mark.parametrize(
    ("layout", "sparse_dim"), [("csr", 3), ("coo", 3), ("coo", 2), ("coo", 1)]
)


def assert_all_match(outs, expected):
    for out, wanted in zip(outs, expected, strict=True):
        if isinstance(out, jsparse.SparseArray):
            assert_canonical(out)
            out = jsparse.to_scipy(out).toarray()
        assert_close(out, wanted)

"""Small operands for products."""

import numpy as np

from tests.helpers import (
    from_mask,
)


def random_sparse(shape, layout="coo"):
    rng = np.random.default_rng(len(shape))
    mask, dense = rng.random(shape) < 0.5, rng.normal(size=shape)
    return from_mask(mask, dense[mask], layout, mask.sum() + 2), dense * mask, mask


def waves(*shape):
    return np.sin(np.arange(np.prod(shape, dtype=int)) + 1.0).reshape(shape)

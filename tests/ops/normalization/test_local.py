"""What layer norm, instance norm and `broadcast` refuse, and their hard cases."""

import numpy as np
import pytest

import jsparse
from jsparse.nn import functional
from tests.helpers import assert_close


def three_samples():
    """The second sample is empty, and the third has one site."""
    indices, values = [[0, 0, 2], [0, 3, 1]], np.array([[1.0, 2], [3, 8], [5, 5]])
    return jsparse.sparse_coo_tensor(indices, 10_000 + values, (3, 4, 2), capacity=5)


def test_instance_norm_takes_small_samples_and_a_large_mean(x32):
    out = functional.instance_norm(three_samples(), bias=np.array([0, 1.0]))
    assert_close(out.data, np.array([[-1, 0], [1, 2], [0, 1], [0, 0], [0, 0.0]]), 1e-4)


@pytest.mark.parametrize("shape", [(2, 2), (3,), (3, 1, 2)])
def test_broadcast_names_both_shapes(shape):
    with pytest.raises(ValueError, match=r"must have shape \(3, channels\)") as error:
        functional.broadcast(three_samples(), np.ones(shape))
    assert f"got {shape}" in str(error.value)


@pytest.mark.parametrize("norm", [functional.layer_norm, functional.instance_norm])
def test_a_scale_of_the_wrong_length_names_both_shapes(norm):
    with pytest.raises(ValueError, match=r"must have shape \(2,\), but scale has shape \(3,\)"):
        norm(three_samples(), np.ones(3))

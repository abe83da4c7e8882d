"""What layer norm, instance norm and `broadcast` refuse, and their hard cases."""

import jax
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


@pytest.mark.parametrize("norm", [functional.layer_norm, functional.instance_norm])
def test_padding_stays_out_of_the_gradients_without_an_epsilon(norm):
    values = np.array([[1.0, 4], [3, 2]])
    x = jsparse.sparse_coo_tensor([[0, 0], [0, 3]], values, (2, 4, 2), capacity=5)
    gradient = jax.grad(lambda scale: norm(x, scale, epsilon=0).values()[0].sum())(np.ones(2))
    assert_close(gradient, np.array([-1.0, 1]))


@pytest.mark.parametrize("norm", [functional.layer_norm, functional.instance_norm])
@pytest.mark.parametrize("epsilon", [-1e-5, np.nan, np.ones(2)])
def test_epsilon_is_one_number_that_is_not_negative(norm, epsilon):
    with pytest.raises(ValueError, match="epsilon must be a number of at least 0"):
        norm(three_samples(), epsilon=epsilon)


def test_a_complex_parameter_is_refused_and_not_cut_to_its_real_part():
    x, row = three_samples(), np.ones(2)
    with pytest.raises(TypeError, match="layer_norm: bias must be real"):
        functional.layer_norm(x, bias=1j * row)
    with pytest.raises(TypeError, match="batch_norm: scale must be real"):
        functional.batch_norm(x, row, row, 1j * row, None, training=True)

"""A small dense operand may not make a huge sparse array dense."""

import operator

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jsparse

SHAPE = (2, 2000, 2000, 400, 4)
MEAN = np.ones((2, 1, 1, 1, 4))
OPS = [operator.add, operator.sub, jsparse.maximum, jsparse.minimum, operator.lt, operator.le]
OPS += [operator.gt, operator.ge, operator.eq, operator.ne]


def lidar():
    return jsparse.sparse_coo_tensor([[0, 1]] * 4, np.ones((2, 4)), SHAPE)


@pytest.mark.parametrize("op", [*OPS, lambda x, y: y / x if hasattr(x, "nnz") else x / y])
@pytest.mark.parametrize("order", [1, -1])
def test_it_is_refused_with_the_shapes_and_the_way_out(op, order):
    message = r"\(2, 1, 1, 1, 4\) .* \(2, 2000, 2000, 400, 4\), .* jsparse.nn.functional.broadcast"
    for run, mean in ((op, MEAN), (op, jnp.asarray(MEAN)), (jax.jit(op), MEAN)):
        with pytest.raises(ValueError, match=message):
            run(*(lidar(), mean)[::order])


@pytest.mark.parametrize("op", [operator.or_, operator.xor])
def test_boolean_operators_too(op):
    with pytest.raises(ValueError, match=r"functional\.broadcast"):
        jax.eval_shape(lambda x: op(x > 0, MEAN > 0), lidar())


def test_a_row_for_each_sample_names_broadcast():
    with pytest.raises(ValueError, match=r"y has shape \(2, 4\).*functional\.broadcast"):
        lidar() - np.ones((2, 4))


def test_the_limit_is_exact_and_spares_an_operand_that_is_as_large():
    def result(shape, dense):
        x = jsparse.sparse_coo_tensor([[0], [0]], [1.0], shape)
        return jax.eval_shape(operator.sub, x, jax.ShapeDtypeStruct(dense, np.float32)).shape

    assert result((1, 2**31 - 1), (1, 1)) == (1, 2**31 - 1)
    assert result((2**16, 2**15), (2**16, 2**15)) == (2**16, 2**15)
    with pytest.raises(ValueError, match="2147483648 elements, but the limit is 2147483647"):
        result((2**16, 2**15), (2**16, 1))


def test_sparse_results_are_not_refused():
    def results(x):
        return x * MEAN, MEAN * x, x / MEAN, x - np.ones(4), x - jsparse.full_like(x, 1) * MEAN

    assert {(x.shape, x.capacity) for x in jax.eval_shape(results, lidar())} == {(SHAPE, 2)}

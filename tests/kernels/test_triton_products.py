"""The Triton products: interpreted with every access watched, and lowered for CUDA."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jsparse
from jsparse.kernels.config import TritonConfig
from jsparse.kernels.triton import dialect as triton
from tests.helpers import lower_for_cuda, needs_triton
from tests.kernels.matrices import (
    all_products,
    assert_exact,
    corrupted,
    expected_products,
    skewed,
    small_integers,
)

TRITON_CALL = "__gpu$xla.gpu.triton"


def problem(width, dtype=np.float32):
    matrix = skewed(11, 600)  # Its full rows are long enough to be split.
    left, right = (small_integers(n, width, seed=n) for n in matrix.shape)
    x = jsparse.from_scipy(matrix, dtype, capacity=matrix.nnz + 300)
    return (x, left.astype(dtype), right.astype(dtype)), expected_products(
        matrix, left, right, x.capacity
    )


@pytest.mark.extended(but={"width": 7})
@needs_triton
@pytest.mark.parametrize(
    ("width", "dtype"), [(1, np.float64), (7, jnp.bfloat16), (16, np.float16), (130, np.float32)]
)
def test_results_match_xla_and_scipy_with_accesses_in_bounds(access_log, width, dtype):
    args, expected = problem(width, dtype)
    for name in ("pallas", "xla"):
        with jsparse.backend(name):
            assert_exact(jax.jit(all_products)(*args), expected, dtype)
    access_log.assert_clean()


@needs_triton
def test_wild_indices_stay_in_bounds(access_log):
    (x, left, right), _ = problem(5)
    with jsparse.backend("pallas"):
        for seed in range(4):
            jax.block_until_ready(jax.jit(all_products)(corrupted(x, seed), left, right))
            access_log.assert_clean()


@needs_triton
def test_the_watch_catches_a_faulty_kernel(access_log):
    def kernel(x_ref, out_ref):
        lane = jnp.arange(4, dtype=jnp.int32)
        triton.store(out_ref, (lane,), triton.load(x_ref, (lane + 1,), lane < 4), lane < 4)

    x = jnp.ones(4)
    options = {"name": "faulty", "grid": (2,), "config": TritonConfig(), "interpret": True}
    triton.launch(
        kernel, [x], jax.ShapeDtypeStruct(x.shape, x.dtype), **options
    ).block_until_ready()
    assert (access_log.out_of_bounds, access_log.written_twice) == (2, 4)


@needs_triton
@pytest.mark.parametrize(
    ("width", "dtype"), [(1, np.float32), (100, jnp.bfloat16), (64, np.float16), (300, np.float64)]
)
def test_each_product_lowers_to_triton_for_cuda(width, dtype):
    args, _ = problem(width, dtype)
    for i, name in enumerate(["jsparse_spmm", "jsparse_spmm", "jsparse_sddmm"]):
        text = lower_for_cuda(lambda *args, i=i: all_products(*args)[i], *args)
        assert TRITON_CALL in text
        assert f'name = "{name}"' in text
        assert "custom_call @jsparse" not in text


@needs_triton
def test_vmap_stays_on_the_kernels():
    args = jax.tree.map(lambda leaf: np.stack([leaf, leaf]), problem(8)[0])
    assert TRITON_CALL in lower_for_cuda(jax.vmap(all_products), *args)

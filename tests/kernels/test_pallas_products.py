"""The Pallas products: interpreted with every access watched, and lowered for CUDA."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jsparse
from jsparse._core import _compat
from jsparse.kernels.config import TritonConfig
from jsparse.kernels.mosaic import matmul as mosaic
from jsparse.kernels.triton import dialect as triton
from jsparse.tuning import MosaicConfig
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


def test_without_the_triton_dialect_auto_takes_mosaic_or_xla(monkeypatch, request):
    args, _ = problem(3)
    optional = _compat._optional
    monkeypatch.setattr(
        _compat, "_optional", lambda name: ImportError() if "triton" in name else optional(name)
    )
    jax.clear_caches()
    request.addfinalizer(jax.clear_caches)

    def products_and_softmax(x, *dense):
        return all_products(jsparse.nn.functional.softmax(x), *dense)

    decisions = jsparse.tuning.explain(products_and_softmax, *args, platform="cuda")
    kernels = {(decision.op, decision.kernel) for decision in decisions}
    assert kernels == {("softmax", "xla"), ("matmul", "mosaic"), ("masked_matmul", "mosaic")}
    assert all("no Triton dialect" in decision.reason for decision in decisions)
    text = lower_for_cuda(products_and_softmax, *args)
    assert "mosaic_gpu" in text
    assert TRITON_CALL not in text
    with jsparse.backend("pallas"), pytest.raises(jsparse.BackendError, match="no Triton dialect"):
        lower_for_cuda(products_and_softmax, *args)


@pytest.mark.skipif(jax.__version_info__ < (0, 11), reason="Mosaic's interpreter is not public yet")
@pytest.mark.parametrize(("width", "dtype"), [(128, np.float32), (130, jnp.bfloat16)])
def test_mosaic_interpreted_with_race_detection(capfd, width, dtype):
    matrix = skewed(5, 6)
    left, right = (small_integers(n, width, seed=n) for n in matrix.shape)
    x = jsparse.from_scipy(matrix, dtype, capacity=matrix.nnz + 2)
    operands = jnp.asarray(left, dtype), jnp.asarray(right, dtype)

    @jax.jit
    def products(offsets, rows, cols, values):
        spmm = mosaic.spmm(
            offsets, cols, values, operands[1], config=MosaicConfig(2), interpret=True
        )
        return spmm, mosaic.sddmm(rows, cols, *operands, config=MosaicConfig(8), interpret=True)[
            :-2
        ]

    spmm, _, sampled = expected_products(matrix, left, right, matrix.nnz)
    assert_exact(products(x.crows(), *x.indices(), x.data), (spmm, sampled), dtype)
    wild = [np.resize(np.int32([9, -1, 2**31 - 1, 3]), n) for n in (6, x.capacity, x.capacity)]
    jax.block_until_ready(products(*wild, x.data))  # The interpreter raises if out of bounds.
    assert "RACE" not in "".join(capfd.readouterr())

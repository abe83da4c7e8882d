"""Real Pallas kernels, compiled and executed. `make check-gpu` runs these with the CUDA plugin."""

import importlib.metadata
import shutil

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jsparse
from gpu_checks import compiler, ptx
from gpu_checks.cards import CARDS, H100
from gpu_checks.harness import executing
from jsparse import pallas
from jsparse.kernels import grids
from tests.helpers import assert_close, on_mosaic
from tests.kernels import test_attention_kernels as attention
from tests.kernels import test_pallas_helpers as helpers

X = np.arange(256, dtype=np.float32)
KIND = jax.ShapeDtypeStruct(X.shape, X.dtype)


@pytest.fixture
def toolchain(x32):
    if not (shutil.which("ptxas") and importlib.metadata.entry_points(group="jax_plugins")):
        pytest.skip("compiling for a GPU needs ptxas and JAX's CUDA plugin")


def copy(x, result=KIND, where=lambda i: i >= 0, to=lambda i: i):
    def kernel(unused, x, out):
        i = pallas.block()[0] * pallas.THREADS + pallas.thread()
        pallas.store(out, to(i), pallas.load(x, i), where=where(i))

    return pallas.launch(kernel, [-x, x], result, grid=2, name="copy")


@pytest.mark.parametrize("card", CARDS.values(), ids=CARDS)
def test_kernels_see_the_card(card):
    with compiler.assuming(card):
        assert grids.shared_memory_bytes() == card.shared_bytes
        assert grids.least_compute_capability() == float("{}.{}".format(*card.capability))


def test_a_kernel_with_no_operands_is_executed(toolchain):
    def kernel(out):
        pallas.store(out, pallas.thread(), pallas.thread())

    with executing(H100) as launches:
        result = pallas.launch(
            kernel, [], jax.ShapeDtypeStruct((3,), "i4"), grid=1, interpret=False
        )
    assert (result.tolist(), len(launches)) == ([0, 1, 2], 1)


def test_launching_nothing_is_a_fault():
    with pytest.raises(ptx.Fault, match="nothing was launched"), executing(H100):
        helpers.mapped(jnp.square, X[:2], interpret=True)


def test_a_kernel_that_is_batched_later_keeps_the_closure_of_its_launch(toolchain):
    with executing(H100) as launches:
        result = jax.vmap(jax.jit(helpers.times_2_3_and_5))(X.reshape(2, -1))
    np.testing.assert_array_equal(result.ravel(), 30 * X)
    assert len(launches) == 3


def test_nested_vmaps_batch_any_operands(toolchain):
    rows, x = np.stack([helpers.WILD, helpers.WILD[::-1]]), X[:120].reshape(5, 3, 8)
    with executing(H100):
        result = jax.vmap(jax.vmap(helpers.take_rows, (0, None)), (None, 0))(rows, x)
    np.testing.assert_array_equal(result, [[helpers.taken(r, table) for r in rows] for table in x])


def test_float64_attention_is_executed(toolchain):
    with jax.enable_x64(True):
        args, expected = attention.problem(attention.BAND[:20, :30], 5, "f8")
        with on_mosaic(), executing(H100):
            results = jax.jit(attention.with_gradients)(*args)
        assert_close(results, expected, 1e-10)


def test_a_batched_mosaic_kernel_is_executed_and_counted(toolchain):
    with executing(H100) as launches:
        result = jax.vmap(copy)(np.stack([X, 2 * X, 3 * X]))
    np.testing.assert_array_equal(result, [X, 2 * X, 3 * X])
    (launch,) = launches
    assert (launch.name, launch.binary.grid) == ("copy", (6, 1, 1))
    assert launch.counts.sectors_loaded == {"in1": 3 * X.nbytes // 32}


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda: copy(X, where=lambda i: i != 200), "unwritten output: 1 .* element 200"),
        (lambda: copy(X, to=lambda i: i >> 1), "written twice"),
        (
            lambda: copy(X, copy(X, where=lambda i: i < 9), lambda i: i > 9),
            "unwritten .* element 9",
        ),
        (lambda: copy(X, copy(X, where=lambda i: i < 9), lambda i: i > 7), "an earlier launch"),
    ],
)
def test_each_element_has_one_writer_among_the_launches(function, message, toolchain):
    with pytest.raises(ptx.Fault, match=message), executing(H100):
        function()


def test_two_launches_may_share_a_result(toolchain):
    with executing(H100):
        result = copy(2 * X, copy(X, where=lambda i: i < 9), lambda i: i >= 9)
    np.testing.assert_array_equal(result, np.where(X < 9, X, 2 * X))


def test_a_triton_kernel_that_the_interpreter_forgives_is_caught(toolchain):
    if reason := compiler.why_not_executable("triton", H100):
        pytest.skip(reason)
    from jax.experimental import pallas as pl
    from jax.experimental.pallas import triton

    def take(index_ref, x_ref, out_ref):
        out_ref[...] = x_ref[index_ref[...]]

    call = pl.pallas_call(take, KIND, compiler_params=triton.CompilerParams())
    index = np.arange(256, dtype=np.int32)[::-1]
    with executing(H100):
        np.testing.assert_array_equal(call(index, X), X[::-1])
    with pytest.raises(ptx.Fault, match="out of bounds: .* element 256 of in1"), executing(H100):
        call(index + 1, X)


def test_ops_take_their_gpu_kernels_inside_the_harness_and_only_there(toolchain):
    x, multiply = jsparse.to_sparse_csr(np.diag(X)), jax.jit(jsparse.mv)
    with jsparse.tuning.pin("matmul", "mosaic"), executing(H100) as launches:
        np.testing.assert_array_equal(multiply(x, jnp.ones(256)), X)
    assert launches[0].name == "spmm"
    assert jsparse.tuning.explain(jsparse.mv, x, X)[0].kernel in ("native", "xla")

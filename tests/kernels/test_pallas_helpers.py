"""The thread-level helpers: their plain meaning against NumPy, their lowering, and their errors."""

import operator

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import ShapeDtypeStruct

from jsparse import pallas, tuning
from jsparse._core import _compat
from jsparse.kernels import grids
from jsparse.tuning import UnsupportedError
from tests.helpers import lower_for_cuda, mosaic_kernels
from tests.kernels.matrices import small_integers

WILD = np.int32([2, -1, 0, 3, 2**31 - 1, -(2**31), 1])


def take_rows(rows, x, **how):
    def kernel(rows, x, out):
        (part, _), i = pallas.block(), pallas.thread()
        vector = pallas.load(x, (pallas.load(rows, i), part), 4, other=9)
        pallas.store(out, (i, part), vector)

    result = ShapeDtypeStruct((len(rows), x.shape[1]), x.dtype)
    return pallas.launch(kernel, [rows, x], result, grid=(3, 1), name="jsparse_take", **how)


def taken(rows, x):
    return np.where(((rows >= 0) & (rows < len(x)))[:, None], x[rows % len(x)], 9)


@pytest.mark.parametrize(("width", "dtype"), [(8, "f4"), (7, jnp.bfloat16), (10, "i4"), (0, "f8")])
def test_accesses_out_of_range_read_the_constant_and_write_nothing(width, dtype):
    x = small_integers(3, width).astype(dtype)
    np.testing.assert_array_equal(take_rows(WILD, x), taken(WILD, x))


def test_a_vector_index_that_would_overflow_is_out_of_range():
    def kernel(x, out):
        pallas.store(out, pallas.thread(), pallas.load(x, 2**30 + pallas.thread(), 4, other=9))

    assert pallas.launch(kernel, [np.ones(4)], jnp.zeros(4), grid=1).tolist() == [9] * 4


def test_nested_vmaps_batch_any_operands():
    rows, x = np.stack([WILD, WILD[::-1]], 1), small_integers(3, 5, 8)
    inner = jax.vmap(take_rows, (1, None))
    expected = [[taken(some, table) for some in rows.T] for table in x.swapaxes(0, 1)]
    np.testing.assert_array_equal(jax.vmap(inner, (None, 1))(rows, x), expected)


def test_an_array_as_the_result_is_updated_under_vmap_and_left_unchanged():
    def kernel(place, out):
        pallas.store(out, pallas.load(place, 0), 7, where=pallas.thread() == 0)

    start = jnp.arange(3.0)
    marked = jax.vmap(lambda i: pallas.launch(kernel, [i], start, grid=1))(np.int32([[0], [2]]))
    assert (marked.tolist(), start.tolist()) == ([[7, 1, 2], [0, 1, 7]], [0, 1, 2])


def test_an_element_that_no_thread_writes_is_nan():
    out = pallas.launch(
        lambda out: pallas.store(out, 0, 1), [], ShapeDtypeStruct((2,), "f4"), grid=1
    )
    np.testing.assert_array_equal(out, [1, np.nan])


def test_each_thread_has_its_own_steps_and_stores_only_in_them():
    def kernel(steps, out, last):
        def step(i, total):
            pallas.when(i != 1, lambda _: pallas.store(out, (pallas.thread(), i), 1))
            return total + i

        total = pallas.loop(pallas.load(steps, pallas.thread()), step, pallas.full(2, 0, "i4"))
        pallas.store(last, (pallas.thread(), 0), total)

    steps, results = np.int32([3, -5, 1, 4]), [jnp.zeros((4, 4)), jnp.zeros((4, 2))]
    marks, totals = pallas.launch(kernel, [steps], results, grid=1)
    np.testing.assert_array_equal(marks, (np.arange(4) < steps[:, None]) & (np.arange(4) != 1))
    assert totals.tolist() == [[3, 3], [0, 0], [0, 0], [6, 6]]


def test_each_of_many_blocks_has_shared_memory_of_its_own():
    def kernel(x, out, shared):
        (block,), i = pallas.block(), pallas.thread()
        pallas.copy_to_shared(x, (block, i), shared, i, 1)
        pallas.barrier()
        pallas.store(
            out, (block, i), pallas.team_reduce(jnp.maximum, pallas.load(shared, 127 - i), 8)
        )

    x, shared = np.random.default_rng(0).random((2051, 128)), [ShapeDtypeStruct((128,), "f8")]
    out = pallas.launch(kernel, [x], ShapeDtypeStruct(x.shape, x.dtype), grid=len(x), shared=shared)
    np.testing.assert_array_equal(out, x[:, ::-1].reshape(-1, 16, 8).max(2).repeat(8, 1))


def test_each_warp_multiplies_its_own_matrices():
    def kernel(a, b, out):
        warp, i, j = pallas.thread() >> 5, pallas.thread() >> 2 & 7, pallas.thread() & 3
        left = [pallas.load(a, (warp, 4 * i + row, j), 8) for row in range(4)]
        right = pallas.transpose([pallas.load(b, (warp, 8 * j + row, i), 3) for row in range(8)])
        for row, sums in enumerate(pallas.mma([pallas.full(6, 1, "f4")] * 4, left, right)):
            pallas.store(out, (warp, 4 * i + row, j), sums)

    a, b = small_integers(4, 32, 32), small_integers(4, 32, 24, seed=1)
    operands = [x.astype(jnp.bfloat16) for x in (a, b)]
    out = pallas.launch(kernel, operands, ShapeDtypeStruct(b.shape, "f4"), grid=1)
    np.testing.assert_array_equal(out, 1 + a @ b)


def test_a_buffer_of_more_than_two_to_the_31_numbers_lowers():
    def on_gpu(rows, x):
        return take_rows(rows, x, interpret=False)

    assert mosaic_kernels(on_gpu, WILD, ShapeDtypeStruct((2**30, 12), "f4")) == {"take"}


def test_launches_beyond_the_card_are_refused(monkeypatch):
    def launch(grid=1, shared=1, **how):
        memory = [ShapeDtypeStruct((shared,), "f4")]
        return pallas.launch(lambda *_: None, [], jnp.zeros(1), grid=grid, shared=memory, **how)

    with pytest.raises(UnsupportedError, match="2147483647 blocks at most"):
        launch(grid=(2**16, 2**15))
    monkeypatch.setattr(grids, "assumed_gpu", lambda: "NVIDIA L4")
    with pytest.raises(UnsupportedError, match="101376 bytes of shared memory at most"):
        launch(shared=26_000)
    monkeypatch.setattr(_compat, "LEAST_MOSAIC_CAPABILITY", 9.0)
    with pytest.raises(UnsupportedError, match="compute capability 9.0, and this GPU has 8.9"):
        launch(interpret=False)


def test_a_grid_may_be_of_numpy_integers():
    def kernel(out):
        pallas.store(out, pallas.block()[0], 1, where=pallas.thread() == 0)

    assert pallas.launch(kernel, [], jnp.zeros(3), grid=np.prod([1, 2])).tolist() == [1, 1, 0]


def mapped(function, x, **how):
    def kernel(x, out):
        pallas.store(out, pallas.thread(), function(pallas.load(x, pallas.thread())))

    result = ShapeDtypeStruct(x.shape, x.dtype)
    return pallas.launch(kernel, [x], result, grid=1, name="jsparse_map", **how)


def times_2_3_and_5(x):
    """Its kernels all close over the same variable, and over one list."""
    last = [1]
    for factor in (2, 3, 5):
        x = mapped(lambda number: number * factor * last[0], x)  # noqa: B023
    last[0] = 0
    return x


def test_a_kernel_sees_its_closure_as_it_was_at_the_launch():
    x, step = np.float32([[1, 2], [3, 4]]), jax.jit(times_2_3_and_5)
    np.testing.assert_array_equal(step(x[0]), 30 * x[0])
    np.testing.assert_array_equal(jax.vmap(step)(x), 30 * x)


def test_a_kernel_may_close_over_a_known_scalar_but_no_other_array():
    x, two, ones = np.float32([1, 2]), jnp.float32(2), jnp.ones(1)
    assert mapped(lambda number: number * two, x).tolist() == [2, 4]
    assert mosaic_kernels(lambda x: mapped(lambda number: number * two, x), x) == {"map"}
    for interpret in (True, False):
        with pytest.raises(TypeError, match=r"closes over a traced value, .* as an operand"):
            jax.jit(lambda s: mapped(lambda n: n * s, x, interpret=interpret))(two)  # noqa: B023
    with pytest.raises(TypeError, match=r"closes over an array, .* shape \(1,\)"):
        mapped(lambda number: number * ones, x, interpret=True)


def test_the_platform_of_the_lowering_decides_whether_a_launch_is_interpreted():
    x = np.float32([1.5])
    assert "mosaic" not in lower_for_cuda(lambda x: mapped(jnp.exp, x, interpret=True), x)
    assert mapped(jnp.floor, x).tolist() == [1]
    with pytest.raises(NotImplementedError, match="floor"):
        tuning.explain(lambda x: mapped(jnp.floor, x), x, platform="cuda")


def test_a_python_number_in_a_state_takes_the_bodys_dtype():
    def function(number):
        total = pallas.loop(3, lambda _, total: total + number, 0)
        return pallas.when(number > 1, lambda _: 0.5, total) + pallas.when(
            number > 1, lambda _: number, 0
        )

    x = np.float32([0.25, 2])
    assert mapped(function, x).tolist() == [0.75, 2.5]
    assert mosaic_kernels(lambda x: mapped(function, x), x) == {"map"}


def test_a_launch_has_no_derivative_but_may_be_a_constant_in_one():
    x = np.float32([1, 2])
    with pytest.raises(TypeError, match="launch: the kernel 'jsparse_map' has no derivative"):
        jax.grad(lambda x: mapped(jnp.square, x).sum())(x)
    gradient = jax.grad(lambda x: x @ mapped(jnp.square, jax.lax.stop_gradient(x)))
    assert jax.jit(gradient)(x).tolist() == [1, 4]


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"grid": 2.0}, "grid must be an int or a tuple of ints, got 2.0"),
        ({"grid": (1, 8 / 4)}, r"grid must be an int .* got \(1, 2.0\)"),
        ({"results": (4,)}, r"results must be given as jax.ShapeDtypeStruct .* got \(4,\)"),
        ({"shared": [(4,)]}, "shared memory must be given as jax.ShapeDtypeStruct"),
    ],
)
def test_a_wrong_argument_of_launch_is_named(wrong, message):
    with pytest.raises(TypeError, match=message):
        pallas.launch(lambda *_: None, [], **{"results": np.zeros(4), "grid": 1} | wrong)


def with_state(helper, change):
    def kernel(x, out):
        helper(pallas.thread() > 0 if helper is pallas.when else 2, change, pallas.full(2, 0, "i4"))

    return kernel


def store_in_a_loop_of_jax(x, out):
    jax.lax.fori_loop(0, 2, lambda i, _: pallas.store(out, i, 1), None)


def vectors(count, length, dtype="f4"):
    return [pallas.full(length, 0, dtype)] * count


@pytest.mark.parametrize(
    ("kernel", "error", "message"),
    [
        (lambda x, out: pallas.store(x, (0, 0), 1), TypeError, "not operand ones"),
        (lambda x, out: pallas.load(out, 0), TypeError, "not result ones"),
        (
            lambda x, out: pallas.load(jnp.ones(2), 0),
            TypeError,
            "a buffer that the kernel was given",
        ),
        (lambda x, out: pallas.load(x, 0), IndexError, r"\(2, 2\) cannot take 1 indices"),
        (lambda x, out: pallas.load(x, (0, 0.5)), TypeError, "an index must be int32"),
        (lambda x, out: pallas.load(x, (0, pallas.full(2, 0))), TypeError, "got a vector of 2"),
        (lambda x, out: pallas.load(x, (0, 0), where=1), TypeError, "where must be bool"),
        (lambda x, out: pallas.load(x, (0, 0), 0), ValueError, "count must be a positive int"),
        (lambda x, out: pallas.team_reduce(jnp.add, 1, 3), ValueError, "a power of two"),
        (lambda x, out: pallas.mma(*[vectors(1, 2)] * 3), ValueError, "an even number"),
        (lambda x, out: pallas.mma(*[vectors(2, 2)] * 3), ValueError, "total must be 2 x 4"),
        (lambda x, out: pallas.load(x, (0, 0)), TypeError, "returned a value.* pallas.store"),
        (lambda x, out: x[0, 0], TypeError, "Read it with pallas.load"),
        (lambda x, out: operator.setitem(out, 0, 1), TypeError, "Write it with pallas.store"),
        (store_in_a_loop_of_jax, RuntimeError, "JAX's own control flow"),
        (
            with_state(pallas.when, lambda state: state.astype("f4")),
            TypeError,
            "when: .* turned a vector of 2 int32 into a vector of 2 float32",
        ),
        (with_state(pallas.when, lambda state: 1), TypeError, "when: .* 2 int32 into one int"),
        (with_state(pallas.loop, lambda *_: pallas.full(1, 0, "i4")), TypeError, "loop: .* of 1"),
        (with_state(pallas.loop, lambda *_: None), TypeError, "loop: .* return a state like"),
    ],
)
def test_misuse_is_named(kernel, error, message):
    for interpret in (True, False):
        with pytest.raises(error, match=message):
            pallas.launch(kernel, [np.ones((2, 2))], np.zeros(2), grid=1, interpret=interpret)


def test_a_helper_outside_a_kernel_says_so():
    with pytest.raises(RuntimeError, match="thread: it works only in a kernel"):
        pallas.thread()

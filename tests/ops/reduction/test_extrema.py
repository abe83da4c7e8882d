"""The largest and smallest values along axes, and where they are."""

import jax
import numpy as np
import pytest

import jsparse
from tests.helpers import (
    assert_canonical,
    build,
    compiled_text,
    entries_of,
    from_mask,
    needs_native,
    on_cpu_backends,
)
from tests.kernels.matrices import skewed
from tests.ops.forms import SHAPE, on_each_form

OPS = ("max", "min", "argmax", "argmin")
AXES = [None, 0, 1, -1, (0, 1), (2, 0), (1, 2), ()]
HUGE = 10**9


def to_numpy(out):
    if not isinstance(out, jsparse.SparseArray):
        return np.asarray(out)
    assert_canonical(out)
    dense, count = np.zeros(out.shape, out.dtype), out.nnz()
    sites = tuple(np.asarray(axis)[:count] for axis in out.pattern.coordinates())
    dense[sites] = np.asarray(out.data)[:count]
    return dense


def in_numpy(op, dense, takes_part, axis, keepdims):
    """Each result from the list of the values that take part in it."""
    axes = sorted(np.lib.array_utils.normalize_axis_tuple(range(3) if axis is None else axis, 3))
    shape = dense.sum(tuple(axes), keepdims=keepdims).shape
    lines = (
        np.moveaxis(x, axes, range(-len(axes), 0)).reshape(int(np.prod(shape)), -1)
        for x in (dense, takes_part)
    )
    results = []
    for line, flags in zip(*lines, strict=True):
        found = getattr(np, op)(line[flags]) if flags.any() else 0
        results.append(np.flatnonzero(flags)[found] if "arg" in op and flags.any() else found)
    return np.reshape(results, shape)


def tied(layout, sparse_dim, choices, dtype=float):
    """An array of few different values, with full and empty lines, and what it stores."""
    rng = np.random.default_rng(0)
    mask = rng.random(SHAPE[:sparse_dim]) < 0.7
    mask[1], mask[2] = False, True
    values = rng.choice(choices, (mask.sum(), *SHAPE[sparse_dim:])).astype(dtype)
    x = from_mask(mask, values, layout, mask.sum() + 2)
    return x, np.broadcast_to(mask.reshape(mask.shape + (1,) * (3 - sparse_dim)), SHAPE)


def assert_matches_numpy(x, stored, cases):
    @jax.jit
    def run(x):
        return [getattr(jsparse, op)(x, a, explicit=e, keepdims=k) for op, a, e, k in cases]

    for out, (op, axis, explicit, keepdims) in zip(run(x), cases, strict=True):
        expected = in_numpy(op, to_numpy(x), stored | (not explicit), axis, keepdims)
        assert out.dtype == (np.int32 if "arg" in op else x.dtype)
        np.testing.assert_array_equal(to_numpy(out), expected, f"{op} {axis} {explicit}")
        assert out.shape == expected.shape


@pytest.mark.extended(but={"layout": "coo", "sparse_dim": 2})
@on_each_form
def test_ties_and_nan_go_as_in_numpy(layout, sparse_dim):
    x, stored = tied(layout, sparse_dim, [-2, -1, -0.0, 0] * 6 + [1, np.nan])
    cases = [(OPS[i % 4], axis, i == 5, i % 3 == 1) for i, axis in enumerate(AXES)]
    assert_matches_numpy(x, stored, [*cases, ("argmax", 0, False, False)])


@pytest.mark.extended
@on_cpu_backends
@on_each_form
@pytest.mark.parametrize("op", OPS)
def test_every_choice_of_axes(backend, layout, sparse_dim, op):
    sign = 1 if "max" in op else -1
    x, stored = tied(layout, sparse_dim, sign * np.array([-np.inf, -1, -1, 0] * 9 + [1, np.nan]))
    assert_matches_numpy(x, stored, [(op, a, e, e) for a in AXES for e in (False, True)])


@pytest.mark.extended(but={"dtype": "bool", "backend": "auto"})
@pytest.mark.parametrize("backend", ["xla", "auto"], indirect=True)
@pytest.mark.parametrize("dtype", ["bool", "int8", "int32", "uint32", "int64", "uint64", "float16"])
def test_other_dtypes_are_kept_up_to_their_limits(backend, dtype):
    info = np.finfo if dtype == "float16" else np.iinfo
    limits = [0, 1] if dtype == "bool" else [info(dtype).min, info(dtype).max, 0, 1]
    x, stored = tied("csr", 3, np.array(limits, dtype), dtype)
    assert_matches_numpy(x, stored, [(op, 2 * (i % 2), False, False) for i, op in enumerate(OPS)])
    assert_matches_numpy(x, stored, [("min", 2, True, False), ("argmax", 0, True, False)])


def test_the_first_entry_of_a_tie_gets_the_gradient(layout):
    entries = {(0, 0): 2, (0, 2): 2, (1, 1): -1, (2, 1): 0, (2, 2): 0}

    def gradient(**how):
        total = jsparse.grad(lambda x: jsparse.max(x, 1, **how).values().sum())
        return jax.jit(total)(build(entries, (3, 3), layout)).data.tolist()

    assert gradient() == [1, 0, 0, 1, 0]
    assert gradient(explicit=True) == [1, 0, 1, 1, 0]


def test_results_have_the_pattern_and_layout_of_sum(layout):
    x = build({(0, 1): -1, (2, 0): -2, (2, 1): -3}, (4, 3), layout, capacity=9)
    assert entries_of(jsparse.max(x, 1)) == {0: 0, 2: 0}
    for op in OPS:
        out = jax.eval_shape(lambda x, op=op: getattr(jsparse, op)(x, 1, keepdims=True), x)
        assert (out.layout, out.shape, out.capacity) == (layout, (4, 1), 4)


@pytest.mark.extended(but={"layout": "csr"})
def test_an_array_with_nothing_stored_gives_zeros(layout):
    x = build({}, (2, 3), layout)
    assert [getattr(jsparse, op)(x, explicit=True).item() for op in OPS] == [0] * 4
    assert jsparse.argmin(x, 0).nnz() == 0
    assert jsparse.max(build({}, (0, 3), layout), 1).shape == (0,)


def test_a_huge_array(x32):
    x = build({(0, 0): -1, (0, HUGE - 1): -2, (HUGE - 1, 7): 3}, (HUGE, HUGE))
    outs = jax.jit(lambda x: (jsparse.min(x, 0), jsparse.argmax(x, 1), jsparse.max(x)))(x)
    assert entries_of(outs[0]) == {0: -1, 7: 0, HUGE - 1: -2}
    assert (entries_of(outs[1]), outs[2]) == ({0: 1, HUGE - 1: 7}, 3)
    with pytest.raises(ValueError, match=rf"argmax: .* reach {HUGE**2 - 1}, .*jax_enable_x64"):
        jsparse.argmax(x)


def test_flat_indices_widen_if_they_must():
    x = build({(0, 0): -1, (HUGE - 1, 7): 3}, (HUGE, HUGE))
    assert jsparse.argmax(x).item() == (HUGE - 1) * HUGE + 7
    wide = jsparse.cast(x, index_dtype="int64")
    assert [jax.eval_shape(lambda x: jsparse.argmax(x, 0), a).dtype for a in (x, wide)] == [
        "int32",
        "int64",
    ]
    with pytest.raises(ValueError, match="int64 cannot hold. Reduce one axis at a time.$"):
        jsparse.argmin(build({(0, 0, 0): 1}, (HUGE,) * 3))


def test_too_small_a_capacity_is_loud_under_jit(layout):
    x = build({(0, 1): 1, (1, 2): 2}, (2, 3), layout)

    def largest(x):
        return jsparse.max(x, 1, capacity=1)

    with pytest.raises(jsparse.CapacityError, match="capacity=2 or more"):
        jsparse.check(jax.jit(largest)(x))
    assert np.isnan(jax.jit(jsparse.grad(lambda x: largest(x).values().sum()))(x).data).all()
    with pytest.raises(Exception, match="argmax: the array overflowed"):
        jax.jit(lambda x: jsparse.argmax(x.with_capacity(1)))(x).block_until_ready()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: jsparse.max(x, 2), ValueError, "max: axis has 2"),
        (lambda x: jsparse.argmin(x[:, :0], 1), ValueError, r"argmin: axis 1 of x \(2, 0\) has"),
        (lambda x: jsparse.min(x * 1j), TypeError, r"min: x must be real.*abs\(x\)"),
        (lambda x: jsparse.max(x, 0, capacity=1), jsparse.CapacityError, "max: 2 .*capacity=2"),
    ],
)
def test_bad_arguments_say_what_to_pass(call, error, message):
    with pytest.raises(error, match=message):
        call(build({(0, 1): 1, (1, 2): 2}, (2, 3), "csr"))


@needs_native
def test_the_maximum_of_csr_rows_does_no_index_work_for_each_entry():
    text = compiled_text(lambda x: jsparse.max(x, 1), jsparse.from_scipy(skewed(40, 30).tocsr()))
    assert "jsparse_run_winners" in text
    assert "jsparse_merge_duplicates" not in text
    assert "jsparse_entry_rows" not in text


@pytest.mark.extended(but={"backend": "native"})
@on_cpu_backends
def test_a_large_matrix_matches_scipy(backend, x32):
    matrix = skewed(3000, 2000).tocsr().astype(np.float32)
    cases = [("max", 1), ("min", 0), ("argmin", 1), ("argmax", 0)]
    run = jax.jit(lambda x: [getattr(jsparse, op)(x, axis) for op, axis in cases])
    for out, (op, axis) in zip(run(jsparse.from_scipy(matrix)), cases, strict=True):
        expected = getattr(matrix, op)(axis)
        expected = expected if "arg" in op else expected.toarray()
        np.testing.assert_array_equal(to_numpy(out), np.ravel(expected))

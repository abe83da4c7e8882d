"""Results: their values, patterns, layouts and types."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

import jsparse
from jsparse._arrays.dispatch import layout_of
from jsparse._core.spec import OP_SPECS, SPARSE_LAYOUTS
from tests.generic.problem import (
    Problem,
    first_order,
    loss_of,
    stored_positions,
)
from tests.generic.sample import Masked, Sparse
from tests.generic.samples import SAMPLES
from tests.generic.selection import on_samples
from tests.helpers import assert_canonical, assert_close, densify, primitives_in


def assert_matches(out, expected):
    assert isinstance(out, jsparse.SparseArray) == isinstance(expected, Masked)
    if not isinstance(expected, Masked):
        return assert_close(out, expected)
    assert_canonical(out)
    np.testing.assert_array_equal(stored_positions(out), expected.stored)
    dense = np.zeros(out.shape)
    dense[np.asarray(expected.stored)] = np.asarray(out.data)[: out.nnz()].ravel()
    return assert_close(dense, expected.dense)


@functools.cache
def reference_of(sample):
    problem = Problem(sample)
    return jax.jit(problem.reference)(problem.inputs)


@on_samples("values", backends=True)
def test_results_and_gradients_match_dense(sample, backend):
    exact, padded = Problem(sample), Problem(sample, padding=3)
    reference = reference_of(sample)
    out = exact.result(exact.templates, exact.inputs, traced=False)
    assert_matches(out, reference)
    if isinstance(out, jsparse.SparseArray):
        assert out.capacity == out.nnz()

    @jax.jit
    def jitted(templates, inputs):
        functions = functools.partial(padded.actual, templates), padded.expected
        gradients = [jax.grad(loss_of(function))(inputs) for function in functions]
        return padded.result(templates, inputs), gradients

    traced, gradients = jitted(padded.templates, padded.inputs)
    assert_matches(traced, reference)
    assert_close(*gradients)
    assert layout_of(traced) == layout_of(out)
    promised = jax.eval_shape(padded.result, padded.templates, padded.inputs)
    assert jax.tree.structure(promised) == jax.tree.structure(traced)
    for leaf, actual in zip(jax.tree.leaves(promised), jax.tree.leaves(traced), strict=True):
        assert (leaf.shape, leaf.dtype) == (actual.shape, actual.dtype)


@on_samples("matrix", backends=True)
def test_nothing_stored(sample, backend):
    problems = [Problem(sample, empty=True, padding=padding) for padding in (0, 3)]

    @jax.jit
    def both(templates):
        return [
            (
                first_order(lambda x, p=p, t=t: p.actual(t, x), p.inputs),
                first_order(p.expected, p.inputs),
            )
            for p, t in zip(problems, templates, strict=True)
        ]

    for actual, expected in both([problem.templates for problem in problems]):
        assert_close(actual, expected)


@on_samples("matrix")
def test_single_and_half_precision_keep_their_dtype(sample):
    problems = [Problem(sample, padding=2, dtype=dtype) for dtype in (np.float32, jnp.bfloat16)]

    @jax.jit
    def results(templates, inputs):
        return [p.actual(*given) for p, *given in zip(problems, templates, inputs, strict=True)]

    with jax.enable_x64(False):
        outs = results([p.templates for p in problems], [p.inputs for p in problems])
    expected = jax.jit(lambda: [problem.expected(problem.inputs) for problem in problems])()
    for out, wanted, dtype in zip(outs, expected, (np.float32, jnp.bfloat16), strict=True):
        assert out.dtype == (bool if sample.op == "isnan" else dtype)
        scale = max(1, np.abs(np.asarray(wanted, float)).max())
        assert_close(
            np.asarray(out, float) / scale, wanted / scale, 4 * float(jnp.finfo(dtype).eps)
        )


@on_samples("matrix")
def test_frozen_and_known_patterns_give_exact_sizes_under_jit(sample):
    problem = Problem(sample)
    frozen = [None if t is None else t.freeze() for t in problem.templates]
    seen = []

    def result(inputs):
        out = problem.result(frozen, inputs, traced=False)
        if isinstance(out, jsparse.SparseArray) and sample.keeps_known_pattern:
            seen.append((out.nnz() == out.capacity, out.is_frozen))
        return densify(out)

    actual, expected = jax.jit(lambda x: [first_order(f, x) for f in (result, problem.expected)])(
        problem.inputs
    )
    assert_close(actual, expected)
    has_sparse_input = any(template is not None for template in frozen)
    assert set(seen) <= {(True, has_sparse_input)}


@on_samples("traces", [sample for sample in SAMPLES if not sample.op.startswith("Graph.")])
def test_the_result_has_a_layout_of_the_spec(sample):
    problem, spec = Problem(sample), OP_SPECS[sample.op]
    out = getattr(
        jax.eval_shape(problem.result, problem.templates, problem.inputs), "layout", "dense"
    )
    given = {arg.layout for arg in sample.args if isinstance(arg, Sparse)}
    listed = {layout for signature in spec.layouts for layout in signature.out}
    kept = given if listed & set(spec.arguments.parameters) or sample.op == "values" else set()
    assert out in listed | kept


@on_samples("traces", [sample for sample in SAMPLES if not OP_SPECS[sample.op].composite])
def test_the_op_shows_by_name_in_a_jaxpr(sample):
    problem = Problem(sample)
    assert sample.op in primitives_in(problem.result, problem.templates, problem.inputs)


def test_every_op_has_samples_of_every_layout():
    for name, spec in OP_SPECS.items():
        if spec.composite:
            continue
        samples = [sample for sample in SAMPLES if sample.op == name]
        covered = {arg.layout for s in samples for arg in s.args if isinstance(arg, Sparse)}
        accepted = {x for s in spec.layouts for layouts in s.inputs.values() for x in layouts}
        assert samples, name
        assert covered == accepted & set(SPARSE_LAYOUTS), name

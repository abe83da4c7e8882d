"""The specs are live: code that disagrees with them is an error."""

import operator

import jax
import numpy as np
import pytest

import jsparse
from jsparse._arrays import dispatch
from jsparse._core.autodiff import RULES, define_rule
from jsparse._core.kernel_choice import Kernel
from jsparse._core.primitive import PRIMITIVES, SparsePrimitive
from jsparse._core.spec import OP_SPECS, PRIMITIVE_SPECS, SpecError, parse_op, parse_primitive
from jsparse.primitives import elementwise
from jsparse.primitives import matmul as products
from jsparse.primitives.indexing_rows import Rows
from tests.helpers import build, primitives_in

ENTRY = {
    "operands": ["status", "x"],
    "infer_meta": "unary",
    "not_differentiable": ["status"],
    "gradients": {"x": []},
}
OP_ENTRY = {
    "summary": "A test.",
    "arguments": ["x"],
    "layouts": [{"x": "coo", "out": "x"}],
    "paddle": None,
}
XLA = [Kernel.xla(lambda status, x: x * x)]


@pytest.fixture
def new_spec():
    def add(**fields):
        PRIMITIVE_SPECS["trial"] = parse_primitive("trial", "tests", ENTRY | fields)

    yield add
    for registry in (OP_SPECS, PRIMITIVE_SPECS, PRIMITIVES, RULES, dispatch.PUBLIC_OPS):
        registry.pop("trial", None)


def test_code_without_a_spec_is_an_error():
    with pytest.raises(SpecError, match="trial is implemented but has no entry"):
        SparsePrimitive("trial", XLA)


def test_a_spec_without_code_is_an_error(new_spec):
    new_spec()
    with pytest.raises(SpecError, match="trial .* has no primitive"):
        dispatch.require_all_implemented()
    SparsePrimitive("trial", XLA)
    with pytest.raises(SpecError, match="trial .* has no rule"):
        dispatch.require_all_implemented()
    OP_SPECS["trial"] = parse_op("trial", "tests", OP_ENTRY)
    with pytest.raises(SpecError, match="trial .* has no public function"):
        dispatch.require_all_implemented()


def test_kernels_gradients_and_arguments_must_match(new_spec):
    new_spec()
    OP_SPECS["trial"] = parse_op("trial", "tests", OP_ENTRY)
    with pytest.raises(SpecError, match="the spec lists"):
        SparsePrimitive("trial", [*XLA, Kernel.native(lambda status, x: x)])
    with pytest.raises(SpecError, match="the spec has gradients"):
        define_rule(SparsePrimitive("trial", XLA))

    def trial(x, extra): ...

    trial.__qualname__ = "trial"
    with pytest.raises(SpecError, match="the spec's arguments"):
        dispatch.public_op(trial)


def test_a_rule_reads_only_what_the_spec_saves(new_spec):
    new_spec(gradients={"x": ["out"]})
    trial = SparsePrimitive("trial", XLA)
    define_rule(trial, x=lambda g, saved: 2 * g * saved.x)
    with pytest.raises(AttributeError, match="the spec of trial does not save 'x'"):
        jax.grad(lambda x: trial(None, x).sum())(np.ones(2))


@pytest.mark.parametrize("fields", [{"backends": ["cuda"]}, {"gradients": {"x": ["y"]}}, {"y": 1}])
def test_a_malformed_spec_is_an_error(new_spec, fields):
    with pytest.raises(SpecError, match="^trial: "):
        new_spec(**fields)


@pytest.mark.parametrize("gradients", [{}, {"x": [], "y": []}, {"x": [], "status": []}])
def test_each_operand_has_a_gradient_or_is_declared_to_have_none(new_spec, gradients):
    with pytest.raises(SpecError, match="must be under either gradients or not_differentiable"):
        new_spec(gradients=gradients)


def test_an_op_must_name_its_entry_in_paddles_list_or_say_that_it_has_none():
    with pytest.raises(SpecError, match="paddle"):
        parse_op("trial", "tests", {key: OP_ENTRY[key] for key in OP_ENTRY.keys() - {"paddle"}})


def test_no_primitive_is_a_renamed_copy_of_another():
    functions = [primitive.family.kernels["xla"].function for primitive in PRIMITIVES.values()]
    assert len(set(functions)) == len(functions)


VOXELS = np.ones((1, 2, 2, 3))
PATHS_WITHOUT_WORK = [
    ("to_sparse_csr", lambda x: jsparse.to_sparse_csr(x.sum(0))),
    ("to_sparse_coo", lambda x: jsparse.to_sparse_coo(x.sum(0).to_sparse_csr())),
    ("to_sparse_coo", lambda x: jsparse.to_sparse_coo(x)),
    ("sum", lambda x: x.sum(axis=1)),
    ("sum", lambda x: x.sum(axis=())),
    ("transpose", lambda x: x.transpose(range(4))),
    ("reshape", lambda x: x.reshape(x.shape)),
    ("slice", lambda x: jsparse.slice(x, [3], [0], [2])),
    ("softmax", jsparse.nn.functional.softmax),
    ("add", lambda x: x + VOXELS),
    ("matmul", lambda x: x.sum((0, 3)) @ np.ones(2)),
    ("matmul", lambda x: np.ones(2) @ x.sum((0, 3))),
]


@pytest.mark.parametrize(("op", "path"), PATHS_WITHOUT_WORK)
def test_an_op_shows_by_name_on_its_side_paths_too(op, path):
    assert op in primitives_in(path, jsparse.to_sparse_coo(VOXELS, 3))


@pytest.mark.parametrize(("op", "keeps_result"), [(jsparse.tanh, True), (jsparse.sin, False)])
def test_residuals_are_what_the_spec_lists(op, keeps_result):
    x = build({0: 0.5, 2: 1}, (3,)).freeze()
    out, pullback = jax.vjp(op, x)
    kept = [leaf.tolist() for leaf in jax.tree.leaves(pullback)]
    assert kept == [(out if keeps_result else x).data.tolist()]


def test_infer_meta_names_the_op_and_the_numbers():
    rows = Rows(np.zeros(3, np.int32), np.zeros(4, np.int32), None, 5)
    with pytest.raises(ValueError, match=r"matmul: a 2 x 5 matrix cannot multiply shape \(6, 1\)"):
        products.matmul(rows, np.ones(4), np.ones((6, 1)), transposed=False)
    with pytest.raises(ValueError, match=r"mv: values must have 4 entries, got shape \(3,\)"):
        products.matmul.as_op["mv"](rows, np.ones(3), np.ones(5), transposed=False)
    with pytest.raises(TypeError, match="masked_matmul: .* left is float32, right is float64"):
        products.masked_matmul(rows, np.ones((2, 1), "f4"), np.ones((5, 1)))
    with pytest.raises(TypeError, match="sin: status must be int32, got float64"):
        elementwise.sin(np.ones(2), np.ones(3))


def test_every_public_op_is_exported_where_its_spec_says():
    modules = {
        module.__name__: module for module in (jsparse, jsparse.nn.functional, jsparse.linalg)
    }
    for name, function in dispatch.PUBLIC_OPS.items():
        if OP_SPECS[name].module == "jsparse.distributed":
            assert operator.attrgetter(name)(jsparse) is function
            continue
        if OP_SPECS[name].module == "jsparse.graph":
            assert operator.attrgetter(name)(jsparse.graph) is function
            continue
        module = modules[OP_SPECS[name].module]
        assert name in module.__all__
        assert getattr(module, name) is function
        assert function.__doc__

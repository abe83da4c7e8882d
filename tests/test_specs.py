"""The specs are live: code that disagrees with them is an error."""

import jax
import numpy as np
import pytest

import jsparse
from jsparse._ops import dispatch
from jsparse._spec import SPECS, SpecError, parse_spec
from jsparse.primitives import elementwise, products
from jsparse.primitives.base import PRIMITIVES, SparsePrimitive
from jsparse.primitives.rows import Rows
from jsparse.rules.base import RULES, define_rule
from tests.helpers import ROOT, build

ENTRY = {"summary": "A test.", "operands": ["tally", "x"], "infer_meta": "like_values"}


@pytest.fixture
def new_spec():
    def add(**fields):
        SPECS["trial"] = parse_spec("trial", "tests", ENTRY | fields)

    yield add
    for registry in (SPECS, PRIMITIVES, RULES, dispatch.PUBLIC_OPS):
        registry.pop("trial", None)


def test_code_without_a_spec_is_an_error():
    with pytest.raises(SpecError, match="trial is implemented but has no entry"):
        SparsePrimitive("trial", lambda tally, x: x)


def test_a_spec_without_code_is_an_error(new_spec):
    new_spec(gradients={"x": []})
    with pytest.raises(SpecError, match="trial .* has no primitive"):
        dispatch.require_all_implemented()
    SparsePrimitive("trial", lambda tally, x: x)
    with pytest.raises(SpecError, match="trial .* has no rule"):
        dispatch.require_all_implemented()


def test_kernels_gradients_and_arguments_must_match(new_spec):
    new_spec(arguments=["x"], layouts=[{"x": "coo", "out": "x"}], gradients={"x": []})
    with pytest.raises(SpecError, match="the spec lists"):
        SparsePrimitive("trial", lambda tally, x: x, native=lambda tally, x: x)
    with pytest.raises(SpecError, match="the spec has gradients"):
        define_rule(SparsePrimitive("trial", lambda tally, x: x))

    def trial(x, extra): ...

    with pytest.raises(SpecError, match="the spec's arguments"):
        dispatch.public_op(trial)


def test_a_rule_reads_only_what_the_spec_saves(new_spec):
    new_spec(gradients={"x": ["out"]})
    trial = SparsePrimitive("trial", lambda tally, x: x * x)
    define_rule(trial, x=lambda g, saved: 2 * g * saved.x)
    with pytest.raises(AttributeError, match="the spec of trial does not save 'x'"):
        jax.grad(lambda x: trial(None, x).sum())(np.ones(2))


@pytest.mark.parametrize(
    "fields",
    [{"kernels": ["cuda"]}, {"gradients": {"y": []}}, {"gradients": {"x": ["y"]}}, {"y": 1}],
)
def test_a_malformed_spec_is_an_error(new_spec, fields):
    with pytest.raises(SpecError, match="^trial: "):
        new_spec(**fields)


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
        products.mv(rows, np.ones(3), np.ones(5), transposed=False)
    with pytest.raises(TypeError, match="masked_matmul: .* left is float32, right is float64"):
        products.masked_matmul(rows, np.ones((2, 1), "f4"), np.ones((5, 1)))
    with pytest.raises(TypeError, match="sin: tally must be int32, got float64"):
        elementwise.sin(np.ones(2), np.ones(3))


def test_every_public_op_is_exported_where_its_spec_says():
    modules = {"jsparse": jsparse, "jsparse.nn.functional": jsparse.nn.functional}
    for name, function in dispatch.PUBLIC_OPS.items():
        module = modules[SPECS[name].module]
        assert name in module.__all__
        assert getattr(module, name) is function
        assert function.__doc__


def test_imports_run_one_way_and_use_public_jax():
    forbidden = {
        "kernels": ["primitives", "rules", "_patterns", "_arrays", "_ops"],
        "primitives": ["rules", "_patterns", "_arrays", "_ops"],
        "rules": ["_patterns", "_arrays", "_ops"],
        "_patterns": ["_arrays", "_ops"],
    }
    for path in (ROOT / "jsparse").rglob("*.py"):
        source, layer = path.read_text(), path.relative_to(ROOT / "jsparse").parts[0]
        assert "jax._src" not in source, path
        for other in forbidden.get(layer, []):
            assert f"from jsparse.{other}" not in source, path

"""Backward graphs, and the table of ops, against checked-in text. `make snapshots` renews it."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jsparse
from jsparse.nn import functional
from tests.helpers import ROOT, compiled_text, equations, from_mask
from tests.integration.op_table import op_table


@pytest.fixture
def assert_matches(request):
    def compare(path, text):
        if request.config.getoption("--update-snapshots"):
            (ROOT / path).write_text(text, encoding="utf-8")
        assert (ROOT / path).read_text(encoding="utf-8") == text, (
            "if intended, run `make snapshots`"
        )

    return compare


def listing(function, *args):
    """The jsparse primitives of the forward and of the backward pass, with their types."""

    def lines(jaxpr):
        for equation in equations(jaxpr):
            if (name := equation.primitive.name).startswith("jsparse_"):
                inputs, outputs = (
                    ", ".join(v.aval.str_short(True) for v in variables if v.aval.dtype.kind == "f")
                    for variables in (equation.invars, equation.outvars)
                )
                attributes = str(equation.params.get("call", "()"))[1:-1]
                yield f"  {name}({inputs}{'; ' * bool(attributes)}{attributes}) -> {outputs}\n"

    out, pullback = jax.vjp(function, *args)
    forward, backward = jax.make_jaxpr(function)(*args), jax.make_jaxpr(pullback)(out)
    return "".join(["forward\n", *lines(forward), "backward\n", *lines(backward)])


def chain(x):
    return jsparse.sqrt(jsparse.expm1(functional.relu(jsparse.sin(jsparse.tanh(-x) * 3))))


def long_vector():
    return from_mask(np.arange(2000) % 2 == 0, np.linspace(-1, 1, 1000, dtype="f4"), capacity=1024)


def test_the_milstm_cell(assert_matches, example):
    milstm, state = example("milstm"), (jnp.ones((8, 3)), jnp.ones((8, 3)))
    params = milstm.init(jax.random.key(0), 5, 8, 0.25)
    text = listing(milstm.cell, params, state, jnp.ones((5, 3)))
    assert_matches("tests/integration/snapshots/milstm_cell.txt", text)


def test_a_chain_of_unary_ops(assert_matches, x32):
    assert_matches(
        "tests/integration/snapshots/unary_chain.txt", listing(chain, long_vector().freeze())
    )


def test_the_chain_saves_what_the_specs_list(x32):
    x = long_vector().freeze()
    tanh = jsparse.tanh(-x)
    relu = functional.relu(jsparse.sin(tanh * 3))
    listed = [tanh, tanh * 3, relu, jsparse.expm1(relu), chain(x)]
    saved = [leaf for leaf in jax.tree.leaves(jax.vjp(chain, x)[1]) if np.size(leaf) == x.capacity]
    assert sorted(leaf.tolist() for leaf in saved) == sorted(y.data.tolist() for y in listed)


def test_xla_fuses_the_chain_and_its_backward_pass_into_one_pass_each(x32):
    def passes(function, *args):
        entry = compiled_text(function, *args).split("ENTRY")[1]
        return re.findall(r"= \w+\[1024\]\S* (?!parameter)([\w-]+)\(", entry)

    x = long_vector()
    assert passes(lambda x: chain(x).data, x) == ["fusion"]
    out, pullback = jax.vjp(lambda values: chain(x.with_values(values)).data, x.data)
    assert passes(lambda pullback, g: pullback(g), pullback, out) == ["fusion"]


def test_the_table_of_ops_is_current(assert_matches):
    assert_matches("docs/ops.md", op_table())

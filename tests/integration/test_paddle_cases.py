"""Results and gradients recorded from Paddle 3.3.1, or from dense float64 where it has none."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jsparse
from tests.helpers import ROOT, assert_canonical, assert_close

CASES = json.loads((ROOT / "tests/data/paddle_cases.json").read_text())


def argument(given):
    if given["kind"] == "coo":
        return jsparse.sparse_coo_tensor(given["indices"], given["values"], given["shape"])
    if given["kind"] == "csr":
        return jsparse.sparse_csr_tensor(*(given[k] for k in ("crows", "cols", "values", "shape")))
    return jnp.asarray(given["data"], float) if given["kind"] == "dense" else given["value"]


def batch_norm(*args, **options):
    out, *running = jsparse.nn.functional.batch_norm(*args, **options)
    return out, running


def function_of(op):
    if op == "nn.BatchNorm":
        return batch_norm
    kind, _, name = op.rpartition(":")
    if kind == "method":
        return lambda x, *args: (
            getattr(x, name)(*args) if hasattr(x, name) else getattr(jsparse, name)(x, *args)
        )
    module = jsparse.nn.functional if name.startswith("nn.") else jsparse
    return getattr(module, name.split(".")[-1])


@pytest.mark.extended(but={"jitted": True})
@pytest.mark.parametrize("jitted", [False, True], ids=["eager", "jit"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_recorded_case(case, jitted):
    args = [argument(given) for given in case["args"]]
    arrays = {i: args[i] for i, given in enumerate(case["args"]) if given["kind"] != "plain"}
    expected = np.asarray(case["out"], float)
    is_sparse_product = case["op"] == "matmul" and case["out_kind"] != "dense"
    options = {"capacity": expected.size} if is_sparse_product and jitted else {}
    if case["op"] == "sum" and not case["kwargs"]:  # Ours is a dense scalar.
        case, expected = case | {"out_kind": "dense"}, expected.reshape(())

    def loss(arrays):
        given = [arrays.get(i, plain) for i, plain in enumerate(args)]
        out = function_of(case["op"])(*given, **case["kwargs"], **options)
        out, aux = out if isinstance(out, tuple) else (out, [])
        dense = out.to_dense() if isinstance(out, jsparse.SparseArray) else out
        return jnp.sum(dense * np.asarray(case["weight"] or 0.0)), (out, dense, aux)

    gradient = jsparse.grad(loss, has_aux=True)
    gradients, (out, dense, aux) = (jax.jit(gradient) if jitted else gradient)(arrays)

    assert_close(dense, expected, case["tol"])
    assert_close(aux, [np.array(x) for x in (case.get("aux") or {}).values()], case["tol"])
    kinds = {"coo": jsparse.CooArray, "csr": jsparse.CsrArray, "dense": jax.Array}
    assert isinstance(out, kinds[case["out_kind"]])
    if case["out_kind"] != "dense":
        assert_canonical(out)
        if case["op"] in ("multiply", "divide"):  # Paddle stores more, as zeros or NaN.
            assert out.data[: out.nnz()].size == np.count_nonzero(expected)
        else:
            assert case["out_nnz"] in (None, out.nnz())
    for i, wanted in enumerate(case["grads"]):
        if wanted is not None:
            assert_close(jsparse.to_dense(gradients[i]), np.asarray(wanted), case["tol"])

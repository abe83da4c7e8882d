"""With the index work done ahead, what is lowered for CUDA has no sort, search, loop or branch."""

import re

import jax
import numpy as np
import pytest

import jsparse
from gpu_checks import lean, steps
from jsparse.kernels.triton import block_attention
from jsparse.nn import functional as F
from tests.helpers import for_an_h100, from_mask, lower_for_cuda, needs_triton

RNG = np.random.default_rng(0)
STORED = RNG.random((300, 300)) < 0.03


def waste_in(function, *args):
    text = lower_for_cuda(function, *args)
    found = set(re.findall(r"stablehlo\.(sort|while)|(searchsorted|callback)", text))
    # The choice of a platform leaves a `case` on a constant, and one with a single branch.
    branches = re.search(r'^( +)\S+ = "stablehlo.case"\(%(?!c).*\n(\1 .*\n)+\1\}, \{', text, re.M)
    return {"".join(groups) for groups in found} | ({"branch"} if branches else set())


def gradient_of(function):
    return jax.grad(lambda dense, *others: (function(dense, *others) ** 2).sum())


def graph_attention(x, a):
    scores = F.edge_scores(x[..., 0], x[..., 1], a)
    return F.aggregate(F.softmax(scores, axis=1), x)


def sums(x, a):
    scaled = a * x[:, 0, 0] * x[:, :1, 1]
    pooled = F.global_pool(scaled.with_values(scaled.values()[:, None]))
    return jsparse.sum(scaled, 0).to_dense() + jsparse.sum(scaled, 1).to_dense() + pooled[:, 0]


@pytest.mark.parametrize("function", [lambda x, a: a @ x[:, 0], graph_attention, sums])
@pytest.mark.extended(but={"function": sums})
def test_a_frozen_graph(x32, function):
    a, x = from_mask(STORED, np.ones(STORED.sum(), "f4")), np.ones((300, 2, 4), "f4")
    assert "sort" in waste_in(gradient_of(function), x, a)
    assert waste_in(gradient_of(function), x, a.freeze()) == set()


@pytest.mark.parametrize("backend", ["auto", "xla"])
def test_a_table_that_is_passed_in(x32, backend):
    stored = RNG.random((1, 6, 6, 6)) < 0.3
    x = from_mask(stored, np.ones((stored.sum(), 4), "f4"))

    def down_and_up(weight, x, table):
        coarse = F.conv3d(x, weight, stride=2, table=table)
        fine = F.inverse_conv3d(coarse, weight, x, stride=2, table=table)
        return F.max_pool3d(fine, 2, table=table).values()

    with for_an_h100():
        table = F.neighbour_table(x, 2, 2)
    weight = np.ones((2, 2, 2, 4, 4), "f4")
    with jsparse.backend(backend):
        assert waste_in(gradient_of(down_and_up), weight, x, table) == set()


def attend(x, mask):
    return F.attention(x, x, x, mask)


def test_a_frozen_mask(x32):
    mask, x = jsparse.masks.causal(96), np.ones((1, 1, 96, 8), "f4")
    assert {"sort", "branch"} <= waste_in(attend, x, mask)
    assert waste_in(gradient_of(attend), x, mask.freeze()) == set()


@needs_triton
@pytest.mark.parametrize(("kilobytes", "by_blocks"), [(99, False), (163, True)])
def test_wide_heads_go_by_rows_on_a_small_card(monkeypatch, x32, kilobytes, by_blocks):
    monkeypatch.setattr(block_attention, "shared_memory_bytes", lambda: 1024 * kilobytes)
    x = np.ones((1, 1, 96, 130 + by_blocks), "f4")  # Two shapes, since lowerings are cached.
    text = lower_for_cuda(gradient_of(attend), x, jsparse.masks.causal(96).freeze())
    assert ("jsparse_block_key_value_grad" in text) == by_blocks
    assert ("jsparse_attention_grad" in text) != by_blocks


@pytest.mark.parametrize("density", [0, 0.3])
def test_a_plan_lists_its_terms(density):
    x, y = (RNG.normal(size=shape) * (RNG.random(shape) < density) for shape in [(9, 7), (7, 8)])
    a, b = (jsparse.to_sparse_csr(m, capacity=np.count_nonzero(m) + 2) for m in (x, y))
    with for_an_h100():
        plan = jsparse.matmul_plan(a, b, capacity=72)

    @jax.value_and_grad
    def loss(values, a, b, plan):
        product = jsparse.matmul(a.with_values(values[0]), b.with_values(values[1]), plan=plan)
        return jsparse.sum(product**2) / 2

    args = (a.values(), b.values()), a, b, plan
    assert waste_in(loss, *args) == set()
    with jsparse.backend("xla"):
        value, gradients = jax.jit(loss)(*args)
    np.testing.assert_allclose(value, ((x @ y) ** 2).sum() / 2)
    for actual, dense, operand in zip(gradients, (x @ y @ y.T, x.T @ x @ y), (x, y), strict=True):
        np.testing.assert_allclose(actual, [*dense[operand != 0], 0, 0])


def test_xlas_chunks_are_larger_on_a_gpu(x32):
    a, x = from_mask(STORED, np.ones(STORED.sum(), "f4"), "csr"), np.ones((300, 1024), "f4")
    with jsparse.backend("xla"):
        assert "stablehlo.while" in jax.jit(jsparse.matmul).lower(a, x).as_text()
        assert "while" not in waste_in(jsparse.matmul, a, x)


@pytest.mark.extended
@pytest.mark.parametrize("name", steps.LEAN_STEPS)
def test_whole_steps(x32, name):
    assert waste_in(*steps.LEAN_STEPS[name]()) == set()


HLO = """
%fused (a: s32[4]) -> s32[4] {
  %a = s32[4]{0} parameter(0)
  ROOT %b = s32[4]{0} add(%a, %a), metadata={op_name="jit(searchsorted)/add"}
}

%body (a: (s32[4])) -> (s32[4]) {
  %a = (s32[4]{0}) parameter(0)
  %b = s32[4]{0} get-tuple-element(%a), index=0
  %c = s32[4]{0} sort(%b), dimensions={0}, to_apply=%fused
  ROOT %d = (s32[4]{0}) tuple(%c)
}

ENTRY %main (a: s32[4]) -> (s32[4]) {
  %a = s32[4]{0} parameter(0)
  %b = s32[4]{0} fusion(%a), kind=kLoop, calls=%fused
  %c = (s32[4]{0}) custom-call(%b), custom_call_target="xla_ffi_python_gpu_callback"
  %d = (s32[4]{0}) conditional(%a, %c), branch_computations={%body}
  ROOT %e = (s32[4]{0}) while(%d), body=%body
}
"""


def test_what_a_compiled_program_launches_is_counted():
    assert lean.count(HLO) == (4, 2, 1, 1, 1, 1)
    assert lean.faults("GCN step, frozen", lean.Counts(35, 0, 0, 0, 0, 0)) == []
    assert lean.faults("GCN step, frozen", lean.Counts(36, 1, 0, 0, 0, 0)) == [
        "1 sorts",
        "more than 35 operations",
    ]

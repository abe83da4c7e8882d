"""A call keeps JAX's matmul precision as it was when the op was called."""

import re

import jax
import numpy as np
import pytest

import jsparse
from jsparse.nn import functional as F
from jsparse.tuning import _search
from tests.helpers import from_mask, lower_for_cuda, needs_triton, on_mosaic

WEIGHT = np.ones((3, 3, 16, 16), np.float32)


def convolved(precision):
    """A loss whose op alone is under `precision`."""
    x = from_mask(np.ones((1, 4, 4), bool), np.ones((16, 16), np.float32))

    def loss(weight, values):
        with jax.default_matmul_precision(precision):
            out = F.subm_conv2d(x.with_values(values), weight)
        return (out.values() ** 2).sum()

    return jax.grad(loss, (0, 1)), WEIGHT, x.values()


@pytest.mark.parametrize(
    ("outside", "inside", "expected"),
    [
        (None, None, "DEFAULT"),
        (None, "highest", "HIGHEST"),
        (None, "float32", "HIGHEST"),
        (None, "TF32_TF32_F32_X3", "HIGHEST"),
        ("highest", "tensorfloat32", "DEFAULT"),
    ],
)
def test_xlas_convolution_obeys_it_in_both_passes(outside, inside, expected):
    with jsparse.backend("xla"), jax.default_matmul_precision(outside):
        text = lower_for_cuda(*convolved(inside))
    products = re.findall(r"dot_general.*", text)
    assert len(products) >= 2
    assert {(re.findall(r"precision = \[(\w+)", line) or ["DEFAULT"])[0] for line in products} == {
        expected
    }


def test_a_cpu_keeps_the_highest_precision():
    function, *args = convolved(None)
    with jsparse.backend("xla"):
        products = re.findall(r"dot_general.*", jax.jit(function).lower(*args).as_text())
    assert products
    assert all("HIGHEST" in line for line in products)


@needs_triton
@pytest.mark.parametrize("precision", [None, "highest"])
def test_tritons_products_obey_it(monkeypatch, precision):
    seen, dot = [], jax.numpy.dot
    monkeypatch.setattr(
        jax.numpy, "dot", lambda *xs, **how: seen.append(how["precision"]) or dot(*xs, **how)
    )
    mask, query = jsparse.masks.causal(96), np.ones((1, 1, 96, 19), np.float32)

    def attended(query):
        with jax.default_matmul_precision(precision):
            return F.attention(query, query, query, mask).sum()

    lower_for_cuda(jax.grad(attended), query)
    assert set(seen) == {precision or "default"}


@pytest.mark.extended(but={"precision": "highest"})
@pytest.mark.parametrize("precision", [None, "highest"])
def test_mosaics_products_obey_it(precision):
    with on_mosaic():
        text = lower_for_cuda(*convolved(precision))
    launches = [line for line in text.splitlines() if "@mosaic_gpu" in line]
    assert len(launches) == 3
    assert {"mma.m16n8k8.row.col.tf32" in line for line in launches} == {precision is None}


def test_tuning_allows_for_tf32_only_where_a_kernel_may_use_it():
    def allowed(precision, platform):
        decisions = jsparse.tuning.explain(*convolved(precision), platform=platform)
        return set(map(_search.may_use_tf32, decisions))

    assert allowed(None, "cuda") == {True}
    assert allowed("highest", "cuda") == allowed(None, "cpu") == {False}
    product = jsparse.to_sparse_csr(np.eye(3, dtype=np.float32)), np.ones((3, 2), np.float32)
    (decision,) = jsparse.tuning.explain(jsparse.matmul, *product, platform="cuda")
    assert not _search.may_use_tf32(decision)

    a, b = np.random.default_rng(0).normal(size=(2, 64, 64)).astype(np.float32)
    in_tf32 = np.matmul(*((x.view(np.int32) & -(1 << 13)).view(np.float32) for x in (a, b)))
    assert _search.disagreement(in_tf32, a @ b)
    assert not _search.disagreement(in_tf32, a @ b, in_tf32=True)
    assert _search.disagreement(a[:, 1:] @ b[1:], a @ b, in_tf32=True)

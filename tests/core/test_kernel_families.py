"""What a pin or a user's kernel for one op does to the other ops that share its kernels."""

import dataclasses
import pickle

import jax
import numpy as np
import pytest

import jsparse
from jsparse import tuning
from jsparse._core.primitive import PRIMITIVES
from jsparse.nn import functional as F
from tests.helpers import ROOT, assert_close, needs_native, run_python
from tests.ops.convolution.clouds import cloud

pytestmark = needs_native
DENSE = np.tri(5)
X = np.arange(10.0).reshape(5, 2)


@dataclasses.dataclass(frozen=True)
class ForMatrices:
    shift: int


@dataclasses.dataclass(frozen=True)
class ForVectors:
    shift: int


def shifted(rank):
    def kernel(rows, values, dense, *, transposed, config, interpret):
        assert dense.ndim == rank
        terms = (values * dense[rows.cols].T).T
        return config.shift + jax.ops.segment_sum(terms, rows.entry_rows(), rows.n_rows)

    return kernel


def refuse(*operands, **keywords):
    raise tuning.UnsupportedError("it serves nothing")


def both_products():
    a = jsparse.to_sparse_csr(DENSE)
    return a @ X, a @ X[:, 0]


def kernels_of(function, *args, **where):
    return {d.op: d.kernel for d in tuning.explain(function, *args, **where)}


def test_one_name_can_have_a_kernel_for_each_op(restore_kernels):
    tuning.register_kernel("matmul", "mine", shifted(2), configs=[ForMatrices(1)])
    tuning.register_kernel("mv", "mine", shifted(1), configs=[ForVectors(2)])
    product = DENSE @ X
    with tuning.pin("matmul", config=ForMatrices(3)):
        assert_close(both_products(), (product + 3, product[:, 0] + 3))
    with tuning.pin("mv", "mine"):
        assert_close(both_products(), (product, product[:, 0] + 2))
        with tuning.pin("matmul", "mine"):
            assert_close(both_products(), (product + 1, product[:, 0] + 2))


def test_a_default_for_vectors_leaves_matrices_alone(restore_kernels):
    tuning.register_kernel("mv", "mine", shifted(1), configs=[ForVectors(0)], default=True)
    chosen = kernels_of(both_products, platform="cuda")
    assert chosen["mv"] == "mine"
    assert chosen["matmul"] != "mine"


def test_a_pinned_kernel_may_refuse_another_op_but_not_its_own(restore_kernels):
    tuning.register_kernel("matmul", "mine", refuse)
    a = jsparse.to_sparse_csr(DENSE)
    with tuning.pin("matmul", "mine"):
        assert_close(a @ X[:, 0], DENSE @ X[:, 0])
        with pytest.raises(jsparse.BackendError, match="it serves nothing"):
            a @ X


def test_each_convolution_keeps_its_own_pin(monkeypatch):
    family = PRIMITIVES["conv"].family
    monkeypatch.setattr(family, "kernels", family.kernels)
    x, weight = cloud(np.random.default_rng(0), (1, 4, 4, 4), 2)[0], np.ones((3, 3, 3, 2, 2))
    gradient = jsparse.grad(lambda x: (F.subm_conv3d(x, weight).values() ** 2).sum())
    with tuning.pin("subm_conv3d", "native"), tuning.pin("conv_input_grad", "xla"):
        assert kernels_of(gradient, x) == {"subm_conv3d": "native", "conv_input_grad": "xla"}

    tuning.register_kernel("subm_conv3d", "mine", refuse)
    with tuning.pin("subm_conv3d", "mine"):
        assert kernels_of(F.conv3d, x, weight) == {"conv3d": "native"}
    tuning.register_kernel("conv", "ours", refuse)
    with tuning.pin("conv", "ours"), pytest.raises(jsparse.BackendError, match="conv3d"):
        F.conv3d(x, weight)


def test_pickles_of_version_1_still_load():
    path = ROOT / "tests/data/version_1/tuning.pickle"
    report, configs, error = pickle.loads(path.read_bytes())
    assert [trial.kernel for trial in report.trials] == ["xla"]
    assert "mv float32" in str(report)
    assert {type(config).__name__ for config in configs} == {
        name for name in tuning.__all__ if name.endswith("Config")
    } - {"MosaicAttentionConfig", "MosaicConvConfig"}
    (old,) = (config for config in configs if type(config) is tuning.MosaicConfig)
    assert old == tuning.MosaicConfig(old.items)  # The newer fields take their defaults.
    assert configs[-1] == tuning.SpmmConfig(4, 8, 16, warps=2)
    assert (type(error), error.needed) == (jsparse.CapacityError, 7)

    before_any_import = "import pickle, sys; print(len(pickle.load(open(sys.argv[1], 'rb'))))"
    assert run_python("-c", before_any_import, path).stdout == "3\n"

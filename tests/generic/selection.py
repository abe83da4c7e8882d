"""Which tier runs each generic test, for each sample and backend."""

import pytest

from jsparse._core.spec import BACKENDS, OP_SPECS, PRIMITIVE_SPECS
from tests.generic.samples import SAMPLES
from tests.integration.op_table import kernels_of
from tests.tiers import marks_for

# The sample that stands for each kernel family, and for the families that its gradient binds.
REPRESENTATIVES = {
    "pointwise": "pow-csr",  # All that `pointwise` makes, which differ only in their formulas.
    "add": "add-coo-csr",
    "maximum": "maximum-csr-coo",
    "to_dense": "to_dense-hybrid",
    "scatter_add": "sparse_coo_tensor-(3, 4, 2)",
    "gather": "transpose-csr-(1, 0)",
    "picked_values": "take-csr-0",
    "join_values": "concatenate-csr-csr-1",
    "sum": "sum-coo-None-False",
    "take_winners": "max-csr-1",
    "softmax": "softmax-csr--1",
    "log_softmax": "log_softmax-csr--1",
    "matmul": "matmul-csr-(4, 5)x(5, 3)",
    "addmm": "addmm-coo-(4, 5)x(5, 3)",
    "sparse_product": "matmul-coo-csr",
    "edge_scores": "edge_scores-csr",
    "aggregate": "aggregate-hybrid",
    "message_sums": "Graph.propagate-hybrid-mul-sum",
    "weighted_message_sums": "Graph.propagate-csr-mul-mean",
    "extreme_messages": "matmul-csr-max",
    "edge_loop": "Graph.propagate-hybrid-function-sum",
    "conv": "conv3d-hybrid",
    "max_pool3d": "max_pool3d-hybrid",
    "batch_norm_training": "batch_norm-hybrid-relu",
    "avg_pool3d": "avg_pool3d-hybrid",
    "attention": "attention-csr",
}

D, E, X = "default", "extended", "exhaustive"
# For each kind of test and each role of a sample, the tiers on its usual backend and on others.
PLANS = {
    "traces": {"family": (D, D), "op": (D, D), "variant": (D, D), "redundant": (E, E)},
    "as users": {"family": (D, D), "op": (D, E), "variant": (E, X), "redundant": (X, X)},
    "values": {"family": (D, D), "op": (E, E), "variant": (E, X), "redundant": (X, X)},
    "safety": {"family": (D, E), "op": (E, E), "variant": (E, X), "redundant": (X, X)},
    "matrix": {"family": (D, E), "op": (E, X), "variant": (X, X), "redundant": (X, X)},
}


def _roles():
    """A sample stands for a kernel family, or is the first of an op that has no such sample."""
    roles = {sample: "family" for sample in SAMPLES if str(sample) in REPRESENTATIVES.values()}
    seen = {sample.op for sample in roles}
    for sample in SAMPLES:
        if sample.is_redundant:
            roles[sample] = "redundant"
        else:
            roles.setdefault(sample, "variant" if sample.op in seen else "op")
            seen.add(sample.op)
    return roles


ROLES = _roles()


def backends_of(sample):
    """Each backend that the op has a kernel for. Index work has native kernels too."""
    spec = OP_SPECS[sample.op]
    kernels = kernels_of(spec)
    if sample.when_traced.get("capacity"):
        kernels &= set(PRIMITIVE_SPECS["sparse_product"].backends)
    if spec.family != "elementwise":
        kernels.add("native")
    return [kernel for kernel in BACKENDS if kernel in kernels]


def on_samples(plan, samples=SAMPLES, *, backends=False):
    """Parametrize a test on every sample, and on every backend if asked, in the plan's tiers."""
    cases = []
    for sample in samples:
        names = backends_of(sample) if backends else [None]
        usual = "native" if "native" in names else names[0]
        for name in names:
            row, tier = (sample, name)[: 1 + backends], PLANS[plan][ROLES[sample]][name != usual]
            cases.append(pytest.param(*row, marks=marks_for(tier), id="-".join(map(str, row))))
    names = ["sample", "backend"][: 1 + backends]
    return pytest.mark.parametrize(names, cases, indirect=names[1:])

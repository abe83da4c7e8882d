"""Other libraries' arrays, training libraries, checkpoints, pickles and export."""

import pickle

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import orbax.checkpoint as ocp
import pytest
from jax.experimental import sparse
from matplotlib.figure import Figure

import jsparse
from tests.helpers import (
    ROOT,
    assert_canonical,
    assert_close,
    build,
    entries_of,
    for_an_h100,
    run_python,
)

DENSE = np.array([[[0, 1.0, 0], [2, 0, 3]], [[0, 0, 0], [0, 4, 0]]])
A = {(0, 1): 1, (1, 0): 2}


@pytest.mark.extended(but={"layout": "csr"})
@pytest.mark.parametrize(
    ("make", "layout"),
    [
        (lambda: sparse.BCOO.fromdense(DENSE, nse=7), "coo"),
        (lambda: sparse.BCOO.fromdense(DENSE, n_batch=1), "coo"),
        (lambda: sparse.BCOO.fromdense(DENSE, n_dense=1), "hybrid"),
        (lambda: sparse.BCSR.fromdense(DENSE[0], nse=5), "csr"),
        (lambda: sparse.BCSR.fromdense(DENSE, n_batch=1), "batched_csr"),
    ],
)
def test_bcoo_and_bcsr_come_back(make, layout):
    theirs = make()
    for x in (jsparse.from_bcoo(theirs), jax.jit(jsparse.from_bcoo)(theirs)):
        assert_canonical(x)
        assert (x.layout, x.nnz()) == (layout, 3 + (layout in ("coo", "batched_csr")))
        assert_close((x.to_dense(), jsparse.to_bcoo(x).todense()), (theirs.todense(),) * 2)


def test_gradients_cross_the_conversions(layout):
    def loss(x):
        return (jsparse.from_bcoo(jsparse.to_bcsr(x)) @ jnp.array([3.0, 4.0])).sum()

    assert jax.jit(jsparse.grad(loss))(build(A, (2, 2), layout, capacity=3)).data.tolist() == [
        4,
        3,
        0,
    ]


def test_torch_tensors_come_back():
    torch = pytest.importorskip("torch", reason="torch is not a test dependency")
    dense = torch.tensor(DENSE)
    for theirs, layout in [
        (dense.to_sparse(2), "hybrid"),
        (dense[0].bfloat16().to_sparse().requires_grad_(), "coo"),
        (dense[0].to_sparse_csr(), "csr"),
        (dense[0].to_sparse_csc(), "csr"),
    ]:
        x = jsparse.from_torch(theirs, capacity=9)
        assert x.layout == layout
        assert torch.equal(jsparse.to_torch(x).to_dense(), theirs.to_dense())


def test_optional_libraries_are_not_imported():
    code = "import sys, jsparse; print(sorted({'torch', 'flax', 'matplotlib'} & set(sys.modules)))"
    assert run_python("-c", code).stdout == "[]\n"
    with pytest.raises(TypeError, match="must be a sparse torch tensor, got ndarray"):
        jsparse.from_torch(DENSE)


def test_edge_lists():
    senders, receivers = np.array([0, 2, 0]), np.array([1, 0, 1])
    assert entries_of(a := jsparse.from_edges((senders, receivers))) == {(0, 1): 2, (2, 0): 1}
    assert a.shape == (3, 3)
    weighted = jax.jit(lambda edges, w: jsparse.from_edges(edges, w, 5))(
        (senders, receivers), np.eye(3)
    )
    assert (weighted.shape, entries_of(weighted)[0, 1]) == ((5, 5, 3), [1, 0, 1])
    assert "transpose((1, 0, 2))" in jsparse.from_edges.__doc__
    assert entries_of(weighted.transpose((1, 0, 2)))[1, 0] == [1, 0, 1]
    with pytest.raises(ValueError, match=r"\(2, E\), got \(3, 2\). Transpose"):
        jsparse.from_edges([(0, 1), (2, 0), (0, 1)])


def test_equinox_trains_a_frozen_weight():
    class Model(eqx.Module):
        weight: jsparse.CsrArray

    @eqx.filter_jit
    def step(model, state):
        gradients = eqx.filter_grad(lambda m: jnp.sum((m.weight @ jnp.ones(2) - 5) ** 2))(model)
        updates, state = optimizer.update(gradients, state)
        return eqx.apply_updates(model, updates), state

    model, optimizer = Model(build(A, (2, 2), "csr").freeze()), optax.adam(0.2)
    state = optimizer.init(eqx.filter(model, eqx.is_array))
    for _ in range(300):
        model, state = step(model, state)
    assert_close(model.weight.to_dense(), np.array([[0, 5], [5, 0]]), 1e-4)


@pytest.mark.parametrize(
    "use",
    [
        lambda g: g.values(),
        lambda g: g.indices(),
        lambda g: g.cols(),
        lambda g: g.nnz(),
        lambda g: g.capacity,
        lambda g: g.with_values(g.data),
        lambda g: g.freeze(),
        lambda g: g[0],
        lambda g: g @ np.ones(2),
        jsparse.to_scipy,
        jsparse.check,
    ],
)
def test_a_filtered_gradient_of_an_unfrozen_array_says_to_freeze(layout, use):
    gradient = eqx.filter_grad(lambda a: (a @ jnp.ones(2)).sum())(build(A, (2, 2), layout))
    with pytest.raises(TypeError, match=r"have become None.*Call \.freeze\(\)"):
        use(gradient)
    assert "Array(" in repr(gradient)


def examples():
    return {
        "frozen": jsparse.to_sparse_csr(DENSE, capacity=6).freeze(),
        "hybrid": jsparse.to_sparse_coo(DENSE, 2).astype("bfloat16"),
        "empty": build({}, (3, 3)),
    }


def assert_same_arrays(actual, expected):
    assert jax.tree.structure(actual) == jax.tree.structure(expected)
    for got, wanted in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        assert (got.dtype, got.tolist()) == (wanted.dtype, wanted.tolist())


def test_an_orbax_checkpoint_restores_patterns_with_no_template(tmp_path):
    tree = examples() | {"dense": np.ones(2)}
    with ocp.StandardCheckpointer() as checkpointer:
        checkpointer.save(tmp_path / "step", jsparse.io.to_state(tree))
        checkpointer.wait_until_finished()
        assert_same_arrays(jsparse.io.from_state(checkpointer.restore(tmp_path / "step")), tree)


def test_version_1_of_each_format_opens_whole():
    folder = ROOT / "tests/data/version_1"
    assert_same_arrays(pickle.loads((folder / "arrays.pickle").read_bytes()), examples())
    assert_same_arrays(jsparse.io.load(folder / "hybrid.npz"), examples()["hybrid"])


@pytest.mark.parametrize("frozen", [False, True])
def test_export_with_a_symbolic_batch(frozen):
    weight = build(A, (2, 3), "csr", capacity=4)
    weight = weight.freeze() if frozen else weight

    @jax.jit
    def model(weight, x):
        return jnp.tanh(x @ jsparse.nn.functional.softmax(weight)), jsparse.sin(weight)

    with jsparse.backend("xla"):
        exported = jax.export.export(model)(
            weight, jax.ShapeDtypeStruct(jax.export.symbolic_shape("b, 2"), "f8")
        )
        restored = jax.export.deserialize(exported.serialize(vjp_order=1))
    for x in (np.ones((1, 2)), np.arange(10.0).reshape(5, 2)):
        assert_close(restored.call(weight, x), model(weight, x))
    assert_close(
        *(jax.grad(lambda x, f=f: f(weight, x)[0].sum())(x) for f in (restored.call, model))
    )


def test_spy_counts_entries_in_cells():
    def image(x, **options):
        return (
            jsparse.spy(x, Figure().subplots(), **options).images[0].get_array().filled(0).tolist()
        )

    assert image(jsparse.to_sparse_csr(DENSE, capacity=9)) == [[0, 1, 0], [1, 1, 1]]
    top = 2**31 - 2
    assert image(build({(0, 0): 1, (9, 5): 1, (top, top): 1}, (top + 1,) * 2), bins=2) == [
        [2, 0],
        [0, 1],
    ]
    assert image(build({}, (2,))) == [[0, 0]]


@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize("backend", ["xla", "auto"])
def test_export_for_several_platforms(frozen, backend):
    a, x = build(A, (2, 2), "csr", "f4"), np.ones((2, 3), "f4")
    a = a.freeze() if frozen else a

    @jax.jit
    def model(a, x):
        return jsparse.nn.functional.softmax(jsparse.sin(a)) @ x, a.indices()

    targets = [
        "jsparse_spmm",
        "jsparse_softmax",
        "jsparse_entry_rows",
        "__gpu$xla.gpu.triton",
        "mosaic_gpu_v2",
    ]
    allowed = [jax.export.DisabledSafetyCheck.custom_call(target) for target in targets]
    export = jax.export.export(model, platforms=("cpu", "cuda"), disabled_checks=allowed)
    with jsparse.backend(backend), for_an_h100():
        exported = export(a, x)
    assert_close(jax.export.deserialize(exported.serialize()).call(a, x), model(a, x), 1e-6)


def test_an_export_for_a_cpu_needs_no_native_kernel():
    dense = np.random.default_rng(0).integers(0, 2, (1, 6, 1)) * np.arange(16.0)
    a = jsparse.to_sparse_csr(dense[0]).freeze()

    @jax.jit
    def model(x):
        state = np.zeros(16), np.ones(16), None, None
        out, *_ = jsparse.nn.functional.batch_norm(x, *state, training=False, epsilon=0.0)
        return a.T @ out.to_dense()[0]

    x = jsparse.to_sparse_coo(dense, sparse_dim=2)
    assert_close(jax.export.export(model)(x).call(x), dense[0].T @ dense[0])

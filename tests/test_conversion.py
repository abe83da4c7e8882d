"""Conversions among dense, COO, CSR and SciPy, and transposition."""

import itertools

import jax
import numpy as np
import pytest
import scipy.sparse

import jsparse
from tests.helpers import (
    assert_canonical,
    assert_close,
    build,
    entries_of,
    from_mask,
    on_cpu_backends,
)


def test_a_dense_block_is_kept_if_it_holds_a_nonzero_or_nan():
    x = jsparse.to_sparse_coo(np.array([[0, 0], [0, np.nan], [0, 0], [3, 0]]), 1)
    assert (x.indices().tolist(), x.shape) == ([[1, 3]], (4, 2))


def test_an_eager_gradient_still_has_exact_sizes():
    def loss(dense):
        x = jsparse.to_sparse_csr(dense)
        assert x.capacity == 2
        return x.values().sum()

    assert jax.grad(loss)(np.eye(2)).tolist() == [[1, 0], [0, 1]]


@on_cpu_backends
@pytest.mark.parametrize("shape", [(0, 4), (3, 0), (0, 2, 2), (2, 0, 2)])
def test_axes_of_size_zero(backend, shape):
    @jax.jit
    def results(dense):
        arrays = jsparse.to_sparse_coo(dense, capacity=2), jsparse.to_sparse_csr(dense, capacity=2)
        return [(x.T.to_dense().T, x @ np.ones((shape[-1], 2)), x.crows()) for x in arrays]

    crows = np.zeros(np.prod(shape[:-2], dtype=int) * (shape[-2] + 1))
    assert_close(
        results(np.zeros(shape)), [(np.zeros(shape), np.zeros((*shape[:-1], 2)), crows)] * 2
    )


@pytest.mark.parametrize(("layout", "sparse_dim"), [("csr", 3), ("coo", 3), ("coo", 2), ("coo", 1)])
def test_every_permutation(layout, sparse_dim):
    rng, shape = np.random.default_rng(0), (3, 4, 2)
    mask = rng.random(shape[:sparse_dim]) < 0.5
    x = from_mask(mask, rng.random((mask.sum(), *shape[sparse_dim:])), layout, mask.sum() + 2)
    perms = list(itertools.permutations(range(3)))
    outs = jax.jit(lambda x: [jsparse.transpose(x, perm) for perm in perms])(x)
    for perm, out in zip(perms, outs, strict=True):
        assert type(out) is type(x)
        assert_canonical(out)
        assert_close(out.to_dense(), np.asarray(x.to_dense()).transpose(perm))


@on_cpu_backends
def test_more_positions_than_int32_holds(backend, layout, x32):
    x = build({(69999, 69998): 7, (5, 69999): 1}, (70000, 70000), layout)
    assert entries_of(jax.jit(jsparse.transpose)(x)) == {(69998, 69999): 7, (69999, 5): 1}


@on_cpu_backends
@pytest.mark.parametrize("rank", [3, 4, 6])
def test_coordinates_wider_than_a_machine_word(backend, rank, x32):
    top = 2**31 - 2
    sites = [(top,) * rank, (0,) * (rank - 1) + (top,), (top,) + (0,) * (rank - 1)]
    with jsparse.backend("auto" if backend == "native" else backend):
        x = build(dict(zip(sites, [1, 2, 3], strict=True)), (top + 1,) * rank)
        assert list(entries_of(x.T).items()) == [(sites[1], 3), (sites[2], 2), (sites[0], 1)]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: jsparse.transpose(x, [0]), r"transpose: perm must name all 2 axes"),
        (lambda x: jsparse.transpose(x, [0, -2]), r"each axis once at most, got \[0, -2\]"),
        (lambda x: jsparse.transpose(x, [0, 2]), "perm has 2.* takes axes from -2 to 1"),
        (lambda x: jsparse.mask_as(np.ones((3, 2)), x), r"x has shape \(3, 2\).* mask .* \(2, 3\)"),
        (lambda x: jsparse.to_sparse_coo(np.ones(3), 2), "sparse_dim must be from 1 to 1, got 2"),
        (lambda x: x.to_sparse_coo(1), "sparse_dim must be from 2 to 2, got 1"),
        (lambda x: jsparse.to_sparse_csr(np.ones(3)), r"rank 2 or 3, got shape \(3,\)"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(build({(0, 1): 1}, (2, 3)))


@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("format", ["coo", "csr", "csc", "bsr", "dia", "dok", "lil"])
def test_every_scipy_format_comes_back(format, kind):
    dense = np.array([[0, 1.5, 0], [2, 0, -3]])
    x = jsparse.from_scipy(getattr(scipy.sparse, f"{format}_{kind}")(dense), capacity=9)
    back = jsparse.to_scipy(x)
    assert x.layout == back.format == ("coo" if format == "coo" else "csr")
    assert (back.nnz, back.toarray().tolist()) == (3, dense.tolist())


def test_scipy_input_is_left_alone_and_stored_zeros_stay():
    matrix = scipy.sparse.csr_array(([1.0, 0.0, 2.0], [2, 0, 2], [0, 3]), shape=(1, 3))
    assert entries_of(jsparse.from_scipy(matrix)) == {(0, 0): 0, (0, 2): 3}
    assert matrix.indices.tolist() == [2, 0, 2]


def test_other_ranks_and_half_precision_export_as_coo():
    dense = np.arange(12.0).reshape(2, 3, 2) % 3
    for x in (jsparse.to_sparse_csr(dense), jsparse.to_sparse_coo(dense, 2).astype("bfloat16")):
        assert jsparse.to_scipy(x).toarray().tolist() == dense.tolist()
        assert_close(jsparse.from_scipy(jsparse.to_scipy(x)).to_dense(), dense)


def test_scipy_conversions_refuse_what_they_cannot_keep(x32):
    with pytest.raises(ValueError, match="from_scipy: matrix holds 1099511627776"):
        jsparse.from_scipy(scipy.sparse.csr_array(np.array([[2**40]])))
    with pytest.raises(TypeError, match="must be from scipy.sparse, got ndarray"):
        jsparse.from_scipy(np.eye(2))
    with pytest.raises(TypeError, match="to_scipy: x is traced"):
        jax.jit(jsparse.to_scipy)(build({0: 1}, (1,)))

"""Transposition."""

import itertools

import jax
import numpy as np
import pytest

import jsparse
from tests.helpers import (
    assert_canonical,
    assert_close,
    build,
    entries_of,
    from_mask,
    on_cpu_backends,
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
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(build({(0, 1): 1}, (2, 3)))

"""Index work that is remembered survives donation, and keeps nothing else alive."""

import gc
import weakref

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jsparse
from jsparse.nn import functional as F
from tests.helpers import assert_close, build, entries_of

pytestmark = pytest.mark.filterwarnings("ignore:Some donated buffers were not usable")
A, B = {(0, 1): 1, (1, 0): 2}, {(0, 0): 3, (1, 0): 4}
doubled = jax.jit(lambda a: a * 2, donate_argnums=0)


def voxels():
    return build({(0, 0, 0, 0): [1], (0, 1, 1, 1): [5], (0, 3, 0, 0): [2]}, (1, 4, 4, 4, 1))


def delete(tree):
    """What donation does to each buffer."""
    for leaf in {id(leaf): leaf for leaf in jax.tree.leaves(tree)}.values():
        leaf.delete()


def test_pooling_again_after_the_result_was_donated():
    x = voxels()
    earlier = F.max_pool3d(x, 2)
    assert doubled(F.max_pool3d(x, 2)).values().tolist() == [[10], [4]]
    for pooled in (earlier, F.max_pool3d(x, 2)):
        assert entries_of(pooled) == {(0, 0, 0, 0): [5], (0, 1, 0, 0): [2]}


def test_results_of_one_window_are_still_known_to_share_their_pattern():
    x = voxels()
    assert (F.max_pool3d(x, 2, capacity=7) + F.max_pool3d(x, 2, capacity=7)).capacity == 7
    frozen = x.with_capacity(6).freeze()
    assert (frozen.thaw() + frozen.thaw() + frozen).capacity == 6


def test_a_thawed_array_is_donated_and_other_frozen_ones_still_work(layout):
    total = jax.jit(lambda a: (a @ jnp.array([1.0, 10.0])).sum())
    w, other = (build(entries, (2, 2), layout).freeze() for entries in (A, B))
    assert total(w) == 12
    doubled((w * 1).thaw())
    assert (total(other), total(w), w.to_dense().sum()) == (7, 12, 3)


@pytest.mark.parametrize(
    "leaving",
    [
        lambda w: (w.indices(), w.crows(), w.cols()),
        lambda w: (jsparse.to_bcoo(w), jsparse.to_bcsr(w)),
        lambda w: jsparse.matmul_plan(w, w),
        lambda w: jsparse.matmul_plan(w, build(B, (2, 2))),
        lambda w: w + build(B, (2, 2)),
        lambda w: jax.jit(lambda w, b: w / b)(w, build(B, (2, 2))),
        lambda w: jax.jit(lambda w: (w.thaw(), w.cols()))(w),
    ],
)
def test_nothing_that_leaves_a_frozen_array_holds_its_buffers(layout, leaving):
    w = build(A, (2, 2), layout).freeze()
    delete(leaving(w))
    assert_close((w @ w).to_dense(), 2 * np.eye(2))
    assert (w.cols().tolist(), w.crows().tolist(), entries_of(w)) == ([1, 0], [0, 1, 2], A)


@pytest.mark.parametrize("submanifold", [False, True])
@pytest.mark.parametrize("frozen", [False, True])
def test_a_table_holds_no_remembered_buffer(frozen, submanifold):
    x, weight = voxels().freeze() if frozen else voxels(), np.ones((3, 3, 3, 1, 1))
    convolve = F.subm_conv3d if submanifold else F.conv3d
    expected = convolve(x, weight).to_dense()
    table, own = F.neighbour_table(x, 3, submanifold=submanifold), set(map(id, jax.tree.leaves(x)))
    delete([leaf for leaf in jax.tree.leaves(table) if id(leaf) not in own])
    assert_close(convolve(x, weight).to_dense(), expected)


@pytest.mark.parametrize("op", [jsparse.add, jsparse.multiply, jsparse.divide, jsparse.matmul])
@pytest.mark.parametrize("entries", [B, A | B, {(0, 1): 5}], ids=["overlap", "superset", "subset"])
@pytest.mark.parametrize("kept_first", [True, False])
def test_work_on_two_frozen_patterns_is_freed_with_either(op, entries, kept_first):
    # A shape of its own, since any live array with the same pattern would keep it.
    kept, fleeting = (build(x, (13, 13), "csr").freeze() for x in (A, entries))
    out = op(kept, fleeting) if kept_first else op(fleeting, kept)
    patterns = [weakref.ref(x.pattern) for x in (fleeting, out) if x.pattern is not kept.pattern]
    del fleeting, out
    gc.collect()
    assert [pattern() for pattern in patterns] == [None] * len(patterns)


def test_work_on_two_frozen_patterns_is_done_once_while_both_live():
    a, b = (build(x, (14, 14)).freeze() for x in (A, B))
    union = weakref.ref((a + b).pattern)
    gc.collect()
    assert (a + b).pattern is union()

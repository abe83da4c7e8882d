"""The index work that GPU kernels read, against NumPy, whether it is done ahead or in the call."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse

import jsparse
from jsparse._patterns.convert import as_rows, as_rows_for_attention
from jsparse.kernels.blocks import BLOCK
from jsparse.nn import functional as F
from jsparse.primitives import indexing
from jsparse.primitives.attention_blocks import blocks_or_rows
from jsparse.primitives.convolution_neighbours import Taps
from jsparse.primitives.indexing_slots import Slots
from tests.helpers import from_mask

STORED = np.random.default_rng(0).random((7, 9)) < 0.4
assert_equal = np.testing.assert_array_equal


def matrix(layout="coo"):
    return from_mask(STORED, np.ones(STORED.sum()), layout, STORED.sum() + 3)


@pytest.mark.parametrize("frozen", [False, True])
def test_a_transpose_knows_the_rows_of_its_entries(frozen):
    with jsparse.backend("pallas"):
        x = matrix("csr").freeze() if frozen else matrix("csr")
        mirror, _ = as_rows("test", x.pattern).transposed()
    assert_equal(mirror.row_of, [*np.nonzero(STORED.T)[0], 9, 9, 9])


def assert_schedule(schedule, sources, n_inputs):
    order, masks = map(np.asarray, schedule)
    words = np.zeros(sources.shape[1], np.uint32)
    for tap, row in enumerate(np.asarray(sources)):
        words[(row >= 0) & (row < n_inputs)] |= np.uint32(1 << tap % 32)
    assert order.dtype == masks.dtype == np.int32
    assert_equal(np.sort(order), np.arange(len(words)))
    assert_equal(masks.view(np.uint32), words[order])
    assert np.count_nonzero(np.diff(masks)) + 1 == len(np.unique(words))


def test_taps_that_share_a_bit_set_it_once():
    sources = np.random.default_rng(0).choice(np.int32([-1, -1, -1, 2, 5]), (70, 40))
    assert_schedule(Taps(sources, np.zeros((70, 5), np.int32), None).schedule(), sources, 5)


def test_a_table_keeps_both_schedules_only_for_gpu_kernels():
    stored = np.random.default_rng(0).random((1, 6, 6)) < 0.5
    x = from_mask(stored, np.ones((stored.sum(), 1)))
    assert F.neighbour_table(x, 3, 2)._taps.cached_schedule is None
    with jsparse.backend("pallas"):
        taps = F.neighbour_table(x, 3, 2)._taps
    for one in (taps, taps.reversed(jnp.zeros(9))[0]):
        assert_schedule(one.cached_schedule, one.sources, one.n_inputs)


def test_a_known_mask_has_exactly_its_blocks():
    mask = jsparse.masks.sliding_window(256, 64, causal=True)
    stored = np.asarray(mask.to_dense()) != 0
    tiles = stored.reshape(8, BLOCK, 8, BLOCK).swapaxes(1, 2)
    expected = scipy.sparse.csr_array(tiles.any((2, 3)))
    with jsparse.backend("pallas"):
        rows = as_rows_for_attention("test", mask.pattern)
        assert as_rows_for_attention("test", mask.pattern).blocks.bits is rows.blocks.bits
    blocks = blocks_or_rows(rows, lambda blocks: blocks, pytest.fail)
    assert_equal(blocks.offsets, expected.indptr)
    assert_equal(blocks.cols, expected.indices)
    assert_equal(blocks.mirror_rows, expected.tocsc().indices)
    bits = np.asarray(blocks.bits)[..., None] >> np.arange(BLOCK) & 1
    assert_equal(bits, tiles[expected.nonzero()])


def test_a_known_mask_that_is_scattered_goes_by_rows():
    mask = jsparse.to_sparse_csr(np.random.default_rng(0).random((256, 256)) < 0.1)
    with jsparse.backend("pallas"):
        rows = as_rows_for_attention("test", mask.pattern)
    assert blocks_or_rows(rows, pytest.fail, lambda: "rows") == "rows"


def assert_segments(slots, size):
    index = np.asarray(slots.index)
    kept = np.flatnonzero((index >= 0) & (index < size))
    expected = kept[np.argsort(index[kept], kind="stable")]
    offsets, row_of, order = slots.segments(size)
    assert_equal(offsets, np.searchsorted(index[expected], np.arange(size + 1)))
    assert_equal(row_of, [*index[expected], *[size] * (len(index) - len(kept))])
    assert_equal((np.arange(len(index)) if order is None else order)[: len(kept)], expected)
    if slots.arrangement == "distinct":
        assert len(set(index[kept])) == len(kept)


def test_segments_of_slots_of_which_nothing_is_known():
    assert_segments(Slots(jnp.int32([3, -1, 0, 3, 9, 1, 0, 4])), 4)


def cloud(x):
    return x.with_values(x.values()[:, None])


SITES, POINTS = np.array([[2, 0, 2, 1, 0], [1, 1, 1, 0, 1]]), np.array([[2.5], [0.1], [2.2], [1.0]])
SUMS = {
    "rows": lambda x, v: jsparse.sum(x * v[0], 1).values(),
    "columns": lambda x, v: jsparse.sum(x * v[0], 0, keepdim=True).values(),
    "pool": lambda x, v: F.global_pool(cloud(x * v[0])),
    "broadcast": lambda x, v: (x * v[:9] * v[:7, None]).values(),
    "edge_scores": lambda x, v: F.edge_scores(v[:7], v[:9], x).values(),
    "transpose": lambda x, v: (x * v[0]).T.values(),
    "duplicates": lambda x, v: jsparse.sparse_coo_tensor(SITES, v[:5], (3, 2), capacity=4).values(),
    "traced": lambda x, v: jsparse.sparse_coo_tensor(
        SITES + (0 * v[0]).astype(int), v[:5], (3, 2)
    ).values(),
    "voxels": lambda x, v: jsparse.voxelize(POINTS, v[:4, None], 1.0)[0].values(),
}


@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize("name", SUMS)
@pytest.mark.extended(but={"frozen": True})
def test_every_sum_gets_true_segments(name, frozen):
    x, v = matrix().freeze() if frozen else matrix(), np.ones(9)
    with jsparse.backend("pallas"):
        traced = jax.make_jaxpr(jax.value_and_grad(lambda v: SUMS[name](x, v).sum()))(v)
    primitives = indexing.scatter_add.jax_primitives.values()
    sums = [one for one in traced.jaxpr.eqns if one.primitive in primitives]
    operands = [variable for one in sums for variable in one.invars]
    buffers = iter(jax.core.eval_jaxpr(traced.jaxpr.replace(outvars=operands), traced.consts, v))
    seen = []
    for call in (one.params["call"] for one in sums):
        target, _ = call.tree.unflatten(itertools.islice(buffers, call.tree.num_leaves))
        seen.append((Slots.of(target), dict(call.attributes)["size"]))
    assert seen
    for slots, size in seen:
        assert_segments(slots, size)
        if frozen:
            assert slots.arrangement == "distinct" or slots.cached_segments is not None

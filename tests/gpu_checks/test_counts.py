"""The schedule of divergent threads, and the counts, on kernels that can be counted by hand."""

import numpy as np
import pytest

from gpu_checks import counts, ptx
from tests.gpu_checks.kernels import run

STORE = "st.global.b32 [%out], %r0;"
AROUND = 10  # The instructions of the template, and the store.


def test_lanes_meet_again_inside_a_loop_whose_cold_branch_lies_after_it():
    body = f"""
      mov.b32 %r0, 0; mov.b32 %r1, 0;
      $loop: setp.eq.u32 %p1, %laneid, %r1; @%p1 bra $cold;
      $back: redux.sync.add.s32 %r2, %r0, -1; add.s32 %r1, %r1, 1;
        setp.lt.u32 %p2, %r1, 3; @%p2 bra $loop;
      mov.b32 %r0, %r2; {STORE} ret;
      $cold: add.s32 %r0, %r0, 10; bra.uni $back;
    """
    result, counted = run(body)
    assert set(result) == {30}
    assert counted.instructions.tolist() == [2 * (AROUND + 3 + 3 * 8)]


def test_a_warp_loops_as_long_as_its_slowest_lane_and_the_others_keep_their_registers():
    body = f"""
      ld.global.b32 %r1, [%in]; mov.b32 %r0, 0;
      $loop: add.s32 %r0, %r0, 1; setp.lt.s32 %p1, %r0, %r1; @%p1 bra $loop;
      {STORE}
    """
    steps = np.ones(4 * 64, np.int32)
    steps[[3, 70, 100]] = 5, 20, 30
    result, counted = run(body, steps, blocks=4)
    np.testing.assert_array_equal(result, steps)
    each = [2 * (AROUND + 2) + 3 * loops for loops in (5 + 1, 20 + 30, 2, 2)]
    assert counted.instructions.tolist() == each
    assert counted.imbalance == pytest.approx(max(each) / np.mean(each))
    assert counted.lanes == steps.size * (AROUND + 2) + 3 * steps.sum() - steps.size


@pytest.mark.parametrize(
    ("stride", "start", "sectors"), [(0, 0, 1), (4, 0, 4), (4, 4, 5), (32, 0, 32)]
)
def test_a_warp_requests_each_sector_once(stride, start, sectors):
    load = f"mad.wide.u32 %rd0, %laneid, {stride}, %inputs; ld.global.b32 %r0, [%rd0+{start}];"
    counted = run(f"{load} {STORE}", np.zeros(256, np.int32), blocks=3)[1]
    assert (counted.sectors_loaded, counted.sectors_stored) == ({"x": 6 * sectors}, {"y": 6 * 4})
    assert ptx.Counts.total([counted, counted]).bytes_requested == 2 * 32 * 6 * (sectors + 4)


def test_lanes_with_a_false_predicate_are_idle_and_request_nothing():
    counted = run(f"setp.lt.u32 %p1, %t, 8; @%p1 ld.global.b32 %r0, [%in]; {STORE}")[1]
    assert counted.sectors_loaded == {"x": 1}
    assert counted.global_lane_share == (8 + 64) / 128
    assert counted.lane_share == 1 - 56 / (64 * (AROUND + 2))


@pytest.mark.parametrize(
    ("store", "stride", "wavefronts", "conflicts"),
    [
        ("b32 [%r1], 0", 4, 1, 0),
        ("b32 [%r1], 0", 0, 1, 0),
        ("b32 [%r1], 0", 8, 2, 1),
        ("b32 [%r1], 0", 128, 32, 31),
        ("b32 [%r1], 0", 132, 1, 0),
        ("v4.b32 [%r1], {0,0,0,0}", 16, 4, 0),
        ("v4.b32 [%r1], {0,0,0,0}", 32, 8, 4),
    ],
)
def test_bank_conflicts(store, stride, wavefronts, conflicts):
    body = f"mov.b32 %r1, shared; mad.lo.s32 %r1, %t, {stride}, %r1; st.shared.{store}; {STORE}"
    counted = run(body, threads=32, shared_bytes=8192)[1]
    assert (counted.shared_wavefronts, counted.shared_conflicts) == (wavefronts, conflicts)


def test_the_bounds_on_the_counts():
    good = counts.Row("SpMM", "stencil", 64, "mosaic", "default", 2, 1.25, 0.6, 0.6, 4.0, 9.0, 0.0)
    assert good.misses() == []
    assert good._replace(lanes_in_memory_accesses=0.59).misses() == ["under 60% of lanes"]
    bad = good._replace(bytes_over_needed=1.26, lanes=0.59, busiest_block_over_mean=4.1)
    assert len(bad.misses()) == 3
    assert bad._replace(kernel="softmax").misses() == ["a block over 4.0 times the mean"]

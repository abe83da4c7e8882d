"""Each fault is planted in a kernel that is otherwise sound, and the executor must catch it."""

import numpy as np
import pytest

from gpu_checks import ptx
from tests.gpu_checks.kernels import run

STORE = "st.global.b32 [%out], %r0;"
COPY = f"ld.global.b32 %r0, [%in]; {STORE}"
WRITE = "st.shared.b32 [%own], %t;"
READ_OTHER_WARP = "xor.b32 %r1, %own, 128; ld.shared.b32 %r0, [%r1];"
READ_OTHER_LANE = "xor.b32 %r1, %own, 4; ld.shared.b32 %r0, [%r1];"
FETCH = "cp.async.ca.shared.global [%own], [%in], 4;"
READ_OWN = "ld.shared.b32 %r0, [%own];"
BUT_FIVE = "setp.ne.u32 %p1, %t, 5;"
SYNC, SYNC_WARP = "bar.sync 0;", "bar.warp.sync -1;"
MMA = (
    "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 "
    "{%r0,%r1,%r2,%r3}, {%t,%t,%t,%t}, {%t,%t}, {%t,%t,%t,%t};"
)


def skipped_by_five(instruction):
    return f"{BUT_FIVE} @!%p1 bra $after; {instruction} $after: {STORE}"


FAULTS = {
    "load past the end": (f"ld.global.b32 %r0, [%in+4]; {STORE}", "thread 63: out of bounds"),
    "load before the start": (f"ld.global.b32 %r0, [%in+-4]; {STORE}", "thread 0: out of bounds"),
    "store past the end": ("st.global.b32 [%out+4], %t;", "out of bounds: .* element 64 of y"),
    "null pointer": ("mov.b64 %rd0, 0; ld.global.b32 %r0, [%rd0];", "no buffer is at 0x0"),
    "misaligned load": ("ld.global.v2.b32 {%r0,%r1}, [%inputs+4];", "misaligned: 8 bytes"),
    "misaligned store": ("st.global.b32 [%outputs+2], %t;", "misaligned: 4 bytes"),
    "write to an input": (f"{COPY} st.global.b32 [%in], %t;", "write to an input"),
    "unwritten output": (f"{BUT_FIVE} @%p1 {STORE}", "unwritten output: 1 .* element 5 of y"),
    "half-written output": ("st.global.b16 [%out], %h0;", "unwritten output: 64 elements"),
    "two stores": (f"{COPY} {STORE}", "written twice"),
    "two lanes of one store": ("st.global.b32 [%outputs], %t;", "written twice: element 0"),
    "read of an output": (f"ld.global.b32 %r0, [%out]; {STORE}", "output that it did not write"),
    "shared, past the end": ("st.shared.b32 [%own+4], %t;", "thread 63: out of bounds"),
    "shared, before the start": ("ld.shared.b32 %r0, [%own+-4];", "thread 0: out of bounds"),
    "shared, misaligned": ("st.shared.v2.b32 [shared+4], {%t,%t};", "misaligned"),
    "shared, never written": (f"{SYNC} {READ_OWN}", "nobody wrote"),
    "read after write": (f"{WRITE} {READ_OTHER_WARP}", "race: .* wrote"),
    "read after write, in a warp": (f"{WRITE} {READ_OTHER_LANE}", "race: .* wrote"),
    "a warp's barrier between warps": (f"{WRITE} {SYNC_WARP} {READ_OTHER_WARP}", "race"),
    "write after read": (f"{WRITE} {SYNC} {READ_OTHER_WARP} {WRITE}", "race: .* accessed"),
    "write after reads by all": (
        f"{WRITE} {SYNC} ld.shared.b32 %r0, [shared]; {SYNC_WARP} {WRITE}",
        "thread 0: race",
    ),
    "write after write": (f"{WRITE} xor.b32 %own, %own, 4; {WRITE}", "race: .* accessed"),
    "writes at once": ("st.shared.b32 [shared], %t;", "race: .* different value"),
    "copy with no wait": (f"{FETCH} {SYNC} {READ_OWN}", "nobody has waited"),
    "copy in a later group": (
        f"{FETCH} cp.async.commit_group; cp.async.wait_group 1; {READ_OWN}",
        "nobody has waited",
    ),
    "copy that is not committed": (
        f"{FETCH} cp.async.wait_group 0; {READ_OWN}",
        "nobody has waited",
    ),
    "copy with no barrier": (f"{FETCH} cp.async.wait_all; {READ_OTHER_LANE}", "race: .* wrote"),
    "copy awaited after the barrier": (
        f"{FETCH} {SYNC} cp.async.wait_all; {READ_OTHER_LANE}",
        "race: .* wrote",
    ),
    "copy past the end": (FETCH.replace("%in", "%in+4"), "thread 63: out of bounds"),
    "divergent barrier": (skipped_by_five(SYNC), "divergent: 63 of 64"),
    "barrier after a return": (f"{BUT_FIVE} @!%p1 ret; {SYNC}", "divergent: 63 of 64"),
    "divergent shuffle": (skipped_by_five("shfl.sync.idx.b32 %r0, %t, 0, 31, -1;"), "divergent"),
    "shuffle from outside": (
        "setp.lt.u32 %p1, %laneid, 16; @%p1 shfl.sync.idx.b32 %r0, %t, 20, 31, 0xffff;",
        "takes no part",
    ),
    "divergent vote": (skipped_by_five("vote.sync.any.pred %p2, %p1, -1;"), "divergent"),
    "divergent reduction": (skipped_by_five("redux.sync.add.s32 %r0, %t, -1;"), "divergent"),
    "divergent product": (skipped_by_five(MMA), "divergent"),
    "unknown opcode": (f"{COPY} ret; frobnicate.b32 %r0;", "`frobnicate.b32 %r0`: unknown opcode"),
    "atomic": ("atom.global.add.u32 %r0, [%out], 1;", "unknown opcode"),
    "unknown modifier": (f"add.sat.s32 %r0, %t, %t; {STORE}", r"unknown modifier \.sat"),
    "unknown register": (f"mov.u32 %r0, %clock; {STORE}", "unknown operand %clock"),
    "endless loop": ("$again: add.s32 %r0, %r0, 1; bra $again;", "it does not end"),
}
SOUND = {
    "a barrier": (f"{WRITE} {SYNC} {READ_OTHER_WARP} {SYNC} {WRITE}", np.arange(64) ^ 32),
    "a warp's barrier": (
        f"{WRITE} {SYNC_WARP} {READ_OTHER_LANE} {SYNC_WARP} {WRITE}",
        np.arange(64) ^ 1,
    ),
    "its own word": (f"{WRITE} {READ_OWN} {WRITE}", np.arange(64)),
    "equal writes": (f"st.shared.b32 [shared], 7; {SYNC} ld.shared.b32 %r0, [shared];", 7),
    "its own copy": (
        f"{FETCH} cp.async.commit_group; cp.async.wait_group 0; {READ_OWN}",
        np.arange(64),
    ),
    "another's copy": (f"{FETCH} cp.async.wait_all; {SYNC} {READ_OTHER_WARP}", np.arange(64) ^ 32),
    "a copy of nothing": (
        f"cp.async.ca.shared.global [%own], [%in+4096], 4, 0; cp.async.wait_all; {READ_OWN}",
        0,
    ),
    "a masked load": (
        "setp.lt.u32 %p1, %t, 63; mov.b32 %r0, -1; @%p1 ld.global.nc.b32 %r0, [%in+4];",
        [*range(1, 64), -1],
    ),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_is_caught(name):
    body, message = FAULTS[name]
    with pytest.raises(ptx.Fault, match=message):
        run(body, most_instructions=100)


@pytest.mark.parametrize("name", SOUND)
def test_the_sound_neighbours_of_those_faults_pass(name):
    body, expected = SOUND[name]
    np.testing.assert_array_equal(run(f"{body} {STORE}")[0], expected)


def test_a_fault_names_its_instruction_block_and_thread():
    message = (
        r"example: `ld.global.b32 %r0, \[%in\]`: block \(299, 0, 0\), thread 60: out of bounds"
    )
    with pytest.raises(ptx.Fault, match=message):
        run(COPY, np.zeros(300 * 64 - 4, np.int32), blocks=300)


def test_blocks_that_run_far_apart_may_not_write_the_same_element():
    again = "setp.eq.u32 %p1, %i, 19000; @%p1 st.global.b32 [%outputs+4], %t;"
    with pytest.raises(ptx.Fault, match="written twice: element 1 .* thread 1 of block number 0"):
        run(f"{COPY} {again}", blocks=300)


def test_one_block_s_barrier_does_not_order_another_s_threads():
    body = f"{WRITE} setp.eq.u32 %p1, %ctaid.x, 0; @%p1 {SYNC} {READ_OTHER_WARP} {STORE}"
    with pytest.raises(ptx.Fault, match=r"block \(1, 0, 0\), thread 0: race"):
        run(body, blocks=2)


def test_only_the_elements_that_are_named_may_stay_unwritten():
    def output(element):
        return ptx.Buffer("y", np.zeros(64, np.int32), True, False, np.arange(64) == element)

    body = f"{BUT_FIVE} @%p1 st.global.b32 [%out], %t;"
    assert run(body, outputs=output(5))[0][4:7].tolist() == [4, -1, 6]
    with pytest.raises(ptx.Fault, match="unwritten output"):
        run(body, outputs=output(6))

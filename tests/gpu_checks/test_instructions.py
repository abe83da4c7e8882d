"""Instructions against Python's arithmetic, and the layouts that the PTX manual gives."""

import math

import ml_dtypes
import numpy as np
import pytest

from gpu_checks import ptx
from tests.gpu_checks.kernels import result_of, run

A = np.int32([0, 1, -1, 7, -7, 2**31 - 1, -(2**31), 0x12345678, -0x1234567, 100, -100])
B = np.int32([1, 2, -3, 31, 32, 40, 5])
LANES = np.arange(32)


def unsigned(n):
    return n % 2**32


INTEGERS = {
    "div.s32 %r0, %r1, %r2;": lambda a, b: math.trunc(a / b),
    "rem.s32 %r0, %r1, %r2;": lambda a, b: a - b * math.trunc(a / b),
    "div.u32 %r0, %r1, %r2;": lambda a, b: unsigned(a) // unsigned(b),
    "min.u32 %r0, %r1, %r2;": lambda a, b: min(unsigned(a), unsigned(b)),
    "mad.lo.s32 %r0, %r1, %r2, -5;": lambda a, b: a * b - 5,
    "mul.hi.s32 %r0, %r1, %r2;": lambda a, b: a * b >> 32,
    "mul.hi.u32 %r0, %r1, %r2;": lambda a, b: unsigned(a) * unsigned(b) >> 32,
    "mul.wide.s32 %rd0, %r1, %r2; mov.b64 {_, %r0}, %rd0;": lambda a, b: a * b >> 32,
    "cvt.s64.s32 %rd0, %r1; mul.hi.u64 %rd0, %rd0, 0x5555555555555555; cvt.u32.u64 %r0, %rd0;": (
        lambda a, b: a % 2**64 * 0x5555555555555555 >> 64
    ),
    "shl.b32 %r0, %r1, %r2;": lambda a, b: a << min(unsigned(b), 32),
    "shr.s32 %r0, %r1, %r2;": lambda a, b: a >> unsigned(b),
    "shr.u32 %r0, %r1, %r2;": lambda a, b: unsigned(a) >> unsigned(b),
    "shf.l.wrap.b32 %r0, %r1, %r2, 8;": lambda a, b: b << 8 | unsigned(a) >> 24,
    "bfe.u32 %r0, %r1, 4, 8;": lambda a, b: a >> 4 & 255,
    "bfe.s32 %r0, %r1, 4, 8;": lambda a, b: (a >> 4 & 255 ^ 128) - 128,
    "bfi.b32 %r0, %r2, %r1, 8, 4;": lambda a, b: a & ~0xF00 | (b & 15) << 8,
    "prmt.b32 %r0, %r1, %r2, 0x5410U;": lambda a, b: b << 16 | a & 0xFFFF,
    "prmt.b32 %r0, %r1, 0, 0x8880U;": lambda a, b: (a & 255 ^ 128) - 128,
    "lop3.b32 %r0, %r1, %r2, 12, 0x6a;": lambda a, b: a & b ^ 12,
    "popc.b32 %r0, %r1;": lambda a, b: unsigned(a).bit_count(),
    "clz.b32 %r0, %r1;": lambda a, b: 32 - unsigned(a).bit_length(),
    "bfind.u32 %r0, %r1;": lambda a, b: unsigned(a).bit_length() - 1,
    "brev.b32 %r0, %r1;": lambda a, b: int(f"{unsigned(a):032b}"[::-1], 2),
    "cvt.s32.s8 %r0, %r1;": lambda a, b: (a & 255 ^ 128) - 128,
    "ld.global.s16 %r0, [%in];": lambda a, b: (a & 0xFFFF ^ 0x8000) - 0x8000,
    "setp.lt.u32 %p1, %r1, %r2; selp.b32 %r0, 3, 4, %p1;": lambda a, b: (
        4 - (unsigned(a) < unsigned(b))
    ),
    "mov.b32 {%h0, %h1}, %r1; mov.b32 %r0, {%h1, %h0};": lambda a, b: a << 16 | unsigned(a) >> 16,
    "{ .reg .b32 %r1; mov.b32 %r1, 9; add.s32 %r2, %r2, %r1; } add.s32 %r0, %r1, %r2;": (
        lambda a, b: a + b + 9
    ),
    "mov.b32 %r0, 0; { .reg .pred p; setp.gt.s32 p, %r1, 0; @!p mov.b32 %r0, %r2; }": (
        lambda a, b: 0 if a > 0 else b
    ),
}
FLOATS = [
    ("fma.rn.f32 %r0, %r1, %r1, %r2;", 1 + 2**-12, -1, 2**-11 + 2**-24),
    ("mul.rn.f32 %r0, %r1, %r1; add.rn.f32 %r0, %r0, %r2;", 1 + 2**-12, -1, 2**-11),
    ("add.rm.f32 %r0, %r1, %r2;", 1, -(2**-30), 1 - 2**-24),
    ("div.full.f32 %r0, %r1, %r2;", 3, 0, np.inf),
    ("max.f32 %r0, %r1, %r2;", np.nan, 2, 2),
    ("max.NaN.f32 %r0, %r1, %r2;", np.nan, 2, np.nan),
    ("ex2.approx.f32 %r0, %r1;", -130, 0, 2**-130),
    ("ex2.approx.ftz.f32 %r0, %r1;", -130, 0, 0),
    ("cvt.sat.f32.f32 %r0, %r1;", np.nan, 0, 0),
    ("cvt.rna.tf32.f32 %r0, %r1;", 1 + 2**-11, 0, 1 + 2**-10),
    ("cvt.rn.tf32.f32 %r0, %r1;", 1 + 2**-11, 0, 1),
    ("cvt.rn.bf16.f32 %h0, %r1; cvt.f32.bf16 %r0, %h0;", 1 + 3 * 2**-8, 0, 1 + 2**-6),
    ("cvt.rn.f16x2.f32 %r3, %r1, %r2; mov.b32 {%h0, %h1}, %r3; cvt.f32.f16 %r0, %h1;", 3, 5, 3),
    ("cvt.rzi.s32.f32 %r3, %r1; cvt.rn.f32.s32 %r0, %r3;", -2.7, 0, -2),
    ("cvt.rzi.s32.f32 %r3, %r1; cvt.rn.f32.s32 %r0, %r3;", 1e20, 0, 2**31),
    ("setp.ne.f32 %p1, %r1, %r2; selp.f32 %r0, 0f3F800000, 0f00000000, %p1;", np.nan, 0, 0),
    ("setp.neu.f32 %p1, %r1, %r2; selp.f32 %r0, 0f3F800000, 0f00000000, %p1;", np.nan, 0, 1),
]
WARPS = {
    "shfl.sync.bfly.b32 %r0, %t, 5, 31, -1;": LANES ^ 5,
    "shfl.sync.up.b32 %r0, %t, 3, 0, -1;": np.where(LANES < 3, LANES, LANES - 3),
    "shfl.sync.down.b32 %r0, %t, 3, 0x181f, -1;": np.where(LANES % 8 < 5, LANES + 3, LANES),
    "shfl.sync.idx.b32 %r0, %t, 2, 0x181f, -1;": LANES // 8 * 8 + 2,
    "setp.lt.u32 %p1, %t, 5; vote.sync.ballot.b32 %r0, !%p1, -1;": ~31,
    "setp.lt.u32 %p1, %t, 5; vote.sync.all.pred %p2, %p1, -1; selp.b32 %r0, 1, 0, %p2;": 0,
    "redux.sync.add.s32 %r0, %t, -1;": LANES.sum(),
    "and.b32 %r1, %t, 16; shl.b32 %r1, 0xffff, %r1; redux.sync.max.u32 %r0, %t, %r1;": LANES | 15,
    "elect.sync _|%p1, -1; selp.b32 %r0, 1, 0, %p1;": LANES == 0,
}


@pytest.mark.parametrize("body", INTEGERS)
def test_integers(body):
    pairs = zip(np.resize(A, 96).tolist(), np.resize(B, 96).tolist(), strict=True)
    expected = [unsigned(INTEGERS[body](a, b)) for a, b in pairs]
    assert result_of(body, A, B, threads=96).view(np.uint32).tolist() == expected


@pytest.mark.parametrize(("body", "a", "b", "expected"), FLOATS)
def test_floats(body, a, b, expected):
    result = result_of(body, np.float32([a]), np.float32([b])).view(np.float32)
    np.testing.assert_array_equal(result, np.float32(expected))


@pytest.mark.parametrize("body", WARPS)
def test_warps(body):
    np.testing.assert_array_equal(result_of(body), WARPS[body])


@pytest.mark.parametrize("kind", ["bf16", "f16", "tf32"])
def test_a_matrix_product_takes_each_lane_s_fragments(kind):
    dtype = {"bf16": ml_dtypes.bfloat16, "f16": np.float16, "tf32": np.float32}[kind]
    each, rng = 4 // np.dtype(dtype).itemsize, np.random.default_rng(0)
    a, b, c = (rng.integers(-4, 5, shape) for shape in ((16, 8 * each), (8 * each, 8), (16, 8)))
    group, quad = LANES[:, None] // 4, LANES[:, None] % 4
    inner = quad * each + np.arange(each)
    registers = [
        a[group + 8 * (n % 2), inner + 4 * each * (n // 2)].astype(dtype) for n in range(4)
    ]
    registers += [b[inner + 4 * each * n, group].astype(dtype) for n in range(2)]
    places = [(group + 8 * (n // 2), 2 * quad + n % 2) for n in range(4)]
    registers += [c[place].astype(np.float32) for place in places]
    words = [register.view(np.uint32).ravel() for register in registers]
    product = (
        f"mma.sync.aligned.m16n8k{8 * each}.row.col.f32.{kind}.{kind}.f32 "
        "{%r11,%r12,%r13,%r14}, {%r1,%r2,%r3,%r4}, {%r5,%r6}, {%r7,%r8,%r9,%r10};"
    )
    for n, place in enumerate(places):
        result = result_of(f"{product} mov.b32 %r0, %r{11 + n};", *words).view(np.float32)
        np.testing.assert_array_equal(result, (a @ b + c)[place].ravel())


@pytest.mark.parametrize("transposed", [False, True])
def test_a_tile_is_loaded_from_the_rows_that_eight_lanes_name(transposed):
    tile = np.arange(64, dtype=np.uint16).reshape(8, 8)
    body = f"""
      st.shared.b32 [%own], %r1; bar.sync 0;
      sub.s32 %r2, 7, %t; mov.b32 %r3, shared; mad.lo.s32 %r2, %r2, 16, %r3;
      ldmatrix.sync.aligned.m8n8.x1{".trans" * transposed}.shared.b16 {{%r0}}, [%r2];
    """
    result = result_of(body, tile.view(np.uint32)).view(np.uint16).reshape(8, 8)
    np.testing.assert_array_equal(result, tile[::-1].T if transposed else tile[::-1])


def test_a_short_copy_is_filled_with_zeros():
    body = """
      setp.eq.u32 %p1, %t, 0; @%p1 cp.async.cg.shared.global [shared], [%inputs], 16, 12;
      cp.async.wait_all; bar.sync 0;
      setp.lt.u32 %p1, %t, 4; @%p1 ld.shared.b32 %r0, [%own]; @%p1 st.global.b32 [%out], %r0;
    """
    output = ptx.Buffer("y", np.zeros(4, np.int32), is_output=True)
    assert run(body, np.int32([5, 6, 7]), outputs=output)[0].tolist() == [5, 6, 7, 0]

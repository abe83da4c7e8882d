"""Instructions on integers, bits and predicates. Their arithmetic wraps, as NumPy's does."""

import functools
from typing import Any

import numpy as np

from gpu_checks.ptx.decoding import INTEGERS, TYPES, Decoder, Step, bits_of, decodes

_BYTE_SIGN = 8  # In a selector of `prmt`, this bit asks for a byte's sign and not the byte.


def _quotient(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return (a - np.fmod(a, b)) // b  # Towards zero, where `//` alone goes down.


_ARITHMETIC = {
    "add": (np.add, 2),
    "sub": (np.subtract, 2),
    "div": (_quotient, 2),
    "rem": (np.fmod, 2),
    "min": (np.minimum, 2),
    "max": (np.maximum, 2),
    "neg": (np.negative, 1),
    "abs": (np.abs, 1),
}
_LOGIC = {
    "and": (np.bitwise_and, 2),
    "or": (np.bitwise_or, 2),
    "xor": (np.bitwise_xor, 2),
    "not": (np.invert, 1),
}


def arithmetic(op: Decoder) -> Step:
    if op.opcode in ("mul", "mad"):
        return _multiply(op)
    kind, (function, arity) = op.need(*INTEGERS), _ARITHMETIC[op.opcode]
    if op.opcode in ("min", "max") and op.take("relu"):
        return op.apply(lambda a, b: np.maximum(function(a, b), 0), kind, [kind] * 2)
    return op.apply(function, kind, [kind] * arity)


def _multiply(op: Decoder) -> Step:
    part, kind = op.need("lo", "hi", "wide"), op.need(*INTEGERS)
    bits = 8 * TYPES[kind].itemsize
    result = f"{kind[0]}{2 * bits}" if part == "wide" else kind
    exact = TYPES.get(f"{kind[0]}{2 * bits}", object)  # Python's integers stand in for 128 bits.

    def product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        if part == "lo":
            return a * b
        whole = a.astype(exact) * b.astype(exact)
        return whole if part == "wide" else np.asarray(whole >> bits).astype(a.dtype)

    if op.opcode == "mul":
        return op.apply(product, result, [kind, kind])
    return op.apply(lambda a, b, c: product(a, b) + c, result, [kind, kind, result])


@decodes("rem")
def _remainder(op: Decoder) -> Step:
    return arithmetic(op)


@decodes(*_LOGIC)
def _logic(op: Decoder) -> Step:
    kind, (function, arity) = op.need("pred", "b16", "b32", "b64"), _LOGIC[op.opcode]
    return op.apply(function, kind, [kind] * arity)


@decodes("lop3")
def _any_logic_of_three(op: Decoder) -> Step:
    def look_up(a: np.ndarray, b: np.ndarray, c: np.ndarray, table: np.ndarray) -> Any:
        rows = (row for row in range(8) if int(table) >> row & 1)
        terms = ((a if r & 4 else ~a) & (b if r & 2 else ~b) & (c if r & 1 else ~c) for r in rows)
        return functools.reduce(np.bitwise_or, terms, np.uint32(0))

    return op.apply(look_up, op.need("b32"), ["b32"] * 4)


@decodes("shl", "shr")
def _shift(op: Decoder) -> Step:
    """As in NumPy, a shift by the width or more leaves only zeros, or only the sign."""
    kind, shift = op.need(*INTEGERS), np.left_shift if op.opcode == "shl" else np.right_shift
    return op.apply(lambda a, n: shift(a, np.minimum(n, 64).astype(a.dtype)), kind, [kind, "u32"])


@decodes("shf")
def _funnel_shift(op: Decoder) -> Step:
    is_left, wraps = op.need("l", "r") == "l", op.need("wrap", "clamp") == "wrap"

    def shift(low: np.ndarray, high: np.ndarray, count: np.ndarray) -> np.ndarray:
        both, count = _joined(low, high), count & 31 if wraps else np.minimum(count, 32)
        return both << count >> 32 if is_left else both >> count

    return op.apply(shift, op.need("b32"), ["b32"] * 3)


def _joined(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    return high.astype(np.uint64) << 32 | low


@decodes("bfe")
def _extract_field(op: Decoder) -> Step:
    kind = op.need("u32", "s32", "u64", "s64")
    bits = 8 * TYPES[kind].itemsize

    def extract(a: np.ndarray, start: np.ndarray, length: np.ndarray) -> np.ndarray:
        spare = (bits - np.minimum(length & 255, bits)).astype(a.dtype)
        return a >> (start & 255).astype(a.dtype) << spare >> spare

    return op.apply(extract, kind, [kind, "u32", "u32"])


@decodes("bfi")
def _insert_field(op: Decoder) -> Step:
    def insert(field: np.ndarray, base: np.ndarray, start: np.ndarray, length: np.ndarray) -> Any:
        mask = ~(~np.zeros((), base.dtype) << (length & 255)) << (start & 255)
        return base & ~mask | field << (start & 255) & mask

    kind = op.need("b32", "b64")
    return op.apply(insert, kind, [kind, kind, "u32", "u32"])


@decodes("prmt")
def _permute_bytes(op: Decoder) -> Step:
    def permute(low: np.ndarray, high: np.ndarray, selectors: np.ndarray) -> Any:
        both, result = _joined(low, high), np.uint64(0)
        for place in range(4):
            selector = selectors >> 4 * place & 15
            byte = both >> 8 * (selector & 7) & 255
            result = result | np.where(selector & _BYTE_SIGN, (byte >> 7) * 255, byte) << 8 * place
        return result

    return op.apply(permute, op.need("b32"), ["b32"] * 3)


def _bit_length(a: np.ndarray) -> np.ndarray:
    for shift in (1, 2, 4, 8, 16, 32):
        a = a | a >> shift
    return np.bitwise_count(a).astype(np.int32)


@decodes("popc", "clz")
def _count_bits(op: Decoder) -> Step:
    kind = op.need("b32", "b64")
    if op.opcode == "popc":
        return op.apply(np.bitwise_count, "u32", [kind])
    return op.apply(lambda a: 8 * a.itemsize - _bit_length(a), "u32", [kind])


@decodes("bfind")
def _find_highest_bit(op: Decoder) -> Step:
    as_shift, kind = op.take("shiftamt"), op.need("u32", "u64")

    def find(a: np.ndarray) -> np.ndarray:
        length = _bit_length(a)
        return np.where(a == 0, -1, 8 * a.itemsize - length if as_shift else length - 1)

    return op.apply(find, "u32", [kind])


@decodes("brev")
def _reverse_bits(op: Decoder) -> Step:
    kind = op.need("b32", "b64")
    places = np.arange(8 * TYPES[kind].itemsize, dtype=bits_of(TYPES[kind]))
    return op.apply(lambda a: ((a[..., None] >> places & 1) << places[::-1]).sum(-1), kind, [kind])

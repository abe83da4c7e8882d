"""Instructions that copy, convert, compare and select values of any type."""

from typing import Any

import numpy as np

from gpu_checks.ptx import floats
from gpu_checks.ptx.decoding import FLOATS, INTEGERS, PAIRS, TYPES, Decoder, Step, decodes
from gpu_checks.ptx.threads import Threads

_TO_WHOLE = {"rni": np.rint, "rzi": np.trunc, "rmi": np.floor, "rpi": np.ceil}
_ORDERED = {
    "eq": np.equal,
    "ne": lambda a, b: (a < b) | (a > b),
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}
_UNSIGNED = {"lo": np.less, "ls": np.less_equal, "hi": np.greater, "hs": np.greater_equal}
_UNORDERED = {
    f"{name}u": lambda a, b, test=test: test(a, b) | (a != a) | (b != b)
    for name, test in _ORDERED.items()
}
_NANS = {"nan": lambda a, b: (a != a) | (b != b), "num": lambda a, b: (a == a) & (b == b)}
_COMPARISONS = _ORDERED | _UNSIGNED | _UNORDERED | _NANS
_COMBINATIONS = {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}
TF32_BITS = np.uint32(0xFFFFE000)


@decodes("mov")
def _move(op: Decoder) -> Step:
    kind, (target, source) = op.need(*TYPES), op.operands
    parts = next((operand for operand in op.operands if isinstance(operand, tuple)), None)
    if parts is None:
        return op.apply(lambda value: value, kind, [kind])
    part = f"b{8 * TYPES[kind].itemsize // len(parts)}"
    if parts is source:
        write, readers = op.writer(target, kind), [op.each_lane(name, part) for name in parts]

        def pack(threads: Threads) -> None:
            packed = np.stack([read(threads) for read in readers], axis=1)
            write(threads, packed.view(TYPES[kind]).ravel())

        return pack
    read, writers = op.each_lane(source, kind), [op.writer(name, part) for name in parts]

    def unpack(threads: Threads) -> None:
        columns = np.ascontiguousarray(read(threads)).view(TYPES[part]).reshape(threads.size, -1).T
        for write, column in zip(writers, columns, strict=True):
            write(threads, column)

    return unpack


@decodes("cvta")
def _convert_address(op: Decoder) -> Step:
    """Every space has the same addresses. So a generic access to shared memory finds no buffer."""
    op.take("to")
    op.need("global", "shared", "shared::cta")
    kind = op.need("u32", "u64")
    return op.apply(lambda address: address, kind, [kind])


@decodes("selp")
def _select(op: Decoder) -> Step:
    kind = op.need(*INTEGERS, *FLOATS)
    return op.apply(lambda a, b, first: np.where(first, a, b), kind, [kind, kind, "pred"])


@decodes("setp")
def _compare(op: Decoder) -> Step:
    test, kind = _COMPARISONS[op.need(*_COMPARISONS)], op.need(*INTEGERS, *FLOATS, *PAIRS)
    combine = _COMBINATIONS.get(op.take(*_COMBINATIONS) or "")
    prepare = floats.flushed if op.take("ftz") else np.asarray
    targets, *sources = op.operands
    writers = [op.writer(name, "pred") for name in targets.split("|")]
    left, right = (op.reader(source, kind) for source in sources[:2])
    other = combine and op.reader(sources[2], "pred")

    def compare(threads: Threads) -> None:
        a, b = left(threads), right(threads)
        if kind in PAIRS:
            sides = (map(prepare, floats.halves(side, FLOATS[kind[:-2]])) for side in (a, b))
            results = list(map(test, *sides))
        else:
            results = [outcome := test(prepare(a), prepare(b)), ~outcome]
        if combine:
            results = [combine(result, other(threads)) for result in results]
        for write, result in zip(writers, results, strict=False):
            write(threads, result)

    return compare


@decodes("cvt")
def _convert(op: Decoder) -> Step:
    target, source = op.need(*INTEGERS, *FLOATS, *PAIRS, "tf32"), op.need(*INTEGERS, *FLOATS)
    if target == "tf32":
        return _to_tf32(op)
    if target in INTEGERS and source in INTEGERS:
        return op.apply(lambda value: value, target, [source])
    if target in INTEGERS:
        return _to_integer(op, target, source)
    dtype, mode = FLOATS[target.removesuffix("x2")], op.take(*floats.ROUNDINGS)
    whole, flushes, saturates = op.take(*_TO_WHOLE), op.take("ftz"), op.take("sat")

    def convert(value: np.ndarray) -> np.ndarray:
        exact = (floats.flushed(value) if flushes and source == "f32" else value).astype(np.float64)
        exact = _TO_WHOLE[whole](exact) if whole else exact
        return floats.rounded(floats.saturated(exact) if saturates else exact, dtype, mode)

    def convert_both(high: np.ndarray, low: np.ndarray) -> np.ndarray:
        return floats.paired(convert(low), convert(high))

    if target in PAIRS:
        return op.apply(convert_both, target, [source, source])
    return op.apply(convert, target, [source])


def _to_integer(op: Decoder, target: str, source: str) -> Step:
    """It saturates, and NaN becomes 0."""
    whole, limits = _TO_WHOLE[op.need(*_TO_WHOLE)], np.iinfo(TYPES[target])

    def convert(value: np.ndarray) -> Any:
        exact = whole(np.nan_to_num(value.astype(np.float64)))
        inside = np.maximum(exact, limits.min).astype(limits.dtype)
        return np.where(exact >= limits.max, limits.max, inside)

    return op.apply(convert, target, [source])


def _to_tf32(op: Decoder) -> Step:
    mode = op.need("rna", "rn", "rz")

    def convert(bits: np.ndarray) -> np.ndarray:
        half = {"rna": 0x1000, "rn": 0xFFF + (bits >> 13 & 1), "rz": 0}[mode]
        return np.where(np.isnan(bits.view(np.float32)), 0x7FFFFFFF, bits + half) & TF32_BITS

    return op.apply(convert, "b32", ["b32"])

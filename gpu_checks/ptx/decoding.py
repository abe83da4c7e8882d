"""Turns an instruction's modifiers and operands into functions of the threads, once."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import ml_dtypes
import numpy as np

from gpu_checks.ptx.faults import Fault
from gpu_checks.ptx.parser import Instruction, Kernel
from gpu_checks.ptx.threads import SPECIAL_REGISTERS, Threads

Step = Callable[[Threads], None]
Reader = Callable[[Threads], np.ndarray]
Writer = Callable[[Threads, np.ndarray], None]

INTEGERS = {
    f"{kind}{8 * size}": np.dtype(f"{'i' if kind == 's' else 'u'}{size}")
    for kind in "bus"
    for size in (1, 2, 4, 8)
}
FLOATS = {
    "f16": np.dtype(np.float16),
    "bf16": np.dtype(ml_dtypes.bfloat16),
    "f32": np.dtype(np.float32),
    "f64": np.dtype(np.float64),
}
PAIRS = {"f16x2": np.dtype(np.uint32), "bf16x2": np.dtype(np.uint32)}
TYPES = INTEGERS | FLOATS | PAIRS | {"pred": np.dtype(bool)}

DECODERS: dict[str, Callable[["Decoder"], Step]] = {}


def decodes(*opcodes: str) -> Callable[[Any], Any]:
    def register(function: Any) -> Any:
        DECODERS.update(dict.fromkeys(opcodes, function))
        return function

    return register


def bits_of(dtype: np.dtype) -> np.dtype:
    """The type in which a register holds a value."""
    return dtype if dtype.kind == "b" else np.dtype(f"u{dtype.itemsize}")


class Decoder:
    """One instruction. Whoever decodes it takes each modifier that it obeys; none may be left."""

    def __init__(self, instruction: Instruction, kernel: Kernel) -> None:
        self.opcode, self.operands, self.kernel = instruction.opcode, instruction.operands, kernel
        self.modifiers = list(instruction.modifiers)
        self.reads: set[str] = set()
        self.writes: set[str] = set()
        self.shared_access_size: int | None = None

    def take(self, *choices: str) -> str | None:
        """Remove and return the first modifier that is one of `choices`."""
        found = next((modifier for modifier in self.modifiers if modifier in choices), None)
        if found:
            self.modifiers.remove(found)
        return found

    def need(self, *choices: str) -> str:
        if (found := self.take(*choices)) is None:
            raise Fault(f"unknown modifier: one of {', '.join(choices)} is needed")
        return found

    def ignore(self, *prefixes: str) -> None:
        """Drop hints, which do not change what the instruction computes."""
        self.modifiers = [name for name in self.modifiers if not name.startswith(prefixes)]

    def reader(self, operand: Any, kind: str) -> Reader:
        """A register that is wider than `kind` is truncated."""
        dtype = TYPES[kind]
        if operand.startswith("!"):
            plain = self.reader(operand[1:], kind)
            return lambda threads: ~plain(threads)
        if (stored := self._register_bits(operand)) is None:
            constant = self._constant(operand, dtype)
            return lambda threads: constant
        self.reads.add(operand)
        if stored.itemsize < dtype.itemsize or (stored.kind == "b") != (dtype.kind == "b"):
            raise Fault(f"{operand} cannot hold a .{kind}")
        if stored.itemsize > dtype.itemsize:
            bits = bits_of(dtype)
            return lambda threads: threads.get(operand, stored).astype(bits).view(dtype)
        return lambda threads: threads.get(operand, stored).view(dtype)

    def each_lane(self, operand: Any, kind: str) -> Reader:
        """As `reader`, but a constant is repeated for each lane."""
        read = self.reader(operand, kind)
        if self._register_bits(operand) is not None:
            return read
        return lambda threads: np.full(threads.size, read(threads))

    def writer(self, operand: Any, kind: str) -> Writer:
        """A register that is wider than `kind` is extended, with the sign if `kind` has one."""
        if operand == "_":
            return lambda threads, value: None
        if (stored := self._register_bits(operand)) is None:
            raise Fault(f"{operand} is not a register")
        self.writes.add(operand)
        dtype = TYPES[kind]
        narrow = dtype if dtype.kind == "i" else bits_of(dtype)

        def write(threads: Threads, value: np.ndarray) -> None:
            value = np.asarray(value).astype(dtype, copy=False).view(narrow)
            is_wider = stored.itemsize > narrow.itemsize
            threads.set(operand, value.astype(stored) if is_wider else value.view(stored))

        return write

    def address(self, operand: Any) -> Reader:
        """`[base]` or `[base+offset]`, for each lane."""
        base, _, offset = operand[1:-1].partition("+")
        stored, shift = self._register_bits(base), int(offset or "0", 0)
        read = self.each_lane(base, "s32" if stored == np.uint32 else "s64")
        return lambda threads: read(threads).astype(np.int64, copy=False) + shift

    def apply(self, function: Callable[..., Any], result: str, sources: Sequence[str]) -> Step:
        """The step `first operand = function(*other operands)`, given the type of each."""
        if len(self.operands) != len(sources) + 1:
            raise Fault(f"unknown form: {len(sources) + 1} operands are needed")
        write = self.writer(self.operands[0], result)
        readers = [self.reader(*pair) for pair in zip(self.operands[1:], sources, strict=True)]
        return lambda threads: write(threads, function(*[read(threads) for read in readers]))

    def _register_bits(self, name: str) -> np.dtype | None:
        kind = "u32" if name in SPECIAL_REGISTERS else self.kernel.register_types.get(name)
        return bits_of(TYPES[kind]) if kind else None

    def _constant(self, text: str, dtype: np.dtype) -> np.ndarray:
        """As an array of no axes."""
        if text in self.kernel.shared_symbols:
            number = self.kernel.shared_symbols[text]
        elif re.fullmatch(r"0[fF][0-9a-fA-F]{8}|0[dD][0-9a-fA-F]{16}", text):
            number = int(text[2:], 16)
        elif re.fullmatch(r"-?(0[xX][0-9a-fA-F]+|[1-9]\d*|0)U?", text):
            number = int(text.rstrip("U"), 0)
        elif re.fullmatch(r"-?\d+\.\d*(e-?\d+)?", text) and dtype in FLOATS.values():
            return np.array(float(text), dtype)
        else:
            raise Fault(f"unknown operand {text}")
        return np.array(number % 2**64, np.uint64).astype(bits_of(dtype)).view(dtype)

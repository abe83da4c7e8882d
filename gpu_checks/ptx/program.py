"""A kernel as basic blocks of decoded instructions, with the places where branches meet again."""

import dataclasses
import itertools
from typing import NamedTuple

# Importing these fills DECODERS.
from gpu_checks.ptx import collectives, floats, integers, matrices, moves, transfers  # noqa: F401
from gpu_checks.ptx.decoding import DECODERS, Decoder, Reader, Step
from gpu_checks.ptx.faults import Fault
from gpu_checks.ptx.parser import Instruction, Kernel, parse

_JUMPS = "bra", "ret", "exit"


class Decoded(NamedTuple):
    instruction: Instruction
    guard: Reader | None
    step: Step


@dataclasses.dataclass
class BasicBlock:
    """Instructions that run in sequence. Blocks are numbered, and one past the last is the exit.

    Attributes:
      code: The instructions. Only the last may jump.
      following: The next block in the text.
      target: Where the lanes go whose last instruction takes effect.
      meeting: The nearest block that every path from this one passes through.
      kept: The registers that it writes, and that outlive it.
    """

    code: list[Decoded]
    following: int
    target: int
    meeting: int = 0
    kept: frozenset[str] = frozenset()

    @property
    def successors(self) -> set[int]:
        return {self.target, self.following} if self.code[-1].guard else {self.target}


@dataclasses.dataclass
class Program:
    kernel: Kernel
    blocks: list[BasicBlock]
    narrowest_shared_access: int | None


def load(text: str) -> Program:
    """Decode all of a kernel, so that an unknown instruction fails even if no thread reaches it."""
    kernel = parse(text)
    decoders = [Decoder(instruction, kernel) for instruction in kernel.instructions]
    code = [_decode(*pair) for pair in zip(kernel.instructions, decoders, strict=True)]
    bounds = _block_bounds(kernel)
    number_at = {start: number for number, start in enumerate(bounds)}
    blocks = []
    for number, (start, end) in enumerate(itertools.pairwise(bounds)):
        last = kernel.instructions[end - 1]
        target = _destination(kernel, last) if last.opcode in _JUMPS else end
        blocks.append(BasicBlock(code[start:end], number + 1, number_at[target]))
    _find_meetings(blocks)
    _find_kept(blocks, [decoders[start:end] for start, end in itertools.pairwise(bounds)])
    sizes = [op.shared_access_size for op in decoders if op.shared_access_size]
    return Program(kernel, blocks, min(sizes, default=None))


def _decode(instruction: Instruction, op: Decoder) -> Decoded:
    try:
        if op.opcode in _JUMPS:
            op.take("uni")
            step = _nothing
        elif op.opcode in DECODERS:
            step = DECODERS[op.opcode](op)
        else:
            raise Fault("unknown opcode")
        if op.modifiers:
            raise Fault(f"unknown modifier .{op.modifiers[0]}")
        guard = op.each_lane(instruction.guard, "pred") if instruction.guard else None
    except Fault as fault:
        raise Fault(f"{op.kernel.name}: {instruction}: {fault}") from None
    if guard:
        op.reads |= op.writes  # The other lanes keep what they had.
    return Decoded(instruction, guard, step)


def _nothing(_: object) -> None:
    """A jump's step. The scheduler moves the threads."""


def _destination(kernel: Kernel, jump: Instruction) -> int:
    return kernel.labels[jump.operands[0]] if jump.opcode == "bra" else len(kernel.instructions)


def _block_bounds(kernel: Kernel) -> list[int]:
    bounds = {0, len(kernel.instructions)}
    for position, instruction in enumerate(kernel.instructions):
        if instruction.opcode in _JUMPS:
            bounds |= {position + 1, _destination(kernel, instruction)}
    return sorted(bounds)


def _find_meetings(blocks: list[BasicBlock]) -> None:
    """Immediate post-dominators. Each block's set of post-dominators is the bits of an integer."""
    exit = len(blocks)
    after = [(1 << exit + 1) - 1] * exit + [1 << exit]
    previous = None
    while after != previous:
        previous = list(after)
        for number in reversed(range(exit)):
            for successor in blocks[number].successors:
                after[number] &= after[successor] | 1 << number
    owner = {dominators: number for number, dominators in enumerate(after)}
    for number, block in enumerate(blocks):
        block.meeting = owner.get(after[number] & ~(1 << number), exit)


def _find_kept(blocks: list[BasicBlock], decoders: list[list[Decoder]]) -> None:
    """A register outlives a block only if some block reads it before writing it."""
    inherited: set[str] = set()
    written: list[set[str]] = [set() for _ in blocks]
    for own, ops in zip(written, decoders, strict=True):
        for op in ops:
            inherited |= op.reads - own
            own |= op.writes
    for block, own in zip(blocks, written, strict=True):
        block.kept = frozenset(own & inherited)

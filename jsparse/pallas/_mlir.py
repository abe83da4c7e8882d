"""Single PTX instructions as MLIR, on the registers of one thread. No other module holds MLIR."""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any, cast

import numpy as np
from jax.experimental.mosaic.gpu import utils
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import arith, gpu, llvm, vector
from jaxlib.mlir.dialects import math as mlir_math

from jsparse._core.loops import ceil_div
from jsparse.pallas._machine import WARP, Access

Value = Any
_CONSTRAINTS = {"i1": "b", "i16": "h", "i32": "r", "i64": "l"}
_MMA = {"bf16": "m16n8k16.row.col.bf16", "f16": "m16n8k16.row.col.f32.f32"}
_MMA |= {"f32": "m16n8k8.row.col.tf32"}


def _integer(bits: int) -> Any:
    return ir.IntegerType.get_signless(bits)


def _constant(number: int, bits: int = 32) -> Value:
    return utils.c(number, _integer(bits))


def to_register(number: Value) -> Value:
    """Mosaic keeps each number of an array in a vector of one."""
    return _joined([number])


def from_register(register: Value) -> Value:
    return vector.extract(register, [], [0]) if _is_mlir_vector(register) else register


def _is_mlir_vector(value: Value) -> bool:
    return isinstance(value.type, ir.VectorType)


def _joined(numbers: Sequence[Value]) -> Value:
    return vector.from_elements(ir.VectorType.get((len(numbers),), numbers[0].type), list(numbers))


def _recast(values: Sequence[Value], kind: Any) -> list[Value]:
    """The same bits as values of another type, of which there may be more or fewer."""
    have, want = utils.bitwidth(values[0].type), utils.bitwidth(kind)
    if have == want:
        return [x if x.type == kind else arith.bitcast(kind, x) for x in values]
    taken, made = max(want // have, 1), max(have // want, 1)
    groups = (_joined(values[i : i + taken]) for i in range(0, len(values), taken))
    parts = [vector.bitcast(ir.VectorType.get((made,), kind), group) for group in groups]
    return [vector.extract(part, [], [i]) for part in parts for i in range(made)]


def _fields(result: Value, types: Sequence[Any]) -> list[Value]:
    return [llvm.extractvalue(kind, result, [i]) for i, kind in enumerate(types)]


def _assembly(text: str, results: Sequence[Any], operands: Sequence[Value]) -> list[Value]:
    """Inline PTX, in which the results are numbered first. It keeps its place among its kind."""
    constraints = [f"={_CONSTRAINTS[str(kind)]}" for kind in results]
    constraints += [_CONSTRAINTS[str(operand.type)] for operand in operands]
    kind = ir.Type.parse("!llvm.void") if not results else results[0]
    kind = llvm.StructType.get_literal(results) if len(results) > 1 else kind
    out = llvm.inline_asm(kind, list(operands), text, ",".join(constraints), has_side_effects=True)
    return _fields(out, results) if len(results) > 1 else [out] * len(results)


def _intrinsic(name: str, kind: Any, *operands: Value) -> Value:
    """Unlike inline PTX, these tell LLVM not to move them into a branch."""
    return llvm.call_intrinsic(kind, f"llvm.nvvm.{name}", list(operands), [], [])


def thread() -> Value:
    return arith.index_cast(_integer(32), gpu.thread_id(gpu.Dimension.x))


def opaque(number: Value) -> Value:
    """The same number, of which LLVM knows nothing."""
    return _assembly("mov.b32 $0, $1;", [number.type], [number])[0]


def forbid_unrolling() -> None:
    _assembly('.pragma "nounroll";', [], [])


def _space(access: Access) -> str:
    return "shared" if access.buffer._role == "shared" else "global"


def _start(access: Access) -> Value:
    """The address of a buffer, whose storage is a memref here."""
    pointer = utils.memref_ptr(access.buffer._storage)
    if _space(access) == "shared":
        return llvm.ptrtoint(_integer(32), pointer)
    return llvm.ptrtoint(_integer(64), llvm.addrspacecast(llvm.PointerType.get(1), pointer))


def _widened(number: Value, bits: int) -> Value:
    return number if number.type.width == bits else arith.extui(_integer(bits), number)


def _pieces(access: Access, piece: int) -> Iterator[tuple[Value, Value]]:
    """The address of each run of `piece` numbers, and whether the thread should touch it."""
    buffer, count, start = access.buffer, access.count, _start(access)
    shape, index = buffer._outer_shape + buffer.shape, buffer._outer_index + access.index
    bits = 32 if math.prod(shape) < 2**31 else 64
    strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape) - 1)] + [count]
    terms = (
        arith.muli(_widened(i, bits), _constant(stride, bits))
        for i, stride in zip(index, strides, strict=True)
    )
    offset = _widened(functools.reduce(arith.addi, terms), start.type.width)
    size = buffer.dtype.itemsize
    address = arith.addi(start, arith.muli(offset, utils.c(size, start.type)))

    def is_below(i: Value, limit: int) -> Value:  # A negative index is a large unsigned one.
        return arith.cmpi(arith.CmpIPredicate.ult, i, _constant(max(limit, 0)))

    in_range = map(is_below, access.index[:-1], buffer.shape[:-1])
    is_live: Value = functools.reduce(arith.andi, [*in_range, cast(Value, access.where)])
    for first in range(0, count, piece):
        fits = is_below(index[-1], ceil_div(shape[-1] - first, count))
        yield arith.addi(address, utils.c(first * size, start.type)), arith.andi(is_live, fits)


def _words(access: Access, first: int) -> tuple[Any, int, str, str]:
    """A piece's registers: their type and number, their PTX suffix, and their operand list."""
    size = access.piece * access.buffer.dtype.itemsize
    bits, count = 8 * min(size, 4), max(size // 4, 1)
    names = ", ".join(f"${first + i}" for i in range(count))
    return _integer(bits), count, f"{f'.v{count}' * (count > 1)}.b{bits}", f"{{{names}}}"


def load(access: Access, other: Any) -> list[Value]:
    word, count, suffix, names = _words(access, 0)
    fill = np.full(access.piece, other, access.buffer.dtype).view(f"u{word.width // 8}")
    space = "global.nc" if _space(access) == "global" else "shared"  # Operands never change.
    text = "".join(f"mov.b{word.width} ${i}, {bits:#x};\n\t" for i, bits in enumerate(fill))
    text += f"@${count + 1} ld.{space}{suffix} {names}, [${count}];"
    places = _pieces(access, access.piece)
    words = [x for place in places for x in _assembly(text, [word] * count, place)]
    return _recast(words, access.buffer._storage.type.element_type)


def store(access: Access, numbers: Sequence[Value]) -> None:
    word, count, suffix, names = _words(access, 2)
    words = _recast(numbers, word)
    for i, place in enumerate(_pieces(access, access.piece)):
        text = f"@$1 st.{_space(access)}{suffix} [$0], {names};"
        _assembly(text, [], [*place, *words[i * count : (i + 1) * count]])


def copy(source: Access, target: Access) -> None:
    piece = min(source.piece, target.piece)
    size = piece * source.buffer.dtype.itemsize
    text = f"@$1 cp.async.ca.shared.global [$0], [$2], {size}, $3;"
    for (address, is_live), place in zip(
        _pieces(source, piece), _pieces(target, piece), strict=True
    ):
        # Reading no bytes fills the target with zeros. Even then the address should be valid.
        read = arith.select(is_live, _constant(size), _constant(0))
        _assembly(text, [], [*place, arith.select(is_live, address, _start(source)), read])


def barrier(after_copies: bool) -> None:
    if after_copies:
        _assembly("cp.async.wait_all;", [], [])
    gpu.barrier()


def shuffle(number: Value, lane: Value) -> Value:
    def moved(word: Value) -> Value:
        operands = _constant(-1), word, lane, _constant(WARP - 1)
        return _intrinsic("shfl.sync.idx.i32", word.type, *operands)

    if (bits := utils.bitwidth(number.type)) >= 32:
        words = [moved(word) for word in _recast([number], _integer(32))]
    else:
        word = _widened(_recast([number], _integer(bits))[0], 32)
        words = [arith.trunci(_integer(bits), moved(word))]
    return _recast(words, number.type)[0]


def _fragments(row: Sequence[Value]) -> list[Value]:
    """A row of a tile, as the 32-bit registers that the matrix units take."""
    kind = str(row[0].type)
    if kind == "f16":
        return [_joined(row[i : i + 2]) for i in range(0, len(row), 2)]
    if kind == "f32":
        return [_intrinsic("f2tf32.rna", _integer(32), number) for number in row]
    return _recast(row, _integer(32))


def mma(total: list[list[Value]], a: list[list[Value]], b: list[list[Value]]) -> list[list[Value]]:
    """An instruction takes two rows of `a` and one of `b` from each thread, 8 bytes of each.

    It numbers rows and columns in another order than the tiles do. That changes nothing, since the
    order of a sum's terms is free, and each result goes back to the thread that owns it.
    """
    name, types = f"mma.{_MMA[str(a[0][0].type)]}", [ir.F32Type.get()] * 4
    a, b = ([_fragments(row) for row in tile] for tile in (a, b))
    for k in range(0, len(a[0]), 2):
        for i in range(0, len(a), 2):
            for j, row in enumerate(b):
                places = [(i + r, j + c * len(b)) for r in range(2) for c in range(2)]
                left = [a[i + r][k + c] for c in range(2) for r in range(2)]
                operands = *left, *row[k : k + 2], *(total[r][c] for r, c in places)
                sums = _intrinsic(name, llvm.StructType.get_literal(types), *operands)
                for (r, c), value in zip(places, _fields(sums, types), strict=True):
                    total[r][c] = value
    return total


def exact_mma_part(
    total: list[list[Value]], a: list[list[Value]], b: list[list[Value]], lanes: list[Value]
) -> list[list[Value]]:
    """Adds the terms that three lanes hold: one has rows of `a`, and two have rows of `b`."""
    for k in range(len(a[0])):
        right = [shuffle(row[k], lane) for lane in lanes[1:] for row in b]
        for i, row in enumerate(a):
            left = shuffle(row[k], lanes[0])
            total[i] = [mlir_math.fma(left, x, t) for x, t in zip(right, total[i], strict=True)]
    return total

"""The matrix units' instructions. A warp holds each matrix in fragments, spread over its lanes.

Lane `4 * row + quad` holds, in each register, 4 bytes of one row of a tile that has 8 rows of 16
bytes. The functions here put those tiles together.
"""

import numpy as np

from gpu_checks.ptx.collectives import require_together
from gpu_checks.ptx.counts import WARP
from gpu_checks.ptx.decoding import FLOATS, Decoder, Step, decodes
from gpu_checks.ptx.faults import Fault
from gpu_checks.ptx.moves import TF32_BITS
from gpu_checks.ptx.threads import Threads

_ROW_BYTES = 16


def _tile(register: np.ndarray, kind: str) -> np.ndarray:
    """Warps by 8 rows by 4 or 8 columns. The units ignore the low bits of a TF32 operand."""
    register = np.ascontiguousarray(register)
    values = (
        (register & TF32_BITS).view(np.float32) if kind == "tf32" else register.view(FLOATS[kind])
    )
    return values.astype(np.float64).reshape(register.size // WARP, 8, -1)


@decodes("mma")
def _multiply(op: Decoder) -> Step:
    for modifier in ("sync", "aligned", "row", "col", "f32", "f32"):
        op.need(modifier)
    depth = int(op.need("m16n8k4", "m16n8k8", "m16n8k16").partition("k")[2])
    kind = op.need(op.need("f16", "bf16", "tf32"))
    tiles = depth // (4 if kind == "tf32" else 8)
    if tiles not in (1, 2) or [len(part) for part in op.operands] != [4, 2 * tiles, tiles, 4]:
        raise Fault("unknown form: the fragments do not fit the shape")
    writers = [op.writer(name, "f32") for name in op.operands[0]]
    left, right = ([op.each_lane(name, "b32") for name in part] for part in op.operands[1:3])
    addends = [op.each_lane(name, "f32") for name in op.operands[3]]

    def multiply(threads: Threads) -> None:
        require_together(threads)
        a, b = ([_tile(read(threads), kind) for read in side] for side in (left, right))
        a = np.block([a[0::2], a[1::2]])  # Its registers go down the rows first.
        product = a @ np.concatenate(b, axis=2).swapaxes(1, 2)
        # A lane has two neighbouring columns of its row, in the upper and the lower 8 rows.
        fragments = product.reshape(-1, 2, WARP, 2).transpose(1, 3, 0, 2).reshape(4, -1)
        sums = [part + read(threads) for part, read in zip(fragments, addends, strict=True)]
        for write, total in zip(writers, sums, strict=True):
            write(threads, total)

    return multiply


@decodes("ldmatrix", "stmatrix")
def _move_tiles(op: Decoder) -> Step:
    """Lane `8 * tile + row` gives the address of that row of that tile."""
    for modifier in ("sync", "aligned", "m8n8", "b16"):
        op.need(modifier)
    op.need("shared", "shared::cta")
    tiles, is_transposed = int(op.need("x1", "x2", "x4")[1]), op.take("trans")
    op.shared_access_size = _ROW_BYTES
    is_load = op.opcode == "ldmatrix"
    registers, address = op.operands if is_load else op.operands[::-1]
    registers = registers if isinstance(registers, tuple) else (registers,)
    addresses = op.address(address)
    accessors = [(op.writer if is_load else op.each_lane)(name, "b32") for name in registers]

    def turned(data: np.ndarray) -> np.ndarray:
        """Between rows in memory and rows in registers: warps by 4 tiles by 8 by 8 numbers."""
        data = data.view(np.uint16).reshape(-1, 4, 8, 8)
        return np.ascontiguousarray(data.swapaxes(2, 3)) if is_transposed else data

    def load(threads: Threads) -> None:
        require_together(threads)
        with threads.only(threads.lane < 8 * tiles):
            rows = threads.batch.shared.load(threads, addresses(threads), _ROW_BYTES, True)
        fragments = turned(rows).view(np.uint32)
        for tile, write in enumerate(accessors):
            write(threads, fragments[:, tile].ravel())

    def store(threads: Threads) -> None:
        require_together(threads)
        fragments = np.zeros((len(threads.warps), 4, WARP), np.uint32)
        for tile, read in enumerate(accessors):
            fragments[:, tile] = read(threads).reshape(-1, WARP)
        rows = turned(fragments).view(np.uint8).reshape(-1, _ROW_BYTES)
        with threads.only(threads.lane < 8 * tiles):
            threads.batch.shared.store(threads, addresses(threads), rows, True)

    return load if is_load else store

"""Loads and stores at each thread's own address, which are aligned and in bounds by design."""

import math
from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jsparse.pallas._machine import Access, Buffer, is_vector, machine_for
from jsparse.pallas._threads import as_number, full, stack, unstack

Index = ArrayLike | tuple[ArrayLike, ...]


def _access(helper: str, buffer: Buffer, index: Any, count: int, where: Any, *roles: str) -> Access:
    if not isinstance(buffer, Buffer):
        raise TypeError(f"{helper}: it takes a buffer that the kernel was given, got {buffer!r}")
    if buffer._role not in roles:
        raise TypeError(f"{helper}: it takes {' or '.join(roles)} buffers, not {buffer._role} ones")
    if len(index := index if isinstance(index, tuple) else (index,)) != len(buffer.shape):
        raise IndexError(f"{helper}: shape {buffer.shape} cannot take {len(index)} indices")
    if not isinstance(count, int) or count < 1:
        raise ValueError(f"{helper}: count must be a positive int, got {count!r}")
    index = tuple(as_number(helper, "an index", axis, jnp.int32) for axis in index)
    return Access(buffer, index, count, as_number(helper, "where", where, bool))


def load(
    buffer: Buffer,
    index: Index,
    count: int | None = None,
    *,
    where: ArrayLike = True,
    other: float = 0,
) -> Array:
    """Return the number `buffer[index]`, from an operand or from shared memory.

    With a `count`, it returns a vector, and the last index counts vectors: `load(x, (row, i), 4)`
    is `x[row, 4 * i : 4 * i + 4]`. That takes one instruction for every 16 bytes, if `count` and
    the length of the last axis are both multiples of 16 bytes.

    A position that is negative or out of range reads the constant `other`, and so does every
    position in a thread for which `where` is false.

    Example:
      >>> def kernel(x, out):
      ...     pallas.store(out, pallas.thread(), pallas.load(x, pallas.thread() - 1, other=-1))
      >>> pallas.launch(kernel, [jnp.float32([5, 6])], jnp.zeros(4), grid=1).tolist()
      [-1.0, 5.0, 6.0, -1.0]
    """
    size = 1 if count is None else count
    access = _access("load", buffer, index, size, where, "operand", "shared")
    if math.prod(buffer.shape) == 0:
        vector = full(size, other, buffer.dtype)
    else:
        vector = machine_for("load").load(access, buffer.dtype.type(other))
    return unstack(vector)[0] if count is None else vector


def store(buffer: Buffer, index: Index, value: ArrayLike, *, where: ArrayLike = True) -> None:
    """Write a number or a vector to a result or to shared memory, in the buffer's dtype.

    The index is as for `load`. Nothing is written out of range, or where `where` is false. Each
    element of a result must be written by exactly one thread.

    Example:
      >>> def kernel(out):
      ...     pallas.store(out, pallas.thread(), 1, where=pallas.thread() != 2)
      >>> pallas.launch(kernel, [], jnp.zeros(4), grid=1).tolist()
      [1.0, 1.0, 0.0, 1.0]
    """
    vector = jnp.asarray(value) if is_vector(value) else stack([value])
    access = _access("store", buffer, index, len(vector), where, "result", "shared")
    if math.prod(buffer.shape):
        machine_for("store").store(access, vector.astype(buffer.dtype))


def copy_to_shared(
    source: Buffer,
    index: Index,
    target: Buffer,
    target_index: Index,
    count: int,
    *,
    where: ArrayLike = True,
) -> None:
    """Start to copy a vector from an operand to shared memory, without using registers.

    It means `store(target, target_index, load(source, index, count, where=where))`, so a row that
    is out of range becomes zeros. The copy is complete after the next `barrier`.

    Example:
      >>> def sum_two_rows(rows, x, out, gathered):
      ...     i = pallas.thread()
      ...     pallas.copy_to_shared(x, (pallas.load(rows, i), 0), gathered, (i, 0), 2)
      ...     pallas.barrier()
      ...     pallas.store(out, i, pallas.load(gathered, (0, i)) + pallas.load(gathered, (1, i)))
      >>> operands = jnp.int32([2, 0]), jnp.float32([[1, 2], [3, 4], [5, 6]])
      >>> shared = [jax.ShapeDtypeStruct((2, 2), jnp.float32)]
      >>> pallas.launch(sum_two_rows, operands, jnp.zeros(2), grid=1, shared=shared).tolist()
      [6.0, 8.0]
    """
    read = _access("copy_to_shared", source, index, count, where, "operand")
    written = _access("copy_to_shared", target, target_index, count, True, "shared")
    if source.dtype != target.dtype:
        raise TypeError(f"copy_to_shared: it cannot convert {source.dtype} to {target.dtype}")
    # The hardware copies no fewer than 4 bytes.
    if math.prod(source.shape) and min(read.piece, written.piece) * source.dtype.itemsize >= 4:
        machine_for("copy_to_shared").copy(read, written)
    else:
        store(target, target_index, load(source, index, count, where=where))


def barrier() -> None:
    """Wait until all threads of the block are here, and their writes to shared memory are done.

    A barrier must lie between one thread's write to shared memory and any other thread's use of
    the same place. Every thread of the block must reach it.

    Example:
      >>> def reverse(out, shared):
      ...     pallas.store(shared, pallas.thread(), pallas.thread())
      ...     pallas.barrier()
      ...     pallas.store(out, pallas.thread(), pallas.load(shared, 127 - pallas.thread()))
      >>> shared = [jax.ShapeDtypeStruct((128,), jnp.float32)]
      >>> pallas.launch(reverse, [], jnp.zeros(2), grid=1, shared=shared).tolist()
      [127.0, 126.0]
    """
    machine_for("barrier").barrier()

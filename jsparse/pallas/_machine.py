"""What the helpers ask of a machine. One builds Mosaic GPU code, and another plain JAX.

A thread's value is a *number* or a *vector*. On every machine a vector is an array of rank 2 whose
first axis has its numbers, and a number has a lower rank, so `jax.numpy` broadcasts them alike.
"""

import contextlib
import contextvars
import dataclasses
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, NoReturn, Protocol

import numpy as np
from jax import Array
from jax.extend.core import get_opaque_trace_state

THREADS, WARP = 128, 32
WIDEST_ACCESS = 16  # In bytes.

Tile = list[Array]


@dataclasses.dataclass(frozen=True, eq=False)
class Buffer:
    """An operand, a result or some shared memory, as a kernel sees it.

    Attributes:
      shape, dtype: Those of the array, without any axes that `vmap` added.
    """

    shape: tuple[int, ...]
    dtype: np.dtype
    _role: Literal["operand", "result", "shared"] = dataclasses.field(repr=False)
    _storage: Any = dataclasses.field(repr=False)
    # The axes that the kernel does not see, and this block's place along them.
    _outer_shape: tuple[int, ...] = dataclasses.field(default=(), repr=False)
    _outer_index: tuple[Array, ...] = dataclasses.field(default=(), repr=False)

    def __getitem__(self, index: Any) -> NoReturn:
        raise TypeError("a Buffer cannot be indexed. Read it with pallas.load(buffer, index).")

    def __setitem__(self, index: Any, value: Any) -> NoReturn:
        raise TypeError(
            "a Buffer cannot be assigned to. Write it with pallas.store(buffer, index, value)."
        )


@dataclasses.dataclass(frozen=True)
class Access:
    """`count` adjacent numbers for each thread. The last index is in units of `count`."""

    buffer: Buffer
    index: tuple[Array, ...]
    count: int
    where: Array

    @property
    def piece(self) -> int:
        """The most numbers that are always aligned, and in or out of range together."""
        widest = WIDEST_ACCESS // self.buffer.dtype.itemsize
        return math.gcd(self.count, self.buffer.shape[-1], widest)


class Machine(Protocol):
    thread: Array
    block: tuple[Array, ...]

    def full(self, count: int, number: Array) -> Array: ...
    def stack(self, numbers: Sequence[Array]) -> Array: ...
    def unstack(self, vector: Array) -> list[Array]: ...
    def transpose(self, tile: Tile) -> Tile: ...
    def loop(self, steps: Any, body: Callable[[Array, Any], Any], state: Any) -> Any: ...
    def when(self, condition: Array, body: Callable[[Any], Any], state: Any) -> Any: ...
    def load(self, access: Access, other: Any) -> Array: ...
    def store(self, access: Access, vector: Array) -> None: ...
    def copy(self, source: Access, target: Access) -> None: ...
    def barrier(self) -> None: ...
    def shuffle(self, value: Array, lane: Array) -> Array: ...
    def mma(self, total: Tile, a: Tile, b: Tile, tf32: bool) -> Tile: ...


Kernel = Callable[[Machine, Sequence[Buffer]], None]

# The machine, and the trace of the kernel or of the body of one of its `loop`s or `when`s.
_current: contextvars.ContextVar[tuple[Machine, Any] | None]
_current = contextvars.ContextVar("machine", default=None)


def machine_for(helper: str) -> Machine:
    if (current := _current.get()) is None:
        raise RuntimeError(f"{helper}: it works only in a kernel that jsparse.pallas.launch runs")
    machine, trace = current
    if trace != get_opaque_trace_state():  # JAX would take a store for dead code there.
        raise RuntimeError(
            f"{helper}: it cannot be used inside JAX's own control flow or transformations. "
            "Use pallas.loop and pallas.when."
        )
    return machine


@contextlib.contextmanager
def running_on(machine: Machine) -> Iterator[None]:
    token = _current.set((machine, get_opaque_trace_state()))
    try:
        yield
    finally:
        _current.reset(token)


def is_vector(value: Any) -> bool:
    return np.ndim(value) == 2

"""What one thread has: its place in the grid, its vectors, and its own loops and branches."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from jsparse.pallas._machine import is_vector, machine_for, running_on


def as_number(helper: str, name: str, value: Any, dtype: DTypeLike) -> Array:
    """An index or a condition. Python's numbers are converted, and arrays must have the dtype."""
    if is_vector(value):
        raise TypeError(f"{helper}: {name} must be a number, got a vector of {len(value)}")
    if (given := jnp.result_type(value)).kind != jnp.dtype(dtype).kind or (
        isinstance(value, Array) and given != dtype and not value.weak_type
    ):
        raise TypeError(f"{helper}: {name} must be {jnp.dtype(dtype)}, got {given}")
    return jnp.asarray(value, dtype)


def as_tile(helper: str, name: str, tile: Sequence[Array]) -> list[Array]:
    rows = list(tile) if isinstance(tile, list | tuple) else []
    if not all(map(is_vector, rows)) or len({(len(row), row.dtype) for row in rows}) != 1:
        raise TypeError(f"{helper}: {name} must be a list of vectors of one length and dtype")
    return rows


def _described(value: Array) -> str:
    return f"a vector of {len(value)} {value.dtype}" if is_vector(value) else f"one {value.dtype}"


def _keeping_state(helper: str, body: Callable[..., Any]) -> Callable[..., Any]:
    """`body`, whose last argument is a state, checked to return the like of it."""
    machine = machine_for(helper)

    def checked(old: Array, new: Any) -> Array:
        new = jnp.asarray(new)
        # Only a Python number may take another dtype, which is the wider one.
        dtype = jnp.result_type(old, new)
        keeps_dtype = all(x.weak_type or x.dtype == dtype for x in (old, new))
        if not keeps_dtype or old.shape[:-1] != new.shape[:-1]:
            raise TypeError(
                f"{helper}: the body must keep the state's dtypes and lengths, "
                f"but it turned {_described(old)} into {_described(new)}"
            )
        return new if new.dtype == dtype else new.astype(dtype)

    def call(*arguments: Any) -> Any:
        with running_on(machine):
            states = arguments[-1], body(*arguments)
        trees: list[Any] = [jax.tree.structure(state) for state in states]
        if trees[0] != trees[1]:
            raise TypeError(
                f"{helper}: the body must return a state like {trees[0]}, got {trees[1]}"
            )
        return jax.tree.map(checked, *states)

    return call


def thread() -> Array:
    """Return the calling thread's number in its block, from 0 to `THREADS - 1`.

    Each run of `WARP` threads is a *warp*, and a thread's place in its warp is its *lane*.

    Example:
      >>> def kernel(out):
      ...     pallas.store(out, pallas.thread(), 10 * pallas.thread())
      >>> pallas.launch(kernel, [], jnp.zeros(3), grid=1).tolist()
      [0.0, 10.0, 20.0]
    """
    return machine_for("thread").thread


def block() -> tuple[Array, ...]:
    """Return the calling thread's block, as an index along each axis of the grid.

    Example:
      >>> def kernel(out):
      ...     i, j = pallas.block()
      ...     pallas.store(out, (i, j), 10 * i + j, where=pallas.thread() == 0)
      >>> pallas.launch(kernel, [], jnp.zeros((2, 2)), grid=(2, 2)).tolist()
      [[0.0, 1.0], [10.0, 11.0]]
    """
    return machine_for("block").block


def full(count: int, number: ArrayLike, dtype: DTypeLike | None = None) -> Array:
    """Return a vector that holds `number` `count` times.

    Example:
      >>> def kernel(out):
      ...     pallas.store(out, pallas.thread(), pallas.full(2, pallas.thread()))
      >>> pallas.launch(kernel, [], jnp.zeros(4), grid=1).tolist()
      [0.0, 0.0, 1.0, 1.0]
    """
    return machine_for("full").full(count, jnp.asarray(number, dtype))


def stack(numbers: Sequence[ArrayLike]) -> Array:
    """Return a vector of these numbers. It costs nothing on a GPU, where both are registers.

    Example:
      >>> def kernel(out):
      ...     pallas.store(out, pallas.thread(), pallas.stack([pallas.thread(), 7]))
      >>> pallas.launch(kernel, [], jnp.zeros(4), grid=1).tolist()
      [0.0, 7.0, 1.0, 7.0]
    """
    if not numbers or any(map(is_vector, numbers)):
        raise TypeError("stack: it takes a list of one or more numbers, and no vectors")
    dtype = jnp.result_type(*numbers)
    return machine_for("stack").stack([jnp.asarray(number, dtype) for number in numbers])


def unstack(vector: Array) -> list[Array]:
    """Return the numbers in a vector.

    Example:
      >>> def kernel(x, out):
      ...     first, second = pallas.unstack(pallas.load(x, pallas.thread(), 2))
      ...     pallas.store(out, pallas.thread(), first * second)
      >>> pallas.launch(kernel, [jnp.float32([1, 2, 3, 4])], jnp.zeros(2), grid=1).tolist()
      [2.0, 12.0]
    """
    if not is_vector(vector):
        raise TypeError("unstack: it takes a vector, got a number")
    return machine_for("unstack").unstack(vector)


def transpose(tile: Sequence[Array]) -> list[Array]:
    """Return the columns of a thread's own list of vectors. No data passes between threads.

    Example:
      >>> def kernel(x, out):
      ...     rows = [pallas.load(x, (i, 0), 2) for i in range(2)]
      ...     pallas.store(out, pallas.thread(), pallas.transpose(rows)[1])
      >>> pallas.launch(kernel, [jnp.float32([[1, 2], [3, 4]])], jnp.zeros(2), grid=1).tolist()
      [2.0, 4.0]
    """
    return machine_for("transpose").transpose(as_tile("transpose", "tile", tile))


def loop(steps: ArrayLike, body: Callable[[Array, Any], Any], state: Any = None) -> Any:
    """Run `state = body(i, state)` for `i` from 0 to `steps - 1`, and return the last state.

    Each thread may have its own number of steps. The state is a pytree of numbers and vectors.
    The loop is never unrolled, so use a Python loop inside it to have several loads in flight.

    Example:
      >>> def kernel(out):
      ...     total = pallas.loop(pallas.thread(), lambda i, total: total + i, jnp.int32(0))
      ...     pallas.store(out, pallas.thread(), total)
      >>> pallas.launch(kernel, [], jnp.zeros(5), grid=1).tolist()
      [0.0, 0.0, 1.0, 3.0, 6.0]
    """
    count = steps if isinstance(steps, int) else as_number("loop", "steps", steps, jnp.int32)
    body = _keeping_state("loop", body)
    return machine_for("loop").loop(count, body, jax.tree.map(jnp.asarray, state))


def when(condition: ArrayLike, body: Callable[[Any], Any], state: Any = None) -> Any:
    """Return `body(state)` in the threads where `condition` holds, and `state` in the others.

    As in `loop`, the body must keep the state's structure, dtypes and lengths.

    Example:
      >>> def kernel(out):
      ...     pallas.when(pallas.thread() == 1, lambda _: pallas.store(out, pallas.thread(), 5))
      >>> pallas.launch(kernel, [], jnp.zeros(3), grid=1).tolist()
      [0.0, 5.0, 0.0]
    """
    condition = as_number("when", "condition", condition, bool)
    body = _keeping_state("when", body)
    return machine_for("when").when(condition, body, jax.tree.map(jnp.asarray, state))

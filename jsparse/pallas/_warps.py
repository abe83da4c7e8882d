"""What the 32 threads of a warp do together. All of them must make the same call."""

from collections.abc import Callable, Sequence

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jsparse._core.dtypes import accumulator
from jsparse.pallas._machine import WARP, is_vector, machine_for
from jsparse.pallas._threads import as_number, as_tile, stack, thread, unstack


def shuffle(value: ArrayLike, lane: ArrayLike) -> Array:
    """Return the number or vector `value` as the thread at `lane % WARP` of this warp has it.

    Example:
      >>> def kernel(out):
      ...     i = pallas.thread()
      ...     pallas.store(out, i, pallas.shuffle(10 * i, i + 1))
      >>> pallas.launch(kernel, [], jnp.zeros(3), grid=1).tolist()
      [10.0, 20.0, 30.0]
    """
    vector = jnp.asarray(value) if is_vector(value) else stack([value])
    moved = machine_for("shuffle").shuffle(vector, as_number("shuffle", "lane", lane, jnp.int32))
    return moved if is_vector(value) else unstack(moved)[0]


def team_reduce(combine: Callable[[Array, Array], Array], value: Array, team: int = WARP) -> Array:
    """Combine `value` over each run of `team` adjacent threads, which all get the result.

    `team` is a power of two up to `WARP`, and `combine` is commutative, as `jnp.add` is.

    Example:
      >>> def kernel(out):
      ...     pallas.store(out, pallas.thread(), pallas.team_reduce(jnp.add, pallas.thread(), 2))
      >>> pallas.launch(kernel, [], jnp.zeros(4), grid=1).tolist()
      [1.0, 1.0, 5.0, 5.0]
    """
    if team not in (1, 2, 4, 8, 16, 32):
        raise ValueError(f"team_reduce: team must be a power of two up to {WARP}, got {team!r}")
    for bit in range(team.bit_length() - 1):
        value = combine(value, shuffle(value, thread() ^ (1 << bit)))
    return value


def mma(
    total: Sequence[Array], a: Sequence[Array], b: Sequence[Array], *, tf32: bool = False
) -> list[Array]:
    """Return `total + a @ b.T` for matrices that a warp holds, using the matrix units.

    A matrix is cut into 8 by 4 equal tiles. Lane `4 * i + j` holds tile `(i, j)`, as a list of its
    rows. If `a` is `m` vectors and `b` is `n` vectors, `total` is `m` vectors of `2 * n` float32
    numbers. `m` must be even, and the length of the vectors a multiple of 8 bytes.

    With `tf32`, a GPU rounds float32 operands to 10 bits of mantissa. Without it, float32 is
    multiplied exactly on the ordinary units, which is several times slower.

    Example:
      >>> def kernel(a, b, out):  # Only the first warp's rows are in range.
      ...     i, j = pallas.thread() >> 2, pallas.thread() & 3
      ...     left = [pallas.load(a, (2 * i + row, j), 2) for row in range(2)]
      ...     zeros = [pallas.full(2, 0, jnp.float32)] * 2
      ...     for row, sums in enumerate(pallas.mma(zeros, left, [pallas.load(b, (i, j), 2)])):
      ...         pallas.store(out, (2 * i + row, j), sums)
      >>> a, b = jnp.arange(128.0).reshape(16, 8), jnp.tri(8)
      >>> bool((pallas.launch(kernel, [a, b], jnp.zeros((16, 8)), grid=1) == a @ b.T).all())
      True
    """
    total, a, b = (as_tile("mma", *named) for named in (("total", total), ("a", a), ("b", b)))
    dtype, depth = a[0].dtype, len(a[0])
    if not jnp.issubdtype(dtype, jnp.floating) or b[0].dtype != dtype:
        raise TypeError(f"mma: a and b must have one floating dtype, got {dtype} and {b[0].dtype}")
    if len(a) % 2 or depth * dtype.itemsize % 8 or len(b[0]) != depth:
        raise ValueError(
            "mma: a must have an even number of vectors, and those of a and b the same multiple "
            f"of 8 bytes. Got {len(a)} x {depth} and {len(b)} x {len(b[0])} of {dtype}."
        )
    wanted = len(a), 2 * len(b), accumulator(dtype)
    if (got := (len(total), len(total[0]), total[0].dtype)) != wanted:
        shapes = ("{} x {} of {}".format(*shape) for shape in (wanted, got))
        raise ValueError("mma: total must be {}, got {}".format(*shapes))
    return machine_for("mma").mma(total, a, b, tf32)

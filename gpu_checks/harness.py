"""Runs a JAX function on the CPU, with the real PTX of each of its Pallas launches executed.

    with executing(H100) as launches:
        result = jsparse.matmul(a, b)

jsparse chooses its kernels as it does on a GPU. Any other `plgpu.kernel` or `pallas_call` that is
not interpreted is executed too.
"""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax._src.callback import emit_python_callback
from jax._src.interpreters import mlir
from jax._src.pallas.mpmd import mpmd_map_p
from jax._src.pallas.pallas_call import pallas_call_p

from gpu_checks import compiler, ptx
from gpu_checks.cards import Card
from jsparse._core.primitive import PRIMITIVES

# Given a kernel's name, its operands and its result arrays: for each result, which of its
# elements may stay unwritten.
Unwritten = Callable[[str, Sequence[np.ndarray], Sequence[Any]], Sequence[Any]]


@dataclasses.dataclass(frozen=True)
class Launch:
    """A launch that has run. Its `buffers` are named "in0", "in1", ..., "out0", ..."""

    name: str
    binary: compiler.Binary
    buffers: dict[str, np.ndarray] = dataclasses.field(repr=False)
    counts: ptx.Counts


@dataclasses.dataclass
class _Session:
    card: Card
    unwritten: Unwritten | None
    one_writer: bool
    launches: list[Launch] = dataclasses.field(default_factory=list)
    fault: ptx.Fault | None = None


_sessions: list[_Session] = []
_load = functools.cache(ptx.load)


@contextlib.contextmanager
def executing(
    card: Card, unwritten: Unwritten | None = None, one_writer: bool = True
) -> Iterator[list[Launch]]:
    """Yields the list of launches, which is whole on leaving. That raises the first `Fault`.

    Without `one_writer`, an element of a result may be written any number of times, or never.
    """
    _install_hooks()
    _sessions.append(session := _Session(card, unwritten, one_writer))
    try:
        with compiler.assuming(card):
            yield session.launches
            jax.block_until_ready(jax.live_arrays())
    finally:
        _sessions.pop()
        if session.fault:  # It is the cause of any other error, such as a wrong result.
            raise session.fault


def _is_executing() -> bool:
    """The card is part of jit's cache key, so what is lowered here is not reused elsewhere."""
    return bool(_sessions and jax.sharding.get_abstract_mesh().abstract_device)


@functools.cache
def _install_hooks() -> None:
    for primitive in (pallas_call_p, mpmd_map_p):
        rule = functools.partial(_lower_launch, primitive, mlir._lowerings[primitive].rule)
        mlir.register_lowering(primitive, rule, platform="cpu")
    for family in {primitive.family for primitive in PRIMITIVES.values()}:
        family._trace = functools.partial(_choose_as_on_a_gpu, family._trace)


def _choose_as_on_a_gpu(choose: Any, platform: str | None, *args: Any) -> Any:
    return choose("cuda" if _is_executing() else platform, *args)


def _lower_launch(primitive: Any, usual: Any, context: Any, *operands: Any, **params: Any) -> Any:
    """Compile the launch by itself for the card, and have the CPU's program call the executor."""
    if params["interpret"] or not _is_executing():
        return usual(context, *operands, **params)
    launch = functools.partial(primitive.bind, **params)
    types = [jax.ShapeDtypeStruct(aval.shape, aval.dtype) for aval in context.avals_in]
    with jax.core.eval_context():
        binary = compiler.compile_launch(_sessions[-1].card, launch, types)
    aliases = dict(params["input_output_aliases"])
    run = functools.partial(_run, binary, context.avals_out, aliases)
    return emit_python_callback(
        context, run, None, operands, context.avals_in, context.avals_out,
        has_side_effect=False, returns_token=False,
    )[0]  # fmt: skip


def _run(
    binary: compiler.Binary, types: Sequence[Any], aliases: dict[int, int], *operands: np.ndarray
) -> tuple[np.ndarray, ...]:
    """An error cannot pass through XLA whole, so it is kept, and later launches are skipped."""
    session, results = _sessions[-1], tuple(np.zeros(kind.shape, kind.dtype) for kind in types)
    try:
        if not session.fault:
            session.launches.append(_execute(session, binary, aliases, operands, results))
    except ptx.Fault as fault:
        session.fault = fault
    return results


def _execute(
    session: _Session,
    binary: compiler.Binary,
    aliases: dict[int, int],
    operands: Sequence[np.ndarray],
    results: Sequence[np.ndarray],
) -> Launch:
    program = _load(binary.ptx)
    name = compiler.short_name(program.kernel.name)
    inputs = [ptx.Buffer(f"in{n}", np.array(operand)) for n, operand in enumerate(operands)]
    outputs = [ptx.Buffer(f"out{n}", result, is_output=True) for n, result in enumerate(results)]
    if not session.one_writer:
        for buffer in outputs:
            buffer.may_stay_unwritten = buffer.may_be_rewritten = True
    elif session.unwritten:
        for buffer, mask in zip(outputs, session.unwritten(name, operands, results), strict=False):
            buffer.may_stay_unwritten = mask
    for operand, result in aliases.items():
        outputs[result].array[...], outputs[result].is_initialised = operands[operand], True
        inputs[operand] = outputs[result]
    buffers = [*inputs, *outputs]
    passed = [buffers[position] for position in binary.buffers]
    for buffer in outputs:
        if buffer not in passed and not (
            buffer.is_initialised or np.all(buffer.may_stay_unwritten)
        ):
            raise ptx.Fault(f"{program.kernel.name}: unwritten output: all of {buffer.name}")
    counts = ptx.execute(program, binary.grid, passed, binary.shared_bytes)
    return Launch(name, binary, {buffer.name: buffer.array for buffer in buffers}, counts)

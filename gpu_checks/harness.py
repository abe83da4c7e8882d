"""Runs a JAX function on the CPU, with the real PTX of each of its Pallas launches executed.

    with executing(H100) as launches:
        result = jsparse.matmul(a, b)

jsparse chooses its kernels as it does on a GPU. Any other `pallas.launch`, `plgpu.kernel` or
`pallas_call` that is not interpreted is executed too.
"""

import contextlib
import dataclasses
import functools
import itertools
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
from jsparse.pallas import _launch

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


class _Outputs:
    """A launch may leave a part of its result to a later one, which updates it in place.

    The launches then have one writer for each element between them. XLA does not say which buffer
    it passes on, so a result is known again by its contents.
    """

    def __init__(self) -> None:
        self._kernel_of: dict[ptx.Buffer, str] = {}

    def add(self, kernel: str, buffer: ptx.Buffer) -> None:
        self._kernel_of[buffer] = kernel

    def continued(self, buffer: ptx.Buffer, contents: np.ndarray) -> ptx.Buffer:
        """`buffer`, made to start with `contents`."""
        buffer.array[...], buffer.is_initialised = contents, True
        for earlier in reversed(self._kernel_of):
            if earlier.array.tobytes() == contents.tobytes():
                written = np.broadcast_to(earlier.written, earlier.array.shape)
                buffer.written = written.reshape(contents.shape)
                buffer.is_initialised = earlier.is_initialised
                del self._kernel_of[earlier]
                break
        return buffer

    def require_written(self) -> None:
        for buffer, kernel in self._kernel_of.items():
            try:
                buffer.require_written()
            except ptx.Fault as fault:
                raise ptx.Fault(f"{kernel}: {fault}") from None


@dataclasses.dataclass
class _Session:
    card: Card
    unwritten: Unwritten | None
    one_writer: bool
    launches: list[Launch] = dataclasses.field(default_factory=list)
    outputs: _Outputs = dataclasses.field(default_factory=_Outputs)
    fault: ptx.Fault | None = None


_sessions: list[_Session] = []
_load = functools.cache(ptx.load)


@contextlib.contextmanager
def executing(
    card: Card, unwritten: Unwritten | None = None, one_writer: bool = True
) -> Iterator[list[Launch]]:
    """Yields the list of launches, which is whole on leaving. That raises the first `Fault`.

    It is a fault too if nothing was launched.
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
    if not session.launches:
        raise ptx.Fault(
            "nothing was launched, so nothing was checked. "
            "A kernel that is interpreted, or a call that runs on XLA, is not executed."
        )
    session.outputs.require_written()


def _is_executing() -> bool:
    """The card is part of jit's cache key, so what is lowered here is not reused elsewhere."""
    return bool(_sessions and jax.sharding.get_abstract_mesh().abstract_device)


@functools.cache
def _install_hooks() -> None:
    for primitive in (pallas_call_p, mpmd_map_p):
        rule = functools.partial(_lower_launch, primitive, mlir._lowerings[primitive].rule)
        mlir.register_lowering(primitive, rule, platform="cpu")
    mlir.register_lowering(_launch._primitive, _lower_as_on_a_gpu, platform="cpu")
    for family in {primitive.family for primitive in PRIMITIVES.values()}:
        family._trace = functools.partial(_choose_as_on_a_gpu, family._trace)


def _choose_as_on_a_gpu(choose: Any, platform: str | None, *args: Any) -> Any:
    return choose("cuda" if _is_executing() else platform, *args)


def _lower_as_on_a_gpu(*args: Any, **params: Any) -> Any:
    return _launch._lower(*args, **params, is_cuda=_is_executing())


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
    outputs = [
        ptx.Buffer(
            f"out{n}",
            result,
            is_output=True,
            may_stay_unwritten=True,
            may_be_rewritten=not session.one_writer,
        )
        for n, result in enumerate(results)
    ]
    for operand, result in aliases.items():
        inputs[operand] = session.outputs.continued(outputs[result], operands[operand])
    buffers = [*inputs, *outputs]
    passed = [buffers[position] for position in binary.buffers]
    counts = ptx.execute(program, binary.grid, passed, binary.shared_bytes)
    masks = session.unwritten(name, operands, results) if session.unwritten else ()
    for buffer, mask in itertools.zip_longest(outputs, masks, fillvalue=False):
        buffer.may_stay_unwritten = mask | (not session.one_writer)
        session.outputs.add(program.kernel.name, buffer)
    return Launch(name, binary, {buffer.name: buffer.array for buffer in buffers}, counts)

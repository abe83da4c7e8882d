"""Compiles for a card through XLA, with no GPU, and recovers what a Pallas launch would run.

It needs ptxas, and JAX's CUDA plugin on PYTHONPATH.
"""

import contextlib
import dataclasses
import functools
import importlib.util
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import jax
from jax.experimental import topologies
from jax.experimental.mosaic import gpu as mosaic

from gpu_checks.cards import Card

JAX_VERSION = tuple(map(int, jax.__version__.split(".")[:2]))
_LAUNCH_CALL = re.compile(r"call \w+ @mosaic_gpu_(?:launch_kernel|build_kernel_spec)\((.*)\)")


@dataclasses.dataclass(frozen=True)
class Binary:
    """A compiled launch.

    Attributes:
      dialect: "mosaic" or "triton".
      ptx: The kernel's text.
      grid: The numbers of blocks along CUDA's x, y and z.
      shared_bytes: The dynamic shared memory of a block.
      buffers: For each of the kernel's parameters, its place among the operands and then results.
      registers: The registers of a thread, as ptxas allots them.
      spilled_bytes: What ptxas found no registers for.
    """

    dialect: str
    ptx: str = dataclasses.field(repr=False)
    grid: tuple[int, ...]
    shared_bytes: int
    buffers: tuple[int, ...]
    registers: int
    spilled_bytes: int


def short_name(kernel: str) -> str:
    """A kernel's name in PTX, without what the compilers and jsparse add to it."""
    return re.sub(r"^jsparse_|(_mosaic_gpu_kernel)?(_+\d+)?$", "", kernel)


def why_not_compilable(dialect: str, card: Card) -> str | None:
    if dialect == "mosaic" and JAX_VERSION < (0, 11) and card.capability < (9, 0):
        return f"on jax {jax.__version__}, Mosaic GPU needs Hopper"
    if dialect == "triton" and not importlib.util.find_spec("jax.experimental.pallas.triton"):
        return f"jax {jax.__version__} has no Triton dialect"
    return None


def why_not_executable(dialect: str, card: Card) -> str | None:
    if dialect == "triton" and JAX_VERSION >= (0, 11):
        return f"jax {jax.__version__} does not dump the PTX of Triton kernels"
    return why_not_compilable(dialect, card)


@functools.cache
def _mesh(card: Card) -> jax.sharding.Mesh:
    topology = topologies.get_topology_desc(
        platform="cuda", target_config=card.target_config, topology="1x1x1"
    )
    return topologies.make_mesh(topology, (1,), ("x",))


@contextlib.contextmanager
def assuming(card: Card) -> Iterator[None]:
    """A context in which kernels are traced and lowered for `card`."""
    device = jax.sharding.AbstractDevice(card.kind, card.cores, "cuda")
    mesh = jax.sharding.AbstractMesh((), (), abstract_device=device)
    # Without a real device, Mosaic takes any card for an H100.
    home = mosaic.utils if hasattr(mosaic.utils, "_infer_arch") else mosaic.core
    with (
        jax.sharding.use_abstract_mesh(mesh),
        mock.patch.object(home, "_infer_arch", lambda: card.capability),
    ):
        yield


def lower(card: Card, function: Callable[..., Any], args: Any) -> jax.stages.Lowered:
    mesh = _mesh(card)
    sharding = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec())
    types = jax.tree.map(
        lambda x: jax.ShapeDtypeStruct(x.shape, jax.typeof(x).dtype, sharding=sharding), args
    )
    # With no operand to place it on the card, a function would be lowered for the CPU.
    placed: dict[str, Any] = {} if jax.tree.leaves(types) else {"out_shardings": sharding}
    with assuming(card):
        return jax.jit(function, keep_unused=True, **placed).lower(*types)


def compile_for(card: Card, function: Callable[..., Any], args: Any) -> str:
    """The optimised HLO of `function(*args)`."""
    return lower(card, function, args).compile({"xla_gpu_autotune_level": 0}).as_text()


_BINARIES: dict[tuple[Card, str], Binary] = {}


def compile_launch(card: Card, launch: Callable[..., Any], operands: Any) -> Binary:
    """`launch(*operands)` must be one Pallas call and nothing else."""
    lowered = lower(card, launch, operands)
    text = lowered.as_text()
    # Mosaic compiles a kernel once in a process, and dumps nothing the second time.
    mosaic_hash = re.search(r'kernel_hash = "(?:[^"\\]|\\.)*"', text)
    key = card, mosaic_hash[0] if mosaic_hash else text
    if reason := why_not_executable("mosaic" if mosaic_hash else "triton", card):
        raise NotImplementedError(reason)
    if key not in _BINARIES:
        with tempfile.TemporaryDirectory() as folder:
            _BINARIES[key] = (_mosaic_binary if mosaic_hash else _triton_binary)(
                lowered, Path(folder)
            )
    binary = _BINARIES[key]
    if binary.shared_bytes > card.shared_bytes:
        raise ValueError(
            f"the kernel needs {binary.shared_bytes} bytes of shared memory, "
            f"and an {card.name} has {card.shared_bytes}"
        )
    return binary


def _triton_binary(lowered: jax.stages.Lowered, folder: Path) -> Binary:
    lowered.compile({"xla_gpu_autotune_level": 0, "xla_dump_to": str(folder)})
    (thunks,) = folder.glob("*thunk_sequence.txt")
    launch = re.search(r"(\w+) grid: \[(.*?)\].*shared_memory: (\d+)", thunks.read_text())
    texts = (path.read_text() for path in folder.glob("*.ptx"))
    (ptx,) = (text for text in texts if f".entry {launch[1]}(" in text)
    grid = tuple(map(int, launch[2].split(",")))
    buffers = tuple(range(len(re.findall(r"\.param \.u64", ptx))))
    return Binary("triton", ptx, grid, int(launch[3]), buffers, *_resources(_assemble(ptx, folder)))


def _mosaic_binary(lowered: jax.stages.Lowered, folder: Path) -> Binary:
    # A folder for its dumps would make Mosaic write out every compiler pass, which is slow.
    dumps = {"MOSAIC_GPU_DUMP_PTX": "1", "MOSAIC_GPU_DUMP_HOST_LLVM": "1"}
    with mock.patch.dict(os.environ, dumps), _output_to(folder / "dump"):
        lowered.compile({"xla_gpu_autotune_level": 0})
    dump = (folder / "dump").read_text()
    ptx = re.search(r"^\.version.*?(?=^; ModuleID|\Z)", dump, re.DOTALL | re.MULTILINE)[0]
    numbers = [int(number) for number in re.findall(r"i32 (\d+)", _LAUNCH_CALL.search(dump)[1])]
    grid, shared_bytes = tuple(numbers[:3]), numbers[9]  # Between them: the cluster and the block.
    resources = _resources(_assemble(ptx, folder))
    return Binary("mosaic", ptx, grid, shared_bytes, _buffers_passed(dump), *resources)


@contextlib.contextmanager
def _output_to(path: Path) -> Iterator[None]:
    """Send what native code prints on the standard output to a file."""
    sys.stdout.flush()
    original = os.dup(1)
    with path.open("w") as file:
        os.dup2(file.fileno(), 1)
    try:
        yield
    finally:
        os.dup2(original, 1)
        os.close(original)


def _buffers_passed(host_code: str) -> tuple[int, ...]:
    """Mosaic passes only the buffers that a kernel uses, in the order of their first use.

    Its host function loads each from the array of all buffers, and stores it among the parameters.
    """
    functions = re.findall(r"define \w+ @\w+\([^)]*ptr (%\d+)\) \{(.*?)\n\}", host_code, re.S)
    array, body = next(function for function in functions if _LAUNCH_CALL.search(function[1]))
    slots = re.findall(rf"(%\d+) = getelementptr ptr, ptr {array}, i32 (\d+)", body)
    place_of = {array: "0", **dict(slots)}
    loads = re.findall(r"(%\d+) = load ptr, ptr (%\d+)", body)
    buffer_of = {value: int(place_of[slot]) for value, slot in loads if slot in place_of}
    stored = re.findall(r"store ptr (%\d+),", body)
    return tuple(buffer_of[value] for value in stored if value in buffer_of)


def _assemble(ptx: str, folder: Path) -> str:
    """What ptxas says of a kernel."""
    (source := folder / "kernel.ptx").write_text(ptx)
    target = re.search(r"\.target (\w+)", ptx)[1]
    command = ["ptxas", "-v", f"-arch={target}", source, "-o", folder / "kernel.cubin"]
    return subprocess.run(command, capture_output=True, text=True, check=True).stderr


def _resources(report: str) -> tuple[int, int]:
    registers, spilled = (
        re.search(rf"(\d+) {what}", report) for what in ("registers", "bytes spill")
    )
    return int(registers[1]), int(spilled[1])

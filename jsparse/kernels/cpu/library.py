"""Finds and loads the compiled kernels, and calls them by name."""

import ctypes
import functools
import hashlib
import importlib.metadata
import os
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

import jax
import numpy as np

from jsparse._errors import NativeKernelsWarning
from jsparse.kernels import UNMARKED, UnsupportedError

_FILE_NAME = "libjsparse_cpu.so"
_HERE = Path(__file__).parent


def _candidates() -> Iterator[Path]:
    if chosen := os.environ.get("JSPARSE_CPU_LIBRARY"):
        yield Path(chosen)
        return
    yield _HERE / _FILE_NAME
    # A checkout in the working directory hides the installed package, whose library may serve.
    for distribution in importlib.metadata.distributions(name="jsparse"):
        yield Path(str(distribution.locate_file(f"jsparse/kernels/cpu/{_FILE_NAME}")))


def _source_digest() -> str | None:
    """The digest that CMakeLists.txt compiles in, or None in a wheel, which has no sources."""
    sources = [path for path in (_HERE / "src").rglob("*") if path.suffix in (".cc", ".h")]
    digests = sorted(hashlib.sha256(path.read_bytes()).hexdigest() for path in sources)
    return hashlib.sha256(";".join(digests).encode()).hexdigest() if digests else None


def _text(library: ctypes.CDLL, function_name: str) -> str:
    function = getattr(library, function_name)
    function.restype = ctypes.c_char_p
    return function().decode()


@functools.cache
def _load() -> ctypes.CDLL | str:
    """The library with its kernels registered, or the reason why there is none."""
    reason = "they were not built"
    for path in filter(Path.exists, _candidates()):
        try:
            library = ctypes.CDLL(str(path))
        except OSError as error:
            reason = f"they failed to load: {error}"
            continue
        if _source_digest() not in (None, _text(library, "jsparse_source_digest")):
            reason = f"{path} was built from other sources"
            continue
        if name := os.environ.get("JSPARSE_INSTRUCTION_SET"):
            _select(library, name)
        handler = jax.ffi.pycapsule(library.jsparse_handler)
        for kernel in _text(library, "jsparse_kernel_names").split():
            jax.ffi.register_ffi_target(f"jsparse_{kernel}", handler, platform="cpu")
        return library
    return reason


def _library() -> ctypes.CDLL:
    loaded = _load()
    if isinstance(loaded, str):
        _warn_once(loaded)
        raise UnsupportedError(f"the native kernels are missing: {loaded}")
    return loaded


@functools.cache
def _warn_once(reason: str) -> None:
    warnings.warn(
        f"jsparse's native CPU kernels are missing ({reason}), so it runs on XLA, which is "
        "several times slower. Install a C++17 compiler and run `pip install .` to build them.",
        NativeKernelsWarning,
        stacklevel=1,
    )


def is_available() -> bool:
    """Whether the native kernels were built and load."""
    return not isinstance(_load(), str)


def instruction_sets() -> list[str]:
    """The builds of the inner loops that this processor can run, the fastest last."""
    return _text(_library(), "jsparse_instruction_sets").split()


def active_instruction_set() -> str:
    """The build of the inner loops that is in use."""
    return _text(_library(), "jsparse_active_instruction_set")


def use_instruction_set(name: str) -> None:
    """Switch the whole process to another build of the inner loops."""
    _select(_library(), name)


def _select(library: ctypes.CDLL, name: str) -> None:
    supported = _text(library, "jsparse_instruction_sets").split()
    if name not in supported:
        raise ValueError(f"this processor runs the instruction sets {supported}, not {name!r}")
    library.jsparse_use_instruction_set(name.encode())


def call(
    kernel: str,
    operands: Sequence[jax.Array],
    results: Sequence[jax.ShapeDtypeStruct],
    attributes: Sequence[int] = (),
) -> list[jax.Array]:
    """Run a kernel. Under `vmap` it is still one call, which loops over the batch itself."""
    _library()
    run = jax.ffi.ffi_call(f"jsparse_{kernel}", results, vmap_method="expand_dims")
    return list(
        run(
            *operands,
            kernel=kernel,
            result_rank=np.int64(results[0].ndim),
            attributes=np.asarray(attributes, np.int64),
        )
    )


def int32s(*shape: int) -> jax.ShapeDtypeStruct:
    """The type of an index result."""
    return jax.ShapeDtypeStruct(shape, np.int32)


def tally_or_unmarked(tally: jax.Array | None) -> jax.Array:
    """A buffer for a kernel that only reads a tally's mark."""
    return jax.numpy.full(2, UNMARKED, np.int32) if tally is None else tally

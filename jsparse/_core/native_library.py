"""Finds and loads the compiled kernels."""

import ctypes
import functools
import hashlib
import importlib.metadata
import os
import warnings
from collections.abc import Iterator
from pathlib import Path

import jax

from jsparse._core.errors import NativeKernelsWarning, UnsupportedError
from jsparse._core.interning import once

_FILE_NAME = "libjsparse_cpu.so"
_FOLDER = Path(__file__).parent.parent / "kernels" / "cpu"


def _candidates() -> Iterator[Path]:
    if chosen := os.environ.get("JSPARSE_CPU_LIBRARY"):
        yield Path(chosen)
        return
    yield _FOLDER / _FILE_NAME
    # A checkout in the working directory hides the installed package, whose library may serve.
    for distribution in importlib.metadata.distributions(name="jsparse"):
        yield Path(str(distribution.locate_file(f"jsparse/kernels/cpu/{_FILE_NAME}")))


def _source_digest() -> str | None:
    """The digest that CMakeLists.txt compiles in, or None in a wheel, which has no sources."""
    sources = [path for path in (_FOLDER / "src").rglob("*") if path.suffix in (".cc", ".h")]
    digests = sorted(hashlib.sha256(path.read_bytes()).hexdigest() for path in sources)
    return hashlib.sha256(";".join(digests).encode()).hexdigest() if digests else None


def _text(library: ctypes.CDLL, function_name: str) -> str:
    function = getattr(library, function_name)
    function.restype = ctypes.c_char_p
    return function().decode()


@once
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


def loaded() -> ctypes.CDLL:
    """The library. If there is none, this warns once and refuses the call."""
    library = _load()
    if isinstance(library, str):
        _warn_once(library)
        raise UnsupportedError(f"the native kernels are missing: {library}")
    return library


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
    return _supported(loaded())


def _supported(library: ctypes.CDLL) -> list[str]:
    return _text(library, "jsparse_instruction_sets").split()


def active_instruction_set() -> str:
    """The build of the inner loops that is in use."""
    return _text(loaded(), "jsparse_active_instruction_set")


def use_instruction_set(name: str) -> None:
    """Switch the whole process to another build of the inner loops."""
    _select(loaded(), name)


def _select(library: ctypes.CDLL, name: str) -> None:
    if name not in (supported := _supported(library)):
        raise ValueError(f"this processor runs the instruction sets {supported}, not {name!r}")
    library.jsparse_use_instruction_set(name.encode())


def kernel_names() -> list[str]:
    return _text(loaded(), "jsparse_kernel_names").split()

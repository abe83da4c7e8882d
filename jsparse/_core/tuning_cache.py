"""What tuning found, and the JSON file that keeps it."""

import contextlib
import dataclasses
import functools
import json
import os
import sys
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import jax

from jsparse._core import native_library
from jsparse._core._compat import JAX_VERSION, assumed_gpu
from jsparse._core.errors import TuningCacheWarning
from jsparse._core.files import replacing
from jsparse._version import __version__

FORMAT, VERSION = "jsparse-tuning", 1
# Index work that an operand may or may not bring along. The keys of version 1 leave it out.
_DONE_AHEAD = {
    ".blocks",
    ".cached_reverse_schedule",
    ".cached_schedule",
    ".cached_segments",
    ".row_offsets",
    ".transposed_row_of",
}


@dataclasses.dataclass(frozen=True)
class Key:
    """The calls that one result stands for. Sizes are rounded up to powers of two."""

    device: str
    op: str  # The family of kernels.
    dtype: str
    sizes: str
    attributes: str
    jax: str = JAX_VERSION
    jsparse: str = __version__


@dataclasses.dataclass(frozen=True)
class Entry:
    key: Key
    kernel: str
    config: tuple[tuple[str, Any], ...] | None
    seconds: float


def device_kind(platform: str | None) -> str:
    """The hardware that a lowering for `platform` is for."""
    if platform == "cpu":
        loops = native_library.active_instruction_set() if native_library.is_available() else "xla"
        return f"cpu {loops} x{os.cpu_count()}"
    if platform == "cuda" and jax.default_backend() != "gpu":
        return assumed_gpu()
    return jax.local_devices()[0].device_kind


def _bucket(size: Any) -> Any:
    return 1 << (size - 1).bit_length() if isinstance(size, int) and size else size


def key_of(op: str, platform: str | None, operands: Any, attributes: dict[str, Any]) -> Key:
    """A float attribute, such as attention's scale, does not change the speed."""
    keyed = [x.as_keyed() if hasattr(x, "as_keyed") else x for x in operands]
    leaves = jax.tree.leaves_with_path(keyed)
    buffers = [x for path, x in leaves if _DONE_AHEAD.isdisjoint(map(str, path))]
    dtype = next((buffer.dtype for buffer in buffers if buffer.dtype.kind not in "ib"), "int32")
    sizes = " ".join("x".join(str(_bucket(size)) for size in buffer.shape) for buffer in buffers)
    named = (f"{name}={value}" for name, value in attributes.items() if type(value) is not float)
    return Key(device_kind(platform), op, str(dtype), sizes, " ".join(named))


def default_path() -> Path:
    caches = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    return Path(os.environ.get("JSPARSE_TUNING_CACHE") or caches / "jsparse" / "tuning.json")


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list | tuple) else value


def survives_saving(config: Any) -> bool:
    try:
        fields = json.loads(json.dumps(dataclasses.asdict(config)))
        return type(config)(**dict(_frozen([*fields.items()]))) == config
    except TypeError:
        return False


def _parse(path: Path) -> list[Entry]:
    """Raises ValueError, with the reason, on anything but a whole file of ours."""
    try:
        document = json.loads(path.read_text(encoding="utf-8-sig"))
        if not isinstance(document, dict) or document.get("format") != FORMAT:
            raise ValueError("it is not a jsparse tuning file")
        if document["version"] != VERSION:
            raise ValueError(
                f"it has version {document['version']}, and this jsparse reads {VERSION}"
            )
        entries = []
        for item in document["entries"]:
            config = None if item["config"] is None else _frozen([*item["config"].items()])
            entries.append(
                Entry(Key(**item["key"]), item["kernel"], config, float(item["seconds"]))
            )
        hash(tuple(entries))
    except (OSError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError(f"{type(error).__name__}: {error}") from None
    return entries


def read(path: Path) -> tuple[Entry, ...]:
    """The entries of a file. One that cannot be read is skipped, with a warning."""
    try:
        return tuple(_parse(path))
    except ValueError as error:
        warnings.warn(f"skipped the tuning file {path}: {error}", TuningCacheWarning, stacklevel=3)
        return ()


@functools.cache
def default_entries() -> tuple[Entry, ...]:
    return read(default_path()) if os.path.exists(default_path()) else ()


@contextlib.contextmanager
def _locked(path: Path) -> Iterator[None]:
    with open(path.with_name(f".{path.name}.lock"), "w") as lock:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(lock.fileno(), msvcrt.LK_LOCK, 1)
        else:
            import fcntl

            fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def merge_into(path: Path, entries: Iterable[Entry]) -> None:
    """Add entries to a file. Writers take turns, and readers see the old file or the new one."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with _locked(path):
        try:
            old = _parse(path) if path.exists() and path.stat().st_size else []
        except ValueError as error:
            raise ValueError(
                f"will not overwrite {path}: {error}. Move it, or save elsewhere."
            ) from None
        items = [
            dataclasses.asdict(entry)
            | {"config": None if entry.config is None else dict(entry.config)}
            for entry in {entry.key: entry for entry in (*old, *entries)}.values()
        ]
        text = json.dumps({"format": FORMAT, "version": VERSION, "entries": items}, indent=1)
        with replacing(path) as file:
            file.write(text.encode())

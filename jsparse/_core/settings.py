"""The context that ops run in: which kernels the user has asked for, and JAX's own modes."""

import contextlib
import dataclasses
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any, Literal, NamedTuple

import jax
import numpy as np

from jsparse._core.interning import Interned
from jsparse._core.spec import BACKENDS

_NEED_X64 = tuple(map(np.dtype, ("float64", "complex128", "int64", "uint64")))
# How the values of `jax.default_matmul_precision` end that keep more bits than TF32.
_FINER_THAN_TF32 = ("highest", "_X3", "_X6", "_X9", "F32_F32_F32", "F64_F64_F64")


class Pin(NamedTuple):
    """`op` must use the kernel. The rest of its family prefer it, or must if it `binds_family`."""

    family: str
    op: str
    kernel: str
    config: Any  # None for the default.
    binds_family: bool = False


@dataclasses.dataclass(frozen=True, eq=False)
class Settings(metaclass=Interned):
    """All that bears on the choice of a kernel. Of several pins or tables, the first counts."""

    backend: str = "auto"
    pins: tuple[Pin, ...] = ()
    tables: tuple[Any, ...] = ()  # Results of tuning.
    observer: Any = None  # Is told of each choice.
    # Whether a float32 matrix product may round its operands to TF32. A call records it.
    allows_tf32: bool = True


# Part of jit's cache key, so that a change takes effect on functions already traced.
_current = jax.make_user_context(Settings())


def current_settings() -> Settings:
    return _current.value


def _jax_allows_tf32() -> bool:
    precision = jax.default_matmul_precision.value
    return precision != "float32" and not str(precision).endswith(_FINER_THAN_TF32)


def settings_for_call() -> Settings:
    """The current settings, with JAX's matmul precision, which is gone by the time of lowering."""
    settings = current_settings()
    return settings if _jax_allows_tf32() else dataclasses.replace(settings, allows_tf32=False)


@contextlib.contextmanager
def using(settings: Settings) -> Iterator[None]:
    """Return to the settings of a call, for its gradient or its kernel."""
    is_too_fine = settings.allows_tf32 and not _jax_allows_tf32()
    with (
        _current(settings),
        jax.default_matmul_precision("default") if is_too_fine else contextlib.nullcontext(),
    ):
        yield


def expects_gpu_kernels() -> bool:
    """Whether to do ahead the index work that only GPU kernels read. Without it, they do it."""
    assumed = getattr(jax.sharding.get_abstract_mesh().abstract_device, "platform", None)
    has_gpu = jax.default_backend() == "gpu" or assumed in ("cuda", "gpu")
    return has_gpu or current_settings().backend == "pallas"


@contextlib.contextmanager
def changed_settings(**changes: Any) -> Iterator[None]:
    """The current settings with another backend or observer, or with more pins or tables."""
    settings = current_settings()
    more = {
        name: changes[name] + getattr(settings, name)
        for name in changes.keys() & {"pins", "tables"}
    }
    with _current(dataclasses.replace(settings, **changes | more)):
        yield


def backend(name: Literal["auto", "xla", "native", "pallas"] | str) -> AbstractContextManager[None]:
    """Return a context manager in which ops, and their gradients, run on one backend.

    `name` is `"auto"`, `"xla"`, `"native"` or `"pallas"`. With `"auto"`, each op takes the fastest
    kernel that supports the call. With any other name, an op that has a kernel in that backend must
    use it, and raises `BackendError` with the reason if the kernel does not support the call.
    Without a GPU, `"pallas"` runs the GPU kernels as plain JAX, which is slow.

    Example:
      >>> x = jsparse.to_sparse_csr([[1.0, 0.0, 2.0], [0.0, 3.0, 0.0]])
      >>> with jsparse.backend("xla"):
      ...     print(x @ jnp.ones(3))
      [3. 3.]
    """
    if name not in ("auto", *BACKENDS):
        raise ValueError(f"backend: name must be one of {('auto', *BACKENDS)}, got {name!r}")
    return changed_settings(backend=name)


@contextlib.contextmanager
def standard_modes(*operands: Any) -> Iterator[None]:
    """JAX's usual promotion rules, with 64 bits if any operand has them.

    Strict promotion is a check on the caller's arguments, which the ops make before they get here.
    An array of 64 bits outlives the `enable_x64` block that it was made in.
    """
    is_wide = any(operand.dtype in _NEED_X64 for operand in operands)
    with (
        jax.numpy_dtype_promotion("standard"),
        jax.numpy_rank_promotion("allow"),
        jax.enable_x64(True) if is_wide else contextlib.nullcontext(),
    ):
        yield

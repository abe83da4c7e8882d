"""Keeps large constant patterns, such as frozen ones, out of compiled programs.

XLA takes seconds to compile a constant of 10**7 indices, and copies it several times. So the native
library holds such buffers, and its kernels read them by reference. A lowering learns which of its
operands are held from a note on the operation that made them.
"""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import Primitive
from jax.extend.mlir import ir
from jax.interpreters import batching, mlir

from jsparse.kernels.cpu import held, index, library
from jsparse.primitives.partitioning import without_explicit_axes

LEAST_HELD = 1 << 18  # Smaller buffers compile in no time.
_NOTE = "jsparse.digest"


class Reference:
    """A known index buffer. Calling it gives the buffer: if large, not as a constant of `jit`."""

    def __init__(self, indices: jax.Array) -> None:
        self.indices, self._is_large = indices, indices.size >= LEAST_HELD

    # Being callable also makes JAX's caches hold it weakly, as a parameter.
    def __call__(self) -> jax.Array:
        return _read.bind(reference=self) if self._is_large and _serves() else self.indices

    @functools.cached_property
    def share(self) -> held.Share:
        return held.Share(np.asarray(self.indices))

    def __repr__(self) -> str:
        return f"Reference({self.indices.size} indices)"


def _serves() -> bool:
    jax_passes_constants = jax.config.values.get("jax_use_simplified_jaxpr_constants", True)
    return not jax_passes_constants and jax.default_backend() == "cpu" and library.is_available()


def _may_hold(context: Any) -> bool:
    """An export must be complete in itself."""
    return not context.module_context.lowering_parameters.for_export and library.is_available()


def _note(context: Any, buffer: Any, share: held.Share) -> None:
    context.module_context.add_keepalive(share)
    buffer.owner.attributes[_NOTE] = ir.StringAttr.get(str(share.digest))


def _lower_to_constant(context: Any, *, reference: Reference) -> Any:
    return [mlir.ir_constant(np.asarray(reference.indices))]


def _lower_to_copy(context: Any, *, reference: Reference) -> Any:
    """XLA drops the copy if only native kernels read it."""
    if not _may_hold(context):
        return _lower_to_constant(context, reference=reference)

    def copy() -> jax.Array:
        with held.holding([reference.indices], [reference.share.digest]):
            return index.copy_indices(reference.indices)

    with without_explicit_axes():
        (buffer,) = mlir.lower_fun(copy, multiple_results=False)(context)
    _note(context, buffer, reference.share)
    return [buffer]


_read = Primitive("jsparse_frozen_indices")
_read.def_impl(lambda *, reference: reference.indices)
_read.def_abstract_eval(
    lambda *, reference: jax.core.ShapedArray(reference.indices.shape, np.dtype(np.int32))
)
batching.fancy_primitive_batchers[_read] = lambda *_, **params: (_read.bind(**params), None)
mlir.register_lowering(_read, _lower_to_constant, cacheable=False)
mlir.register_lowering(_read, _lower_to_copy, platform="cpu", cacheable=False)


def _digest(context: Any, buffer: Any, aval: Any) -> int:
    if aval.dtype != np.int32 or aval.size < LEAST_HELD or not isinstance(buffer, ir.OpResult):
        return 0
    attributes = buffer.owner.attributes
    is_new_constant = _NOTE not in attributes and buffer.owner.name == "stablehlo.constant"
    if is_new_constant and not (content := ir.DenseElementsAttr(attributes["value"])).is_splat:
        _note(context, buffer, held.Share(np.asarray(content)))
    return int(ir.StringAttr(attributes[_NOTE]).value) if _NOTE in attributes else 0


def hold_constants(context: Any, buffers: Sequence[Any]) -> tuple[int, ...]:
    """The digest of each of a lowering's operands that is held, and 0 for the others.

    Large constants that came without a `Reference` are held from here on, and XLA drops them early.
    """
    if not _may_hold(context):
        return (0,) * len(buffers)
    return tuple(_digest(context, *pair) for pair in zip(buffers, context.avals_in, strict=True))

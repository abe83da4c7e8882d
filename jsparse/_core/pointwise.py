"""Makes the primitive and the rule of an op on stored values from plain formulas."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jsparse._core._compat import aval_beside
from jsparse._core.autodiff import Gradient, Saved, define_fused_rule
from jsparse._core.dtypes import accumulator
from jsparse._core.kernel_choice import Kernel
from jsparse._core.linear_map import LinearMap
from jsparse._core.primitive import PRIMITIVES, SparsePrimitive
from jsparse._core.settings import using
from jsparse._core.status import fill_padding, mask_padding, nan_if_invalid


def _masked(status: Array | None, x: Array) -> Array:
    """Through the primitive, whose lowering knows when a mask is better kept out of a loop."""
    return x if status is None else PRIMITIVES["values"](status, x)


def pointwise(
    name: str, function: Callable[..., Array], *, keeps_zero: bool = False
) -> SparsePrimitive:
    """The primitive that applies `function` to values, in at least single precision.

    A function that takes 0 to 0, and NaN to NaN, leaves padding as it should be without a mask.
    """

    def lower(status: Array | None, x: Array, *scalars: Array) -> Array:
        wide = x.astype(accumulator(x.dtype))
        out = function(wide, *scalars)
        out = out.astype(x.dtype) if out.dtype == wide.dtype else out
        if keeps_zero:
            return out
        if scalars and not any(s.ndim for s in scalars) and jnp.issubdtype(x.dtype, jnp.floating):
            # For constant scalars XLA works this out, and drops the mask.
            zero, nan = (function(jnp.asarray(v, wide.dtype), *scalars) for v in (0, jnp.nan))
            return jnp.where((zero == 0) & jnp.isnan(nan), out, mask_padding(status, out))
        return _masked(status, out)

    return SparsePrimitive(name, [Kernel.xla(lower)])


def _widened(status: Array | None, buffer: Array, g: Array, padding: int) -> Array:
    wide = buffer.astype(accumulator(buffer.dtype))
    return fill_padding(status, jnp.broadcast_to(wide, g.shape), padding) if wide.ndim else wide


def _to_operand(
    status: Array | None, terms: Array, operand: jax.ShapeDtypeStruct, mask: Callable[..., Array]
) -> Array:
    sizes = operand.shape or (1,) * terms.ndim
    broadcast = tuple(axis for axis, size in enumerate(sizes) if size != terms.shape[axis])
    gradient = (
        PRIMITIVES["sum"](status, terms, axes=broadcast) if broadcast else mask(status, terms)
    )
    gradient = gradient.reshape(operand.shape)
    real = not jnp.issubdtype(operand.dtype, jnp.complexfloating)
    return (gradient.real if real else gradient).astype(operand.dtype)


def define_pointwise(primitive: SparsePrimitive, **formulas: Gradient) -> None:
    """Install a rule from formulas that need not care about padding, dtypes or broadcasting.

    The backward pass is the primitive `jsparse_<op>_grad`.
    """
    grad_primitive = LinearMap(f"jsparse_{primitive.spec.name}_grad")

    def gradients(
        saved: Saved, g: Array, on_inputs: Array | None, mask: Callable[..., Array]
    ) -> list[Array]:
        status = saved.status
        wide = {n: _widened(on_inputs, x, g, 1) for n, x in saved.buffers.items() if n != "status"}
        g = _widened(on_inputs, nan_if_invalid(on_inputs, g), g, 0)
        saved = dataclasses.replace(saved, buffers=wide)
        return [
            _to_operand(status, formulas[n](g, saved), saved.type_of(n), mask) for n in saved.wanted
        ]

    def compute(saved: Saved, cotangents: list[Array]) -> list[Array]:
        # Padding is replaced on the way in too, or its NaNs would reach higher derivatives.
        return gradients(saved, cotangents[0], saved.status, mask_padding)

    def masking_once(saved: Saved, cotangents: list[Array]) -> list[Array]:
        with using(saved.request.call.settings):
            return gradients(saved, cotangents[0], None, _masked)

    def backward(g: Array, saved: Saved) -> dict[str, Any]:
        types = [
            aval_beside(jax.typeof(g), t.shape, t.dtype) for t in map(saved.type_of, saved.wanted)
        ]
        found = grad_primitive(compute, saved, [g], types, shortcut=masking_once)
        return dict(zip(saved.wanted, found, strict=True))

    define_fused_rule(primitive, formulas, backward)

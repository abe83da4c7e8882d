"""Gradients of attention: one fused kernel, whose own derivatives come from its unfused form."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jsparse._core.autodiff import Saved, define_fused_rule
from jsparse.primitives.attention import INPUTS, attention, attention_grad, composed_gradients


def _backward(g: tuple[Array, Array], saved: Saved) -> dict[str, Any]:
    # Only attention_grad reads the statistics, and it gives them no gradient.
    inputs = (getattr(saved, name) for name in INPUTS)
    results = saved.out, saved.statistics
    how = {"scale": saved.scale, "needs": saved.wanted}
    gradients = attention_grad(saved.rows, saved.visible, *inputs, *results, g[0], **how)
    named = dict(zip(INPUTS, gradients, strict=True))
    if "bias" in saved.wanted and len(saved.bias) == 1:
        named["bias"] = named["bias"].sum(0, keepdims=True)
    return named


def _backward_of_backward(h: Any, saved: Saved) -> dict[str, Any]:
    point = {name: getattr(saved, name) for name in INPUTS}
    is_transposition = saved.wanted == ("g",)
    if is_transposition:  # It is linear in g, so any point will do.
        point["g"] = jnp.zeros_like(saved.value, shape=saved.type_of("g").shape)
    else:
        point["g"] = saved.g

    def unfused(moved: dict[str, Array]) -> Any:
        at = point | moved
        inputs = [at[name] for name in INPUTS]
        return composed_gradients(
            saved.rows, saved.visible, inputs, at["g"], saved.scale, saved.needs
        )

    return jax.vjp(unfused, {name: point[name] for name in saved.wanted})[1](h)[0]


define_fused_rule(attention, INPUTS, _backward)
define_fused_rule(attention_grad, (*INPUTS, "g"), _backward_of_backward)

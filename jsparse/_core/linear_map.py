"""Primitives that stand for a linear function of which one direction is written down.

Keeping such a function whole until it is transposed or lowered has two uses. JAX cannot move
part of it into the forward pass, so the residuals are the spec's and no others. And reverse mode
runs the backward rule as written, not its transpose's transpose.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.extend.core import Primitive
from jax.interpreters import ad, mlir

from jsparse._core._compat import register_batching
from jsparse._core.primitive import compile_eagerly
from jsparse._core.settings import standard_modes

Linear = Callable[[Any, list[Any]], Sequence[Any]]  # (residuals, inputs) -> outputs


@dataclasses.dataclass(frozen=True)
class _Map:
    """Equal maps share a compiled program, so a gradient outside `jit` compiles only once."""

    function: Linear
    is_transposed: bool  # Whether `function` goes from the outputs to the inputs.
    residual_tree: Any
    output_types: tuple[Any, ...]
    shortcut: Linear | None

    def __repr__(self) -> str:
        return f"(saved={self.residual_tree.num_leaves})"

    def split(self, buffers: Sequence[Any]) -> tuple[Any, list[Any]]:
        count = self.residual_tree.num_leaves
        return self.residual_tree.unflatten(buffers[:count]), list(buffers[count:])

    def _run(self, as_written: bool, residuals: Any, inputs: list[Any], types: Any) -> list[Any]:
        with standard_modes(*inputs, *types):
            if as_written:
                return list(self.function(residuals, inputs))
            linear = functools.partial(self.function, residuals)
            return list(jax.linear_transpose(lambda *xs: [*linear([*xs])], *types)(inputs))

    def forward(self, *buffers: Any) -> list[Any]:
        return self._run(not self.is_transposed, *self.split(buffers), self.output_types)

    def lowered(self, *buffers: Any) -> list[Any]:
        return dataclasses.replace(self, function=self.shortcut or self.function).forward(*buffers)

    def backward(self, residuals: Any, cotangents: list[Any], input_types: Any) -> list[Any]:
        return self._run(self.is_transposed, residuals, cotangents, input_types)


def _jvp(primals: Any, tangents: Any, *, map: _Map) -> Any:
    live = [i for i, tangent in enumerate(tangents) if type(tangent) is not ad.Zero]
    partial = restricted(map.forward, primals, live)
    return jax.jvp(partial, [primals[i] for i in live], [tangents[i] for i in live])


def _transpose(cotangents: Any, *buffers: Any, map: _Map) -> list[Any]:
    residuals, inputs = map.split(buffers)
    types = [x.aval if ad.is_undefined_primal(x) else jax.typeof(x) for x in inputs]
    results = map.backward(residuals, [ad.instantiate_zeros(g) for g in cotangents], types)
    wanted = [
        g if ad.is_undefined_primal(x) else None for x, g in zip(inputs, results, strict=True)
    ]
    return [None] * (len(buffers) - len(inputs)) + wanted


def _batch(axis: Any, buffers: Any, axes: Any, *, map: _Map) -> Any:
    if all(one is None for one in axes):
        results = map.forward(*buffers)
        return results, [None] * len(results)
    results = jax.vmap(map.forward, in_axes=tuple(axes), axis_size=axis.size)(*buffers)
    return results, [0] * len(results)


def restricted(function: Callable[..., Any], arguments: Sequence[Any], free: Sequence[int]) -> Any:
    """`function` of the arguments at the positions `free`, with the others held."""

    def partial(*given: Any) -> Any:
        replaced = dict(zip(free, given, strict=True))
        return function(*(replaced.get(i, held) for i, held in enumerate(arguments)))

    return partial


class LinearMap:
    """A named primitive that applies `function(residuals, inputs)`, or its transpose."""

    def __init__(self, name: str) -> None:
        self._primitive = primitive = Primitive(name)
        primitive.multiple_results = True
        primitive.def_abstract_eval(lambda *_, map: list(map.output_types))
        compile_eagerly(primitive)
        mlir.register_lowering(primitive, mlir.lower_fun(lambda *xs, map: map.lowered(*xs)))
        ad.primitive_jvps[primitive] = _jvp
        ad.primitive_transposes[primitive] = _transpose
        register_batching(primitive, _batch)

    def __call__(
        self,
        function: Linear,
        residuals: Any,
        inputs: Sequence[Any],
        output_types: Sequence[Any],
        *,
        transposed: bool = False,
        shortcut: Linear | None = None,
    ) -> list[Any]:
        """A `shortcut` gives the results of `function`, but only the latter is differentiated."""
        saved, tree = jax.tree.flatten(residuals)
        whole = _Map(function, transposed, tree, tuple(output_types), shortcut)
        return self._primitive.bind(*saved, *inputs, map=whole)

"""Gives a primitive every mode of differentiation from one `jax.custom_vjp` rule.

The primitive's JVP takes the rule's pullback and applies its transpose to the tangents. Reverse
mode transposes that again, which runs the rule. Rules are built from differentiable primitives,
so higher orders follow.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.interpreters import ad

from jsparse._core._compat import tangent_type
from jsparse._core.call import Call
from jsparse._core.linear_map import LinearMap, restricted
from jsparse._core.primitive import SparsePrimitive
from jsparse._core.settings import standard_modes, using
from jsparse._core.spec import SpecError

RULES: dict[str, "Rule"] = {}


@dataclasses.dataclass(frozen=True)
class _Request:
    op: str
    call: Call
    wanted: tuple[str, ...]
    types: tuple[tuple[str, jax.ShapeDtypeStruct], ...]  # Of the wanted operands.


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Saved:
    """What a rule may read, by name: the attributes, and what the spec says to save."""

    buffers: dict[str, Any]
    request: _Request = dataclasses.field(metadata={"static": True})

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name in ("buffers", "request"):
            raise AttributeError(name)
        known = self.buffers | dict(self.request.call.attributes)
        if name not in known:
            raise AttributeError(f"the spec of {self.request.op} does not save {name!r}")
        return known[name]

    @property
    def wanted(self) -> tuple[str, ...]:
        """The operands whose gradients were asked for."""
        return self.request.wanted

    def type_of(self, operand: str) -> jax.ShapeDtypeStruct:
        """The shape and dtype of a wanted operand, which cost nothing to keep."""
        return dict(self.request.types)[operand]


Gradient = Callable[[Any, Saved], Any]


def _is_inexact(buffer: Any) -> bool:
    return jnp.issubdtype(jax.typeof(buffer).dtype, jnp.inexact)


class Rule:
    """Installs `backward(g, saved)`, which returns the wanted gradients by operand name."""

    def __init__(self, primitive: SparsePrimitive, backward: Gradient) -> None:
        self._primitive, self._spec, self._gradients = primitive, primitive.spec, backward
        self._tangent_map = LinearMap(f"jsparse_{self._spec.name}_jvp")
        self._custom_vjp = jax.custom_vjp(self._primal, nondiff_argnums=(0,))
        self._custom_vjp.defvjp(self._forward, self._backward)
        for named in primitive.jax_primitives.values():
            ad.primitive_jvps[named] = self._jvp
            if self._spec.linear:
                ad.primitive_transposes[named] = self._transpose
        RULES[self._spec.name] = self

    def _primal(self, request: _Request, operands: tuple[Any, ...]) -> Any:
        return self._bind(request, operands, {})

    def _bind(self, request: _Request, operands: tuple[Any, ...], changed: Any) -> Any:
        with using(request.call.settings):
            attributes = dict(request.call.attributes) | changed
            return self._primitive.as_op[request.call.op](*operands, **attributes)

    def _forward(self, request: _Request, operands: tuple[Any, ...]) -> tuple[Any, Saved]:
        out = self._bind(request, operands, self._spec.when_differentiated)
        results = out if len(self._spec.results) > 1 else (out,)
        if self._spec.when_differentiated:  # The caller gets only the results that it asked for.
            asked = jax.eval_shape(functools.partial(self._primal, request), operands)
            out = tuple(None if t is None else x for t, x in zip(asked, out, strict=True))
        return out, self._save(request, (*operands, *results))

    def _save(self, request: _Request, buffers: Sequence[Any]) -> Saved:
        named = dict(zip(self._spec.operands + self._spec.results, buffers, strict=False))
        return Saved({name: named[name] for name in self._spec.saved_for(request.wanted)}, request)

    def _backward(self, request: _Request, saved: Saved, g: Any) -> tuple[tuple[Any, ...]]:
        with using(request.call.settings), standard_modes(*jax.tree.leaves(g)):
            gradients = self._gradients(g, saved)
        return (tuple(gradients.get(name) for name in self._spec.operands),)

    def _request(self, call: Call, avals: Sequence[Any], chosen: Sequence[int]) -> _Request:
        owners, types = call.owners(), call.unbatched(avals)[1]
        named = {self._spec.operands[owners[i]]: types[i] for i in chosen}
        return _Request(self._spec.name, call, tuple(named), tuple(named.items()))

    def _jvp(self, primals: Sequence[Any], tangents: Sequence[Any], *, call: Call) -> Any:
        live = [
            i
            for i, owner in enumerate(call.owners())
            if type(tangents[i]) is not ad.Zero
            and _is_inexact(primals[i])
            and self._spec.operands[owner] in self._spec.gradients
        ]
        avals = list(map(jax.typeof, primals))
        result_types = self._primitive.abstract_eval(*avals, call=call)
        if not live or not any(jnp.issubdtype(t.dtype, jnp.inexact) for t in result_types):
            results = self._primitive.bind(call, primals)
            return results, [ad.Zero(tangent_type(result)) for result in results]
        request = self._request(call, avals, live)
        whole = call.over_buffers(lambda *operands, **_: self._custom_vjp(request, operands))

        def moving(*given: Any) -> tuple[list[Any], list[Any]]:
            results = restricted(whole, primals, live)(*given)
            return list(filter(_is_inexact, results)), results

        moved, pullback, results = jax.vjp(moving, *(primals[i] for i in live), has_aux=True)
        found = self._tangent_map(
            lambda pullback, g: pullback(g),
            pullback,
            [tangents[i] for i in live],
            list(map(tangent_type, moved)),
            transposed=True,
        )
        rest = iter(found)
        return results, [
            next(rest) if _is_inexact(x) else ad.Zero(tangent_type(x)) for x in results
        ]

    def _transpose(self, cotangents: Sequence[Any], *buffers: Any, call: Call) -> list[Any]:
        unknown = [i for i, buffer in enumerate(buffers) if ad.is_undefined_primal(buffer)]
        avals = [x.aval if i in unknown else jax.typeof(x) for i, x in enumerate(buffers)]
        request = self._request(call, avals, unknown)
        held = set(self._spec.operands) - set(request.wanted)
        if not self._spec.saved_for(request.wanted) <= held:
            raise TypeError(f"{self._spec.name} is not linear in {' and '.join(request.wanted)}")

        def pull(g: Any, *known: Any) -> list[Any]:
            (gradients,) = self._backward(
                request, self._save(request, call.tree.unflatten(known)), g
            )
            return [gradients[call.owners()[i]] for i in unknown]

        batched: Callable[..., list[Any]] = pull
        for flags in reversed(call.mapped):
            batched = functools.partial(_pull_batch, batched, flags, unknown)
        known = [None if i in unknown else buffer for i, buffer in enumerate(buffers)]
        g = self._primitive.result_tree(call, avals).unflatten(
            map(ad.instantiate_zeros, cotangents)
        )
        gradients = dict(zip(unknown, batched(g, *known), strict=True))
        return [gradients.get(i) for i in range(len(buffers))]


def _pull_batch(pull: Any, flags: Sequence[bool], unknown: Sequence[int], *arguments: Any) -> Any:
    gradients = jax.vmap(pull, in_axes=(0, *(0 if flag else None for flag in flags)))(*arguments)
    return [g if flags[i] else g.sum(0) for i, g in zip(unknown, gradients, strict=True)]


def define_fused_rule(primitive: SparsePrimitive, names: Any, backward: Gradient) -> None:
    """Install a rule from one function that gives all wanted gradients, out of those in `names`."""
    spec = primitive.spec
    if set(names) != set(spec.gradients):
        raise SpecError(
            f"{spec.name}: the spec has gradients {[*spec.gradients]}, the rule {[*names]}"
        )
    Rule(primitive, backward)


def define_rule(primitive: SparsePrimitive, **gradients: Gradient) -> None:
    """Install a rule from one function `(g, saved)` per operand, each linear in `g`."""
    define_fused_rule(
        primitive,
        gradients,
        lambda g, saved: {name: gradients[name](g, saved) for name in saved.wanted},
    )

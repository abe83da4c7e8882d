"""Turns a spec and its kernels into JAX primitives: one for each op that binds them."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive

from jsparse._core._compat import aval_beside, inlined_jit, register_batching, varying_axes
from jsparse._core.call import Call
from jsparse._core.infer_meta import INFER_META
from jsparse._core.kernel_choice import Kernel, KernelFamily
from jsparse._core.settings import settings_for_call, using
from jsparse._core.sharding import Split, labels_of, mesh_axes, spec_for
from jsparse._core.spec import PRIMITIVE_SPECS, SpecError, names_of, spec_of

PRIMITIVES: dict[str, "SparsePrimitive"] = {}


def run_compiled(jitted: Callable[..., Any], *arguments: Any) -> Any:
    """Call a jitted function from a primitive's own eager rule."""
    # Each of these modes would send jit straight back there.
    with jax.disable_jit(False), jax.debug_nans(False), jax.debug_infs(False):
        return jitted(*arguments)


def compile_eagerly(primitive: Primitive) -> None:
    """Make a primitive that is bound outside `jit` compile itself."""

    @functools.partial(jax.jit, static_argnums=0)
    def compiled(params: tuple[tuple[str, Any], ...], *buffers: Any) -> Any:
        return primitive.bind(*buffers, **dict(params))

    primitive.def_impl(
        lambda *buffers, **params: run_compiled(compiled, tuple(params.items()), *buffers)
    )


def _varying_over(x: Any, axes: frozenset[Any]) -> Any:
    missing = axes - varying_axes(x)
    return jax.lax.pcast(x, tuple(sorted(missing, key=str)), to="varying") if missing else x


def varying_like(x: Any, *others: Any) -> Any:
    """Under `shard_map`, `x` as varying over every axis that a leaf or a type in `others` does."""
    return _varying_over(x, frozenset().union(*map(varying_axes, jax.tree.leaves(others))))


def vary_alike(buffers: Sequence[Any]) -> list[Any]:
    """Make all buffers vary over the same axes, so that gradients are summed."""
    union = frozenset().union(*map(varying_axes, buffers))
    return [_varying_over(buffer, union) for buffer in buffers]


class SparsePrimitive:
    """Call it with the spec's operands and attributes, to bind `jsparse_<name>`.

    An op calls `as_op[op]` instead, which is the same but shows in a jaxpr as `jsparse_<op>`.
    An operand may be a pytree of buffers, or None. `fold(bind, batched, *operands, **attributes)`
    may serve a `vmap` by reshaping: it is told which operands have a leading batch axis, and
    returns a result with one, or None. `op_of(*operands)` names the op that a call counts as in
    pins, if that is not the one that bound it.
    """

    def __init__(
        self,
        name: str,
        kernels: Sequence[Kernel],
        *,
        split: Split | None = None,
        fold: Callable[..., Any] | None = None,
        op_of: Callable[..., str] | None = None,
    ) -> None:
        self.spec = spec_of(name, PRIMITIVE_SPECS)
        if (backends := {kernel.backend for kernel in kernels}) != set(self.spec.backends):
            raise SpecError(f"{name}: the spec lists {self.spec.backends}, the code {backends}")
        if self.spec.infer_meta not in INFER_META:
            raise SpecError(f"{name}: there is no function {self.spec.infer_meta}_infer_meta")
        self.infer_meta, self._fold, self._split = INFER_META[self.spec.infer_meta], fold, split
        self.family = KernelFamily(names_of(name), kernels, self._labels, op_of)
        self.jax_primitives = {op: self._jax_primitive(op) for op in self.family.names}
        self.as_op = {op: self._dispatcher(op) for op in self.family.names}
        PRIMITIVES[name] = self

    def __call__(self, *operands: Any, **attributes: Any) -> Any:
        return self.as_op[self.spec.name](*operands, **attributes)

    def _jax_primitive(self, op: str) -> Primitive:
        primitive = Primitive(f"jsparse_{op}")
        primitive.multiple_results = True
        primitive.def_abstract_eval(self.abstract_eval)
        compile_eagerly(primitive)
        self.family.register_lowerings(primitive)
        register_batching(primitive, self._batch)
        return primitive

    def _dispatcher(self, op: str) -> Callable[..., Any]:
        spec = self.spec

        def bind(*operands: Any, **attributes: Any) -> Any:
            if len(operands) != len(spec.operands) or set(attributes) != set(spec.attributes):
                raise SpecError(f"{op} takes {spec.operands} and attributes {spec.attributes}")
            buffers, tree = jax.tree.flatten(operands)
            call = Call(op, tree, tuple(sorted(attributes.items())), settings_for_call())
            results = self.result_tree(call, list(map(jax.typeof, buffers)))
            return results.unflatten(self.bind(call, vary_alike(buffers)))

        # jit's dispatch is much quicker than a primitive's own, and it leaves no trace in a jaxpr.
        bind.__name__ = bind.__qualname__ = f"jsparse_{op}"
        return inlined_jit(bind, static_argnames=spec.attributes)

    def bind(self, call: Call, buffers: Sequence[Any]) -> list[Any]:
        """The flat results for flat buffers."""
        return self.jax_primitives[call.op].bind(*buffers, call=call)

    def result_tree(self, call: Call, avals: Sequence[Any]) -> Any:
        """How the flat results of a call are put together."""
        return jax.tree.structure(self._result_types(call, avals)[1])

    def _result_types(self, call: Call, avals: Sequence[Any]) -> tuple[tuple[int, ...], Any]:
        batch, types = call.unbatched(avals)
        return batch, self.infer_meta(call.op, *call.tree.unflatten(types), **dict(call.attributes))

    def abstract_eval(self, *avals: Any, call: Call) -> list[Any]:
        batch, results = self._result_types(call, avals)
        specs: list[Any] = [()] * len(types := jax.tree.leaves(results))
        placed = next((aval for aval in avals if not aval.sharding.mesh.empty), avals[0])
        if placed.sharding.mesh.explicit_axes:
            inputs, outputs = self._labels(call, avals)
            specs = [spec_for(labels, mesh_axes(inputs, avals)) for labels in outputs]
        return [
            aval_beside(placed, batch + t.shape, t.dtype, s)
            for t, s in zip(types, specs, strict=True)
        ]

    def _labels(self, call: Call, avals: Sequence[Any]) -> Any:
        ranks = [result.ndim for result in jax.tree.leaves(self._result_types(call, avals)[1])]
        return labels_of(self._split, self.spec.operands, call, avals, ranks)

    def _batch(self, _: Any, buffers: Sequence[Any], axes: Sequence[Any], *, call: Call) -> Any:
        flags = tuple(axis is not None for axis in axes)
        if not any(flags):
            results = self.bind(call, buffers)
            return results, [None] * len(results)
        buffers = [
            buffer if axis is None else jnp.moveaxis(buffer, axis, 0)
            for buffer, axis in zip(buffers, axes, strict=True)
        ]
        results = self._folded(buffers, flags, call) or self.bind(
            dataclasses.replace(call, mapped=(flags, *call.mapped)), buffers
        )
        return results, [0] * len(results)

    def _folded(self, buffers: Sequence[Any], flags: tuple[bool, ...], call: Call) -> list[Any]:
        if self._fold is None or call.mapped:
            return []
        owners = zip(call.owners(), flags, strict=True)
        batched = {self.spec.operands[owner] for owner, flag in owners if flag}
        with using(call.settings):
            fold = functools.partial(self._fold, self.as_op[call.op], batched)
            return call.over_buffers(fold)(*buffers)

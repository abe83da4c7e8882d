"""Turns a spec and its kernels into a JAX primitive."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import batching

from jsparse._backend import current_settings, using
from jsparse._compat import inlined_jit
from jsparse._spec import SpecError, spec_of
from jsparse.primitives.call import Call
from jsparse.primitives.lowering import register_lowerings
from jsparse.primitives.partitioning import Split, labels_of, mesh_axes, spec_for
from jsparse.primitives.registry import Kernel, Tunable

Function = TypeVar("Function", bound=Callable[..., Any])

PRIMITIVES: dict[str, "SparsePrimitive"] = {}
_INFER_META: dict[str, Callable[..., Any]] = {}


def infer_meta(function: Function) -> Function:
    """Offer `function(op, *operand_types, **attributes) -> result_types` to specs, by its name."""
    _INFER_META[function.__name__] = function
    return function


def compile_eagerly(primitive: Primitive) -> None:
    """Make a primitive that is bound outside `jit` compile itself."""

    @functools.partial(jax.jit, static_argnums=0)
    def compiled(params: tuple[tuple[str, Any], ...], *buffers: Any) -> Any:
        return primitive.bind(*buffers, **dict(params))

    def run(*buffers: Any, **params: Any) -> Any:
        # Each of these modes would send jit straight back here.
        with jax.disable_jit(False), jax.debug_nans(False), jax.debug_infs(False):
            return compiled(tuple(params.items()), *buffers)

    primitive.def_impl(run)


def aval_beside(aval: Any, shape: tuple[int, ...], dtype: Any, spec: Any = ()) -> Any:
    """The type of an array on the same mesh as `aval`, which varies over the same axes."""
    sharding = aval.sharding.update(spec=jax.sharding.PartitionSpec(*spec or [None] * len(shape)))
    return aval.update(shape=shape, dtype=dtype, weak_type=False, sharding=sharding)


def _vary_alike(buffers: Sequence[Any]) -> list[Any]:
    """Under `shard_map`, make all buffers vary over the same axes, so gradients are summed."""
    varying = [jax.typeof(buffer).mat.varying for buffer in buffers]
    union = frozenset().union(*varying)
    return [
        jax.lax.pcast(buffer, tuple(sorted(union - own, key=str)), to="varying")
        if union - own
        else buffer
        for buffer, own in zip(buffers, varying, strict=True)
    ]


class SparsePrimitive:
    """The primitive `jsparse_<name>`. Call it with the spec's operands and attributes.

    An operand may be a pytree of buffers, or None. Each kernel computes one
    unbatched call. `fold(batched, *operands, **attributes)` may serve a `vmap` by reshaping: it
    is told which operands have a leading batch axis, and returns a result with one, or None.
    """

    def __init__(
        self,
        name: str,
        xla: Callable[..., Any],
        *,
        native: Tunable | Callable[..., Any] | None = None,
        pallas: Tunable | None = None,
        mosaic: Tunable | None = None,
        split: Split | None = None,
        fold: Callable[..., Any] | None = None,
    ) -> None:
        self.spec = spec_of(name)
        self.kernels: dict[str, Kernel] = {}
        for key, given in {
            "xla": xla,
            "native": native,
            "pallas": pallas,
            "mosaic": mosaic,
        }.items():
            if isinstance(given, Tunable):
                self.kernels[key] = given.kernel(key, "pallas" if key == "mosaic" else key)
            elif callable(given):
                self.kernels[key] = Kernel(key, key, given)
        if (backends := {k.backend for k in self.kernels.values()}) != set(self.spec.kernels):
            raise SpecError(f"{name}: the spec lists {self.spec.kernels}, the code {backends}")
        if self.spec.infer_meta not in _INFER_META:
            raise SpecError(f"{name}: there is no infer-meta named {self.spec.infer_meta!r}")
        self.infer_meta = functools.partial(_INFER_META[self.spec.infer_meta], name)
        self._fold, self._split = fold, split

        self.primitive = Primitive(f"jsparse_{name}")
        self.primitive.multiple_results = True
        self.primitive.def_abstract_eval(self._abstract_eval)
        compile_eagerly(self.primitive)
        register_lowerings(self.primitive, name, self.kernels, self._labels)
        batching.fancy_primitive_batchers[self.primitive] = self._batch

        def bind(*operands: Any, **attributes: Any) -> Any:
            return self._bind(operands, attributes)

        # jit's dispatch is much quicker than a primitive's own, and it leaves no trace in a jaxpr.
        bind.__name__ = bind.__qualname__ = self.primitive.name
        self._dispatch = inlined_jit(bind, static_argnames=self.spec.attributes)
        PRIMITIVES[name] = self

    def __call__(self, *operands: Any, **attributes: Any) -> Any:
        return self._dispatch(*operands, **attributes)

    def _bind(self, operands: tuple[Any, ...], attributes: dict[str, Any]) -> Any:
        spec = self.spec
        if len(operands) != len(spec.operands) or set(attributes) != set(spec.attributes):
            raise SpecError(f"{spec.name} takes {spec.operands} and attributes {spec.attributes}")
        buffers, tree = jax.tree.flatten(operands)
        call = Call(tree, tuple(sorted(attributes.items())), current_settings())
        results = self.result_tree(call, list(map(jax.typeof, buffers)))
        return results.unflatten(self.primitive.bind(*_vary_alike(buffers), call=call))

    def result_tree(self, call: Call, avals: Sequence[Any]) -> Any:
        """How the flat results of a call are put together."""
        return jax.tree.structure(self._result_types(call, avals)[1])

    def _result_types(self, call: Call, avals: Sequence[Any]) -> tuple[tuple[int, ...], Any]:
        batch, types = call.unbatched(avals)
        return batch, self.infer_meta(*call.tree.unflatten(types), **dict(call.attributes))

    def _abstract_eval(self, *avals: Any, call: Call) -> list[Any]:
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
            results = self.primitive.bind(*buffers, call=call)
            return results, [None] * len(results)
        buffers = [
            buffer if axis is None else jnp.moveaxis(buffer, axis, 0)
            for buffer, axis in zip(buffers, axes, strict=True)
        ]
        results = self._folded(buffers, flags, call)
        if not results:
            call = dataclasses.replace(call, mapped=(flags, *call.mapped))
            results = self.primitive.bind(*buffers, call=call)
        return results, [0] * len(results)

    def _folded(self, buffers: Sequence[Any], flags: tuple[bool, ...], call: Call) -> list[Any]:
        if self._fold is None or call.mapped:
            return []
        owners = zip(call.owners(), flags, strict=True)
        batched = {self.spec.operands[owner] for owner, flag in owners if flag}
        with using(call.settings):
            return call.over_buffers(functools.partial(self._fold, batched))(*buffers)

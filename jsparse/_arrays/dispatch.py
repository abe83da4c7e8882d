"""Holds public functions to their specs: the signature, and the layouts that they accept."""

import functools
import inspect
import itertools
import numbers
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

import jax
import numpy as np

from jsparse import rules  # noqa: F401  Importing them installs them.
from jsparse._arrays import SparseArray, require_unstacked
from jsparse._core.autodiff import RULES
from jsparse._core.inputs import unwrapped
from jsparse._core.primitive import PRIMITIVES
from jsparse._core.spec import OP_SPECS, PRIMITIVE_SPECS, OpSpec, SpecError, spec_of
from jsparse._core.status import Checkable

Function = TypeVar("Function", bound=Callable[..., Any])

PUBLIC_OPS: dict[str, Callable[..., Any]] = {}


def layout_of(value: Any) -> str:
    """A layout of the specs, or else the name of the value's type."""
    if isinstance(value, SparseArray):
        return value.layout
    if isinstance(value, jax.Array | np.ndarray | np.generic):
        return "dense" if value.ndim else "scalar"
    if isinstance(value, numbers.Number):
        return "scalar"
    if isinstance(value, list | tuple | range):
        return "dense"
    if type(value).__module__ == "jsparse.distributed":
        return "row_sharded"
    if isinstance(value, Checkable):
        return "graph"
    return "none" if value is None else f"{type(value).__module__}.{type(value).__name__}"


def _refusal(spec: OpSpec, given: dict[str, str]) -> TypeError:
    got = ", ".join(f"{name}: {layout}" for name, layout in given.items())
    lines = [f"{spec.name} does not take ({got}). It takes:"]
    for signature in spec.layouts:
        inputs = (f"{name}: {' | '.join(layouts)}" for name, layouts in signature.inputs.items())
        lines.append(f"  ({', '.join(inputs)})")
    if any(layout.startswith("scipy.") for layout in given.values()):
        lines.append("Convert SciPy arrays with jsparse.from_scipy.")
    if spec.family in ("convolution", "pooling", "normalization") and given.get("x") == "coo":
        lines.append(
            "Channels must be dense, as from jsparse.to_sparse_coo(dense, dense.ndim - 1)."
        )
    for module, converter in (("jax.experimental.sparse", "from_bcoo"), ("torch", "from_torch")):
        if any(layout.startswith(module) for layout in given.values()):
            lines.append(f"Convert sparse arrays of {module} with jsparse.{converter}.")
    return TypeError("\n".join(lines))


def _require_signature(spec: OpSpec, function: Callable[..., Any]) -> None:
    def outline(signature: inspect.Signature) -> list[tuple[Any, ...]]:
        return [(one.name, one.kind, one.default) for one in signature.parameters.values()]

    if outline(inspect.signature(function)) != outline(spec.arguments):
        raise SpecError(
            f"{spec.name}: the spec's arguments are {spec.arguments}, the code's differ"
        )


def _checked_list(spec: OpSpec, name: str, value: Any, depth: int) -> Any:
    """Lists of arrays, nested `depth` deep, each of which has a layout of the spec or is None."""
    if depth == 0:
        value, (accepted,) = unwrapped(value), spec.layouts[0].inputs.values()
        if isinstance(value, SparseArray):
            require_unstacked(spec.name, name, value)
        if value is not None and layout_of(value) not in accepted:
            raise _refusal(spec, {name: layout_of(value)})
        return value
    if not isinstance(value, list | tuple | Iterator):
        raise TypeError(f"{spec.name}: {name} must be a list, got {type(value).__name__}")
    return [_checked_list(spec, f"{name}[{i}]", item, depth - 1) for i, item in enumerate(value)]


def public_op(function: Function) -> Function:
    """Make `function` the public op of its name. It is only called with layouts of the spec."""
    prefix = "distributed." * (function.__module__ == "jsparse.distributed")
    spec = spec_of(prefix + function.__qualname__, OP_SPECS)
    _require_signature(spec, function)
    parameters = inspect.signature(function).parameters
    names = list(spec.layouts[0].inputs)
    places = [(list(parameters).index(name), name, parameters[name].default) for name in names]
    accepted = {
        layouts
        for signature in spec.layouts
        for layouts in itertools.product(*(signature.inputs[name] for name in names))
    }

    @functools.wraps(function)
    def checked(*args: Any, **kwargs: Any) -> Any:
        args = tuple(map(unwrapped, args))
        kwargs = {name: unwrapped(value) for name, value in kwargs.items()}
        if spec.list_depth and (args or names[0] in kwargs):
            arrays = args[0] if args else kwargs.pop(names[0])
            arrays = _checked_list(spec, names[0], arrays, spec.list_depth)
            return function(arrays, *args[1:], **kwargs)
        layouts = []
        for position, name, default in places:
            value = args[position] if position < len(args) else kwargs.get(name, default)
            if value is inspect.Parameter.empty:
                raise TypeError(f"{spec.name}{spec.arguments} is missing its argument {name!r}")
            if isinstance(value, SparseArray):
                require_unstacked(spec.name, name, value)
            layouts.append(layout_of(value))
        if tuple(layouts) not in accepted:
            raise _refusal(spec, dict(zip(names, layouts, strict=True)))
        return function(*args, **kwargs)

    checked.__module__ = spec.module
    PUBLIC_OPS[spec.name] = checked
    return cast(Function, checked)


def require_all_implemented() -> None:
    """Raise if a spec promises a public function, a primitive or a rule that does not exist."""
    differentiable = [name for name, spec in PRIMITIVE_SPECS.items() if spec.gradients]
    for what, promised, registry in (
        ("public function", OP_SPECS, PUBLIC_OPS),
        ("primitive", PRIMITIVE_SPECS, PRIMITIVES),
        ("rule", differentiable, RULES),
    ):
        if missing := [name for name in promised if name not in registry]:
            raise SpecError(f"{missing[0]} is in op_specs/ but has no {what}")

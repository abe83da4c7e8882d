"""Pinning a kernel, and registering one's own."""

import dataclasses
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import jax

from jsparse._backend import changed_settings
from jsparse.primitives.base import PRIMITIVES, SparsePrimitive
from jsparse.primitives.padding import filler
from jsparse.primitives.registry import Kernel
from jsparse.primitives.tuned import survives_saving


def _tunable(caller: str, op: str) -> SparsePrimitive:
    names = sorted(name for name, primitive in PRIMITIVES.items() if "pallas" in primitive.kernels)
    if op not in names:
        raise ValueError(f"{caller}: op must be one of {', '.join(names)}; got {op!r}")
    return PRIMITIVES[op]


def pin(op: str, kernel: str | None = None, config: Any = None) -> AbstractContextManager[None]:
    """Inside a `with` block, run every call of `op`, in gradients too, on one kernel.

    Give the kernel's name, a config of its type, or both. If it cannot serve a call,
    `BackendError` says why.
    """
    kernels = _tunable("pin", op).kernels
    matches = [
        name
        for name, candidate in kernels.items()
        if kernel in (None, name) and (config is None or type(config) is candidate.config_type)
    ]
    if len(matches) != 1:
        known = (
            f"{name} ({getattr(k.config_type, '__name__', 'no config')})"
            for name, k in kernels.items()
        )
        raise ValueError(
            f"pin: kernel={kernel!r} and config={config!r} must select one of "
            f"{op}'s kernels: {', '.join(known)}"
        )
    return changed_settings(pins=((op, matches[0], config),))


def _guarded(
    primitive: SparsePrimitive, name: str, function: Callable[..., Any]
) -> Callable[..., Any]:
    """`function`, held to the op's result types, and with an overflow's NaN added."""

    def run(*operands: Any, **keywords: Any) -> Any:
        results = function(*operands, **keywords)
        attributes = {attribute: keywords[attribute] for attribute in primitive.spec.attributes}
        got, wanted = (
            [f"{x.dtype}{list(x.shape)}" for x in jax.tree.leaves(tree)]
            for tree in (results, primitive.infer_meta(*operands, **attributes))
        )
        if got != wanted:
            raise TypeError(
                f"{primitive.spec.name}: the kernel {name} must return {wanted}, got {got}"
            )
        tally = getattr(operands[0], "tally", operands[0])
        return jax.tree.map(lambda x: x + filler(tally, x.dtype), results)

    return run


def register_kernel(
    op: str,
    name: str,
    function: Callable[..., Any],
    *,
    configs: Sequence[Any] = (),
    default: bool = False,
) -> None:
    """Add a Pallas kernel for `op`. It gets `jit`, `vmap` and gradients from the op.

    Args:
      op: a tunable op, such as "matmul".
      name: what `pin` and tuning files call it. Registering a name again replaces it.
      function: `function(*operands, interpret, **attributes)`, with the operands and attributes of
        the op's spec, computes one unbatched call. It may raise `UnsupportedError`.
      configs: frozen dataclasses of one type, of which the first is the default and all are
        candidates for tuning. If there are any, `function` also gets `config`.
      default: whether to try it before the built-in Pallas kernels, without a pin or tuning.
    """
    primitive, configs = _tunable("register_kernel", op), tuple(configs)
    if name in ("xla", "native", "pallas", "mosaic"):
        raise ValueError(f"register_kernel: {name!r} is a built-in kernel. Choose another name.")
    kinds = {type(config) for config in configs}
    if len(kinds) > 1 or not all(
        dataclasses.is_dataclass(k) and k.__hash__ is not None for k in kinds
    ):
        raise TypeError(
            f"register_kernel: configs must be frozen dataclasses of one type, got {configs}"
        )
    if not all(map(survives_saving, configs)):
        raise TypeError(
            "register_kernel: a config's fields must be numbers, strings or tuples of them"
        )
    if not callable(function):
        raise TypeError(f"register_kernel: function must be callable, got {function!r}")
    kernel = Kernel(name, "pallas", _guarded(primitive, name, function), is_automatic=default)
    if configs:
        kernel = dataclasses.replace(
            kernel,
            default_config=lambda *_, **__: configs[0],
            config_type=kinds.pop(),
            candidates=lambda _: configs,
        )
    others = {key: value for key, value in primitive.kernels.items() if key != name}
    primitive.kernels.clear()
    primitive.kernels.update({name: kernel} | others)
    jax.clear_caches()

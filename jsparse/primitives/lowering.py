"""Chooses the kernel that a primitive lowers to."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import jax
from jax.extend.core import Primitive
from jax.interpreters import mlir

from jsparse._backend import backend
from jsparse._errors import BackendError
from jsparse.kernels import UnsupportedError
from jsparse.primitives.call import Call

Kernel = Callable[..., Any]

_FASTEST = {"cpu": "native", "cuda": "pallas"}
_PLATFORMS = {"native": ("cpu",), "pallas": ("cuda", "cpu")}


def _run(
    op: str,
    kernels: Mapping[str, Kernel],
    platform: str | None,
    asked: str,
    /,
    *args: Any,
    **attributes: Any,
) -> Any:
    forced = asked in kernels
    name = asked if forced else _FASTEST.get(platform or "", "xla")
    if name != "xla" and name in kernels:
        options = {"interpret": platform != "cuda"} if name == "pallas" else {}
        try:
            if platform not in _PLATFORMS[name]:
                raise UnsupportedError(f"it runs on {' and '.join(_PLATFORMS[name])} only")
            return kernels[name](*args, **attributes, **options)
        except UnsupportedError as reason:
            if forced:
                raise BackendError(f"{op}: the {name} backend cannot serve: {reason}") from None
    return kernels["xla"](*args, **attributes)


def register_lowerings(primitive: Primitive, op: str, kernels: Mapping[str, Kernel]) -> None:
    """Lower to the forced kernel, or else to the platform's fastest that can serve the call."""

    @functools.partial(jax.jit, static_argnums=(0, 1), inline=True)  # For its cache of traces.
    def kernel(platform: str | None, call: Call, *buffers: Any) -> list[Any]:
        run = functools.partial(_run, op, kernels, platform, call.backend)
        with backend(call.backend):
            return call.over_buffers(run)(*buffers)

    def lower(platform: str | None, context: Any, *buffers: Any, call: Call) -> Any:
        function = functools.partial(kernel, platform, call)
        # Kernels work on one device's data, so they need not track what varies under shard_map.
        local = [jax.core.ShapedArray(aval.shape, aval.dtype) for aval in context.avals_in]
        return mlir.lower_fun(function)(context.replace(avals_in=local), *buffers)

    mlir.register_lowering(primitive, functools.partial(lower, None))
    if len(kernels) > 1:
        for platform in _FASTEST:
            mlir.register_lowering(primitive, functools.partial(lower, platform), platform=platform)

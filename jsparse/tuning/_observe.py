"""Finds the tunable calls in a function, by watching it being lowered."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jsparse._core._compat import as_if_on
from jsparse._core.kernel_choice import Decision
from jsparse._core.settings import changed_settings


def _jitted(function: Callable[..., Any], args: Any, kwargs: Any) -> tuple[Any, list[Any]]:
    """`function` of the arrays among its arguments. Other arguments are static."""
    tree: Any
    leaves, tree = jax.tree.flatten((args, kwargs))
    traced = [
        i
        for i, x in enumerate(leaves)
        if isinstance(x, jax.Array | np.ndarray | jax.ShapeDtypeStruct)
    ]

    def call(*arrays: Any) -> Any:
        given = dict(zip(traced, arrays, strict=True))
        args, kwargs = tree.unflatten([given.get(i, leaf) for i, leaf in enumerate(leaves)])
        return function(*args, **kwargs)

    return jax.jit(call), [leaves[i] for i in traced]


def lowered_calls(
    function: Callable[..., Any], args: Any, platform: str | None
) -> dict[Decision, Any]:
    """Each distinct decision, with the types of its buffers."""
    found: dict[Decision, Any] = {}

    def note(decision: Decision, buffers: Any) -> None:
        found.setdefault(decision, [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in buffers])

    jitted, arrays = _jitted(function, args, {})
    with changed_settings(observer=note), as_if_on(platform):
        jitted.trace(*arrays).lower(lowering_platforms=platform and (platform,))
    return found


def explain(
    function: Callable[..., Any], *args: Any, platform: str | None = None
) -> list[Decision]:
    """List the kernel and config that each tunable call in `function(*args)` gets, and why.

    It returns a `Decision` for each distinct call, and runs nothing. `platform` is "cpu" or "cuda",
    and by default is this machine's. On a machine without a GPU, "cuda" stands for an H100.

    Example:
      >>> x = jsparse.to_sparse_csr([[1.0, 0.0, 2.0], [0.0, 3.0, 0.0]])
      >>> with jsparse.backend("xla"):
      ...     print(*jsparse.tuning.explain(jsparse.matmul, x, jnp.ones((3, 2))))
      matmul float32 [3 3x2] transposed=False: xla (the xla backend is forced)
    """
    if platform not in (None, "cpu", "cuda"):
        raise ValueError(f"explain: platform must be 'cpu' or 'cuda', got {platform!r}")
    return list(lowered_calls(function, args, platform))


def recorded_calls(
    function: Callable[..., Any], args: Any, kwargs: Any
) -> list[tuple[Decision, Any]]:
    """Run the function once. For each kind of call that it makes, the first one's real buffers."""
    found: dict[Any, tuple[Decision, Any]] = {}

    def watch(decision: Decision, buffers: Any) -> None:
        def keep(*values: Any) -> None:
            if decision._key not in found:
                found[decision._key] = decision, [np.array(value) for value in values]

        jax.debug.callback(keep, *buffers)

    jitted, arrays = _jitted(function, args, kwargs)
    with changed_settings(observer=watch):
        jax.block_until_ready(jitted(*arrays))
    calls = sorted(found.values(), key=lambda call: call[0].call_name())
    found.clear()  # jit's caches keep `watch` alive.
    return calls

"""`jax.checkpoint`, with results that keep the patterns which came from outside it.

JAX gives a function new tracers for its arguments and its caller new ones for the results, so
nothing shows that two patterns are one. Here the function is traced on the caller's own arrays,
which become constants of its jaxpr, and the checkpoint is put around that jaxpr. A result that is
one of those constants is then handed back as it is.
"""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jsparse._arrays.checkpoint_state import Modules, is_stateful
from jsparse._core._compat import trace_open
from jsparse._core.host import is_known
from jsparse._core.inputs import as_ints
from jsparse._patterns.base import Pattern

_Policy = Callable[..., Any]


def _is_pattern(node: Any) -> bool:
    return isinstance(node, Pattern)


@functools.lru_cache(maxsize=64)  # JAX's caches compare policies by identity.
def _saving_index_work(policy: _Policy | None) -> _Policy:
    """A saved table is shared by all blocks, where a recomputed one is built again for each."""

    def saves(primitive: Any, *types: Any, **params: Any) -> Any:
        is_costly = primitive.name.startswith("jsparse_") or primitive.name == "sort"
        if is_costly and all(one.dtype in (np.int32, np.bool_) for one in types):
            return True
        return policy is not None and policy(primitive, *types, **params)

    return saves


def _restored(node: Any, computed: Any, outer: set[int]) -> Any:
    """A leaf or a pattern of the result, with the original of each buffer that was only passed."""

    def is_outer(leaf: Any) -> bool:
        return id(leaf) in outer or (isinstance(leaf, jax.Array) and is_known(leaf))

    if all(map(is_outer, jax.tree.leaves(node))):
        return node
    mixed = jax.tree.map(lambda old, new: old if is_outer(old) else new, node, computed)
    # Only the status may be new, and a frozen pattern's buffers must not reach a user.
    return mixed.copy() if _is_pattern(mixed) and mixed.is_known else mixed


def _rematerialized(
    thunk: Callable[[], Any], given: Any, prevent_cse: Any, policy: _Policy | None
) -> Any:
    """`thunk()` under a checkpoint. `given` holds its arguments, of which `prevent_cse` speaks."""
    results: list[Any] = []

    def run() -> Any:
        results.append(jax.tree.flatten(thunk(), is_leaf=_is_pattern))
        return results[0][0]

    traced = trace_open(run, [])
    nodes, tree = results.pop()
    if not isinstance(prevent_cse, bool):
        flags = jax.tree.leaves(jax.tree.broadcast(prevent_cse, given))
        fenced = {id(x) for x, flag in zip(jax.tree.leaves(given), flags, strict=True) if flag}
        prevent_cse = tuple(id(constant) in fenced for constant in traced.constants)
    options = {"prevent_cse": prevent_cse, "policy": _saving_index_work(policy)}
    computed = traced.tree.unflatten(jax.checkpoint(traced.function, **options)(*traced.constants))
    outer = {*map(id, traced.constants), *map(id, jax.tree.leaves(given))}
    return tree.unflatten(_restored(*pair, outer) for pair in zip(nodes, computed, strict=True))


def checkpoint(
    fun: Callable[..., Any] | None = None,
    *,
    prevent_cse: bool | Sequence[Any] = True,
    policy: _Policy | None = None,
    static_argnums: int | Sequence[int] = (),
    static_argnames: str | Iterable[str] = (),
) -> Any:
    """Like `jax.checkpoint`, but a result that kept an input's pattern is still known to have it.

    So `x + checkpoint(block)(x)` has the pattern and capacity of `x`, where `jax.checkpoint` would
    double the capacity. Index work, such as a neighbour table, is saved for the backward pass
    whatever the `policy`, so that blocks on one pattern share it.

    `fun` may be a Flax NNX module or a method of one, and modules may be among its arguments. Their
    variables, such as batch norm's running statistics, are updated as by `nnx.remat`. A module that
    `fun` only closes over cannot be updated.

    The options are those of `jax.checkpoint`. Without `fun`, it returns a decorator.

    Example:
      >>> x = jsparse.to_sparse_coo([2.0, 0.0, -3.0])
      >>> jax.jit(lambda x: x + jsparse.checkpoint(F.relu)(x))(x)
      CooArray(float32[3], nnz=2, capacity=2, {0: 4.0, 2: -3.0})
    """
    if fun is None:
        statics = {"static_argnums": static_argnums, "static_argnames": static_argnames}
        return functools.partial(checkpoint, prevent_cse=prevent_cse, policy=policy, **statics)  # type: ignore[arg-type]
    if not callable(fun):
        raise TypeError(f"checkpoint: fun must be callable, got {type(fun).__name__}")
    if not isinstance(prevent_cse, bool | list | tuple):
        raise TypeError(f"checkpoint: prevent_cse must be a bool or a tuple, got {prevent_cse!r}")
    fences = prevent_cse if isinstance(prevent_cse, bool) else tuple(prevent_cse)
    positions = as_ints("checkpoint", "static_argnums", static_argnums)
    names = {static_argnames} if isinstance(static_argnames, str) else set(static_argnames)
    # A method's module goes in as an argument, so that its variables can be updated.
    owner = getattr(fun, "__self__", None)
    callee = jax.tree_util.Partial(fun.__func__, owner) if is_stateful(owner) else fun  # type: ignore[attr-defined]

    @functools.wraps(fun, updated=())
    def checkpointed(*args: Any, **kwargs: Any) -> Any:
        if not all(-len(args) <= i < len(args) for i in positions):
            raise ValueError(
                f"checkpoint: static_argnums={static_argnums} must name some of the {len(args)} "
                "positional arguments given"
            )
        static = sorted({i % len(args) for i in positions})
        dynamic = tuple(x for i, x in enumerate(args) if i not in static)
        named = {name: x for name, x in kwargs.items() if name not in names}
        tree: Any
        nodes, tree = jax.tree.flatten(
            (callee, dynamic, named), is_leaf=lambda x: _is_pattern(x) or is_stateful(x)
        )
        modules = Modules(nodes)

        def call() -> Any:
            own = (jnp.asarray(x) if isinstance(x, np.ndarray) else x for x in modules.copied())
            function, positional, keywords = tree.unflatten(own)
            for i in static:
                positional = (*positional[:i], args[i], *positional[i:])
            return function(*positional, **kwargs | keywords), modules.changes()

        out, changes = _rematerialized(call, (dynamic, named) if named else dynamic, fences, policy)
        modules.update(changes)
        return out

    return checkpointed

"""Runs index work as early and as seldom as the patterns allow."""

import contextlib
import functools
import inspect
import math
from collections.abc import Callable
from typing import Any, Literal, TypeVar

import jax

from jsparse._core._compat import eagerly, inlined_jit
from jsparse._core.capacity_probe import CapacityProbe
from jsparse._core.errors import CapacityError
from jsparse._core.host import copied, is_known, uncommitted
from jsparse._core.limits import require_index
from jsparse._core.settings import standard_modes
from jsparse._core.status import raise_on_error
from jsparse._patterns.base import Pattern, resize

Function = TypeVar("Function", bound=Callable[..., Any])
AnyPattern = TypeVar("AnyPattern", bound=Pattern)


def _is_pattern(node: Any) -> bool:
    return isinstance(node, Pattern)


def _on_patterns(method: Callable[[Any], Pattern], tree: Any) -> Any:
    return jax.tree.map(lambda x: method(x) if _is_pattern(x) else x, tree, is_leaf=_is_pattern)


def _apart_from(frozen: list[Pattern], result: Any) -> Any:
    """`result`, with copies of any buffers that it shares with the frozen patterns."""
    shared = {id(buffer) for pattern in frozen for buffer in (*pattern.buffers, pattern.status)}
    return jax.tree.map(lambda leaf: copied(leaf) if id(leaf) in shared else leaf, result)


def _without(inputs: tuple[Pattern, ...], result: Any) -> Any:
    """A function that gives `result` back from `inputs`, and holds none of them meanwhile."""
    tree: Any
    nodes, tree = jax.tree.flatten(result, is_leaf=_is_pattern)
    place_of = {id(pattern): place for place, pattern in enumerate(inputs)}
    parts = [(None, place_of[id(x)]) if id(x) in place_of else (x, None) for x in nodes]
    return lambda given: tree.unflatten([x if at is None else given[at] for x, at in parts])


def index_op(
    *, cache: Literal["frozen", "recent"] | None = "frozen", jit: bool = True
) -> Callable[[Function], Function]:
    """Declare `function(*patterns_or_buffers, **static)` to be index work.

    With `jit`, it is compiled as a whole. With a `cache`, it runs at once on known input, even
    under `jit`, so that its result is known too. On frozen patterns it then runs only once, and the
    patterns in its result are frozen. "recent" also keeps the latest results for other known
    patterns. The buffers in a cached result must be `copied` before a user gets them.
    """

    def decorate(function: Any) -> Any:
        parameters = inspect.signature(function).parameters.values()
        static = [one.name for one in parameters if one.kind is one.KEYWORD_ONLY]
        function = inlined_jit(function, static_argnames=static) if jit else function
        return _cached(function, cache == "recent") if cache else function

    return decorate


def _cached(function: Callable[..., Any], remember: bool) -> Callable[..., Any]:
    @functools.wraps(function)
    def run(*inputs: Any, **static: Any) -> Any:
        frozen = [x for x in inputs if _is_pattern(x) and x.frozen]
        if len(frozen) == len(inputs):
            return recall(inputs, static)
        if remember and inputs[0].is_known:
            return _on_patterns(Pattern.copy, recall(inputs, static))
        result = compute(inputs, static)
        return _apart_from(frozen, result) if frozen else result

    def recall(inputs: tuple[Pattern, ...], static: dict[str, Any]) -> Any:
        (owner, *partners), work = inputs, (function, *static.items())
        if (restore := owner.memo.get(work, partners)) is None:
            result = compute(inputs, static)
            if owner.frozen:
                result = _on_patterns(Pattern.freeze_owned, uncommitted(result))
            restore = _without(inputs, result)
            owner.memo.keep(work, partners, restore, briefly=not owner.frozen)
        return restore(inputs)

    def compute(inputs: tuple[Any, ...], static: dict[str, Any]) -> Any:
        given = [x.as_leaves() if _is_pattern(x) and x.frozen else x for x in inputs]
        with eagerly() if is_known(given) else contextlib.nullcontext(), standard_modes():
            return function(*given, **static)

    return run


@index_op(cache=None)
def _resized(pattern: AnyPattern, *, capacity: int) -> AnyPattern:
    return pattern.resized(capacity)


def capacity_for(
    op: str, count: int, capacity: int | None, what: str = "entries", name: str = "capacity"
) -> int:
    """The capacity of a result whose count is known. `name` is the argument that gave it."""
    require_index(op, f"the number of {what}", count)
    if isinstance(capacity, CapacityProbe):
        return capacity.record(count)
    if capacity is not None and count > capacity:
        advice = f"Pass {name}={count} or more."
        raise CapacityError(f"{op}: {count} {what} do not fit {name} {capacity}. {advice}", count)
    return count if capacity is None else capacity


def traced_capacity(op: str, capacity: int | None, default: int) -> int:
    """The capacity of a result whose count is traced."""
    if capacity is None:
        require_index(op, "the default capacity, which capacity= can lower,", default)
    return int(default if capacity is None else capacity)


def fit(op: str, pattern: AnyPattern, capacity: int | None, bounded: bool = False) -> AnyPattern:
    """Give a new pattern `capacity`; by default its exact count if known, else what it has.

    With `bounded`, that default is no more than the number of positions.
    """
    if pattern.is_known:
        raise_on_error(op, pattern.host_status)
        capacity = capacity_for(op, pattern.host_status[0], capacity)
    elif capacity is None and bounded:
        capacity = min(pattern.capacity, math.prod(pattern.shape))
    if capacity is None or capacity == pattern.capacity:
        return pattern
    return _resized(pattern, capacity=capacity)


def with_error_of(op: str, pattern: AnyPattern, other: Pattern) -> AnyPattern:
    """`pattern`, for a result that also depends on `other`."""
    if other.is_known:
        raise_on_error(op, other.host_status)
    return (
        pattern
        if other.is_known or other.status is pattern.status
        else pattern.with_error(other.error)
    )


def fit_sources(source: jax.Array, pattern: Pattern) -> jax.Array:
    """The sources of a pattern's entries, after `fit` has changed its capacity."""
    return resize(source, pattern.capacity, -1)


@index_op(jit=False)
def with_capacity(pattern: AnyPattern, *, op: str, capacity: int | None) -> AnyPattern:
    """`fit`, for a pattern that an array already has."""
    return fit(op, pattern, capacity)

"""Runs index work as early and as seldom as the patterns allow."""

import collections
import contextlib
import functools
import inspect
import math
import weakref
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

import jax

from jsparse._errors import CapacityError
from jsparse._inlined import inlined_jit
from jsparse._limits import require_index
from jsparse._patterns.base import Pattern, is_known, resize
from jsparse._patterns.probe import CapacityProbe
from jsparse._patterns.tally import raise_if_marked

Function = TypeVar("Function", bound=Callable[..., Any])
AnyPattern = TypeVar("AnyPattern", bound=Pattern)

_MEMO_SIZE, _RECENT_SIZE = 32, 16
_RECENT: collections.deque[tuple[Any, Any]] = collections.deque()
_NO_MESH = jax.sharding.AbstractMesh((), ())


@contextlib.contextmanager
def eagerly() -> Iterator[None]:
    """Step outside any `jit` or `shard_map` that is being traced."""
    with jax.core.eval_context(), jax.sharding.use_abstract_mesh(_NO_MESH):
        yield


def _is_pattern(node: Any) -> bool:
    return isinstance(node, Pattern)


def _on_patterns(method: Callable[[Any], Pattern], tree: Any) -> Any:
    return jax.tree.map(lambda x: method(x) if _is_pattern(x) else x, tree, is_leaf=_is_pattern)


def _forget_later(pattern: Pattern, key: Any) -> None:
    """Keep only the latest results for unfrozen patterns, or a data set would hold on to all."""
    _RECENT.append((weakref.ref(pattern), key))
    if len(_RECENT) > _RECENT_SIZE:
        reference, oldest = _RECENT.popleft()
        if (owner := reference()) is not None:
            owner.memo.pop(oldest, None)


def derived(function: Function, remember: bool = False) -> Function:
    """Mark `function(*patterns_or_buffers, **static)` as index work.

    On known input it runs at once, even under `jit`, so that its result is known too. On frozen
    patterns it runs once for good, and the patterns in its result are frozen.
    """

    @functools.wraps(function)
    def run(*inputs: Any, **static: Any) -> Any:
        frozen = all(_is_pattern(x) and x.frozen for x in inputs)
        if not (frozen or (remember and inputs[0].is_known)):
            return compute(inputs, static)
        memo, key = inputs[0].memo, (function, inputs[1:], tuple(static.items()))
        if (result := memo.get(key)) is None:
            result = compute(inputs, static)
            result = memo[key] = _on_patterns(Pattern.freeze, result) if frozen else result
            for oldest in list(memo)[:-_MEMO_SIZE]:
                memo.pop(oldest, None)
            if not frozen:
                _forget_later(inputs[0], key)
        return result

    def compute(inputs: tuple[Any, ...], static: dict[str, Any]) -> Any:
        thawed = [x.thaw() if _is_pattern(x) else x for x in inputs]
        with eagerly() if is_known(thawed) else contextlib.nullcontext():
            return function(*thawed, **static)

    return cast(Function, run)


def remembered(function: Function) -> Function:
    """`derived`, for costly work on one pattern, kept for a while even if it is not frozen."""
    return derived(function, remember=True)


def compiled(function: Function) -> Function:
    """Compile a step of index work as a whole. Its keyword-only arguments are static."""
    parameters = inspect.signature(function).parameters.values()
    static = [
        parameter.name for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY
    ]
    return cast(Function, inlined_jit(function, static_argnames=static))


@compiled
def _resized(pattern: AnyPattern, *, capacity: int) -> AnyPattern:
    return pattern.resized(capacity)


def capacity_for(op: str, count: int, capacity: int | None) -> int:
    """The capacity of a result whose count is known."""
    require_index(op, "the number of entries", count)
    if isinstance(capacity, CapacityProbe):
        return capacity.record(count)
    if capacity is not None and count > capacity:
        advice = f"Pass capacity={count} or more."
        raise CapacityError(
            f"{op}: {count} entries do not fit capacity {capacity}. {advice}", count
        )
    return count if capacity is None else capacity


def fit(op: str, pattern: AnyPattern, capacity: int | None, bounded: bool = False) -> AnyPattern:
    """Give a new pattern `capacity`; by default its exact count if known, else what it has.

    With `bounded`, that default is no more than the number of positions.
    """
    if pattern.is_known:
        raise_if_marked(op, pattern.host_tally)
        capacity = capacity_for(op, pattern.host_tally[0], capacity)
    elif capacity is None and bounded:
        capacity = min(pattern.capacity, math.prod(pattern.extents))
    if capacity is None or capacity == pattern.capacity:
        return pattern
    return _resized(pattern, capacity=capacity)


def with_mark_of(op: str, pattern: AnyPattern, other: Pattern) -> AnyPattern:
    """`pattern`, for a result that also depends on `other`."""
    if other.is_known:
        raise_if_marked(op, other.host_tally)
    return (
        pattern if other.is_known or other.tally is pattern.tally else pattern.marked_by(other.mark)
    )


def fit_sources(source: jax.Array, pattern: Pattern) -> jax.Array:
    """The sources of a pattern's entries, after `fit` has changed its capacity."""
    return resize(source, pattern.capacity, -1)


@derived
def with_capacity(pattern: AnyPattern, *, op: str, capacity: int | None) -> AnyPattern:
    """`fit`, for a pattern that an array already has."""
    return fit(op, pattern, capacity)

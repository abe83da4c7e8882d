"""Makes ops run on one dialect's kernels, with their default configs or with each candidate."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jsparse
from jsparse._core.primitive import PRIMITIVES
from jsparse._core.settings import changed_settings
from jsparse.tuning import _search

KERNEL_OF = {"mosaic": "mosaic", "triton": "pallas"}  # Each dialect's name among an op's kernels.


def ops_with(dialect: str, ops: Sequence[str] = tuple(PRIMITIVES)) -> list[str]:
    return [op for op in ops if KERNEL_OF[dialect] in PRIMITIVES[op].family.kernels]


@contextlib.contextmanager
def pinned(
    dialect: str, ops: Sequence[str], configs: dict[str, Any] | None = None
) -> Iterator[None]:
    """Pin those of `ops` that have a kernel in the dialect. One that refuses a call is an error."""
    with contextlib.ExitStack() as pins:
        for op in ops_with(dialect, ops):
            config = (configs or {}).get(op)
            pins.enter_context(jsparse.tuning.pin(op, KERNEL_OF[dialect], config))
        yield


def candidates(dialect: str, lower: Callable[[], Any]) -> list[dict[str, Any]]:
    """For the calls that `lower()` lowers for a GPU: each op with each config but its defaults."""
    found: dict[tuple[str, Any], None] = {}

    def note(decision: Any, buffers: Any) -> None:
        for kernel, config, is_default in _search.candidates_of(decision, buffers, ["pallas"]):
            if kernel == decision.kernel == KERNEL_OF[dialect] and not is_default:
                found[decision._key.op, config] = None

    with changed_settings(observer=note):
        lower()
    return [{op: config} for op, config in found]

"""Chooses the kernel and config that a primitive lowers to."""

import dataclasses
import functools
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax
from jax.extend.core import Primitive
from jax.interpreters import mlir

from jsparse._backend import using
from jsparse._compat import inlined_jit
from jsparse._errors import BackendError, TuningCacheWarning
from jsparse._modes import standard_modes
from jsparse.kernels import UnsupportedError
from jsparse.kernels.cpu import held
from jsparse.primitives import tuned
from jsparse.primitives.call import Call
from jsparse.primitives.constants import hold_constants
from jsparse.primitives.partitioning import partitioned, without_explicit_axes
from jsparse.primitives.registry import Kernel

_FASTEST = {"cpu": "native", "cuda": "pallas"}


class _Option(NamedTuple):
    kernel: Kernel
    config: Any  # None for the default.
    reason: str


@dataclasses.dataclass(frozen=True)
class Decision:
    """The kernel and config that one call of an op gets, and why."""

    op: str
    shapes: tuple[tuple[int, ...], ...]
    kernel: str
    config: Any
    reason: str
    _key: tuned.Key = dataclasses.field(repr=False)
    _call: Call = dataclasses.field(repr=False, compare=False)

    def __str__(self) -> str:
        return f"{self.call_name()}: {self.kernel} {self.config or ''} ({self.reason})".replace(
            "  ", " "
        )

    def call_name(self) -> str:
        """The op, with its dtype, the shapes of its floating operands, and its attributes."""
        shapes = " ".join("x".join(map(str, shape)) for shape in self.shapes)
        return f"{self.op} {self._key.dtype} [{shapes}] {self._key.attributes}".strip()


def _tuned_options(kernels: Mapping[str, Kernel], key: tuned.Key, tables: Any) -> Iterator[_Option]:
    sources = [(table, "an applied report") for table in tables]
    for entries, source in (*sources, (tuned.default_entries(), str(tuned.default_path()))):
        for entry in entries:
            if entry.key != key or (kernel := kernels.get(entry.kernel)) is None:
                continue
            try:
                config = kernel.config_type and kernel.config_type(**dict(entry.config or ()))
            except (TypeError, ValueError) as error:
                warnings.warn(f"skipped a config in {source}: {error}", TuningCacheWarning, 1)
            else:
                yield _Option(kernel, config, f"tuned, from {source}")


def _options(
    op: str, kernels: Mapping[str, Kernel], platform: str | None, call: Call, key: Any
) -> list[_Option]:
    """What to try, in order. Unless the list ends in XLA, all of them may refuse."""
    settings = call.settings
    for pinned_op, name, config in settings.pins:
        if pinned_op == op:
            return [_Option(kernels[name], config, "pinned")]
    forced = settings.backend in {kernel.backend for kernel in kernels.values()}
    backend = settings.backend if forced else _FASTEST.get(platform or "", "xla")
    found = _tuned_options(kernels, key, settings.tables) if key else ()
    reason = f"the {backend} backend is forced" if forced else f"the default on {platform}"
    return [
        *(option for option in found if not forced or option.kernel.backend == backend),
        *(
            _Option(k, None, reason)
            for k in kernels.values()
            if k.backend == backend and k.is_automatic
        ),
        *([] if forced else [_Option(kernels["xla"], None, "the fallback")]),
    ]


def _lower(
    op: str, kernels: Mapping[str, Kernel], platform: str | None, call: Call, buffers: Sequence[Any]
) -> Any:
    attributes, operands = dict(call.attributes), call.tree.unflatten(call.unbatched(buffers)[1])
    is_tunable = any(kernel.backend == "pallas" for kernel in kernels.values())
    key = tuned.key_of(op, platform, buffers, attributes) if is_tunable else None
    refusals = []
    for kernel, config, reason in _options(op, kernels, platform, call, key):
        config = kernel.default(operands, attributes) if config is None else config
        try:
            results = call.over_buffers(functools.partial(kernel.run, platform, config))(*buffers)
        except UnsupportedError as error:
            refusals.append(f"the {kernel.name} kernel cannot serve: {error}")
            continue
        if key and call.settings.observer:
            shapes = tuple(buffer.shape for buffer in buffers if buffer.dtype.kind not in "ib")
            why = "; ".join([reason, *refusals])
            call.settings.observer(
                Decision(op, shapes, kernel.name, config, why, key, call), buffers
            )
        return results
    raise BackendError(f"{op}: {'; '.join(refusals)}")


def register_lowerings(
    primitive: Primitive, op: str, kernels: Mapping[str, Kernel], labels: Callable[..., Any]
) -> None:
    """Lower to the first kernel that can serve: pinned, tuned, the backend's default, or XLA."""

    @functools.partial(inlined_jit, static_argnums=(0, 1, 2))
    def kernel(platform: str | None, call: Call, digests: Any, *buffers: Any) -> list[Any]:
        # A kernel may bind other primitives, or fall back on its own op, which is then not pinned.
        pins = tuple(pin for pin in call.settings.pins if pin[0] != op)
        with using(dataclasses.replace(call.settings, pins=pins)), held.holding(buffers, digests):
            return _lower(op, kernels, platform, call, buffers)

    def lower(platform: str | None, context: Any, *buffers: Any, call: Call) -> Any:
        digests = (0,) * len(buffers)
        if platform == "cpu" and call.settings.backend in ("auto", "native"):
            digests = hold_constants(context, buffers)
        function: Any = functools.partial(kernel, platform, call, digests)
        if len(kernels) > 1 and call.settings.observer is None:  # A shard cannot call the host.
            function, context = partitioned(function, context, *labels(call, context.avals_in))
        # Kernels work on one device's data, so they need not track what varies under shard_map.
        local = [jax.core.ShapedArray(aval.shape, aval.dtype) for aval in context.avals_in]
        with without_explicit_axes(), standard_modes(*local):
            return mlir.lower_fun(function)(context.replace(avals_in=local), *buffers)

    # A cached lowering would not see which of its operands are constants. An op that has only XLA's
    # kernel may still hand them to another's native one.
    for platform in (None, *_FASTEST) if len(kernels) > 1 else (None,):
        rule = functools.partial(lower, platform)
        mlir.register_lowering(primitive, rule, platform=platform, cacheable=False)

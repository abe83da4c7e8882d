"""The kernels that can serve a primitive, and the choice of one with its config."""

import dataclasses
import functools
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Self

import jax
from jax import lax
from jax.extend.core import Primitive
from jax.interpreters import mlir

from jsparse._core import _compat, tuning_cache
from jsparse._core.call import Call
from jsparse._core.errors import (
    BackendError,
    GpuFallbackWarning,
    TuningCacheWarning,
    UnsupportedError,
)
from jsparse._core.settings import standard_modes, using
from jsparse._core.sharding import partitioned

_FASTEST = {"cpu": "native", "cuda": "pallas"}
_FALLBACK = "the fallback"
Function = Callable[..., Any]


class Configs(NamedTuple):
    """A kernel's type of config, its `default(*operands, **attributes)`, and others to try."""

    type: type
    default: Function | None = None  # Without one, the type's own defaults.
    candidates: Callable[[Any], Iterable[Any]] = lambda default: default.candidates()


@dataclasses.dataclass(frozen=True)
class Kernel:
    """`function(*operands, **attributes)` computes one unbatched call.

    It also gets `config` if it has one, and `interpret` if its backend is Pallas. With None for
    `platforms` it runs on all. Unless it `is_automatic`, it runs only if pinned or tuned. With an
    `op`, it serves that one op of its family. A call for which `suits(*operands)` is false goes on
    as if the kernel did not exist, where a refusal would be reported. If it `is_optional`, forcing
    its backend does not rule out XLA for a call that it refuses.
    """

    name: str
    backend: str
    platforms: tuple[str, ...] | None
    function: Function
    config: Configs | None = None
    is_automatic: bool = True
    op: str | None = None
    suits: Function = lambda *operands: True
    is_optional: bool = False

    @classmethod
    def xla(cls, function: Function) -> Self:
        return cls("xla", "xla", None, function)

    @classmethod
    def native(cls, function: Function, config: Configs | None = None, **fields: Any) -> Self:
        return cls("native", "native", ("cpu",), function, config, **fields)

    @classmethod
    def pallas(cls, function: Function, config: Configs | None, name: str = "pallas") -> Self:
        return cls(name, "pallas", ("cuda", "cpu"), function, config)

    @classmethod
    def mosaic(cls, function: Function, config: Configs, **fields: Any) -> Self:
        """It is listed after Triton's kernel, which stays the default where that dialect exists."""

        def checked(*operands: Any, **keywords: Any) -> Any:
            for buffer in jax.tree.leaves(operands):
                if not all(isinstance(size, int) for size in buffer.shape):
                    raise UnsupportedError(f"it needs known shapes, not {buffer.shape}")
            return function(*operands, **keywords)

        return cls("mosaic", "pallas", ("cuda", "cpu"), checked, config, **fields)

    def configs(self, operands: Sequence[Any], attributes: dict[str, Any]) -> Iterator[Any]:
        """The default config for a call, which may be None, and then the other candidates."""
        if self.config is None:
            yield None
            return
        kind, default_for, candidates = self.config
        yield (default := default_for(*operands, **attributes) if default_for else kind())
        yield from (other for other in dict.fromkeys(candidates(default)) if other != default)

    def configured(self, platform: str | None, config: Any) -> Function:
        if self.platforms and platform not in self.platforms:
            raise UnsupportedError(f"it runs on {' and '.join(self.platforms)} only")
        extra = {} if self.config is None else {"config": config}
        extra |= {"interpret": platform != "cuda"} if self.backend == "pallas" else {}
        return functools.partial(self.function, **extra)


class _Option(NamedTuple):
    kernel: Kernel
    config: Any  # None for the default.
    reason: str


@dataclasses.dataclass(frozen=True)
class Decision:
    """The kernel and config that one call of an op gets, and why.

    Attributes:
      op: The name of the op.
      shapes: The shapes of the call's floating-point operands.
      kernel: The name of the kernel, such as "native".
      config: Its config, or None if it has none.
      reason: Why it was chosen, and why any kernel that was tried before it refused.
    """

    op: str
    shapes: tuple[tuple[int, ...], ...]
    kernel: str
    config: Any
    reason: str
    _key: tuning_cache.Key = dataclasses.field(repr=False)
    _call: Call = dataclasses.field(repr=False, compare=False)

    def __str__(self) -> str:
        choice = f"{self.kernel} {self.config}" if self.config else self.kernel
        return f"{self.call_name()}: {choice} ({self.reason})"

    def call_name(self) -> str:
        """The op, with its dtype, the shapes of its floating operands, and its attributes."""
        shapes = " ".join("x".join(map(str, shape)) for shape in self.shapes)
        return f"{self.op} {self._key.dtype} [{shapes}] {self._key.attributes}".strip()


def _not_folded(buffer: Any) -> Any:
    """Keeps XLA from working on large constant indices while it compiles, which takes seconds."""
    is_large = isinstance(buffer.size, int) and buffer.size >= 1 << 16
    return lax.optimization_barrier(buffer) if is_large and buffer.dtype == "int32" else buffer


class KernelFamily:
    """The kernels of one primitive. Pins and tuning results hold for it under all its `names`."""

    def __init__(
        self, names: Sequence[str], kernels: Sequence[Kernel], labels: Function, op_of: Any
    ) -> None:
        self.name, self.names, self._labels, self._op_of = names[0], names, labels, op_of
        self.kernels = {kernel.name: kernel for kernel in kernels}
        self._has_warned = False
        self._trace = _compat.inlined_jit(self._run_first_that_serves, static_argnums=(0, 1))

    @property
    def is_tunable(self) -> bool:
        return any(kernel.config for kernel in self.kernels.values())

    def kernels_for(self, op: str) -> dict[str, Kernel]:
        """By name. A kernel for `op` alone hides the family's kernel of that name."""
        own = {kernel.name: kernel for kernel in self.kernels.values() if kernel.op == op}
        return own | {n: k for n, k in self.kernels.items() if k.op is None and n not in own}

    def register_lowerings(self, primitive: Primitive) -> None:
        for platform in (None, *_FASTEST) if len(self.kernels) > 1 else (None,):
            rule = functools.partial(self._lower, platform)
            mlir.register_lowering(primitive, rule, platform=platform)

    def _lower(self, platform: str | None, context: Any, *buffers: Any, call: Call) -> Any:
        is_left_to_us = call.settings.backend == "auto" and not call.settings.pins
        # An export refuses native kernels, and must not start to fail when an op gains one.
        if platform == "cpu" and is_left_to_us and _compat.is_export(context):
            platform = None
        function: Function = functools.partial(self._trace, platform, call)
        # An observer may call the host, which a shard cannot.
        may_split = len(self.kernels) > 1 and call.settings.observer is None
        if may_split and (sharded := _compat.context_for_partitioning(context)):
            labels, context = self._labels(call, context.avals_in), sharded
            function = partitioned(function, repr(call.settings), *labels)
        with _compat.without_explicit_axes(), standard_modes(*context.avals_in):
            return _compat.local_lowering(function, context)(*buffers)

    def _run_first_that_serves(self, platform: str | None, call: Call, *buffers: Any) -> list[Any]:
        attributes, settings = dict(call.attributes), call.settings
        operands = call.tree.unflatten(call.unbatched(buffers)[1])
        op = self._op_of(*operands) if self._op_of else call.op
        kernels = {name: k for name, k in self.kernels_for(op).items() if k.suits(*operands)}
        is_tunable = self._is_tunable_call(platform, kernels, settings)
        batched = call.tree.unflatten(buffers)
        key = is_tunable and tuning_cache.key_of(self.name, platform, batched, attributes)
        # A kernel may bind other primitives, or fall back on its own, which is then not pinned.
        pins = tuple(pin for pin in settings.pins if pin.family != self.name)
        refusals = []
        for kernel, config, reason in self._options(platform, op, kernels, settings, key):
            try:
                given = buffers if kernel.backend == "native" else map(_not_folded, buffers)
                with using(dataclasses.replace(settings, pins=pins)):
                    if config is None:  # The default may depend on the call's precision.
                        config = next(kernel.configs(operands, attributes))
                    results = call.over_buffers(kernel.configured(platform, config))(*given)
            except UnsupportedError as error:
                refusals.append(f"the {kernel.name} kernel cannot serve: {error}")
                continue
            if key and (observer := call.settings.observer):
                shapes = tuple(buffer.shape for buffer in buffers if buffer.dtype.kind not in "ib")
                why = "; ".join([reason, *refusals])
                observer(Decision(op, shapes, kernel.name, config, why, key, call), buffers)
            elif platform == "cuda" and reason == _FALLBACK and refusals:
                self._warn_once(op, refusals)
            return results
        raise BackendError(f"{call.op}: {'; '.join(refusals)}")

    def _is_tunable_call(
        self, platform: str | None, kernels: dict[str, Kernel], settings: Any
    ) -> bool:
        """A call on a CPU is not tunable just because it would be on a GPU."""
        is_pinned = any(pin.family == self.name for pin in settings.pins)
        is_native = platform == "cpu" and settings.backend != "pallas" and not is_pinned
        return any(k.config for k in kernels.values() if k.backend == "native" or not is_native)

    def _warn_once(self, op: str, refusals: list[str]) -> None:
        if not self._has_warned:
            self._has_warned = True
            message = f"{op} runs on XLA, which is slower on a GPU: {'; '.join(refusals)}"
            warnings.warn(message, GpuFallbackWarning, stacklevel=1)

    def _options(
        self, platform: str | None, op: str, kernels: dict[str, Kernel], settings: Any, key: Any
    ) -> list[_Option]:
        """What to try, in order: pinned, tuned, the backend's default, and XLA unless forced."""
        pinned = []
        for pin in (pin for pin in settings.pins if pin.family == self.name):
            option = _Option(self.kernels_for(pin.op)[pin.kernel], pin.config, "pinned")
            if pin.kernel not in kernels:
                continue
            if pin.op == op or pin.binds_family:
                return [option]
            if option.kernel.op is None:  # A pin on another op of the family is only a preference.
                pinned.append(option)
        forced = settings.backend in {kernel.backend for kernel in kernels.values()}
        backend = settings.backend if forced else _FASTEST.get(platform or "", "xla")
        found = self._tuned_options(op, kernels, key, settings.tables) if key else ()
        reason = f"the {backend} backend is forced" if forced else f"the default on {platform}"
        defaults = [k for k in kernels.values() if k.backend == backend and k.is_automatic]
        rules_out_xla = forced and not all(kernel.is_optional for kernel in defaults)
        return [
            *pinned,
            *(option for option in found if not forced or option.kernel.backend == backend),
            *(_Option(kernel, None, reason) for kernel in defaults),
            *([] if rules_out_xla else [_Option(kernels["xla"], None, _FALLBACK)]),
        ]

    def _tuned_options(
        self, op: str, kernels: dict[str, Kernel], key: tuning_cache.Key, tables: Any
    ) -> Iterator[_Option]:
        cache = tuning_cache.default_entries(), str(tuning_cache.default_path())
        # Older files name the op, where newer ones name the family, which comes first.
        keys = [dataclasses.replace(key, op=n) for n in dict.fromkeys((self.name, op, *self.names))]
        for entries, source in (*((table, "an applied report") for table in tables), cache):
            for entry in (entry for key in keys for entry in entries if entry.key == key):
                if (kernel := kernels.get(entry.kernel)) is None:
                    continue
                try:
                    config = kernel.config and kernel.config.type(**dict(entry.config or ()))
                except (TypeError, ValueError) as error:
                    warnings.warn(f"skipped a config in {source}: {error}", TuningCacheWarning, 1)
                else:
                    yield _Option(kernel, config, f"tuned, from {source}")

"""Times the candidates for each call, and keeps the fastest that is right."""

import dataclasses
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jsparse._core import tuning_cache
from jsparse._core.kernel_choice import Decision
from jsparse._core.primitive import PRIMITIVES
from jsparse._core.settings import Pin, Settings, using
from jsparse._core.spec import BACKENDS
from jsparse.tuning._observe import recorded_calls
from jsparse.tuning._report import Report, Trial

_ROUNDS = 3
_TF32_EPSILON = 2.0**-10
_ON_MATRIX_UNITS = ("conv", "conv_weight_grad", "attention", "attention_grad")


def candidates_of(
    decision: Decision, buffers: Any, backends: Sequence[str]
) -> Iterator[tuple[str, Any, bool]]:
    """Each kernel's name with each of its configs, and whether that is its default."""
    call = decision._call
    operands = call.tree.unflatten(call.unbatched(buffers)[1])
    for kernel in PRIMITIVES[decision._key.op].family.kernels_for(decision.op).values():
        if kernel.backend in backends and kernel.suits(*operands):
            with using(call.settings):  # A default may depend on the call's precision.
                configs = list(kernel.configs(operands, dict(call.attributes)))
            yield from ((kernel.name, config, i == 0) for i, config in enumerate(configs))


def alone(decision: Decision, kernel: str, config: Any, exactly: bool = False) -> Any:
    """A jitted function of a call's buffers, which runs it on one kernel; `exactly` bars TF32."""
    backend = "xla" if kernel == "xla" else "auto"
    pins = (Pin(decision._key.op, decision.op, kernel, config),)
    allows_tf32 = decision._call.settings.allows_tf32 and not exactly
    settings = Settings(backend, pins, allows_tf32=allows_tf32)
    call = dataclasses.replace(decision._call, settings=settings)
    return jax.jit(lambda *buffers: PRIMITIVES[decision._key.op].bind(call, buffers))


def may_use_tf32(decision: Decision) -> bool:
    """Whether a kernel may round this call's float32 operands, for a GPU's matrix units."""
    key = decision._key
    is_allowed = decision._call.settings.allows_tf32 and not key.device.startswith("cpu")
    return is_allowed and key.dtype == "float32" and key.op in _ON_MATRIX_UNITS


def disagreement(results: Any, reference: Any, in_tf32: bool = False) -> str | None:
    """How results differ from the reference by more than rounding explains."""
    for result, expected in zip(jax.tree.leaves(results), jax.tree.leaves(reference), strict=True):
        is_float = jnp.issubdtype(expected.dtype, jnp.inexact)
        epsilon = float(jnp.finfo(expected.dtype).eps) if is_float else 0
        tolerance = (_TF32_EPSILON if in_tf32 and is_float else epsilon) ** 0.5 / 2
        wide = np.complex128 if expected.dtype.kind == "c" else np.float64
        actual, wanted = np.asarray(result, wide), np.asarray(expected, wide)
        sizes = abs(wanted[np.isfinite(wanted) & (wanted != 0)])
        typical = np.quantile(sizes, 0.9) if sizes.size else 0
        wrong = ~np.isclose(actual, wanted, tolerance, tolerance * typical, equal_nan=True)
        if wrong.any():
            return (
                f"{wrong.sum()} results differ from XLA's, "
                f"such as {actual[wrong][0]:.6g} for {wanted[wrong][0]:.6g}"
            )
    return None


def sample_times(run: Callable[[], Any], seconds: float) -> list[float]:
    """Seconds a call, over bursts that are long enough to hide the cost of waiting for a device."""
    times: list[float] = []
    burst, deadline = 1, time.perf_counter() + seconds
    while not times or time.perf_counter() < deadline:
        start = time.perf_counter()
        for _ in range(burst):
            result = run()
        jax.block_until_ready(result)
        times.append((time.perf_counter() - start) / burst)
        burst = min(max(int(5e-4 / times[-1]), 1), 20)
    return times


def _trials(decision: Decision, host: Any, backends: Any, seconds: float, show: Any) -> list[Trial]:
    buffers, name = jax.device_put(host), decision.call_name()
    reference = alone(decision, "xla", None, exactly=True)(*buffers)
    candidates = list(candidates_of(decision, buffers, backends))
    failed, sound = [], {}
    for number, (kernel, config, _) in enumerate(candidates, 1):
        show(f"candidate {number} of {len(candidates)}")
        function = alone(decision, kernel, config)
        try:
            problem = disagreement(function(*buffers), reference, may_use_tf32(decision))
        except Exception as error:  # A candidate may fail in any way, and the rest go on.
            problem = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"
        trial = Trial(
            name,
            kernel,
            config,
            None,
            problem,
            (kernel, config) == (decision.kernel, decision.config),
        )
        if problem:
            failed.append(trial)
        else:
            sound[trial] = function
    # Candidates take turns, so that a noisy moment does not fall on one.
    times: dict[Trial, list[float]] = {trial: [] for trial in sound}
    for _ in range(_ROUNDS):
        for trial, function in sound.items():
            times[trial] += sample_times(lambda f=function: f(*buffers), seconds / _ROUNDS)  # type: ignore[misc]
    return [dataclasses.replace(t, seconds=statistics.median(times[t])) for t in sound] + failed


def tune(
    function: Callable[..., Any],
    *args: Any,
    backends: Sequence[str] | None = None,
    seconds: float = 0.1,
    progress: bool = True,
) -> Report:
    """Find the fastest kernel and config for each tunable call that `function(*args)` makes.

    The function is jitted and run once, to capture each call's real operands. To tune the backward
    pass too, pass a function that takes gradients. A candidate whose result differs from XLA's by
    more than rounding is thrown out. Nothing changes until the `Report` that is returned is applied
    or saved.

    Args:
      backends: The backends to try. By default they are "xla", and "pallas" on a GPU or "native" on
        a CPU.
      seconds: How long to time each candidate.
      progress: Whether to show progress on stderr.

    Example:
      >>> args = jsparse.to_sparse_csr(np.eye(3)), jnp.ones(3)
      >>> report = jsparse.tune(jsparse.mv, *args, backends=["xla"], seconds=0.001)
      >>> [(trial.kernel, trial.problem) for trial in report.trials]
      [('xla', None)]
    """
    if backends is None:
        backends = "xla", "pallas" if jax.default_backend() == "gpu" else "native"
    if isinstance(backends, str) or not backends or not set(backends) <= set(BACKENDS):
        raise ValueError(f"tune: backends must be a list of some of {BACKENDS}, got {backends!r}")
    calls, entries, trials = recorded_calls(function, args, {}), [], []
    for number, (decision, host) in enumerate(calls, 1):

        def show(
            state: str,
            end: str = "",
            title: str = f"[{number}/{len(calls)}] {decision.call_name()}",
        ) -> None:
            if progress and (end or sys.stderr.isatty()):
                clear = "\r\x1b[K" * sys.stderr.isatty()
                print(f"{clear}{title}: {state}", end=end, file=sys.stderr, flush=True)

        found = _trials(decision, host, backends, seconds, show)
        trials += found
        best = min((t for t in found if t.seconds), key=lambda t: t.seconds or 0, default=None)
        if best is None or best.seconds is None:
            show("no candidate worked", "\n")
            continue
        config = None if best.config is None else tuple(dataclasses.asdict(best.config).items())
        entries.append(tuning_cache.Entry(decision._key, best.kernel, config, best.seconds))
        show(f"{best.kernel}, {best.seconds * 1e3:.3f} ms, best of {len(found)}", "\n")
    return Report(tuple(entries), tuple(trials))

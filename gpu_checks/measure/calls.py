"""Checks and times the calls that a case makes, forward and backward, one at a time."""

import collections
import contextlib
import functools
import time
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from gpu_checks import cases, peers
from gpu_checks.measure import dialects, timing
from gpu_checks.measure.jobs import Channel, Job, Record
from jsparse.tuning import Decision, _observe, _search

_REPEATS = 3
_PEER_TOLERANCE = 0.05  # A peer may sum bfloat16 in bfloat16, which is off by a few percent.
Ready = list[tuple[Record, Callable[[], Any]]]


class _Call:
    def __init__(self, name: str, decision: Decision, host: Any) -> None:
        self.name, self.decision, self.buffers = name, decision, jax.device_put(host)

    def on(self, kernel: str, config: Any) -> Callable[[], Any]:
        return functools.partial(dialects.alone(self.decision, kernel, config), *self.buffers)

    def configs(self, dialect: str) -> list[Any]:
        """The default comes first."""
        found = _search.candidates_of(self.decision, self.buffers, ["pallas"])
        return [config for kernel, config, _ in found if kernel == dialect]

    @functools.cached_property
    def reference(self) -> Any:
        with jax.default_matmul_precision("highest"):
            exact = dialects.alone(self.decision, "xla", None, exactly=True)
            return jax.block_until_ready(exact(*self.buffers))

    def disagreement(self, run: Callable[[], Any]) -> str | None:
        return _search.disagreement(run(), self.reference, _search.may_use_tf32(self.decision))


@contextlib.contextmanager
def _opened(job: Job, options: Any) -> Iterator[tuple[cases.Case, Any, list[_Call]]]:
    """The job's case, its arguments and its calls, under the case's precision.

    The operands are captured from XLA, so that one bad kernel cannot spoil another's.
    """
    every = (case for dtype in options.dtypes for case in cases.gpu_cases(options.scale, dtype))
    case = next(case for case in every if case.name == job.case)
    with jax.default_matmul_precision(case.precision):
        with dialects.preferring("xla"):
            args = case.build()
            found = _observe.recorded_calls(case.with_gradients, args, {})
        calls, seen = [], collections.Counter[str]()
        for decision, host in sorted(
            found, key=lambda call: (call[0].call_name(), str(call[0]._key))
        ):
            if decision._key.op in case.primitives:
                seen[name := decision.call_name()] += 1
                calls.append(_Call(name + f" ({seen[name]})" * (seen[name] > 1), decision, host))
        del found
        yield case, args, calls


def _repeats(run: Callable[[], Any]) -> bool:
    def bits() -> list[bytes]:
        return [np.asarray(leaf).tobytes() for leaf in jax.tree.leaves(run())]

    first = bits()
    return all(bits() == first for _ in range(_REPEATS - 1))


def _whole(case: cases.Case, args: Any, dialect: str) -> Callable[[], Any]:
    jitted = jax.jit(case.with_gradients)

    def run() -> Any:
        with dialects.preferring(dialect):
            return jitted(*args)

    return run


def check(job: Job, channel: Channel, options: Any) -> None:
    """Hold a dialect's default kernels to XLA's results, and sums to repeating bit for bit."""
    with _opened(job, options) as (case, args, calls):
        must_repeat, own = (
            case.name.startswith(("sums", "messages", "pooling")),
            dialects.primitives_of(job.kernel),
        )
        if missed := own & set(case.primitives) - {call.decision._key.op for call in calls}:
            problem = f"the case makes no call of {', '.join(sorted(missed))}"
            channel.send("record", job.record(problem=problem))
        tasks: Ready = []
        by_name = {call.name: call for call in calls if call.decision._key.op in own}
        for name, call in by_name.items():
            config = call.configs(job.kernel)[0]
            tasks.append((job.record(call=name, config=str(config)), call.on(job.kernel, config)))
        if must_repeat:  # An atomic sum outside the kernels would show only here.
            tasks.append((job.record(call="whole"), _whole(case, args, job.kernel)))
        for record, run in tasks:
            if record.title in job.skip:
                continue
            with channel.attempt(record):
                if record.call in by_name:
                    record.problem = by_name[record.call].disagreement(run)
                record.facts["repeats"] = _repeats(run)
                if must_repeat and not record.facts["repeats"] and not record.problem:
                    record.problem = "its bits differ from run to run"
            channel.send("record", record)


def _prepare(job: Job, channel: Channel, record: Record, run: Any, verify: Any) -> Ready:
    """Compile and run a contender before the turn to time. `verify(run)` gives its problem."""
    if record.title in job.skip:
        return []
    with channel.attempt(record):
        record.problem = verify(run)
    if record.problem:
        channel.send("record", record)
    return [] if record.problem else [(record, run)]


def _time(ready: Ready, channel: Channel, options: Any) -> None:
    channel.wait_for_turn()
    for record, run in ready:
        with channel.attempt(record):
            record.seconds = timing.seconds_of(run, options.seconds)
        channel.send("record", record)


def _warm_up(run: Callable[[], Any]) -> None:
    jax.block_until_ready(run())


def _prepare_peers(job: Job, channel: Channel, call: _Call) -> Ready:
    def verify(run: Callable[[], Any]) -> None:
        timing.require_close(run(), call.reference[0], _PEER_TOLERANCE)

    found, listing = [], job.record(call=call.name, kernel="peers", is_required=False)
    # Building the peers' operands may fail too, though it is nothing to time.
    _prepare(job, channel, listing, peers.of(call.decision, call.buffers), found.extend)
    ready: Ready = []
    for name, form, run in found:
        record = job.record(call=call.name, kernel=name, config=form, is_required=False)
        ready += _prepare(job, channel, record, run, verify)
    return ready


def time_defaults(job: Job, channel: Channel, options: Any) -> None:
    """Time the kernels that passed their check, and XLA and the peers, all in one process."""
    with _opened(job, options) as (_, _, calls):
        ready: Ready = []
        for call in calls:
            if not (kernels := [kernel for name, kernel in job.passed if name == call.name]):
                continue
            facts = {"bytes": sum(x.nbytes for x in (*call.buffers, *call.reference))}
            for kernel in kernels:
                config = call.configs(kernel)[0]
                record = job.record(call=call.name, kernel=kernel, config=str(config), facts=facts)
                ready += _prepare(job, channel, record, call.on(kernel, config), _warm_up)
            record = job.record(call=call.name, kernel="xla", is_required=False)
            ready += _prepare(job, channel, record, call.on("xla", None), _warm_up)
            ready += _prepare_peers(job, channel, call)
        _time(ready, channel, options)


def time_candidates(job: Job, channel: Channel, options: Any) -> None:
    """Check and time a dialect's other configs."""
    with _opened(job, options) as (_, _, calls):
        ready: Ready = []
        for call in (call for call in calls if call.name in dict(job.passed)):
            for config in call.configs(job.kernel)[1:]:
                record = job.record(call=call.name, config=str(config))
                if time.time() > options.last_start:
                    record.facts["left_out"] = True
                    channel.send("record", record)
                else:
                    run = call.on(job.kernel, config)
                    ready += _prepare(job, channel, record, run, call.disagreement)
        _time(ready, channel, options)

"""Does one job, in a process that the command has started."""

import argparse
import faulthandler
import json
import resource
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp

from gpu_checks import cases
from gpu_checks.measure import calls, dialects, graph_steps, timing
from gpu_checks.measure.jobs import DIALECTS, Channel, Job


def survey(job: Job, channel: Channel, options: Any) -> None:
    """Describe the machine and list the cases, for a command that does not start JAX itself."""
    device, present = jax.devices()[0], [d for d in DIALECTS if dialects.is_present(d)]
    facts = {"platform": device.platform, "device": device.device_kind, "jax": jax.__version__}
    facts |= {"absent": [dialect for dialect in DIALECTS if dialect not in present]}
    facts |= {"memory": (device.memory_stats() or {}).get("bytes_limit")}
    facts["cases"] = [
        (case.name, dtype, [d for d in present if dialects.primitives_of(d) & {*case.primitives}])
        for dtype in options.dtypes
        for case in cases.gpu_cases(options.scale, dtype)
    ]
    if device.platform == "gpu" or options.interpret:
        negate, one = jax.jit(jnp.negative), jnp.ones(1)
        many = jnp.ones(int(2**26 * min(options.scale, 2)) + 1, jnp.float32)
        facts["launch_seconds"] = timing.seconds_of(lambda: negate(one), options.seconds)
        one_pass = timing.seconds_of(lambda: negate(many), options.seconds)
        facts["bytes_per_second"] = 2 * many.nbytes / one_pass
    channel.send("record", job.record(facts=facts))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("options", type=lambda text: argparse.Namespace(**json.loads(text)))
    parser.add_argument("job", type=lambda text: Job(**json.loads(text)))
    parser.add_argument("messages", type=Path)
    given = parser.parse_args()
    faulthandler.enable()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # A core dump would hold gigabytes.
    stages = {
        "survey": survey,
        "check": calls.check,
        "time": calls.time_defaults,
        "tune": calls.time_candidates,
        "step": graph_steps.time_step,
    }
    stages[given.job.stage](given.job, Channel(given.messages), given.options)


if __name__ == "__main__":
    main()

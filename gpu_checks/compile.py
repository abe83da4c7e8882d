"""Compiles the GPU kernels, and whole training steps, for an H100 through XLA. It needs no GPU.

It needs ptxas, and JAX's CUDA plugin on PYTHONPATH. A failure, or a register spill, at a default
config fails the check. Other candidates that spill or do not fit are listed.
"""

import argparse
import concurrent.futures
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from typing import Any

H100 = """gpu_device_info { threads_per_block_limit: 1024 threads_per_warp: 32
  shared_memory_per_block: 49152 shared_memory_per_block_optin: 232448
  shared_memory_per_core: 233472 threads_per_core_limit: 2048 core_count: 132 fpus_per_core: 128
  block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
  memory_bandwidth: 3352320000000 l2_cache_size: 52428800 clock_rate_ghz: 1.98
  device_memory_size: 85000000000 registers_per_core_limit: 65536 registers_per_block_limit: 65536
  cuda_compute_capability { major: 9 minor: 0 } }
  platform_name: "CUDA" dnn_version_info { major: 9 minor: 12 }
  device_description_str: "NVIDIA H100 80GB HBM3" """
_KERNEL_LOG = re.compile(
    r"properties for (\w*(?:jsparse|mosaic)\w*).*?(\d+) bytes spill stores.*?Used (\d+) registers",
    re.DOTALL,
)


def compile_for_h100(function: Any, args: Any) -> str:
    import jax
    from jax.experimental import topologies

    topology = topologies.get_topology_desc(platform="cuda", target_config=H100, topology="1x1x1")
    mesh = topologies.make_mesh(topology, (1,), ("x",))
    sharding = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec())
    types = jax.tree.map(
        lambda x: jax.ShapeDtypeStruct(x.shape, jax.typeof(x).dtype, sharding=sharding), args
    )
    with jax.sharding.use_abstract_mesh(mesh.abstract_mesh):
        return jax.jit(function).lower(*types).compile({"xla_gpu_autotune_level": 0}).as_text()


def _jobs(group: str, candidates: bool) -> Iterator[tuple[str, Any, Any]]:
    """Each job's title, which starts with `*` if it must pass, its function and its arguments."""
    from gpu_checks import cases, steps
    from jsparse.tuning import _observe, _search

    if group in steps.STEPS:
        function, *args = steps.STEPS[group]()
        yield f"*{group}", function, args
    for case in cases.cases(scale=0.25):
        if case.name.startswith(group):
            for decision, types in _observe.lowered_calls(
                case.with_gradients, case.build(), "cuda"
            ).items():
                for kernel, config, is_default in _search.candidates_of(
                    decision, types, ["pallas"]
                ):
                    if is_default or candidates:
                        title = f"{'*' * is_default}{decision.call_name()} {config}"
                        yield title, _search.alone(decision, kernel, config), types


def work(group: str, candidates: bool, skip: int) -> None:
    """In a subprocess: compile a group's jobs, with markers between XLA's logs."""
    for title, function, args in list(_jobs(group, candidates))[skip:]:
        print(f"\n@job {title}", file=sys.stderr, flush=True)
        try:
            text = compile_for_h100(function, args)
            if not re.search("xla.gpu.triton|mosaic_gpu", text) or re.search(
                r'target="\w*callback', text
            ):
                raise AssertionError("it must hold a Pallas call, and no host callback")
            outcome = "ok"
        except Exception as error:
            outcome = f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
        print(f"\n@outcome {outcome}", file=sys.stderr, flush=True)


def parse_log(log: str) -> list[tuple[str, str, str]]:
    """Each job's title, outcome, and registers."""
    results = []
    for part in log.split("\n@job ")[1:]:
        outcome = re.search(r"^@outcome (.*)", part, re.MULTILINE)
        kernels = [(name, int(spilled), used) for name, spilled, used in _KERNEL_LOG.findall(part)]
        verdict = outcome[1] if outcome else "the compiler crashed"
        if verdict == "ok" and (
            spills := [f"{name} spills {n} bytes" for name, n, _ in kernels if n]
        ):
            verdict = ", ".join(spills)
        registers = dict.fromkeys(
            f"{re.sub(r'^jsparse_|_+[0-9]+$', '', name)} {used}" for name, _, used in kernels
        )
        results.append((part.partition("\n")[0], verdict, ", ".join(registers)))
    return results


def supervise(group: str, candidates: bool) -> list[tuple[str, str, str]]:
    """Compile a group in subprocesses, going on past any job that crashes one."""
    logging = {"TF_CPP_MIN_LOG_LEVEL": "0", "TF_CPP_VMODULE": "subprocess_compilation=3"}
    results: list[tuple[str, str, str]] = []
    while True:
        command = [
            sys.executable,
            "-m",
            __spec__.name,
            "--worker",
            group,
            "--skip",
            str(len(results)),
        ]
        done = subprocess.run(
            command + ["--candidates"] * candidates,
            env=os.environ | logging | {"JAX_PLATFORMS": "cpu"},
            capture_output=True,
            text=True,
            errors="replace",
        )
        results += (new := parse_log(done.stderr))
        if done.returncode == 0:
            return results
        if not new:
            return [*results, (f"*{group}", done.stderr[-2000:], "")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--candidates", action="store_true", help="compile every candidate config too"
    )
    groups = [
        "attention",
        "products",
        "convolution",
        "softmax",
        "GCN step",
        "GAT step",
        "U-Net step",
    ]
    parser.add_argument(
        "--only", nargs="+", default=groups, help="the starts of the names of cases"
    )
    parser.add_argument("--worker", help=argparse.SUPPRESS)
    parser.add_argument("--skip", type=int, default=0, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.worker:
        return work(options.worker, options.candidates, options.skip)
    failures = count = 0
    with concurrent.futures.ThreadPoolExecutor(os.cpu_count()) as pool:
        for results in pool.map(lambda group: supervise(group, options.candidates), options.only):
            for title, verdict, registers in results:
                status = "ok" if verdict == "ok" else "FAIL" if title.startswith("*") else "unfit"
                details = filter(
                    None, [registers and f"registers: {registers}", verdict * (verdict != "ok")]
                )
                print(f"{status:6}{title.lstrip('*')}: {'; '.join(details)}", flush=True)
                failures, count = failures + (status == "FAIL"), count + 1
    print(f"{count} compilations for an H100, {failures} failures at default configs")
    sys.exit(bool(failures) or not count)


if __name__ == "__main__":
    main()

"""Executes the real PTX of every GPU kernel on the CPU, and compares it with float64.

It needs ptxas, and JAX's CUDA plugin on PYTHONPATH. Each problem runs forward and backward, and
then again with corrupt indices. A fault or a wrong result fails the check, and so does a register
spill in a Mosaic kernel at a default config. Other candidates that spill or do not fit are listed.
"""

import argparse
import functools
import itertools
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gpu_checks import compiler, pinning, ptx, workers
from gpu_checks.cards import CARDS, Card
from gpu_checks.harness import Launch, executing
from gpu_checks.problems import PROBLEMS, Problem
from gpu_checks.references import Expected

DTYPES = "float32", "bfloat16", "float16"
# Errors in proportion to the sizes of the terms: of a sum in float32, and of a product in TF32,
# whose operands may each be cut to 10 bits after the point.
_FLOAT32_ERROR, _TF32_ERROR = 2.0**-20, 2.0**-9
# For each Triton kernel that leaves padding unwritten: those results, and their axis of entries.
_TRITON_PADDING = {
    "softmax": {0: 0},
    "softmax_grad": {0: 0},
    "attention_grad": {1: -1, 2: -1},
    "block_query_grad": {1: -1},
}


def _padding(stored: int, name: str, _: Any, results: Sequence[np.ndarray]) -> list[Any]:
    axes = _TRITON_PADDING.get(name, {})
    return [
        n in axes and np.indices(result.shape)[axes[n]] >= stored
        for n, result in enumerate(results)
    ]


def with_gradients(problem: Problem, structure: Any, operands: Any, g: Any) -> list[Any]:
    out, pull_back = jax.vjp(functools.partial(problem.function, structure), *operands)
    return [out, *pull_back(g)]


def arguments(problem: Problem, dtype: str) -> tuple[list[np.ndarray], np.ndarray]:
    """Random operands, and a random cotangent for the result."""
    rng = np.random.default_rng(0)
    operands = [rng.standard_normal(shape).astype(jnp.dtype(dtype)) for shape in problem.shapes]
    out = jax.eval_shape(problem.function, problem.structure, *operands)
    return operands, rng.standard_normal(out.shape).astype(out.dtype)


def compare(result: Any, expected: Expected, problem: Problem, precision: str) -> str | None:
    """How a result differs from the reference by more than rounding explains."""
    limits = jnp.finfo(result.dtype)
    inner = _TF32_ERROR if precision == "default" else _FLOAT32_ERROR
    if not problem.is_multilinear:  # Weights are rounded too, and `exp` magnifies a score's error.
        inner = 2 * max(inner, float(limits.eps))
    allowed = inner * expected.size + float(limits.eps) * abs(expected.value)
    allowed += float(limits.smallest_subnormal) * (1 if problem.is_multilinear else 8)
    actual = np.asarray(result, np.float64)
    if (wrong := ~(abs(actual - expected.value) <= allowed)).any():
        place = tuple(map(int, np.argwhere(wrong)[0]))
        example = f"{actual[place]:.7g} for {expected.value[place]:.7g} at {place}"
        return f"{wrong.sum()} of {wrong.size} numbers are wrong, such as {example}"
    return None


def check(
    problem: Problem,
    dialect: str,
    card: Card,
    dtype: str,
    precision: str = "highest",
    configs: dict[str, Any] | None = None,
) -> list[Launch]:
    """Raises on any fault. Returns the launches for the sound indices."""
    operands, g = arguments(problem, dtype)
    step = jax.jit(functools.partial(with_gradients, problem))
    unwritten = functools.partial(_padding, problem.stored) if dialect == "triton" else None
    with pinning.pinned(dialect, problem.ops, configs), jax.default_matmul_precision(precision):
        with executing(card, unwritten) as launches:
            results = step(problem.structure, operands, g)
        if not any(launch.binary.dialect == dialect for launch in launches):
            raise ptx.Fault(f"no {dialect} kernel ran")
        references = problem.reference(*(x.astype(np.float64) for x in (*operands, g)))
        for n, (result, expected) in enumerate(zip(results, references, strict=True)):
            if difference := compare(result, expected, problem, precision):
                raise ptx.Fault(f"in {f'gradient {n}' if n else 'the result'}, {difference}")
        for kind, corrupt in problem.corruptions.items():
            structure = corrupt(problem.structure)
            try:  # Rows whose offsets are corrupt overlap, and leave gaps.
                with executing(card, unwritten, one_writer=kind != "offsets"):
                    jax.block_until_ready(step(structure, operands, g))
            except ptx.Fault as fault:
                raise ptx.Fault(f"with corrupt {kind}: {fault}") from None
    return launches


def _job(*how: Any) -> str:
    """Triton's spills are only noted: some of its kernels are known to spill at such shapes."""
    launches = check(*how)
    spills = {
        f"{launch.name} spills {launch.binary.spilled_bytes} bytes": launch.binary.dialect
        for launch in launches
        if launch.binary.spilled_bytes
    }
    if "mosaic" in spills.values():
        raise ValueError(", ".join(spills))
    registers = sorted({f"{launch.name} {launch.binary.registers}" for launch in launches})
    return "; ".join([f"registers: {', '.join(registers)}", *spills])


def _jobs(options: Any, dialect: str, card_name: str, dtype: str) -> Iterator[workers.Job]:
    card = CARDS[card_name]
    for number, name in enumerate(PROBLEMS):
        is_its_turn = dtype == DTYPES[(number + list(CARDS).index(card_name)) % len(DTYPES)]
        if not name.startswith(tuple(options.only)) or (options.rotate and not is_its_turn):
            continue
        with compiler.assuming(card):  # A table holds what GPU kernels read only if it is for one.
            problem = PROBLEMS[name]()
        if not pinning.ops_with(dialect, problem.ops[:1]):
            continue
        has_tf32 = problem.uses_matrix_units and dtype == "float32"
        for precision in ("highest", "default")[: 1 + has_tf32]:
            title = f"{dialect} {card_name} {dtype} {name}{', TF32' * (precision == 'default')}"
            job = functools.partial(_job, problem, dialect, card, dtype, precision)
            yield f"*{title}", job
            if options.candidates:
                for configs in _candidates(problem, dialect, card, dtype, precision):
                    yield f"{title} {configs}", functools.partial(job, configs)


def _candidates(problem: Problem, dialect: str, card: Card, dtype: str, precision: str) -> Any:
    step, args = functools.partial(with_gradients, problem), arguments(problem, dtype)
    with pinning.pinned(dialect, problem.ops), jax.default_matmul_precision(precision):
        lower = functools.partial(compiler.lower, card, step, (problem.structure, *args))
        found = pinning.candidates(dialect, lower)
    return [configs for configs in found if configs.keys() <= set(problem.ops)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--candidates", action="store_true", help="run every candidate config too")
    parser.add_argument("--only", nargs="+", default=[""], help="the starts of problems' names")
    dialects = list(pinning.KERNEL_OF)
    parser.add_argument("--dialects", nargs="+", default=dialects, choices=dialects)
    parser.add_argument("--cards", nargs="+", default=["H100", "A100"], choices=CARDS)
    parser.add_argument("--dtypes", nargs="+", default=DTYPES, choices=DTYPES)
    parser.add_argument(
        "--rotate", action="store_true", help="let the problems take the dtypes in turn"
    )
    workers.add_arguments(parser)
    options = parser.parse_args()
    if options.worker:
        return workers.work(_jobs(options, *options.worker), options.skip)
    groups = []
    for dialect, card in itertools.product(options.dialects, options.cards):
        if reason := compiler.why_not_executable(dialect, CARDS[card]):
            print(f"Skipped {dialect} for an {card}: {reason}.")
        else:
            groups += [(dialect, card, dtype) for dtype in options.dtypes]
    sys.exit(workers.report(workers.run_groups(__spec__.name, groups, options.processes)))


if __name__ == "__main__":
    main()

"""Compiles the GPU kernels, and whole training steps, at full size through XLA. It needs no GPU.

It needs ptxas, and JAX's CUDA plugin on PYTHONPATH. A failure, or a register spill, at a default
config fails the check. Other candidates that spill or do not fit are listed.
"""

import argparse
import contextlib
import functools
import itertools
import os
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any

import jax

import jsparse
from gpu_checks import cases, compiler, pinning, steps, workers
from gpu_checks.cards import CARDS, H100, Card
from gpu_checks.measure import dialects
from jsparse._core.settings import changed_settings
from jsparse.tuning import _search

_CALL_OF = {"mosaic": "mosaic_gpu", "triton": "xla.gpu.triton"}
_KERNEL_LOG = re.compile(
    r"properties for (\w*(?:jsparse|mosaic)\w*).*?(\d+) bytes spill stores.*?Used (\d+) registers",
    re.DOTALL,
)
_STEPS = steps.STEPS | steps.LEAN_STEPS
_WITHOUT_TRITON = {"sparse @ sparse, with a plan"}  # None of its ops has a Triton kernel.


def compile_for_h100(function: Callable[..., Any], args: Any) -> str:
    return compiler.compile_for(H100, function, args)


def _compile(dialect: str, card: Card, function: Callable[..., Any], args: Any) -> str:
    text = compiler.compile_for(card, function, args)
    if _CALL_OF[dialect] not in text or re.search(r'target="\w*callback', text):
        raise AssertionError(f"it must hold a {dialect} call, and no host callback")
    return ""


@contextlib.contextmanager
def _preferring(dialect: str) -> Iterator[None]:
    with dialects.preferring(pinning.KERNEL_OF[dialect]), jsparse.backend("auto"):
        yield


def _has_kernel(dialect: str, decision: Any) -> bool:
    """A product for each edge sums nothing, so the Mosaic kernel hands it to XLA."""
    op, attributes = decision._key.op, dict(decision._call.attributes)
    is_elementwise = op == "message_sums" and attributes["solve_for"] == "edge"
    return bool(pinning.ops_with(dialect, [op])) and not is_elementwise


def _calls_in(dialect: str, card: Card, function: Callable[..., Any], args: Any) -> dict[Any, Any]:
    """The decision of each distinct call that has a kernel in the dialect, with its buffers."""
    found: dict[Any, Any] = {}

    def note(decision: Any, buffers: Any) -> None:
        if _has_kernel(dialect, decision):
            found.setdefault(decision, [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in buffers])

    with _preferring(dialect), changed_settings(observer=note):
        compiler.lower(card, function, args)
    return found


def _step(name: str, dialect: str, card: Card) -> str:
    with compiler.assuming(card):
        function, *args = _STEPS[name]()
    for decision in _calls_in(dialect, card, function, args):
        if decision.kernel != pinning.KERNEL_OF[dialect] and decision.shapes:  # Not for integers.
            raise AssertionError(f"a call is left without a {dialect} kernel: {decision}")
    with _preferring(dialect):
        return _compile(dialect, card, function, args)


def _jobs(group: str, dialect: str, card_name: str, candidates: bool) -> Iterator[workers.Job]:
    card, where = CARDS[card_name], f"{dialect} {card_name}"
    if group in _STEPS and not (dialect == "triton" and group in _WITHOUT_TRITON):
        yield f"*{where} {group}", functools.partial(_step, group, dialect, card)
    for case in cases.cases(scale=0.25):
        if not case.name.startswith(group):
            continue
        for decision, types in _calls_in(dialect, card, case.with_gradients, case.build()).items():
            with compiler.assuming(card):  # Default configs depend on the card.
                choices = list(_search.candidates_of(decision, types, ["pallas"]))
            for kernel, config, is_default in choices:
                if kernel == pinning.KERNEL_OF[dialect] and (is_default or candidates):
                    title = f"{'*' * is_default}{where} {decision.call_name()} {config}"
                    function = dialects.alone(decision, kernel, config)
                    yield title, functools.partial(_compile, dialect, card, function, types)


def _with_registers(log: str) -> workers.Result:
    """A job's result, with what ptxas said of its kernels."""
    title, verdict, _ = workers.read_job(log)
    kernels = [(name, int(spilled), used) for name, spilled, used in _KERNEL_LOG.findall(log)]
    if verdict == "ok" and (spills := [f"{name} spills {n} bytes" for name, n, _ in kernels if n]):
        verdict = ", ".join(spills)
    registers = (f"{compiler.short_name(name)} {used}" for name, _, used in kernels)
    return workers.Result(title, verdict, ", ".join(dict.fromkeys(registers)))


def parse_log(log: str) -> list[workers.Result]:
    """Each job's title, outcome, and registers."""
    return workers.parse_log(log, _with_registers)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--candidates", action="store_true", help="compile every candidate too")
    every, both = [*cases.PRIMITIVES_OF, *_STEPS], list(pinning.KERNEL_OF)
    parser.add_argument(
        "--only",
        nargs="+",
        default=every,
        help="steps, 'steps' for all four, or the starts of cases' names",
    )
    parser.add_argument("--dialects", nargs="+", default=both, choices=both)
    parser.add_argument("--cards", nargs="+", default=list(CARDS), choices=CARDS)
    workers.add_arguments(parser)
    options = parser.parse_args()
    if options.worker:
        return workers.work(_jobs(*options.worker, options.candidates), options.skip)
    groups = []
    names = [name for word in options.only for name in (steps.STEPS if word == "steps" else [word])]
    for dialect, card in itertools.product(options.dialects, options.cards):
        if reason := compiler.why_not_compilable(dialect, CARDS[card]):
            print(f"Skipped {dialect} for an {card}: {reason}.")
        else:
            groups += [(group, dialect, card) for group in names]
    # These make the workers log what ptxas says.
    os.environ.update(TF_CPP_MIN_LOG_LEVEL="0", TF_CPP_VMODULE="subprocess_compilation=3")
    results = workers.run_groups(__spec__.name, groups, options.processes, _with_registers)
    sys.exit(workers.report(results))


if __name__ == "__main__":
    main()

"""Compiles whole steps for an H100, and counts what they launch. It needs no GPU.

It needs ptxas, and JAX's CUDA plugin on PYTHONPATH. It fails if a step whose index work was done
ahead still sorts, searches, loops or waits for the host, or launches more than it may.
"""

import argparse
import re
import sys
from collections.abc import Iterator
from typing import NamedTuple

from gpu_checks import pinning, steps
from gpu_checks.compile import compile_for_h100
from jsparse._core.primitive import PRIMITIVES

MOST_OPERATIONS = {"GCN step, frozen": 35}
_COMPUTATION = re.compile(r"^(ENTRY )?%?([\w.\-]+) [^\n]*\{\n(.*?)^\}", re.MULTILINE | re.DOTALL)
_OPCODE = re.compile(r" = .*?[\])}] ([a-z][\w\-]*)\(")
_CALLED = re.compile(r"(?:to_apply|calls|body|condition|\w+_computations?)=(\{[^}]*\}|[^,\s]+)")
_CONTROL = {"call", "while", "conditional", "async-start"}
_FREE = {"parameter", "constant", "tuple", "get-tuple-element", "bitcast", "async-done"}


class Counts(NamedTuple):
    """A loop's body counts once, and so does each branch of a conditional."""

    operations: int
    sorts: int
    searches: int
    loops: int
    conditionals: int  # The host waits to learn which branch to launch.
    callbacks: int


def _launched(computations: dict[str, str], name: str) -> Iterator[tuple[str, str]]:
    """The opcode and the text of each instruction outside the fusions."""
    for line in computations[name].splitlines():
        if found := _OPCODE.search(line):
            yield found[1], line
            for names in _CALLED.findall(line) if found[1] in _CONTROL else ():
                for called in re.findall(r"[\w.\-]+", names):
                    yield from _launched(computations, called)


def count(hlo: str) -> Counts:
    """What the text of a compiled program holds."""
    found = _COMPUTATION.findall(hlo)
    computations = {"" if is_entry else name: body for is_entry, name, body in found}
    launched = list(_launched(computations, ""))
    opcodes = [opcode for opcode, _ in launched]

    def with_fused(line: str) -> str:
        fused = re.search(r" fusion\(.*calls=%?([\w.\-]+)", line)
        return line + computations[fused[1]] if fused else line

    work = [with_fused(line) for opcode, line in launched if opcode not in _FREE | _CONTROL]
    return Counts(
        operations=len(work),
        sorts=sum(bool(re.search(r' sort\(|target="[^"]*(?i:sort)', text)) for text in work),
        searches=sum("searchsorted" in text for text in work),
        loops=opcodes.count("while"),
        conditionals=opcodes.count("conditional"),
        callbacks=sum(bool(re.search(r'target="\w*callback', text)) for text in work),
    )


def faults(name: str, counts: Counts) -> list[str]:
    """What keeps a lean step from being lean."""
    found = [f"{n} {what}" for what, n in counts._asdict().items() if n and what != "operations"]
    most = MOST_OPERATIONS.get(name, counts.operations)
    return found + [f"more than {most} operations"] * (counts.operations > most)


def main() -> None:
    every = steps.STEPS | {"sparse @ sparse": steps.sparse_product_step} | steps.LEAN_STEPS
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", default=every, choices=every, metavar="STEP")
    parser.add_argument("--mosaic", action="store_true", help="use Mosaic, even beside Triton")
    options, failures = parser.parse_args(), 0
    print(f"{'':30}", *(f"{field:>12}" for field in Counts._fields))
    for name in options.only:
        function, *args = every[name]()
        with pinning.pinned("mosaic", tuple(PRIMITIVES) if options.mosaic else ()):
            counts = count(compile_for_h100(function, args))
        found = faults(name, counts) if name in steps.LEAN_STEPS else []
        verdict = f" FAIL: {', '.join(found)}" if found else ""
        print(f"{name:30}", *(f"{n:12}" for n in counts), verdict, flush=True)
        failures += bool(found)
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()

"""Counts what the GPU kernels ask of an H100, by executing their PTX, and prints a Markdown table.

It needs ptxas, and JAX's CUDA plugin on PYTHONPATH. It fails if a Mosaic kernel at its default
config requests too many bytes, leaves too many lanes idle, or gives one block too much of the work.
"""

import argparse
import functools
import itertools
import json
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse

import jsparse
from benchmarks import matrices
from gpu_checks import compiler, pinning, ptx, workers
from gpu_checks.cards import CARDS, Card
from gpu_checks.harness import executing
from jsparse.nn import functional

WIDTHS = 16, 64, 100
MOST_BYTES, LEAST_LANES, MOST_IMBALANCE = 1.25, 0.6, 4.0


def _one_heavy_row() -> Any:
    """One row holds half of the entries."""
    light = scipy.sparse.random_array((3000, 24_000), density=1 / 3000, format="csr", rng=0)
    return scipy.sparse.vstack([light[:1000], np.ones((1, 24_000)), light[1000:]])


PATTERNS = {
    "power law": lambda: matrices.power_law(4000, 56_000),
    "stencil": lambda: matrices.stencil(13),
    "one heavy row": _one_heavy_row,
}


class Call(NamedTuple):
    """`function(*operands)`. It needs the dense rows that it gathers and its results: `numbers`."""

    op: str
    function: Callable[..., Any]
    shapes: list[tuple[int, ...]]
    numbers: int | None


def _spmm(x: Any, width: int) -> Call:
    return Call("matmul", lambda b: x @ b, [(x.shape[1], width)], (x.capacity + x.shape[0]) * width)


def _transposed_spmm(x: Any, width: int) -> Call:
    def pull_back(g: Any) -> Any:
        return jax.vjp(lambda b: x @ b, jnp.zeros((x.shape[1], width), g.dtype))[1](g)

    return Call("matmul", pull_back, [(x.shape[0], width)], (x.capacity + x.shape[1]) * width)


def _sddmm(x: Any, width: int) -> Call:
    def sample(left: Any, right: Any) -> Any:
        return jsparse.masked_matmul(left, right.T, x).values()

    shapes = [(size, width) for size in x.shape]
    return Call("masked_matmul", sample, shapes, x.capacity * (2 * width + 1))


def _softmax(x: Any, width: int) -> Call:
    hybrid = x.to_sparse_coo().freeze()

    def normalise(scores: Any) -> Any:
        return functional.softmax(hybrid.with_values(scores), axis=1).values()

    # Its bytes say nothing: the Mosaic kernel leaves the pass that writes the result to XLA.
    return Call("softmax", normalise, [(x.capacity, width)], None)


def _attention(x: Any, width: int) -> Call:
    shapes = [(1, 1, x.shape[axis], width) for axis in (0, 1, 1)]
    numbers = 2 * (x.capacity + x.shape[0]) * width
    return Call("attention", lambda *inputs: functional.attention(*inputs, x), shapes, numbers)


CALLS = {
    "SpMM": _spmm,
    "transposed SpMM": _transposed_spmm,
    "SDDMM": _sddmm,
    "softmax": _softmax,
    "row attention": _attention,
}


class Row(NamedTuple):
    """The counts of all the launches of one call. The first five fields say which call."""

    kernel: str
    pattern: str
    width: int
    dialect: str
    config: str
    launches: int
    bytes_over_needed: float | None
    lanes: float
    lanes_in_memory_accesses: float
    busiest_block_over_mean: float
    instructions_per_entry: float
    bank_conflicts: float

    def misses(self) -> list[str]:
        """The bounds on bytes and lanes are for the products, on the two ordinary patterns."""
        is_bounded = self.kernel in ("SpMM", "SDDMM") and self.pattern != "one heavy row"
        is_bounded &= self.width in WIDTHS
        missed = {
            f"over {MOST_BYTES} times the bytes": is_bounded
            and self.bytes_over_needed > MOST_BYTES,
            f"under {LEAST_LANES:.0%} of lanes": is_bounded
            and min(self.lanes, self.lanes_in_memory_accesses) < LEAST_LANES,
            f"a block over {MOST_IMBALANCE} times the mean": self.busiest_block_over_mean
            > MOST_IMBALANCE,
        }
        return [bound for bound, is_missed in missed.items() if is_missed]


_FORMATS = *[""] * 6, ".2f", ".0%", ".0%", ".2f", ".1f", ".0%"


def measure(
    call: Call, entries: int, dialect: str, card: Card, dtype: str, configs: Any = None
) -> tuple[Any, ...]:
    """The fields of a `Row` that are counts."""
    rng = np.random.default_rng(0)
    operands = [rng.standard_normal(shape).astype(jnp.dtype(dtype)) for shape in call.shapes]
    with pinning.pinned(dialect, [call.op], configs), executing(card) as launches:
        jax.block_until_ready(jax.jit(call.function)(*operands))
    total = ptx.Counts.total(launch.counts for launch in launches)
    return (
        len(launches),
        call.numbers and total.bytes_requested / (call.numbers * operands[0].itemsize),
        total.lane_share,
        total.global_lane_share,
        total.imbalance,
        int(total.instructions.sum()) / entries,
        total.shared_conflicts / max(total.shared_wavefronts, 1),
    )


def _row_as_text(names: tuple[Any, ...], *how: Any) -> str:
    return json.dumps(Row(*names, *measure(*how)))


def _candidates(call: Call, dialect: str, card: Card, dtype: str) -> list[dict[str, Any]]:
    types = [jax.ShapeDtypeStruct(shape, jnp.dtype(dtype)) for shape in call.shapes]
    with pinning.pinned(dialect, [call.op]):
        found = pinning.candidates(dialect, lambda: compiler.lower(card, call.function, types))
    return [configs for configs in found if call.op in configs]


def _jobs(options: Any, kernel: str, pattern: str) -> Iterator[workers.Job]:
    card, matrix = CARDS[options.card], matrices.prepared(PATTERNS[pattern]())
    x = jsparse.from_scipy(matrix, options.dtype).freeze()
    for width, dialect in itertools.product(options.widths, options.dialects):
        if compiler.why_not_executable(dialect, card):
            continue
        call, where = CALLS[kernel](x, width), (dialect, card, options.dtype)
        for configs in [{}, *(_candidates(call, *where) if options.candidates else ())]:
            names = kernel, pattern, width, dialect, str(configs.get(call.op, "default"))
            job = functools.partial(_row_as_text, names, call, matrix.nnz, *where, configs)
            yield "*" * (not configs) + " ".join(map(str, names)), job


def _line(cells: Any) -> str:
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--candidates", action="store_true", help="count every candidate too")
    parser.add_argument("--only", nargs="+", default=list(CALLS), choices=CALLS)
    parser.add_argument("--patterns", nargs="+", default=list(PATTERNS), choices=PATTERNS)
    parser.add_argument("--widths", nargs="+", default=WIDTHS, type=int)
    dialects = list(pinning.KERNEL_OF)
    parser.add_argument("--dialects", nargs="+", default=dialects, choices=dialects)
    parser.add_argument("--card", default="H100", choices=CARDS)
    parser.add_argument("--dtype", default="float32", choices=["float32", "bfloat16", "float16"])
    workers.add_arguments(parser)
    options = parser.parse_args()
    if options.worker:
        return workers.work(_jobs(options, *options.worker), options.skip)
    print(_line(name.replace("_", " ").capitalize() for name in Row._fields))
    print(_line(["---"] * len(Row._fields)))
    groups, failures, rows = list(itertools.product(options.only, options.patterns)), [], 0
    for result in workers.run_groups(__spec__.name, groups, options.processes):
        if result.status != "ok":
            failures.append(result)
            continue
        row, rows = Row(*json.loads(result.note)), rows + 1
        cells = zip(row, _FORMATS, strict=True)
        print(_line("" if cell is None else format(cell, how) for cell, how in cells), flush=True)
        if (row.dialect, row.config) == ("mosaic", "default") and row.misses():
            failures.append(workers.Result(result.title, ", ".join(row.misses()), ""))
    for result in failures:
        print(f"{result.status:6}{result.title.lstrip('*')}: {result.verdict}", file=sys.stderr)
    sys.exit(not rows or any(result.status == "FAIL" for result in failures))


if __name__ == "__main__":
    main()

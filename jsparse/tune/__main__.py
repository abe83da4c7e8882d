"""Tunes the products of one matrix, with their gradients.

Usage: python -m jsparse.tune --matrix FILE [--widths 16,64] [--save]
"""

from typing import Any

import jax
import jax.numpy as jnp
from absl import app, flags

import jsparse
from jsparse import tuning


def _define_flags() -> None:
    flags.DEFINE_string("matrix", None, "A Matrix Market file, or SciPy's .npz.", required=True)
    flags.DEFINE_list("widths", ["16", "64"], "Widths of the dense operand.")
    flags.DEFINE_enum(
        "dtype", "float32", ["float32", "bfloat16", "float16"], "The dtype of values."
    )
    flags.DEFINE_bool("frozen", False, "Whether the matrix is frozen where it is used.")
    flags.DEFINE_float("seconds", 0.1, "How long to time each candidate.", lower_bound=0)
    flags.DEFINE_bool("save", False, "Add the results to the cache that every program reads.")
    flags.DEFINE_string("output", None, "Add the results to this JSON file.")
    flags.register_validator(
        "widths",
        lambda widths: all(w.isdigit() and int(w) for w in widths),
        "must be positive integers",
    )


def _read(path: str) -> Any:
    try:
        return jsparse.io.load(path, flags.FLAGS.dtype).to_sparse_csr()
    except (OSError, ValueError) as error:
        raise SystemExit(str(error)) from None


def _products(matrix: Any, operands: list[jax.Array]) -> Any:
    gradients = jsparse.value_and_grad(lambda a, x: jnp.sum((a @ x) ** 2), (0, 1))
    return [gradients(matrix, dense) for dense in operands]


def _main(arguments: list[str]) -> None:
    if len(arguments) > 1:
        raise app.UsageError(f"unexpected arguments {arguments[1:]}: give the file as --matrix")
    options = flags.FLAGS
    matrix = _read(options.matrix)
    shapes = [(matrix.shape[1], int(width)) for width in options.widths]
    operands = [jax.random.normal(jax.random.key(0), shape, matrix.dtype) for shape in shapes]
    matrix = matrix.freeze() if options.frozen else matrix
    report = tuning.tune(_products, matrix, operands, seconds=options.seconds)
    print(report)
    for path in [None] * options.save + [options.output] * bool(options.output):
        try:
            print(f"saved to {report.save(path)}")
        except (OSError, ValueError) as error:
            raise SystemExit(f"cannot save: {error}") from None


if __name__ == "__main__":
    _define_flags()
    app.run(_main)

"""The table of samples that drives the generic tests, from each family's `samples.py`."""

import importlib

from jsparse._core.spec import OP_SPECS

FAMILIES = sorted(
    {spec.family for spec in OP_SPECS.values() if spec.module != "jsparse.distributed"}
)
SAMPLES = [
    sample
    for family in FAMILIES
    for sample in importlib.import_module(f"tests.ops.{family}.samples").SAMPLES
]

"""The table of samples that drives the generic tests: one module per op family."""

from tests.samples import conversion, elementwise, products, shape

SAMPLES = [
    sample for family in (conversion, elementwise, products, shape) for sample in family.SAMPLES
]

"""The table of samples that drives the generic tests: one module per op family."""

from tests.samples import (
    attention,
    binary,
    conversion,
    convolution,
    elementwise,
    products,
    reduction,
    shape,
)

FAMILIES = (attention, binary, conversion, convolution, elementwise, products, reduction, shape)
SAMPLES = [sample for family in FAMILIES for sample in family.SAMPLES]

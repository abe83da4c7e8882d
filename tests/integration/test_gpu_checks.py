"""The cases of the GPU commands, and the reading of the compiler's log."""

from gpu_checks import cases, compile
from jsparse._core.primitive import PRIMITIVES
from jsparse.tuning import _observe

LOG = """
@job *good
ptxas info    : Function properties for jsparse_spmm
    0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads
ptxas info    : Used 40 registers
@outcome ok
@job *tight
ptxas info    : Function properties for jsparse_sddmm__1
    8 bytes stack frame, 8 bytes spill stores, 8 bytes spill loads
ptxas info    : Used 255 registers
@outcome ok
@job huge
"""


def test_spills_and_crashes_are_read_from_the_log():
    assert compile.parse_log(LOG) == [
        ("*good", "ok", "spmm 40"),
        ("*tight", "jsparse_sddmm__1 spills 8 bytes", "sddmm 255"),
        ("huge", "the compiler crashed", ""),
    ]


def test_the_cases_reach_every_gpu_kernel(x32):
    on_gpu = {
        name
        for name, primitive in PRIMITIVES.items()
        if primitive.family.kernels.keys() & {"pallas", "mosaic"}
    }
    reached = set()
    for case in {case.name.split()[0]: case for case in cases.cases(0.001)}.values():
        found = _observe.lowered_calls(case.with_gradients, case.build(), "cuda")
        reached |= {decision._key.op for decision in found} & set(case.primitives)
    assert reached == on_gpu


def test_every_family_has_a_large_case_and_names_are_distinct():
    names = [case.name for case in cases.gpu_cases(2, "float32")]
    assert {name.split()[0] for name in names if " large " in name} == set(cases.PRIMITIVES_OF)
    assert len(set(names)) == len(names)

"""The logic of the GPU commands, in the interpreter and on made-up logs."""

import json

import pytest

from gpu_checks import cases, compile, run
from jsparse._core.primitive import PRIMITIVES
from jsparse.tuning import _observe
from tests.helpers import needs_triton, run_python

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
    smallest = {case.name.split()[0]: case for case in cases.cases(0.001)}.values()
    calls = [_observe.lowered_calls(case.with_gradients, case.build(), "cuda") for case in smallest]
    reached = {decision._key.op for found in calls for decision in found}
    assert reached == {name for name, p in PRIMITIVES.items() if "pallas" in p.family.kernels}


@pytest.mark.extended
@needs_triton
def test_the_command_checks_times_and_writes_its_results(tmp_path):
    only = "--only", "products power_law 16 float32", "softmax 1 bfloat16"
    run_python("-m", "gpu_checks.run", "--interpret", "--scale", 0.0002, "--out", tmp_path, *only)
    records = json.loads((tmp_path / "results.json").read_text())["records"]
    triton = [record for record in records if record["kernel"] == "pallas"]
    assert len(triton) == 5
    assert all(record["seconds"] and record["floor"] and not record["problem"] for record in triton)
    assert {peer for record in triton for peer in record["peers"]} == {"xla", "jax csr"}
    assert (tmp_path / "results.md").read_text().count("| pallas |") == 5


@needs_triton
def test_a_wrong_kernel_is_reported_and_not_timed(monkeypatch, x32):
    monkeypatch.setattr(run._search, "disagreement", lambda results, reference: "it is off")
    case = next(case for case in cases.cases(0.0002) if case.name.startswith("softmax"))
    records = list(run.measure(case, rate=1e9, budget=0, tune=False))
    assert [record["seconds"] for record in records] == [None, None]
    assert run.table(records).count("| FAILED |  |  | it is off |") == 2


def test_the_command_refuses_a_machine_without_a_gpu(monkeypatch):
    monkeypatch.setattr("sys.argv", ["run"])
    with pytest.raises(SystemExit, match="JAX finds no GPU"):
        run.main()

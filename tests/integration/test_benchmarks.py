"""The benchmarks run on tiny inputs, where jsparse agrees with the peers that are installed."""

import json
import platform

import pytest

from tests.helpers import HAS_FLAX, run_python

TINY = ["--scale", "0.002", "--widths", "3", "--channels", "4", "--seconds", "0"]
QUICK = {"XLA_FLAGS": "--xla_backend_optimization_level=0"}
needs_glibc = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="it needs Linux")


@pytest.mark.extended
def test_the_races_and_their_chart(tmp_path):
    times, chart = tmp_path / "times.json", tmp_path / "chart.png"
    assert (
        "geometric mean" in run_python("-m", "benchmarks", *TINY, "--json", times, **QUICK).stdout
    )
    works = {record["work"] for record in json.loads(times.read_text())}
    assert {
        "spmv",
        "spmm",
        "sddmm",
        "spmm_with_gradients",
        "gat_step",
        "loader",
        "assembly",
        "max_with_gradients",
        "own_message",
        *(["sage_max_step", "gatv2_step", "gine_step", "minkunet", "second"] if HAS_FLAX else []),
    } <= works
    run_python("-m", "benchmarks.chart", times, "--out", chart)
    assert chart.read_bytes().startswith(b"\x89PNG")


@pytest.mark.extended
@needs_glibc
def test_floors():
    lines = run_python("-m", "benchmarks.floors", *TINY, "--work", "spmm").stdout.splitlines()
    assert [line.split()[1] for line in lines[2:]] == ["power_law", "stencil", "pruned"]


@needs_glibc
@pytest.mark.exhaustive
def test_scaling():
    text = run_python("-m", "benchmarks.scaling", "--entries", 3000, "--seconds", 0, **QUICK).stdout
    assert "conv3d with gradients" in text
    assert "voxelize with limits with gradients" in text

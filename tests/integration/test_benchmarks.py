"""The benchmarks run on tiny inputs, where jsparse agrees with the peers that are installed."""

import json
import platform
from importlib.util import find_spec

import numpy as np
import pytest

from benchmarks import summary
from benchmarks.timing import Contender, Race, run_race
from tests.helpers import HAS_FLAX, run_python

TINY = ["--scale", "0.002", "--widths", "24", "--channels", "4", "--seconds", "0"]
QUICK = {"XLA_FLAGS": "--xla_backend_optimization_level=0"}
needs_glibc = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="it needs Linux")


def _record(work, width, **seconds):
    return {"work": work, "case": "a case", "width": width, "seconds": seconds}


def _cells(text, section, label):
    lines = text[text.index(section) :].splitlines()
    return next(line for line in lines if line.startswith(f"  {label}  "))[len(label) + 2 :].split()


def test_the_summary_goes_by_the_fastest_peer_and_keeps_narrow_widths_apart():
    text = summary.summarize(
        [
            _record("spmm", 16, jsparse=2, frozen=1, coo=0.5, torch=9, mkl=4),
            _record("spmm", 256, jsparse=1, frozen=0.5, preparing=7, torch=8, mkl=10),
            _record("spmm", 7, jsparse=1, frozen=1, torch=50),
            _record("spmm_with_gradients", 16, jsparse=1, torch=30),
            _record("spmm_with_gradients", 24, jsparse=1, torch=3),
            _record("gat_step", None, jsparse=1, torch=2, pyg=5),
            _record("sddmm", 64, jsparse=1),
        ]
    )
    assert _cells(text, "Headlines", "SpMM, unfrozen") == [
        *("4.00", "2.00", "8.00", "2"),
        *("mkl", "1,", "torch", "1"),
    ]
    gradients = "SpMM with gradients, widths 24 to 128, beside torch"
    for section, label, mean in [
        ("Headlines", "SpMM, frozen", "8.00"),
        ("Headlines", gradients, "3.00"),
        ("Headlines", "GAT step, beside PyG", "5.00"),
        ("Other work", "gat_step", "2.00"),
        ("Widths below 16", "spmm", "50.00"),
        ("Unfrozen time over frozen", "spmm", "2.00"),
        ("Preparing", "spmm", "7.00"),
    ]:
        assert _cells(text, section, label)[0] == mean
    assert "SDDMM" not in text


def test_only_peers_that_cannot_win_lose_their_later_turns():
    turns = []

    def taking(name, seconds):
        return Contender(name, lambda: np.ones(2), sample=lambda _: turns.append(name) or [seconds])

    times = {"jsparse": 9, "mkl": 1, "torch": 1.5, "scipy": 5, "pyg": 5}
    contenders = [*map(taking, times, times.values()), taking("mkl", 3)]
    assert run_race(Race("work", "case", contenders, followed="pyg"), 0) == times
    assert [turns.count(name) for name in times] == [3, 3 + 1, 3, 1, 3]


@pytest.mark.parametrize("wrong", [1.01, np.nan])
def test_a_peer_with_one_wrong_value_is_not_timed(wrong):
    right = np.ones(200_000)
    peer = Contender("peer", lambda: np.append(right[1:], wrong))
    with pytest.raises(AssertionError, match="work on case: peer is .* off"):
        run_race(Race("work", "case", [Contender("jsparse", lambda: right), peer]), 0)


@pytest.mark.extended
def test_slow_forms_and_several_graphs(tmp_path):
    times, nodes = tmp_path / "times.json", np.arange(12)
    for name, step in ("ring", 1), ("squares", 3):
        np.savez(
            tmp_path / name,
            edges=[nodes, (nodes + step) % 12],
            feat_indptr=np.arange(13),
            feat_indices=nodes % 5,
            feat_data=np.ones(12),
            feat_shape=[12, 5],
            labels=nodes % 3,
            **dict.fromkeys(["train", "val", "test"], nodes),
        )
    works = "--suites", "products", "training", "--work", "spmv", "gcn_step"
    options = "--all", "--skip", "scipy", "--graph", tmp_path, "--json", times
    run_python("-m", "benchmarks", *TINY, *works, *options, **QUICK)
    seconds = {(r["work"], r["case"]): r["seconds"].keys() for r in summary.load([times])}
    assert {"frozen", "preparing", "coo", "bcsr"} <= seconds["spmv", "stencil"]
    assert "scipy" not in seconds["spmv", "stencil"]
    for graph in "ring", "squares":
        assert "frozen" in seconds["gcn_step", graph]
        assert ("pyg" in seconds["gcn_step", graph]) == bool(find_spec("torch_geometric"))
    assert ("graphblas" in seconds["spmv", "stencil"]) == bool(find_spec("suitesparse_graphblas"))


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
        "transposed_spmm",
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

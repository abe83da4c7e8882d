"""The examples and the benchmark run, learn and lower for CUDA."""

import json
import re

import jax
import pytest

from tests.helpers import (
    SHARED_DATA,
    compiled_text,
    lower_for_cuda,
    needs_data,
    needs_native,
    run_python,
)


def accuracy_of(*arguments):
    return float(re.findall(r"test accuracy ([\d.]+)%", run_python(*arguments).stdout)[-1])


def graph_step(example, model):
    graph = example("graph_data").digits()
    params = model.init(jax.random.key(0), graph.features.shape[1], graph.n_classes)
    state, inputs = model.optimizer.init(params), model.prepare(graph)
    step = example("node_classification").make_step(model)
    return step, params, state, jax.random.key(0), inputs, graph.labels, graph.train


def test_gcn_learns_digits():
    assert accuracy_of("examples/gcn.py") > 90


def test_milstm_learns_digits():
    assert accuracy_of("examples/milstm.py", "--steps", 200) > 85


@needs_data
def test_gcn_learns_cora():
    assert accuracy_of("examples/gcn.py", "--data", SHARED_DATA / "graphs/cora.npz") > 79


@needs_native
def test_the_gcn_step_is_native_on_cpu_and_pallas_on_cuda(example):
    step = graph_step(example, example("gcn").GCN)
    cpu, cuda = compiled_text(*step), lower_for_cuda(*step)
    assert cpu.count('custom_call_target="jsparse_spmm') == 6
    assert "__gpu$xla.gpu.triton" in cuda
    assert "sddmm" not in cpu + cuda
    assert "callback" not in cuda


def test_a_file_that_is_no_graph_is_named(example, tmp_path):
    with pytest.raises(SystemExit, match=r"cannot read a graph from .*none\.npz"):
        example("graph_data").load(tmp_path / "none.npz")


def test_the_benchmark_agrees_with_its_peers(tmp_path):
    tiny = ["--scale", "0.002", "--widths", "3", "--seconds", "0", "--json", tmp_path / "t.json"]
    assert "geometric mean" in run_python("-m", "benchmarks", *tiny).stdout
    records = json.loads((tmp_path / "t.json").read_text())
    assert {"spmv", "spmm", "sddmm", "spmm_with_gradients"} <= {r["work"] for r in records}

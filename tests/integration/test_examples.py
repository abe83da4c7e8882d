"""The examples run, learn and lower for CUDA."""

import re

import jax
import numpy as np
import pytest

from gpu_checks.steps import graph_step
from tests.helpers import (
    HAS_TRITON,
    SHARED_DATA,
    compiled_text,
    lower_for_cuda,
    needs_data,
    needs_flax,
    needs_native,
    run_python,
)


def accuracy_of(*arguments):
    return float(re.findall(r"test accuracy ([\d.]+)%", run_python(*arguments).stdout)[-1])


@pytest.mark.extended
def test_gcn_learns_digits():
    assert accuracy_of("examples/gcn.py") > 90


@pytest.mark.extended
def test_gat_learns_digits():
    assert accuracy_of("examples/gat.py", "--epochs", 100) > 90


@pytest.mark.extended
@needs_flax
@pytest.mark.parametrize("length", [2048, pytest.param(8192, marks=pytest.mark.exhaustive)])
def test_the_transformer_finds_the_period(length):
    assert accuracy_of("examples/transformer.py", "--length", length) > 80


@pytest.mark.extended
def test_milstm_learns_digits():
    assert accuracy_of("examples/milstm.py", "--steps", 200) > 85


@pytest.mark.extended
@needs_flax
def test_the_shape_classifier_learns_with_one_compilation():
    text = run_python("examples/shape_classifier.py", "--epochs", 3).stdout
    assert float(re.search(r"\n1 compilation of the step; test accuracy ([\d.]+)%", text)[1]) > 80


@needs_flax
@pytest.mark.exhaustive
def test_the_unet_fits_a_scan_with_one_compilation(tmp_path):
    options = "--steps", 40, "--voxel", 0.5, "--out", tmp_path / "scan.png"
    text = run_python("examples/unet.py", *options).stdout
    assert float(re.search(r"\n1 compilation of the step; accuracy ([\d.]+)%", text)[1]) > 90
    assert len(set(re.findall(r"(\d+) voxels", text))) > 1
    assert (tmp_path / "scan.png").read_bytes().startswith(b"\x89PNG")


@needs_flax
@pytest.mark.extended
@pytest.mark.parametrize(
    "dtype", ["float32", pytest.param("bfloat16", marks=pytest.mark.exhaustive)]
)
def test_minkunet_fits_a_scan_with_one_compilation(tmp_path, dtype):
    options = "--size", "tiny", "--steps", 40, "--voxel", 0.5, "--out", tmp_path / "scan.png"
    text = run_python("examples/minkunet.py", *options, "--dtype", dtype).stdout
    assert float(re.search(r"\n1 compilation of the step; accuracy ([\d.]+)%", text)[1]) > 90
    assert len(set(re.findall(r"(\d+) voxels", text))) > 1


@needs_flax
@pytest.mark.extended
def test_second_gives_a_birds_eye_view():
    text = run_python("examples/second.py", "--dtype", "bfloat16").stdout
    assert 5 < float(re.search(r"view bfloat16\[1, 200, 176, 256\]; ([\d.]+)%", text)[1]) < 50


@needs_flax
@pytest.mark.exhaustive
def test_shapes_are_completed_with_one_compilation():
    text = run_python("examples/shape_completion.py", "--steps", 500).stdout
    found = re.search(r"\n1 compilation of the step; .* ([\d.]+)% as cut, ([\d.]+)% once", text)
    assert float(found[2]) > float(found[1]) + 5


@needs_flax
def test_the_published_networks_keep_patterns_and_dtypes_under_jit(example):
    from flax import nnx

    minkunet, second = example("minkunet"), example("second")
    x = second.voxelize(second.load(None)[:50], capacity=64)

    def both(x):
        options = {"dtype": "bfloat16", "rngs": nnx.Rngs(0)}
        unet = minkunet.MinkUNet(4, 19, *minkunet.SIZES["tiny"], **options)
        return unet(x).values(), second.VoxelBackBone8x(4, **options)(x)

    shapes = [(out.shape, out.dtype.name) for out in jax.eval_shape(both, x)]
    assert shapes == [((64, 19), "bfloat16"), ((1, 200, 176, 256), "bfloat16")]


@pytest.mark.extended
def test_topology_optimisation_stiffens_the_beam(tmp_path):
    options = "--width", 30, "--height", 12, "--steps", 25, "--out", tmp_path / "beam.png"
    text = run_python("examples/topology.py", *options).stdout
    first, *_, last = map(float, re.findall(r"compliance ([\d.]+)", text))
    assert last < first / 3
    assert "with 40.0% of the material" in text
    assert (tmp_path / "beam.png").read_bytes().startswith(b"\x89PNG")


def test_a_solid_cantilever_bends_as_beam_theory_says(example):
    width, height = 60, 10
    with jax.enable_x64(True):
        compliance = example("topology").cantilever(width, height)
        work, slope = jax.jit(jax.value_and_grad(compliance))(np.ones((width, height)))
    bending, shear = 4 * (width / height) ** 3, 1.2 * 2.6 * width / height
    assert float(work) == pytest.approx(bending + shear, rel=0.01)
    assert np.asarray(slope).sum() == pytest.approx(-3 * float(work))  # It goes as density ** -3.


@needs_data
@pytest.mark.exhaustive
def test_gcn_learns_cora():
    assert accuracy_of("examples/gcn.py", "--data", SHARED_DATA / "graphs/cora.npz") > 79


@needs_native
def test_the_gcn_step_is_native_on_cpu_and_pallas_on_cuda(x32):
    step = graph_step("gcn")
    cpu, cuda = compiled_text(*step), lower_for_cuda(*step)
    assert cpu.count('custom_call_target="jsparse_spmm') == 6
    assert ("__gpu$xla.gpu.triton" if HAS_TRITON else "mosaic_gpu") in cuda
    assert "sddmm" not in cpu + cuda
    assert "callback" not in cuda


def test_a_file_that_is_no_graph_is_named(example, tmp_path):
    with pytest.raises(SystemExit, match=r"cannot read a graph from .*none\.npz"):
        example("graph_data").load(tmp_path / "none.npz")

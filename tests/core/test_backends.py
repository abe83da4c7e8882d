"""Choosing a backend, and running without the native kernels."""

import shutil

import jax
import numpy as np
import pytest

import jsparse
from tests.helpers import (
    ROOT,
    build,
    compiled_text,
    lower_for_cuda,
    needs_native,
    run_python,
)

A, X = {(0, 1): 1, (1, 0): 2}, np.array([[3.0], [4.0]])


@needs_native
def test_a_change_of_backend_reaches_a_function_already_traced():
    product, x = jax.jit(jsparse.matmul), build(A, (2, 2), "csr")
    for name in ["auto", "xla", "native", "pallas"]:
        is_native = name in ("auto", "native")
        with jsparse.backend(name):
            assert product(x, X).tolist() == [[4], [6]]
            assert ('target="jsparse_spmm"' in product.lower(x, X).compile().as_text()) == is_native


@needs_native
def test_gradients_run_on_the_backend_of_their_op():
    def loss(x, dense):
        with jsparse.backend("xla"):
            return (x @ dense).sum()

    text = compiled_text(jsparse.grad(loss, (0, 1)), build(A, (2, 2), "csr"), X)
    assert 'custom_call_target="jsparse' not in text


@pytest.mark.parametrize("backend", ["native", "pallas"], indirect=True)
def test_a_forced_backend_says_why_it_cannot_serve(backend):
    with jsparse.backend("auto"):
        x = build(A, (2, 2), "csr", complex)
        assert (x @ X).tolist() == [[4], [6]]
    assert jsparse.sin(x).dtype == np.complex128
    with pytest.raises(jsparse.BackendError, match=f"matmul: the {backend} .* not complex128"):
        x @ X


def test_native_kernels_cannot_be_forced_onto_a_gpu():
    x = build(A, (2, 2), "csr")
    with jsparse.backend("native"), pytest.raises(jsparse.BackendError, match="on cpu only"):
        lower_for_cuda(jsparse.matmul, x, X)


def test_an_unknown_backend_is_refused():
    with pytest.raises(ValueError, match="must be one of .*'pallas'.* got 'cuda'"):
        jsparse.backend("cuda")


WITHOUT_KERNELS = """
import numpy as np, jsparse
x = jsparse.sparse_coo_tensor([[1, 0], [0, 1]], [2.0, 1.0])
print((x @ np.array([3.0, 4.0])).tolist(), x.T.values().tolist())
try:
    with jsparse.backend("native"):
        x @ np.ones(2)
except jsparse.BackendError as error:
    print(error)
"""


@pytest.mark.extended(but={"library": "absent"})
@pytest.mark.parametrize("library", ["absent", "corrupt", "stale"])
def test_a_source_tree_without_usable_kernels_runs_on_xla_and_says_so_once(tmp_path, library):
    for folder in ("jsparse", "op_specs"):
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("*.so"))
    chosen = tmp_path / "library.so"
    if library == "corrupt":
        chosen.write_text("not a library")
    if library == "stale":
        (tmp_path / "jsparse/kernels/cpu/src/edited.h").write_text("// An edit.")
    done = run_python(
        "-Walways",
        "-c",
        WITHOUT_KERNELS,
        cwd=tmp_path,
        JSPARSE_CPU_LIBRARY="" if library == "stale" else str(chosen),
    )
    assert "[4.0, 6.0] [2.0, 1.0]" in done.stdout
    assert "cannot serve: the native kernels are missing" in done.stdout
    assert done.stderr.count("NativeKernelsWarning:") == 1

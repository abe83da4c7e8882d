"""Files of every format: what comes back, damage, and failures to read or write."""

import gzip
import io
import re

import numpy as np
import pytest
import scipy.io
import scipy.sparse

import jsparse
from jsparse.io import load, save
from tests.helpers import assert_close, build, entries_of
from tests.integration.io.files import DENSE, ENTRIES, TEXT

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.mark.parametrize("name", ["a.mtx", "a.mtx.gz", "a.npz"])
@pytest.mark.parametrize("dtype", ["float64", "complex128", "int64", "uint64"])
def test_a_matrix_without_entries_comes_back(tmp_path, name, dtype, layout):
    for shape in [(0, 3), (3, 0), (0, 0)]:
        save(tmp_path / name, build({}, shape, layout, dtype))
        x = load(tmp_path / name)
        assert (x.shape, x.dtype, x.nnz()) == (shape, dtype, 0)


@pytest.mark.parametrize("name", ["a.mtx", "a.mtx.gz", "a.npz"])
@pytest.mark.parametrize("dtype", ["float64", "float32", "complex128", "int64"])
def test_a_matrix_comes_back_and_scipy_reads_it(tmp_path, name, dtype):
    x = build({(0, 1): 1 / 3, (1, 0): 0, (1, 2): -7}, (2, 3), "csr", dtype, capacity=5)
    save(tmp_path / name, x)
    assert entries_of(load(tmp_path / name, dtype)) == entries_of(x)
    path = tmp_path / name
    theirs = (
        scipy.sparse.load_npz(path) if name == "a.npz" else scipy.io.mmread(path, spmatrix=False)
    )
    assert_close(theirs.toarray(), x.to_dense(), 1e-7)
    assert [path.name for path in tmp_path.iterdir()] == [name]


@pytest.mark.parametrize("kind", ["gzip", "scipy", "stored", "ours"])
def test_damage_anywhere_is_an_error_or_harmless(loading, kind):
    matrix = scipy.sparse.random_array((60, 60), density=0.7, format="csr", rng=0)
    file = io.BytesIO()
    if kind == "gzip":
        scipy.io.mmwrite(file, matrix)
    elif kind == "ours":
        np.savez_compressed(file, **jsparse.io.to_state(jsparse.from_scipy(matrix)))
    else:
        scipy.sparse.save_npz(file, matrix, compressed=kind == "scipy")
    whole = gzip.compress(file.getvalue()) if kind == "gzip" else file.getvalue()
    expected, rng = entries_of(loading(whole)), np.random.default_rng(0)
    # Headers lie at the start of the file and of each array, and a zip's directory at its end.
    starts = [found.start() for found in re.finditer(b"\x93NUMPY", whole)]
    places = [*range(40), *rng.integers(len(whole), size=30), *rng.integers(-400, 0, 100)]
    for place in places + [start + step for start in starts for step in range(6, 70, 3)]:
        flipped = bytearray(whole)
        flipped[place] ^= 1 << rng.integers(8)
        with pytest.raises(ValueError, match="cut off or damaged|neither an .npz"):
            loading(whole[:place])
        try:
            assert entries_of(loading(flipped)) == expected
        except ValueError as error:
            assert re.search("damaged|neither an .npz|no sparse array", str(error))


def test_a_file_that_cannot_be_read_is_an_os_error(tmp_path):
    with pytest.raises(FileNotFoundError):
        load(tmp_path / "missing.mtx.gz")
    with pytest.raises(IsADirectoryError):
        load(tmp_path)


def test_a_failed_save_leaves_the_old_file_whole(tmp_path, monkeypatch):
    def fail(file, *args, **options):
        file.write(b"half")
        raise OSError("no space left")

    (tmp_path / "a.mtx").write_text(TEXT)
    monkeypatch.setattr(scipy.io, "mmwrite", fail)
    with pytest.raises(OSError, match="no space left"):
        save(tmp_path / "a.mtx", build(ENTRIES, (2, 3)))
    with pytest.raises(ValueError, match="Matrix Market holds matrices"):
        save(tmp_path / "a.mtx", jsparse.to_sparse_coo(DENSE))
    assert [path.read_text() for path in tmp_path.iterdir()] == [TEXT]

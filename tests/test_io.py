"""Files: what loads, what comes back, and what is refused."""

import gzip
import io
import zipfile

import numpy as np
import pytest
import scipy.io
import scipy.sparse

import jsparse
from jsparse.io import load, save
from tests.helpers import SHARED_DATA, assert_close, build, entries_of, needs_data

BANNER = "%%MatrixMarket matrix coordinate real general\n"
TEXT = BANNER + "% A comment.\n2 3 2\n1 2 1.5\n2 1 -2e3\n"
ENTRIES = {(0, 1): 1.5, (1, 0): -2000}
DENSE = np.array([[[0, 1 / 3, 0], [2, 0, 3]], [[0, 0, 0], [0, 4, 0]]])


@pytest.fixture
def loading(tmp_path):
    def read(content, **options):
        (tmp_path / "file").write_bytes(content.encode() if isinstance(content, str) else content)
        return load(tmp_path / "file", **options)

    return read


@pytest.mark.parametrize(
    "content",
    [
        TEXT,
        "\ufeff" + TEXT,
        TEXT.encode("utf-16"),
        TEXT.replace("\n", "\r\n"),
        TEXT.replace("\n", "\r"),
        TEXT.replace("\n", " \n\n  ").replace(" 2 ", "\t2  "),
        TEXT.replace("1.5\n", "+1.5 % Größe\n%\n").encode("latin-1"),
        TEXT.replace("e3\n", ".0D+03").upper(),
        gzip.compress(TEXT.encode()),
    ],
    ids=["plain", "bom", "utf16", "crlf", "cr", "spaces", "comments", "fortran", "gzip"],
)
def test_matrix_market_as_people_save_it(loading, content):
    assert entries_of(loading(content)) == ENTRIES


@needs_data
def test_every_real_matrix_market_file():
    for path in (paths := sorted((SHARED_DATA / "mtx").glob("*.mtx"))):
        lines = [line.strip() for line in path.read_text().splitlines()]
        tidy = "\n".join([lines[0], *(line for line in lines if line and line[0] != "%"), ""])
        expected = scipy.sparse.coo_array(scipy.io.mmread(io.StringIO(tidy), spmatrix=False))
        expected.sum_duplicates()
        x = load(path)
        assert x.nnz() == expected.nnz, path.name
        np.testing.assert_array_equal(x.to_dense(), expected.toarray())
    assert len(paths) == 17


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "neither an .npz nor Matrix Market"),
        (BANNER, "cut off before the line of sizes"),
        (TEXT[:-9], "cut off, or its header is wrong: 2 entries are promised, and 1 follow"),
        (TEXT[:-6], "cut off in entry 2, '2 1'"),
        (TEXT + "1 1 1\n", "header is wrong: 2 entries are promised, and 3 follow"),
        (TEXT.replace("1.5", "1,5"), "malformed entry 1, '1 2 1,5'"),
        (TEXT.replace("real", "integer"), "malformed entry 1"),
        (TEXT.replace("1 2 1.5", "1 9 1.5"), "out of bounds"),
        (TEXT.replace("1.5", "1e999"), "too large for float64"),
        (TEXT.replace("1.5", "inf").replace("e3", "e400"), "too large for float64"),
        (TEXT.replace("general", "symmetric").replace("2 3 2", "2 2 2"), "mirror image twice"),
        (TEXT.replace("general", "symmetric"), "calls a 2 x 3 matrix symmetric"),
        (TEXT.replace("2 3 2", "2 3 999999999999"), "999999999999 entries are promised"),
        (TEXT.replace("2 3 2", "99999999999 3 2"), "a size is 99999999999, but the limit"),
        (BANNER.replace("coordinate", "array") + "2000000 2000000\n1\n", "4000000000000 entries"),
        (gzip.compress(TEXT.encode())[:-9], "gzip data is cut off"),
    ],
    ids=range(16),
)
def test_a_bad_file_names_the_cause(loading, content, message):
    with pytest.raises(ValueError, match=f"cannot load .*file: .*{message}"):
        loading(content)


def test_values_are_never_changed_silently(loading, x32):
    whole = BANNER.replace("real", "integer") + "1 1 1\n1 1 4294967297\n"
    with pytest.raises(ValueError, match="holds 4294967297, which int32 cannot.*jax_enable_x64"):
        loading(whole)
    with pytest.raises(ValueError, match=r"holds 1e\+300, which float32 cannot"):
        loading(TEXT.replace("1.5", "1e300"))
    with pytest.raises(ValueError, match="holds 1.5, which int32 cannot"):
        loading(TEXT, dtype="int32")
    with pytest.warns(RuntimeWarning, match="1 values, such as 1e-60, are 0 in float32"):
        loading(TEXT.replace("1.5", "1e-60"))
    assert loading(whole, dtype="float32").data.tolist() == [2**32]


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


@pytest.mark.parametrize(
    "make",
    [
        lambda: jsparse.to_sparse_csr(DENSE, capacity=9),
        lambda: jsparse.to_sparse_coo(DENSE, 2),
        lambda: jsparse.to_sparse_coo(DENSE[0], 1),
        lambda: jsparse.to_sparse_csr(DENSE[0]).astype("bfloat16"),
        lambda: build({}, (5,), dtype="float16"),
    ],
)
def test_what_scipy_cannot_hold_comes_back_from_our_npz(tmp_path, make):
    save(tmp_path / "a.npz", x := make())
    back = load(tmp_path / "a.npz")
    assert (back.layout, back.shape, back.dtype, entries_of(back)) == (
        x.layout,
        x.shape,
        x.dtype,
        entries_of(x),
    )


def npz(**arrays):
    np.savez(file := io.BytesIO(), **arrays)
    return file.getvalue()


def test_bad_npz_files_name_the_cause(loading):
    state = jsparse.io.to_state(jsparse.to_sparse_coo(DENSE))
    csr = {"format": "csr", "shape": (1, 2), "data": [1.0], "indptr": [0, 1], "indices": [7]}
    with (
        zipfile.ZipFile(absurd := io.BytesIO(), "w") as archive,
        archive.open("data.npy", "w") as member,
    ):
        np.lib.format.write_array_header_1_0(
            member, {"descr": "<f8", "fortran_order": False, "shape": (10**13,)}
        )
    for content, message in [
        (npz(**state)[:-30], "cut off or damaged"),
        (npz(other=[1]), r"no sparse array, only the keys \['other'\]"),
        (npz(**state | {"jsparse_format": 2}), "version 2, and this jsparse reads 1"),
        (npz(**state | {"capacity": 10**9}), "promises a capacity of 1000000000"),
        (npz(**state | {"indices": state["indices"] + 5}), "out of range"),
        (npz(**csr), "indices must be <"),
        (absurd.getvalue(), r"promises the shape \(10000000000000,\)"),
    ]:
        with pytest.raises(ValueError, match=message):
            loading(content)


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

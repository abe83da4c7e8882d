"""Files: what loads, what comes back, and what is refused."""

import contextlib
import gzip
import io
import itertools
import re
import tracemalloc
import zipfile

import numpy as np
import pytest
import scipy.io
import scipy.sparse

import jsparse
from jsparse import to_sparse_coo, to_sparse_csr
from jsparse.io import _npz, _text, load, save
from tests.helpers import SHARED_DATA, assert_close, build, entries_of, needs_data

BANNER = "%%MatrixMarket matrix coordinate real general\n"
TEXT = BANNER + "% A comment.\n2 3 2\n1 2 1.5\n2 1 -2e3\n"
ENTRIES = {(0, 1): 1.5, (1, 0): -2000}
DENSE = np.array([[[0, 1 / 3, 0], [2, 0, 3]], [[0, 0, 0], [0, 4, 0]]])

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def mtx(kind, *lines):
    return "\n".join([f"%%MatrixMarket matrix {kind}", *lines, ""])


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
        gzip.compress(("\r\n \n" + TEXT).encode("utf-16")),
        TEXT.replace("2 3 2", "2.0 3e0 2").replace("1 2 1.5", "1.000e+00 2.000e+00 1.5"),
    ],
    ids=range(11),
)
@pytest.mark.parametrize("block_length", [1, 7, _text.BLOCK_LENGTH])
def test_matrix_market_as_people_save_it(loading, monkeypatch, content, block_length):
    monkeypatch.setattr(_text, "BLOCK_LENGTH", block_length)
    assert entries_of(loading(content)) == ENTRIES


def test_a_banner_with_one_percent_sign(loading):
    path = loading(mtx("coordinate pattern symmetric", "3 3 2", "2 1", "3 2")[1:])
    assert entries_of(path) == {(0, 1): 1, (1, 0): 1, (1, 2): 1, (2, 1): 1}


@pytest.mark.parametrize("symmetry", ["general", "symmetric", "skew-symmetric", "hermitian"])
@pytest.mark.parametrize("format", [np.array, scipy.sparse.coo_array])
def test_symmetries_across_blocks(loading, monkeypatch, format, symmetry):
    below = np.tril(np.arange(16).reshape(4, 4) % 3 * (1 + 2j), -1) + np.eye(4, k=-3)
    above = {"general": 5 * below, "symmetric": below, "hermitian": below.conj()}
    dense = below + above.get(symmetry, -below).T + np.eye(4) * (symmetry != "skew-symmetric")
    scipy.io.mmwrite(file := io.BytesIO(), format(dense), symmetry=symmetry)
    monkeypatch.setattr(_text, "BLOCK_LENGTH", 12)
    expected = {site: value for site, value in np.ndenumerate(dense) if value}
    assert entries_of(loading(file.getvalue())) == expected


@pytest.mark.parametrize(
    ("field", "dtype"),
    [("real", "f8"), ("complex", "c16"), ("integer", "i8"), ("unsigned-integer", "u8")],
)
def test_matrix_market_with_an_empty_axis(loading, field, dtype):
    cases = [("general", shape) for shape in [(0, 3), (3, 0), (0, 0)]]
    cases += [(symmetry, (0, 0)) for symmetry in ["symmetric", "skew-symmetric", "hermitian"]]
    for symmetry, (rows, cols) in [*cases, ("skew-symmetric", (1, 1))]:
        for format, sizes in [("array", f"{rows} {cols}"), ("coordinate", f"{rows} {cols} 0")]:
            x = loading(mtx(f"{format} {field} {symmetry}", sizes))
            assert (x.shape, x.dtype, x.nnz()) == ((rows, cols), dtype, 0)


@pytest.mark.parametrize("name", ["a.mtx", "a.mtx.gz", "a.npz"])
@pytest.mark.parametrize("dtype", ["float64", "complex128", "int64", "uint64"])
def test_a_matrix_without_entries_comes_back(tmp_path, name, dtype, layout):
    for shape in [(0, 3), (3, 0), (0, 0)]:
        save(tmp_path / name, build({}, shape, layout, dtype))
        x = load(tmp_path / name)
        assert (x.shape, x.dtype, x.nnz()) == (shape, dtype, 0)


@pytest.mark.parametrize(
    ("field", "number", "value"),
    [
        ("integer", "1e+05", 100000),
        ("integer", "-3.0", -3),
        ("integer", "1.2D1", 12),
        ("integer", "9.223372036854775807e18", 2**63 - 1),
        ("integer", str(-(2**63)), -(2**63)),
        ("unsigned-integer", str(2**64 - 1), 2**64 - 1),
        ("unsigned-integer", "-0", 0),
    ],
)
def test_whole_numbers_are_read_exactly(loading, field, number, value):
    text = mtx(f"coordinate {field} general", "2 3 2", "2 1 7", f"1 2 {number}")
    for content in (text, text.rstrip()):
        assert entries_of(loading(content)) == {(0, 1): value, (1, 0): 7}


def files_holding(first, second):
    yield mtx("coordinate real general", "2 1 2", f"1 1 {first}", f"2 1 {second}")
    yield mtx("array real general", "2 1", first, second)
    yield mtx("coordinate complex general", "2 1 2", f"1 1 {first} 1", f"2 1 1 {second}")
    yield mtx("array complex general", "2 1", f"1 {first}", f"{second} 1")


@pytest.mark.parametrize("other", ["1", "inf", "-Infinity"])
@pytest.mark.parametrize("huge", ["2e308", "-1.8D+308", "9" * 400, "1e" + "9" * 30], ids=range(4))
def test_a_number_too_large_for_float64_is_an_error(loading, other, huge):
    for content in files_holding(other, huge):
        with pytest.raises(ValueError, match=f"holds '{huge[:2]}.*too large for float64"):
            loading(content)


@pytest.mark.parametrize("tiny", ["1e-400", "-2D-0324", f"0.{'0' * 400}1"], ids=range(3))
def test_a_number_too_small_for_float64_gives_a_warning(loading, tiny):
    for content in files_holding("0e-400", tiny):
        with pytest.warns(RuntimeWarning, match=f"1 values, such as '{tiny[:2]}.*0 in f") as caught:
            loading(content)
        assert [warning.filename for warning in caught] == [__file__]


def test_extreme_spellings_of_values_that_fit_are_no_loss(loading):
    numbers = ["inf", "0e999", "0.0e-999", "0.001e310", "1e-300", "0." + "0" * 400]
    x = loading(mtx("array real general", "6 1", *numbers))
    assert entries_of(x) == {(0, 0): np.inf, (3, 0): 1e307, (4, 0): 1e-300}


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
        (BANNER, "cut off before its size line"),
        (
            TEXT[:-9],
            "cut off, or its header is wrong: its size line '2 3 2' promises 2 .* 1 follow",
        ),
        (TEXT[:-6], "cut off in entry 2, '2 1'"),
        (TEXT + "1 1 1\n", "header is wrong: .* promises 2 entries, and 3 follow"),
        (TEXT.replace("1.5", "1,5"), "malformed entry 1, '1 2 1,5'"),
        (TEXT.replace("real", "integer"), "malformed entry 1, .* not a whole number"),
        (TEXT.replace("1 2 1.5", "1 9 1.5"), "entry 1, '1 9 1.5': its column .* range 1 to 3"),
        (TEXT.replace("general", "symmetric").replace("2 3 2", "2 2 2"), "mirror image twice"),
        (TEXT.replace("general", "symmetric"), "'2 3 2' is not that of a square matrix"),
        (TEXT.replace("2 3 2", "2 3 999999999999"), "promises 999999999999 entries"),
        (TEXT.replace("2 3 2", "99999999999 3 2"), "a size is 99999999999, but the limit"),
        (BANNER.replace("coordinate", "array") + "2000000 2000000\n1\n", "4000000000000 entries"),
        (gzip.compress(TEXT.encode())[:-9], "gzip data is cut off"),
        (TEXT[:-2], "cut off in entry 2, '2 1 -2e'"),
        (TEXT.replace("-2e3\n", "2,5"), "malformed entry 2, '2 1 2,5': its value is not a plain"),
        (TEXT.replace(" -2e3", ""), "malformed entry 2, '2 1': .* row, column, value"),
        (TEXT + "done", "malformed entry 3, 'done'"),
        (TEXT.replace("real", "pattern"), "malformed entry 1, .*coordinate pattern"),
        (TEXT.replace("2 1 -", "0 1 -"), "entry 2, .* its row is out .* indices count from 1"),
        (TEXT.replace("2 1 -", "-2 1 -"), "entry 2, .* its row is out of the range 1 to 2"),
        (TEXT.replace("2 1 -", f"{2**64 + 1} 1 -"), "its row is out of the range 1 to 2"),
        (TEXT.replace("2 1 -", "1.5 1 -"), "its row is not a whole number"),
        (TEXT.replace("2 3 2", "0 3 2"), "its row is out of the range 1 to 0"),
        (TEXT.replace("2 3 2\n", ""), "size line is missing or malformed.* '1 2 1.5'"),
        (TEXT.replace("2 3 2", "2 3"), "size line is missing or malformed.* rows, columns, entr"),
        (TEXT.replace("2 3 2", "2 -3 2"), "size line is missing or malformed"),
        (TEXT.replace("2 3 2", "2 1e999999999 2"), "size line is missing or malformed"),
        (mtx("coordinate integer general", "1 2 5", "1 1 3"), "size line '1 2 5' promises 5"),
        (mtx("array real general", "0 3", "1"), "promises 0 entries, and 1 follow"),
        (TEXT.replace("matrix c", "vector c"), "object 'vector', which must be matrix"),
        (TEXT.replace("coordinate", "sparse"), "format 'sparse', which must be coordinate or"),
        (TEXT.replace("real", "float"), "field 'float', which must be real or"),
        (TEXT.replace("general", "upper"), "symmetry 'upper', which must be general or"),
        (TEXT.replace(" general", ""), "banner lacks the symmetry"),
        (mtx("array pattern general", "0 3"), "a pattern needs the coordinate format"),
        ("source,target\n1,2\n", "starts with 'source,target', so it is neither"),
        (mtx("array integer general", "1 1", str(2**63)), "out of the range .* read as int64"),
        (mtx("array integer general", "1 1", "1e999999999"), "out of the range .* read as int64"),
        (mtx("array integer general", "1 1", "1e-400"), "not a whole number"),
        (mtx("array integer general", "1 1", "inf"), "not a whole number"),
        (mtx("array unsigned-integer general", "1 1", "-1"), "out of the range 0 to"),
        (mtx("array unsigned-integer general", "1 1", str(2**64)), "out of the range 0 to"),
        (mtx("array integer skew-symmetric", "2 2", str(-(2**63))), "whose negative int64"),
        (mtx("coordinate integer skew-symmetric", "2 2 1", f"2 1 {-(2**63)}"), "negative int64"),
        (mtx("array unsigned-integer skew-symmetric", "2 2", "1"), "whose negative uint64"),
    ],
    ids=itertools.count(),
)
@pytest.mark.parametrize("block_length", [1, _text.BLOCK_LENGTH])
def test_a_bad_file_names_the_cause(loading, monkeypatch, content, message, block_length):
    monkeypatch.setattr(_text, "BLOCK_LENGTH", block_length)
    with pytest.raises(ValueError, match=f"cannot load .*file: .*{message}"):
        loading(content)


def test_a_skew_symmetric_infinity_has_no_nan_in_its_mirror_image(loading):
    x = loading(mtx("coordinate complex skew-symmetric", "2 2 1", "2 1 inf 7"))
    assert entries_of(x) == {(0, 1): complex(-np.inf, -7), (1, 0): complex(np.inf, 7)}


@contextlib.contextmanager
def taking_less_than(size):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < size
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("filler", ["\n", "\r\n", "   \n", "% A comment.\n"])
def test_text_that_holds_no_entries_takes_no_memory(loading, monkeypatch, filler):
    monkeypatch.setattr(_text, "BLOCK_LENGTH", 2**14)
    padding = filler * (2**21 // len(filler))
    content = gzip.compress(TEXT.replace("\n", "\n" + padding).encode(), 1)
    loading(TEXT)
    with taking_less_than(2**20):
        assert entries_of(loading(content)) == ENTRIES


def test_zeros_in_the_array_format_take_no_memory(loading, monkeypatch):
    monkeypatch.setattr(_text, "BLOCK_LENGTH", 2**14)
    content = gzip.compress(mtx("array real general", "500 1000", "0\n" * 499_999 + "3").encode())
    loading(content)
    with taking_less_than(2**20):
        assert entries_of(loading(content)) == {(499, 999): 3}


@pytest.mark.parametrize("start", ["", BANNER, TEXT, TEXT + "%", TEXT[:-1]], ids=range(5))
def test_an_endless_line_is_refused_at_the_limit(loading, monkeypatch, start):
    monkeypatch.setattr(_text, "BLOCK_LENGTH", 2**14)
    monkeypatch.setattr(_text, "LONGEST_LINE", 2**15)
    content = gzip.compress(start.encode() + b" " * 2**22, 1)
    with taking_less_than(2**20), pytest.raises(ValueError, match="limit of 32768 characters"):
        loading(content)
    assert entries_of(loading(TEXT + "%" * 2**15 + "\n")) == ENTRIES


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


CSR = {"format": "csr", "shape": (2, 2), "data": [1.0], "indptr": [0, 1, 1], "indices": [1]}
COO = {"format": "coo", "shape": (2, 2), "data": [1.0], "row": [0], "col": [1]}
DIA = {"format": "dia", "shape": (2, 2), "data": [[0, 1.0]], "offsets": [1]}
BSR = CSR | {"format": "bsr", "data": [[[1.0]]]}
NO_ENTRIES = {"data": np.zeros(0), "indices": np.zeros(0, int)}


def npz(**arrays):
    np.savez_compressed(file := io.BytesIO(), **arrays)
    return file.getvalue()


def zipped(name, content, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(file := io.BytesIO(), "w", method) as archive:
        archive.writestr(name, content)
    return file.getvalue()


@pytest.mark.parametrize("format", ["coo", "csr", "csc", "bsr", "dia"])
def test_every_npz_that_scipy_writes(loading, format):
    for dense in (DENSE[0], np.zeros((0, 3)), np.zeros((3, 0))):
        scipy.sparse.save_npz(file := io.BytesIO(), scipy.sparse.coo_array(dense).asformat(format))
        x = loading(file.getvalue())
        assert x.shape == dense.shape
        assert entries_of(x) == {site: value for site, value in np.ndenumerate(dense) if value}


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        (CSR | NO_ENTRIES | {"indptr": [0, 10**9, 0]}, "'indptr', go down"),
        (CSR | NO_ENTRIES | {"indptr": [0, 10**9, 0], "format": "csc"}, "'indptr', go down"),
        (CSR | {"indptr": [0, 1]}, r"make no csr matrix of shape \(2, 2\)"),
        (CSR | {"indices": [0.5]}, "'indices' holds 0.5, which is no index"),
        (CSR | {"indices": [1j]}, "'indices' holds complex128, not indices"),
        (CSR | {"data": ["one"]}, "'data' holds <U3, not numbers"),
        (CSR | {"data": [None]}, "'data' holds object, not numbers"),
        (CSR | {"data": 1.0}, "'data' is a scalar"),
        (CSR | {"format": "lil"}, "format 'lil' is none of"),
        (CSR | {"format": 3}, "'format' cannot be an array of int64"),
        (CSR | {"shape": (2.5, 2)}, "'shape' cannot be an array of float64"),
        (CSR | {"shape": (2, -2)}, "negative size"),
        (CSR | {"shape": (2, 2, 2)}, "csr cannot have the shape"),
        (COO | {"format": "csr"}, "lacks the array 'indptr'"),
        (COO | {"row": [np.nan]}, "'row' holds nan, which is no index"),
        (DIA | {"offsets": [2**32]}, "'offsets' holds 4294967296, which is no index"),
        (BSR | {"data": np.ones((1, 0, 1))}, "do not tile"),
        (BSR | {"data": np.ones((1, 2, 2)), "shape": (5, 4)}, "do not tile"),
    ],
    ids=itertools.count(),
)
def test_arrays_that_make_no_matrix_name_the_cause(loading, arrays, message):
    with pytest.raises(ValueError, match=message):
        loading(npz(**arrays))


def test_an_npz_in_the_other_byte_order(loading):
    swapped = {"data": np.array([1.5], ">f8"), "indices": np.array([1], ">i4")}
    assert entries_of(loading(npz(**CSR | swapped))) == {(0, 1): 1.5}


def test_diagonals_outside_the_matrix_hold_no_entries(loading):
    arrays = DIA | {"data": [[0, 1.0]] * 3, "offsets": [-(2**31), 1, 2**31 - 1]}
    assert entries_of(loading(npz(**arrays))) == {(0, 1): 1}


def test_rows_that_a_file_only_promises_take_no_memory(loading):
    tall = {"shape": (2**27, 2)}
    blocks = NO_ENTRIES | {"data": np.zeros((0, 2**27, 1)), "indptr": [0, 0]}
    for arrays, entries in [
        (CSR | tall | {"format": "csc"}, {(1, 0): 1}),
        (DIA | tall, {(0, 1): 1}),
        (BSR | tall | blocks, {}),
    ]:
        with taking_less_than(2**25):
            assert entries_of(loading(npz(**arrays))) == entries


def test_an_npz_array_far_longer_than_its_need_is_not_unpacked(loading, monkeypatch):
    monkeypatch.setattr(_npz, "SPARE_BYTES", 2**10)
    zeros = np.zeros(2**18, int)
    states = [jsparse.io.to_state(make(DENSE)) for make in (to_sparse_coo, to_sparse_csr)]
    cases = [(arrays, [key]) for arrays in (CSR, COO, DIA, BSR, *states) for key in arrays]
    for arrays, keys in [*cases, (CSR, ["data", "indices"]), (states[1], ["values", "cols"])]:
        content = npz(**arrays | dict.fromkeys(keys, zeros))
        with taking_less_than(2**20), pytest.raises(ValueError, match=f"'{keys[0]}'|do not tile"):
            loading(content)
    content = npz(**CSR, features=zeros)
    loading(content)
    with taking_less_than(2**20):
        assert entries_of(loading(content)) == {(0, 1): 1}


def test_an_npz_header_takes_no_memory(loading):
    content = zipped("data.npy", b"\x93NUMPY\2\0" + (2**22).to_bytes(4, "little") + b" " * 2**22)
    with taking_less_than(2**20), pytest.raises(ValueError, match="damaged.*array header"):
        loading(content)


def test_honest_npz_files_load_however_well_they_pack(loading, monkeypatch):
    monkeypatch.setattr(_npz, "SPARE_BYTES", 0)
    tall = scipy.sparse.csr_array(([1.0], ([7], [1])), shape=(10**5, 2))
    scipy.sparse.save_npz(file := io.BytesIO(), tall)
    assert entries_of(loading(file.getvalue())) == {(7, 1): 1}
    wide = jsparse.io.to_state(to_sparse_coo(np.ones((2, 10**5)), 1))
    assert loading(npz(**wide)).values().shape == (2, 10**5)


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


def test_bad_npz_files_name_the_cause(loading):
    state = jsparse.io.to_state(jsparse.to_sparse_coo(DENSE))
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
        (npz(**CSR | {"indices": [7]}), "indices must be <"),
        (zipped("graph.mtx", TEXT), "zip archive that holds 'graph.mtx', not an .npz. Unpack it"),
        (zipped("data.npy", "", zipfile.ZIP_BZIP2), "not packed with deflate"),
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

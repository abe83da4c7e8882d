"""Matrix Market files: what loads, and what is refused."""

import gzip
import io
import itertools

import numpy as np
import pytest
import scipy.io
import scipy.sparse

from jsparse.io import _text, load
from tests.helpers import SHARED_DATA, entries_of, needs_data
from tests.integration.io.files import BANNER, ENTRIES, TEXT, mtx, taking_less_than

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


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
        assert [warning.filename for warning in caught] == [loading.__code__.co_filename]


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

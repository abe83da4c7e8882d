"""Edge lists and FROSTT tensors, as people save them."""

import gzip
import io

import numpy as np
import pytest

from jsparse.io import _text, load_edges, load_tns
from tests.helpers import compilations, entries_of
from tests.integration.io.files import TEXT

EDGES, ENTRIES = "0 1 1.5\n2 0 -2e3\n", {(0, 1): 1.5, (2, 0): -2000}


@pytest.fixture
def file(tmp_path):
    def write(content):
        (tmp_path / "file").write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / "file"

    return write


def saved_by_numpy():
    np.savetxt(text := io.StringIO(), np.loadtxt(EDGES.splitlines()))
    return text.getvalue()


FORMS = {
    "plain": EDGES,
    "SNAP": "# Nodes: 3, Edges: 2\n# From\tTo\n" + EDGES.replace(" ", "\t"),
    "KONECT": "% asym weighted\n% 2 3 3\n" + EDGES,
    **{repr(mark): EDGES.replace(" ", mark) for mark in (",", ", ", ";", " \t ")},
    **{repr(end): EDGES.replace("\n", end) for end in ("\r\n", "\r", " \n\n \n", " # a, b\n")},
    **{name: EDGES.encode(name) for name in ("utf-8-sig", "utf-16")},
    "Latin-1": ("# Zürich\n" + EDGES).encode("latin-1"),
    "gzip": gzip.compress(EDGES.encode(), mtime=0),
    "no last line feed": EDGES.strip(),
    "spreadsheet": '"0","1","1.5",\n,,,\n"2","0","-2e3",\n',
    "savetxt": saved_by_numpy(),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_loads_like_the_plain_one(file, form):
    with compilations() as seen:
        loaded = load_edges(file(FORMS[form])), load_tns(file(FORMS[form]), base=0)
    assert seen == []
    assert [(x.shape, entries_of(x)) for x in loaded] == [((3, 3), ENTRIES), ((3, 2), ENTRIES)]


@pytest.mark.parametrize(
    ("text", "options", "shape", "entries"),
    [
        ("1 2", {}, (3, 3), {(1, 2): 1}),
        ("1 2", {"base": 1, "shape": (1, 5)}, (1, 5), {(0, 1): 1}),
        ("from,to\n0,1\n0,1\n", {"skiprows": 1}, (2, 2), {(0, 1): 2}),
        ("0 1 -3\n0 1 -2\n", {"duplicates": "max", "dtype": "int8"}, (2, 2), {(0, 1): -2}),
        ("0,1,7,2020-01-01\n", {"weighted": True}, (2, 2), {(0, 1): 7}),
        ("0 1 {}\n", {"weighted": False}, (2, 2), {(0, 1): 1}),
        ("0 1 -Inf\n", {}, (2, 2), {(0, 1): -np.inf}),
        ("0 2147483646\n", {}, (2**31 - 1,) * 2, {(0, 2**31 - 2): 1}),
        ("# Nothing.\n", {"num_nodes": 4}, (4, 4), {}),
    ],
)
def test_the_options_of_an_edge_list(file, text, options, shape, entries):
    a = load_edges(file(text), **options)
    assert (a.shape, entries_of(a)) == (shape, entries)


def test_a_tensor_of_any_rank(file):
    x = load_tns(file("2 1 1 3 0.5\n1 1 1 1 1\n2 1 1 3 2\n"), (2, 2, 2, 4), dtype="float16")
    assert (x.shape, x.dtype) == ((2, 2, 2, 4), np.float16)
    assert entries_of(x) == {(0, 0, 0, 0): 1, (1, 0, 0, 2): 2.5}
    assert entries_of(load_tns(file("3 7"))) == {2: 7}
    assert load_tns(file(""), (2, 3, 4)).nnz() == 0


@pytest.mark.parametrize(
    ("load", "content", "options", "message"),
    [
        (load_edges, "", {}, "holds no edges"),
        (load_edges, "# c\nfrom,to\n0,1\n", {}, "line 2, 'from,to'.* pass skiprows=2"),
        (load_edges, "0 1\n\n# c\n1 x\n2 3\n", {}, "line 4, '1 x': could not convert"),
        (load_edges, "0 1 2\n1 2\n", {}, "line 2, '1 2': the number of columns changed"),
        (load_edges, "0,1,2\n1,,2\n", {}, "line 2, '1,,2'"),
        (load_edges, "0;1;1,5\n", {}, "could not convert string '1,5'"),
        (load_edges, "0\t1\t1,5\n", {}, "could not convert string '1,5'"),
        (load_edges, "0 1 1,5\n", {}, "line 1, '0 1 1,5'"),
        (load_edges, "0 1 {}\n", {}, "to float64. To ignore further columns, pass weighted="),
        (load_tns, "1 1 n/a\n", {}, r"'n/a' to float64\.$"),
        (load_edges, "0 1 2 3\n", {}, "4 columns, .* pass weighted=True"),
        (load_edges, "0\n", {}, "1 columns"),
        (load_edges, "0 1\n", {"weighted": True}, "line 1, '0 1'.* column"),
        (load_edges, "0 1\n1.5 1\n", {}, "line 2, '1.5 1', has an index that is not a whole"),
        (load_edges, "nan 1\n", {}, "not a whole number"),
        (load_edges, "1 1\n0 1\n", {"base": 1}, "line 2, '0 1', has an index below base=1"),
        (load_edges, "0 2147483647\n", {}, "past the limit of 2147483646, so renumber"),
        (load_edges, "# c\n0 9007199254740993\n", {}, "line 2, '0 9007199254740993', .* limit"),
        (load_edges, "1 3\n", {"num_nodes": 3}, r"outside shape \(3, 3\), counting from base=0"),
        (load_edges, "0 1\n0 1\n", {"duplicates": "error"}, "both go from 0 to 1"),
        (load_edges, "0 1 inf\n0 2 1e999\n", {}, "line 2, .* overflows float64"),
        (load_edges, "0 1 1e39\n", {"dtype": "float32"}, r"1e\+39, which float32 cannot"),
        (load_edges, "0 1 0.5\n", {"dtype": int}, "0.5, which int64 cannot"),
        (load_edges, "0 1 9007199254740993\n", {"dtype": int}, r"2\*\*53 or more"),
        (load_edges, TEXT, {}, "Matrix Market, which jsparse.io.load reads"),
        (load_edges, gzip.compress(EDGES.encode(), mtime=0)[:-5], {}, "gzip data is cut off"),
        (load_tns, "\n", {}, "holds no entries"),
        (load_tns, "1\n", {}, "1 column"),
        (load_tns, "0 1 1 2.5\n", {}, "below base=1"),
        (load_tns, "1 1 1 2.5\n", {"shape": (2, 2)}, r"3 indices .* shape is \(2, 2\)"),
    ],
)
def test_a_bad_file_gets_its_cause(file, load, content, options, message):
    with pytest.raises(ValueError, match=f"^cannot load .*{message}"):
        load(file(content), **options)


def test_lines_are_counted_across_blocks(file, monkeypatch):
    monkeypatch.setattr(_text, "BLOCK_LENGTH", 64)
    lines = "".join(f"{node} {node + 1}\n\n" for node in range(2000))
    assert load_edges(file(lines)).nnz() == 2000
    with pytest.raises(ValueError, match="line 4001, 'x 1'"):
        load_edges(file(lines + "x 1\n" + lines))
    with pytest.raises(ValueError, match=r"file: its gzip data is cut off"):
        load_edges(file(gzip.compress(lines.encode())[:-50]))

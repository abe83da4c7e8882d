"""The .npz files of SciPy and of jsparse: what loads, and what is refused."""

import io
import itertools
import zipfile

import numpy as np
import pytest
import scipy.io
import scipy.sparse

import jsparse
from jsparse import to_sparse_coo, to_sparse_csr
from jsparse.io import _members, load, save
from tests.helpers import build, entries_of
from tests.integration.io.files import DENSE, TEXT, taking_less_than

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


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
    monkeypatch.setattr(_members, "SPARE_BYTES", 2**10)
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
    monkeypatch.setattr(_members, "SPARE_BYTES", 0)
    tall = scipy.sparse.csr_array(([1.0], ([7], [1])), shape=(10**5, 2))
    scipy.sparse.save_npz(file := io.BytesIO(), tall)
    assert entries_of(loading(file.getvalue())) == {(7, 1): 1}
    wide = jsparse.io.to_state(to_sparse_coo(np.ones((2, 10**5)), 1))
    assert loading(npz(**wide)).values().shape == (2, 10**5)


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

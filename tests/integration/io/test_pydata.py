"""The .npz files of pydata/sparse, with the arrays that its `save_npz` writes."""

import io

import numpy as np
import pytest
import scipy.sparse

from tests.helpers import entries_of
from tests.integration.io.files import DENSE


def npz(arrays, **changes):
    np.savez(file := io.BytesIO(), **arrays | changes)
    return file.getvalue()


def coo(dense):
    coords = np.array(np.nonzero(dense))
    return {"shape": dense.shape, "fill_value": 0.0, "coords": coords, "data": dense[dense != 0]}


def gcxs(dense, axes):
    moved = np.moveaxis(dense, axes, range(len(axes)))
    rows = scipy.sparse.csr_array(moved.reshape(np.prod(moved.shape[: len(axes)], dtype=int), -1))
    parts = {"data": rows.data, "indices": rows.indices, "indptr": rows.indptr}
    return {"shape": dense.shape, "fill_value": 0.0, "compressed_axes": axes or None, **parts}


@pytest.mark.parametrize("is_named", [False, True], ids=["older", "with a format"])
@pytest.mark.parametrize(
    ("dense", "axes", "layout"),
    [
        *((dense, None, "coo") for dense in (DENSE, DENSE[0], DENSE[0, 1], 0 * DENSE)),
        *((DENSE, axes, "coo") for axes in ((0,), (2,), (0, 2), (1, 2))),
        *((DENSE[0], axes, "csr") for axes in ((0,), (1,))),
        (DENSE[0, 1], (), "coo"),
    ],
)
def test_arrays_of_any_rank_load(loading, dense, axes, layout, is_named):
    arrays, name = (coo(dense), "coo") if axes is None else (gcxs(dense, axes), "gcxs")
    x = loading(npz(arrays | ({"format": name} if is_named else {})))
    assert x.layout == layout
    np.testing.assert_array_equal(x.to_dense(), dense)


def test_the_columns_of_gcxs_may_pass_32_bits(loading):
    changes = {"shape": (2, 10**9, 10**9), "indptr": [0, 0, 1], "indices": [10**18 - 2]}
    x = loading(npz(gcxs(DENSE, (0,)), data=[7.0], **changes), dtype="int8")
    assert (x.dtype, entries_of(x)) == (np.int8, {(1, 10**9 - 1, 10**9 - 2): 7})


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"fill_value": 1.0}, "its fill value is 1.0"),
        ({"fill_value": np.nan}, "its fill value is nan"),
        ({"shape": ()}, "at least one axis"),
        ({"data": [1.0]}, "do not fit"),
        ({"compressed_axes": (3,)}, "are not axes of its shape"),
        ({"indptr": [0, 5, 4]}, "3 offsets that rise from 0 to 4"),
        ({"indices": [1, 3, 6, 4]}, "the index 6, where the limit is 6"),
        ({"coords": [[0, 0, 0, 2]] * 3}, r"coords\[0, 3\] is 2, which is out of range"),
    ],
)
def test_a_bad_file_gets_its_cause(loading, changes, message):
    with pytest.raises(ValueError, match=message):
        loading(npz(gcxs(DENSE, (0,)), **changes))

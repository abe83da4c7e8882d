"""Harwell-Boeing files: what loads, and what is refused."""

import gzip
import io

import numpy as np
import pytest
import scipy.io
import scipy.sparse

from tests.helpers import entries_of

TEXT = """\
A small matrix                                                          SMALL
             5             2             1             2             0
RUA                        3             3             3             0
(2I4)           (3I4)           (2E12.4)
   1   2
   2   4
   3   1   2
  1.5000E+00 -2.0000E+03
  2.5000E-01
"""
ENTRIES = {(2, 0): 1.5, (0, 2): -2000, (1, 2): 0.25}


@pytest.mark.parametrize("dtype", [np.float64, np.int64])
def test_what_scipy_writes_comes_back(loading, dtype):
    matrix = (100 * scipy.sparse.random_array((40, 70), density=0.2, rng=0)).astype(dtype).tocsc()
    scipy.io.hb_write(text := io.StringIO(), matrix)
    x = loading(text.getvalue())
    assert (x.layout, x.dtype) == ("csr", dtype)
    np.testing.assert_array_equal(x.to_dense(), matrix.toarray())


FORMS = {
    "plain": TEXT,
    "gzip": gzip.compress(TEXT.encode()),
    "Windows": TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
    "cards": "".join(f"{line:80}\n" for line in TEXT.splitlines()),
    "blank lines after": TEXT + "\n \n",
    "short title": "Title" + TEXT[TEXT.index("\n") :],
    "rectangular": TEXT.replace("RUA", "rra"),
    "double precision": TEXT.replace("(2E", "(1P,2D").replace("0E", "0D"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_loads_like_the_plain_one(loading, form):
    assert entries_of(loading(FORMS[form])) == ENTRIES


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("RUA", "RSA", "type RSA, which is symmetric. SciPy's reader takes only"),
        ("RUA", "CHA", "complex and Hermitian"),
        ("RUA", "PUE", "pattern-only and elemental"),
        ("RUA", "XYA", "damaged: .*XYA"),
        ("2             0\n", "2             1\n", "right-hand sides"),
        ("  2.5000E-01\n", "", "cut off: its header promises 2 lines of values, and 1 follow"),
        ("E-01\n", "E-01\n7\n", "goes on after the 5 lines"),
        ("+00 -2", "+00-2", "promises 3 values, and 2 follow.* no space between them"),
        ("2.5000E-01", "2,5000E-01", "damaged"),
        ("   3   1   2", "   4   1   2", "damaged"),
        ("   3   1   2", "   3   0   2", "damaged"),
        ("   3   1   2", "   3 1.5   2", "damaged"),
        ("   3   1   2", "   3 4294967297   2", "damaged"),
        ("   2   4", "   2   3", "pointers do not rise from 1 to 4"),
        ("   2   4", "   1   4", "pointers do not rise from 1 to 4"),
        ("RUA                        3", "RUA               3000000000", "the limit is"),
    ],
)
def test_a_bad_file_gets_its_cause(loading, old, new, message):
    with pytest.raises(ValueError, match=message):
        loading(TEXT.replace(old, new))


def test_a_scale_factor_is_not_ignored(loading):
    with pytest.raises(ValueError, match="lacks the scale factor"):
        loading(TEXT.replace("(2E", "(1P2E").replace("E+00", "    "))


def test_a_tall_matrix_takes_no_memory_for_its_rows(loading):
    x = loading(TEXT.replace("RUA                        3", "RUA               1000000000"))
    assert (x.layout, x.shape, entries_of(x)) == ("coo", (10**9, 3), ENTRIES)

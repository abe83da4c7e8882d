"""What to type in place of the names and forms that other sparse libraries have."""

from typing import NoReturn

FOR_DENSE_FUNCTIONS = (
    "Sparse arrays have their own functions: use one such as jsparse.sum(x) or x @ y, "
    "x.map_values(fn) for the stored values, or x.to_dense()"
)

IMMUTABLE = (
    "sparse arrays cannot be changed in place. For other values use x.map_values(fn) or "
    "x.with_values(values), where x.find(coordinates) gives the numbers of entries. To add entries "
    "use x + jsparse.sparse_coo_tensor(indices, values, x.shape), and to drop some use "
    "jsparse.select(x, keep)."
)

_BY_NAMES = {
    "at setdiag": IMMUTABLE,
    "A": "use x.to_dense()",
    "A1 flatten ravel": "use x.reshape(-1), or x.to_dense().ravel() for a dense vector",
    "indptr crow_indices": "use x.crows() for the rows' offsets, and x.cols() for the columns",
    "col_indices": "use x.cols()",
    "row col coords nonzero": "use x.indices(), which has one row for each sparse axis",
    "nse": "use x.capacity for the length of the buffers, or x.nnz() for the number of entries",
    "getnnz": "use x.nnz(), or jsparse.full_like(x, 1, int).sum(axis) along an axis",
    "count_nonzero": "use (x != 0).sum()",
    "any": "use (x != 0).sum() > 0",
    "all": "use (x != 0).sum() == x.size",
    "format getformat": "use x.layout",
    "n_sparse": "use x.sparse_dim()",
    "n_dense": "use x.dense_dim()",
    "getrow getcol": "use x[i] for a row, and x[:, j] for a column",
    "getH": "use x.H",
    "conjugate": "use x.conj()",
    "power": "use x ** exponent",
    "asfptype": "use x.astype(float)",
    "tolist item": "use x.to_dense() or x.values(), and call it on that",
    "squeeze": "use x.reshape(shape)",
    "resize": "use x[:rows, :cols] to shrink it, or jsparse.concatenate to grow it",
    "prune": "use x.with_capacity(None)",
    "asformat tocsc tobsr todia todok tolil": (
        "the layouts are x.tocsr() and x.tocoo(). For the others use jsparse.to_scipy(x)"
    ),
    "to_bcoo": "use jsparse.to_bcoo(x)",
    "sum_duplicates sort_indices sorted_indices has_sorted_indices has_canonical_format coalesce": (
        "leave it out, because every array is sorted and has its duplicates summed when it is built"
    ),
    "ceil floor rint round sign trunc clip": "use x.map_values(fn), with fn from jax.numpy",
    "arcsin arcsinh arctan arctanh": "use jsparse.asin, asinh, atan or atanh",
    "nanmax nanmin": "use x.map_values(jnp.nan_to_num).max() or .min(), which count a NaN as 0",
    "std var": "the variance is (x**2).mean() - x.mean() ** 2",
    "maximum minimum": "use jsparse.maximum(x, y) or jsparse.minimum(x, y)",
}
_FUNCTIONS = "abs deg2rad eliminate_zeros exp expm1 log log1p rad2deg sin sinh sqrt tan tanh"

FOR_ATTRIBUTES = {name: advice for names, advice in _BY_NAMES.items() for name in names.split()}
FOR_ATTRIBUTES |= {name: f"use y = jsparse.{name}(x)" for name in _FUNCTIONS.split()}

_FUNCTIONS_BY_NAMES = {
    "csr_array csr_matrix csc_array csc_matrix BCSR": (
        "use jsparse.to_sparse_csr(dense), sparse_csr_tensor(crows, cols, values, shape) or "
        "from_scipy(matrix)"
    ),
    "coo_array coo_matrix BCOO COO lil_array lil_matrix dok_array dok_matrix": (
        "use jsparse.to_sparse_coo(dense) or sparse_coo_tensor(indices, values, shape)"
    ),
    "identity eye_array": "use jsparse.eye",
    "diag diags_array spdiags dia_array dia_matrix": "use jsparse.diags, or x.diagonal()",
    "rand random_array": "use jsparse.random(key, shape, nnz)",
    "empty": "use jsparse.zeros",
    "hstack": "use jsparse.concatenate(arrays, axis=1)",
    "vstack": "use jsparse.concatenate(arrays, axis=0)",
    "bmat": "use jsparse.block_array",
    "issparse isspmatrix": "use isinstance(x, jsparse.SparseArray)",
    "load_npz": "use jsparse.io.load",
    "save_npz": "use jsparse.io.save",
    "dot": "use x @ y",
    "power": "use x ** exponent",
    "find": "use x.indices() and x.values(), after jsparse.eliminate_zeros(x)",
    "kronsum": "use kron(eye(len(b)), a) + kron(b, eye(len(a)))",
}

_SOLVERS_BY_NAMES = {
    "spsolve": "use jsparse.linalg.solve(a, b)",
    "cg bicgstab gmres": "use jsparse.linalg.solve(a, b, method='cg', 'bicgstab' or 'gmres')",
    "splu factorized inv": "use lu = jsparse.linalg.factorize(a), and then lu.solve(b)",
    "spsolve_triangular": "use jsparse.linalg.solve_triangular",
    "eigsh lobpcg": "use jax.experimental.sparse.linalg.lobpcg_standard(lambda x: a @ x, start)",
    "svds": "use jsparse.pca_lowrank(a, q, center=False)",
    "lsqr lsmr": "give jsparse.linalg.as_lineax(a) to lineax.LSMR",
    "aslinearoperator LinearOperator": "use jsparse.linalg.as_lineax(a), or lambda x: a @ x",
}
_BY_MODULE = {"jsparse": _FUNCTIONS_BY_NAMES, "jsparse.linalg": _SOLVERS_BY_NAMES}


def missing_function(module: str, name: str) -> NoReturn:
    """A module's `__getattr__`."""
    found = [advice for names, advice in _BY_MODULE[module].items() if name in names.split()]
    raise AttributeError(": ".join([f"module {module!r} has no attribute {name!r}", *found]))

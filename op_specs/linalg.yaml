# Linear algebra, built from the products and from the solvers of SciPy and JAX.
op_defaults: {module: jsparse.linalg, composite: true, runs_on: [matmul], paddle: null}

ops:
  pca_lowrank:
    summary: The leading principal components, by a randomised SVD.
    arguments: [x, {q: null}, {center: true}, {niter: 2}, "*", {key: null}]
    layouts: [{x: [coo, csr, batched_csr], out: dense}]
    module: jsparse
  solve:
    summary: The solution of a linear system, by a direct or an iterative method.
    arguments: [a, b, {method: direct}, "*", {preconditioner: null}, {rtol: null}, {maxiter: null},
                {restart: null}, {x0: null}]
    layouts: [{a: [coo, csr, batched_csr], b: dense, out: dense}]
  factorize:
    summary: LU factors, for many solves with one matrix.
    arguments: [a]
    layouts: [{a: [coo, csr, batched_csr], out: dense}]
  solve_triangular:
    summary: The solution of a triangular system.
    arguments: [a, b, {lower: true}, "*", {unit_diagonal: false}]
    layouts: [{a: [coo, csr, batched_csr], b: dense, out: dense}]
  norm:
    summary: A matrix norm, or vector norms along an axis.
    arguments: [x, {ord: null}, {axis: null}, {keepdims: false}]
    layouts: [{x: sparse, out: dense}]
    runs_on: [sum]

primitives: {}

# Linear algebra, built from the products.
ops:
  pca_lowrank:
    summary: The leading principal components, by a randomised SVD.
    arguments: [x, {q: null}, {center: true}, {niter: 2}, "*", {key: null}]
    layouts: [{x: [coo, csr, batched_csr], out: dense}]
    composite: true
    runs_on: [matmul]
    paddle: null

primitives: {}

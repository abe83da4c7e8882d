# Matrix products.
defaults:
  linear: true
  kernels: [xla, native, pallas]

ops:
  matmul:
    summary: Matrix product.
    arguments: [x, y, "*", {capacity: null}, {plan: null}]
    layouts:
      - {x: &matrix [coo, csr, batched_csr], y: dense, out: dense}
      - {x: dense, y: *matrix, out: dense}
      - {x: *matrix, y: *matrix, out: [coo, csr, batched_csr]}
    runs_on: [sparse_product]
    operands: [rows, values, dense]
    attributes: [transposed]
    infer_meta: spmm
    gradients: {values: [rows, dense], dense: [rows, values]}

  mv:
    summary: Matrix times vector.
    arguments: [x, vec]
    layouts: [{x: [coo, csr], vec: dense, out: dense}]
    operands: [rows, values, vec]
    attributes: [transposed]
    infer_meta: spmv
    gradients: {values: [rows, vec], vec: [rows, values]}

  masked_matmul:
    summary: A product of dense matrices, computed on a pattern alone.
    arguments: [x, y, mask]
    layouts: [{x: dense, y: dense, mask: *matrix, out: mask}]
    operands: [rows, left, right]
    infer_meta: sddmm
    gradients: {left: [rows, right], right: [rows, left]}

  addmm:
    summary: A scaled matrix product plus a scaled array.
    arguments: [input, x, y, {beta: 1.0}, {alpha: 1.0}, "*", {capacity: null}, {plan: null}]
    layouts:
      - {input: &any [dense, coo, csr, batched_csr], x: *matrix, y: dense, beta: scalar, alpha: scalar, out: dense}
      - {input: *any, x: dense, y: *matrix, beta: scalar, alpha: scalar, out: dense}
      - {input: dense, x: *matrix, y: *matrix, beta: scalar, alpha: scalar, out: dense}
      - {input: *matrix, x: *matrix, y: *matrix, beta: scalar, alpha: scalar, out: input}
    operands: [input, product, beta, alpha]
    infer_meta: weighted_sum
    gradients: {input: [beta], product: [alpha], beta: [input], alpha: [product]}
    kernels: [xla]
    runs_on: [matmul, sparse_product]

  sparse_product:
    summary: Of the values of x, y and x @ y, the one in `solve_for` from the other two.
    operands: [patterns, first, second]
    attributes: [solve_for]
    infer_meta: spgemm
    gradients: {first: [patterns, second], second: [patterns, first]}
    kernels: [xla, native]

  pca_lowrank:
    summary: The leading principal components, by a randomised SVD.
    arguments: [x, {q: null}, {center: true}, {niter: 2}, "*", {key: null}]
    layouts: [{x: *matrix, out: dense}]
    kernels: []
    runs_on: [matmul]

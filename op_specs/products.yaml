# Matrix products.
defaults:
  linear: true
  kernels: [xla, native, pallas]

ops:
  matmul:
    summary: Matrix product.
    arguments: [x, y]
    layouts:
      - {x: [coo, csr, batched_csr], y: dense, out: dense}
      - {x: dense, y: [coo, csr, batched_csr], out: dense}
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
    layouts: [{x: dense, y: dense, mask: [coo, csr, batched_csr], out: mask}]
    operands: [rows, left, right]
    infer_meta: sddmm
    gradients: {left: [rows, right], right: [rows, left]}

  addmm:
    summary: A scaled matrix product plus a scaled array.
    arguments: [input, x, y, {beta: 1.0}, {alpha: 1.0}]
    layouts:
      - {input: dense, x: [coo, csr, batched_csr], y: dense, beta: scalar, alpha: scalar, out: dense}
      - {input: dense, x: dense, y: [coo, csr, batched_csr], beta: scalar, alpha: scalar, out: dense}
    operands: [input, product, beta, alpha]
    infer_meta: weighted_sum
    gradients: {input: [beta], product: [alpha], beta: [input], alpha: [product]}
    kernels: [xla]
    runs_on: [matmul]

# Matrix products.
ops:
  matmul:
    summary: Matrix product.
    arguments: [x, y, "*", {reduce: sum}, {capacity: null}, {plan: null}]
    layouts:
      - {x: &matrix [coo, csr, batched_csr], y: dense, out: dense}
      - {x: dense, y: *matrix, out: dense}
      - {x: *matrix, y: *matrix, out: [coo, csr, batched_csr]}
      - {x: hybrid, y: dense, out: [hybrid, coo]}
    binds: [matmul, sparse_product, values, extreme_messages]
    paddle: {entry: matmul_grad, names: {x: values, y: dense}}

  mv:
    summary: Matrix times vector.
    arguments: [x, vec]
    layouts: [{x: [coo, csr], vec: dense, out: dense}]
    binds: [matmul]
    paddle: {entry: mv_grad, names: {x: values, vec: dense}}

  masked_matmul:
    summary: A product of dense matrices, computed on a pattern alone.
    arguments: [x, y, mask]
    layouts: [{x: dense, y: dense, mask: sparse, out: [mask, coo]}]
    paddle: {entry: masked_matmul_grad, names: {x: left, y: right}}

  addmm:
    summary: A scaled matrix product plus a scaled array.
    arguments: [input, x, y, {beta: 1.0}, {alpha: 1.0}, "*", {capacity: null}, {plan: null}]
    layouts:
      - {input: &any [dense, coo, csr, batched_csr], x: *matrix, y: dense, beta: scalar, alpha: scalar, out: dense}
      - {input: *any, x: dense, y: *matrix, beta: scalar, alpha: scalar, out: dense}
      - {input: dense, x: *matrix, y: *matrix, beta: scalar, alpha: scalar, out: dense}
      - {input: *matrix, x: *matrix, y: *matrix, beta: scalar, alpha: scalar, out: input}
    binds: [addmm, identity]
    runs_on: [matmul, sparse_product]
    paddle:
      entry: addmm_grad
      names: {x: product, y: product}
      also_differentiates: [beta, alpha]
      saves_otherwise:
        input: Paddle reads only its shape and pattern.
        product: The product is a primitive of its own, which saves `x` and `y`.

  distributed.RowSharded.__matmul__:
    summary: A matrix that is split by rows over devices, times a split dense operand.
    module: jsparse.distributed
    arguments: [self, dense]
    layouts: [{self: row_sharded, dense: dense, out: dense}]
    composite: true
    runs_on: [matmul]
    paddle: null

  distributed.masked_matmul:
    summary: "`left @ right.T` on a pattern that is split by rows over devices."
    module: jsparse.distributed
    arguments: [left, right, mask]
    layouts: [{left: dense, right: dense, mask: row_sharded, out: mask}]
    composite: true
    runs_on: [masked_matmul]
    paddle: null

primitives:
  matmul:
    summary: SpMM and SpMV, with the matrix or its transpose.
    operands: [rows, values, dense]
    attributes: [transposed]
    linear: true
    not_differentiable: [rows]
    gradients: {values: [rows, dense], dense: [rows, values]}
    backends: [xla, native, pallas]

  masked_matmul:
    summary: SDDMM.
    operands: [rows, left, right]
    linear: true
    not_differentiable: [rows]
    gradients: {left: [rows, right], right: [rows, left]}
    backends: [xla, native, pallas]

  addmm:
    operands: [input, product, beta, alpha]
    linear: true
    gradients: {input: [beta], product: [alpha], beta: [input], alpha: [product]}

  sparse_product:
    summary: Of the values of x, y and x @ y, the one in `solve_for` from the other two.
    operands: [patterns, first, second]
    attributes: [solve_for]
    linear: true
    not_differentiable: [patterns]
    gradients: {first: [patterns, second], second: [patterns, first]}
    backends: [xla, native]

  product_offsets:
    summary: Where each row of a product of sparse matrices starts.
    operands: [x, y]
    not_differentiable: all
    backends: [xla, native]

  product_columns:
    summary: The columns of a product of sparse matrices.
    operands: [x, y, offsets]
    attributes: [capacity]
    not_differentiable: all
    backends: [xla, native]

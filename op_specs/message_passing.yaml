# The parts of graph attention, for several heads at once.
op_defaults:
  module: jsparse.nn.functional
  paddle: null

ops:
  edge_scores:
    summary: A row's term plus a column's, at each stored entry and for each head.
    arguments: [row_terms, col_terms, mask]
    layouts: [{row_terms: dense, col_terms: dense, mask: [coo, hybrid, csr], out: [mask, hybrid]}]

  aggregate:
    summary: One sparse @ dense product for each head, on one pattern.
    arguments: [weights, features]
    layouts: [{weights: hybrid, features: dense, out: dense}]

primitive_defaults:
  linear: true

primitives:
  edge_scores:
    operands: [status, coordinates, row_terms, col_terms]
    not_differentiable: [status, coordinates]
    gradients: {row_terms: [status, coordinates], col_terms: [status, coordinates]}

  aggregate:
    operands: [rows, values, dense]
    attributes: [transposed]
    not_differentiable: [rows]
    gradients: {values: [rows, dense], dense: [rows, values]}
    backends: [xla, native]
    runs_on: [matmul]

  head_dots:
    summary: One product of dense matrices on a pattern for each head. The transpose of aggregate.
    operands: [rows, left, right]
    not_differentiable: [rows]
    gradients: {left: [rows, right], right: [rows, left]}
    backends: [xla, native]
    runs_on: [masked_matmul]

# Attention on a pattern, and the parts of graph attention.
defaults:
  module: jsparse.nn.functional
  linear: true
  kernels: [xla, native, pallas]

ops:
  attention:
    summary: Softmax attention over the stored pairs, in one fused op.
    arguments: [query, key, value, sparse_mask, {key_padding_mask: null}, {attn_mask: null}, "*",
                {scale: null}, {bias: null}, {return_softmax: false}]
    layouts:
      - {query: dense, key: dense, value: dense, sparse_mask: [coo, csr, batched_csr], out: dense}
    operands: [rows, visible, query, key, value, bias]
    attributes: [scale]
    results: [out, statistics]
    infer_meta: attended
    linear: false
    gradients:
      query: &forward [rows, visible, query, key, value, bias, out, statistics]
      key: *forward
      value: *forward
      bias: *forward

  attention_grad:
    summary: The gradients of attention that `needs` names.
    operands: [rows, visible, query, key, value, bias, out, statistics, g]
    attributes: [scale, needs]
    results: [d_query, d_key, d_value, d_bias]
    infer_meta: attention_gradients
    gradients:
      query: &backward [rows, visible, query, key, value, bias, g]
      key: *backward
      value: *backward
      bias: *backward
      g: [rows, visible, query, key, value, bias]

  edge_scores:
    summary: A row's term plus a column's, at each stored entry and for each head.
    arguments: [row_terms, col_terms, mask]
    layouts: [{row_terms: dense, col_terms: dense, mask: [coo, hybrid, csr], out: [mask, hybrid]}]
    operands: [tally, coordinates, row_terms, col_terms]
    infer_meta: paired_terms
    gradients: {row_terms: [tally, coordinates], col_terms: [tally, coordinates]}
    kernels: [xla]

  aggregate:
    summary: One sparse @ dense product for each head, on one pattern.
    arguments: [weights, features]
    layouts: [{weights: hybrid, features: dense, out: dense}]
    operands: [rows, values, dense]
    attributes: [transposed]
    infer_meta: head_spmm
    gradients: {values: [rows, dense], dense: [rows, values]}
    kernels: [xla, native]
    runs_on: [matmul]

  head_dots:
    summary: One product of dense matrices on a pattern for each head. The transpose of aggregate.
    operands: [rows, left, right]
    infer_meta: head_sddmm
    gradients: {left: [rows, right], right: [rows, left]}
    kernels: [xla, native]
    runs_on: [masked_matmul]

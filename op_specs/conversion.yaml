# Constructors, and conversions between layouts.
defaults:
  linear: true

ops:
  sparse_coo_tensor:
    summary: A COO array from indices and values.
    arguments: [indices, values, {shape: null}, {dtype: null}, "*", {capacity: null}, {nnz: null},
                {assume_canonical: false}]
    layouts: [{indices: dense, values: dense, out: [coo, hybrid]}]
    <<: &sums_duplicates
      operands: [target, x]
      attributes: [size]
      infer_meta: scattered
      gradients: {x: [target]}
      kernels: [xla, native]

  sparse_csr_tensor:
    summary: A CSR array from row offsets, columns and values.
    arguments: [crows, cols, values, {shape: null}, {dtype: null}, "*", {capacity: null},
                {nnz: null}, {assume_canonical: false}]
    layouts: [{crows: dense, cols: dense, values: dense, out: [csr, batched_csr]}]
    <<: *sums_duplicates

  to_dense:
    summary: The dense array.
    arguments: [x]
    layouts: [{x: [sparse, dense, scalar], out: dense}]
    operands: [tally, coordinates, x]
    attributes: [extents]
    infer_meta: densified
    gradients: {x: [tally, coordinates]}

  mask_as:
    summary: A dense array, sampled on a pattern.
    arguments: [x, mask]
    layouts: [{x: dense, mask: sparse, out: mask}]
    <<: &samples_dense
      operands: [tally, coordinates, x]
      infer_meta: sampled
      gradients: {x: [tally, coordinates]}

  to_sparse_coo:
    summary: Convert to COO.
    arguments: [x, {sparse_dim: null}, "*", {capacity: null}]
    layouts: [{x: [sparse, dense], out: [coo, hybrid]}]
    <<: *samples_dense

  to_sparse_csr:
    summary: Convert to CSR.
    arguments: [x, "*", {capacity: null}]
    layouts: [{x: [sparse, dense], out: [csr, batched_csr]}]
    <<: *samples_dense

  scatter_add:
    summary: Sum values into the slots of another pattern.
    <<: *sums_duplicates

  take:
    summary: Fetch values from the slots of another pattern.
    operands: [source, x]
    infer_meta: taken
    gradients: {x: [source]}
    kernels: [xla, native]

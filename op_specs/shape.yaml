# Ops that move entries without changing them.
ops:
  transpose:
    summary: Permute the axes.
    arguments: [x, {perm: null}, "*", {capacity: null}]
    layouts: [{x: sparse, out: x}]
    binds: [gather, identity]
    paddle: transpose_grad

  reshape:
    summary: Another shape, in row-major order.
    arguments: [x, shape, "*", {capacity: null}]
    layouts: [{x: sparse, out: sparse}]
    binds: [values, identity]
    paddle:
      entry: reshape_grad
      saves_otherwise: {x: "Paddle reads only its shape, which is static."}

  is_same_shape:
    summary: Whether two arrays have one shape.
    arguments: [x, y]
    layouts: [{x: [sparse, dense, scalar], y: [sparse, dense, scalar], out: scalar}]
    composite: true
    paddle: null

  concatenate: &join
    summary: Join arrays along an axis.
    arguments: [arrays, {axis: 0}, "*", {capacity: null}, {same_pattern: false}]
    list_depth: 1
    layouts: [{arrays: [sparse, dense], out: sparse}]
    binds: [join_values, picked_values, values]
    paddle: null

  stack:
    <<: *join
    summary: Join arrays along a new axis.
    arguments: [arrays, {axis: 0}, "*", {capacity: null}]

  block_diag:
    summary: Matrices along the diagonal of a larger one.
    arguments: [arrays, "*", {capacity: null}]
    list_depth: 1
    layouts: [{arrays: [coo, hybrid, csr, dense], out: [coo, hybrid, csr]}]
    binds: [join_values, picked_values]
    paddle: null

  block_array:
    summary: A matrix from rows of blocks.
    arguments: [blocks, "*", {capacity: null}]
    list_depth: 2
    layouts: [{blocks: [coo, hybrid, csr, dense], out: [coo, hybrid, csr]}]
    binds: [join_values, picked_values]
    paddle: null

  kron:
    summary: The Kronecker product.
    arguments: [x, y, "*", {capacity: null}]
    layouts: [{x: [sparse, dense], y: [sparse, dense], out: [coo, csr, batched_csr]}]
    composite: true
    runs_on: [kron_rows, gather]
    paddle: null

primitives:
  reshape_coordinates:
    summary: The same row-major positions in another shape.
    operands: [coordinates]
    attributes: [extents, new_extents]
    not_differentiable: all

  join_values:
    summary: The values of several arrays, taken in turn run by run.
    operands: [status, runs, x]
    attributes: [capacities, size]
    not_differentiable: [status, runs]
    gradients: {x: [status, runs]}
    backends: [xla, native]

  join_indices:
    summary: The same for one axis of their coordinates, each moved by a shift.
    operands: [runs, x]
    attributes: [shifts, extent, size]
    not_differentiable: all
    backends: [xla, native]

  kron_rows:
    summary: The pattern of the Kronecker product of two matrices of compressed rows.
    operands: [x_offsets, x_cols, y_offsets, y_cols]
    attributes: [n_cols, size]
    results: [offsets, cols, x_source, y_source]
    not_differentiable: all
    backends: [xla, native]

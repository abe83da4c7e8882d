# Picking and keeping entries, moving values between patterns, and work on indices alone.
ops:
  slice:
    summary: A range along some axes.
    arguments: [x, axes, starts, ends, "*", {capacity: null}]
    layouts: [{x: sparse, out: x}]
    binds: [gather, identity]
    paddle:
      entry: slice_grad
      saves_otherwise: {x: "Paddle reads only its pattern, for which each entry's source stands."}

  take:
    summary: The slices at some indices along an axis.
    arguments: [x, indices, axis, "*", {capacity: null}]
    layouts: [{x: sparse, indices: [dense, scalar], out: [sparse, dense]}]
    binds: [picked_values]
    paddle: null

  select:
    summary: The entries that a mask flags.
    arguments: [x, keep, "*", {capacity: null}]
    layouts: [{x: sparse, keep: [sparse, dense], out: x}]
    binds: [picked_values]
    paddle: null

  eliminate_zeros:
    summary: The entries that are not 0.
    arguments: [x, "*", {capacity: null}]
    layouts: [{x: sparse, out: x}]
    binds: [picked_values]
    paddle: null

  triu: &triangle
    summary: The entries on and above a diagonal.
    arguments: [x, {k: 0}, "*", {capacity: null}]
    layouts: &all_axes_sparse [{x: [coo, csr, batched_csr], out: x}, {x: hybrid, out: coo}]
    binds: [picked_values]
    paddle: null

  tril: {<<: *triangle, summary: The entries on and below a diagonal.}

  top_k:
    summary: The largest entries, overall or along an axis.
    arguments: [x, k, {axis: null}, "*", {magnitude: false}, {capacity: null}]
    layouts: *all_axes_sparse
    binds: [picked_values]
    paddle: null

  rewire:
    summary: A weight whose weakest entries have moved, and a map for its optimiser's state.
    arguments: [weight, count, "*", {inputs: null}, {cotangents: null}, {key: null}]
    layouts: [{weight: [coo, csr], out: weight}]
    binds: [picked_values]
    paddle: null

  diagonal: &diagonal
    summary: A diagonal.
    arguments: [x, {offset: 0}, {axis1: 0}, {axis2: 1}]
    layouts: [{x: sparse, out: dense}]
    binds: [scatter_add]
    paddle: null

  trace:
    <<: *diagonal
    summary: The sum of a diagonal.
    layouts: [{x: sparse, out: [dense, scalar]}]

primitive_defaults:
  not_differentiable: all
  backends: [xla, native]

primitives:
  gather:
    summary: Fetch values from the slots of another pattern.
    operands: [source, x]
    linear: true
    not_differentiable: [source]
    gradients: {x: [source]}
    backends: [xla, native, pallas]

  scatter_add:
    summary: Sum values into the slots of another pattern.
    operands: [target, x]
    attributes: [size]
    linear: true
    not_differentiable: [target]
    gradients: {x: [target]}
    backends: [xla, native, pallas]

  add_indices_at:
    summary: Sum integers into slots, leaving out the slots of padding.
    operands: [target, x]
    attributes: [size]
    infer_meta: scatter_add
    backends: [xla]

  sort_coordinates:
    summary: Sort distinct coordinates row-major.
    operands: [coordinates]
    attributes: [extents]
    results: [source, count, sorted]

  merge_duplicates:
    summary: Sort coordinates row-major and keep each once.
    operands: [coordinates]
    attributes: [extents]
    results: [slots, count, sorted]
    infer_meta: sort_coordinates

  group_coordinates:
    summary: The same, with the run of sources that each sorted position has.
    operands: [coordinates]
    attributes: [extents]
    results: [slots, count, sorted, source, starts]

  row_offsets:
    summary: Compress sorted row numbers.
    operands: [rows]
    attributes: [n_rows]

  entry_rows:
    summary: The row of each entry.
    operands: [offsets]
    attributes: [capacity]

  transpose_rows:
    summary: Transpose compressed rows.
    operands: [offsets, cols]
    attributes: [n_cols]
    results: [offsets, cols, source, row_of]

  compact:
    summary: The positions of the flags that are set.
    operands: [keep]
    attributes: [size]
    results: [source, count]

  unite_rows:
    summary: The union of two matrices of compressed rows.
    operands: [x_offsets, x_cols, y_offsets, y_cols]
    attributes: [n_cols]
    results: [offsets, cols, x_slots, y_slots]

  picked_values:
    summary: The values at the sources of a new pattern's entries, or NaN if it is invalid.
    operands: [status, source, x]
    not_differentiable: [status, source]
    gradients: {x: [status, source]}
    runs_on: [gather]

  keep_entries:
    summary: The entries whose flags are set.
    operands: [keep, offsets, coordinates]
    attributes: [extents, size]
    results: &picked [count, source, offsets, coordinates]

  take_runs:
    summary: Runs of consecutive entries, end to end.
    operands: [starts, stops, coordinates]
    attributes: [extents, size]
    results: *picked

  wrap_indices:
    summary: Indices counted from the start, or -1 where they are out of range.
    operands: [indices]
    attributes: [extent]
    results: [picks]

  count_negative:
    summary: How many indices are negative.
    operands: [indices]
    results: [count]

  take_rows:
    summary: Some compressed rows, in the order given.
    operands: [offsets, cols, picks]
    attributes: [n_cols, size]
    results: *picked

  take_columns:
    summary: Some columns of compressed rows, in the order given.
    operands: [offsets, cols, picks]
    attributes: [n_cols, size]
    results: *picked

  find_runs:
    summary: Where each query's run lies among sorted coordinates.
    operands: [coordinates, queries, bounds]
    results: [starts, stops]

  weakest_entries:
    summary: Flags a number of entries, which may be traced, of the least magnitudes.
    operands: [status, values, count]
    results: [vacant]
    backends: [xla]

  regrow_by_gradient:
    summary: Fill vacant slots with the free positions at which a product is largest.
    operands: [coordinates, vacant, inputs, cotangents]
    results: [filled]
    backends: [xla]

  regrow_at_random:
    summary: Fill vacant slots with free positions that are drawn uniformly.
    operands: [coordinates, vacant, seed]
    attributes: [extents]
    results: [filled]
    backends: [xla]

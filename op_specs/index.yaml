# Work on indices alone. It is never differentiated.
defaults:
  kernels: [xla, native]

ops:
  sort_coordinates:
    summary: Sort distinct coordinates row-major.
    operands: [coordinates]
    attributes: [extents]
    results: [source, count, sorted]
    infer_meta: sorted_coordinates

  merge_duplicates:
    summary: Sort coordinates row-major and keep each once.
    operands: [coordinates]
    attributes: [extents]
    results: [slots, count, sorted]
    infer_meta: sorted_coordinates

  row_offsets:
    summary: Compress sorted row numbers.
    operands: [rows]
    attributes: [n_rows]
    infer_meta: compressed_rows

  entry_rows:
    summary: The row of each entry.
    operands: [offsets]
    attributes: [capacity]
    infer_meta: expanded_rows

  transpose_rows:
    summary: Transpose compressed rows.
    operands: [offsets, cols]
    attributes: [n_cols]
    results: [offsets, cols, source]
    infer_meta: transposed_rows

  compact:
    summary: The positions of the flags that are set.
    operands: [keep]
    attributes: [size]
    results: [source, count]
    infer_meta: compacted

  unite_rows:
    summary: The union of two matrices of compressed rows.
    operands: [x_offsets, x_cols, y_offsets, y_cols]
    attributes: [n_cols]
    results: [offsets, cols, x_slots, y_slots]
    infer_meta: united_rows

  reshape_coordinates:
    summary: The same row-major positions in another shape.
    operands: [coordinates]
    attributes: [extents, new_extents]
    infer_meta: reshaped_coordinates
    kernels: [xla]

  product_offsets:
    summary: Where each row of a product of sparse matrices starts.
    operands: [x, y]
    infer_meta: product_offsets_type

  product_columns:
    summary: The columns of a product of sparse matrices.
    operands: [x, y, offsets]
    attributes: [capacity]
    infer_meta: product_columns_type

  find_neighbours:
    summary: For each tap of a window at each query, the site under it.
    operands: [sites, queries]
    attributes: [extents, query_extents, window]
    infer_meta: neighbours_type

  reverse_neighbours:
    summary: For each tap and each site, the query that it serves.
    operands: [sources]
    attributes: [size]
    infer_meta: reversed_neighbours_type

  add_indices_at:
    summary: Sum integers into slots, leaving out the slots of padding.
    operands: [target, x]
    attributes: [size]
    infer_meta: scattered
    kernels: [xla]

  voxel_cells:
    summary: The cell of a grid that each point lies in.
    operands: [points, size, origin, count]
    infer_meta: cells_of_points
    kernels: [xla]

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

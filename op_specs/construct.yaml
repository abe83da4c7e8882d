# Constructors, and conversions between layouts.
ops:
  sparse_coo_tensor:
    summary: A COO array from indices and values.
    arguments: [indices, values, {shape: null}, {dtype: null}, "*", {capacity: null}, {nnz: null},
                {assume_canonical: false}]
    layouts: [{indices: dense, values: dense, out: [coo, hybrid]}]
    binds: [scatter_add, values]
    paddle: {entry: sparse_coo_tensor_grad, names: {values: x, indices: target}}

  sparse_csr_tensor:
    summary: A CSR array from row offsets, columns and values.
    arguments: [crows, cols, values, {shape: null}, {dtype: null}, "*", {capacity: null},
                {nnz: null}, {assume_canonical: false}]
    layouts: [{crows: dense, cols: dense, values: dense, out: [csr, batched_csr]}]
    binds: [scatter_add, values]
    paddle: null

  from_edges:
    summary: An adjacency matrix from a list of edges.
    arguments: [edges, {weights: null}, {num_nodes: null}, "*", {shape: null}, {nnz: null},
                {duplicates: sum}, {capacity: null}, {return_entries: false}]
    layouts: [{out: [coo, hybrid]}]  # The edges may be anything that NumPy converts.
    binds: [scatter_add, values]
    paddle: null

  zeros:
    summary: An array that stores nothing.
    arguments: [shape, "*", {dtype: null}, {capacity: null}, {layout: null}]
    layouts: [{out: [csr, batched_csr, coo]}]
    composite: true
    paddle: null

  eye:
    summary: A matrix with ones on one diagonal.
    arguments: [n, {m: null}, {k: 0}, "*", {dtype: null}, {capacity: null}, {layout: null},
                {format: null}]
    layouts: [{out: [csr, coo]}]
    composite: true
    paddle: null

  diags:
    summary: A matrix from its diagonals.
    arguments: [diagonals, {offsets: 0}, {shape: null}, "*", {dtype: null}, {capacity: null},
                {layout: null}, {format: null}]
    layouts: [{diagonals: [dense, scalar, coo], out: [csr, coo]}]
    binds: [gather]
    paddle: null

  random:
    summary: An array with a given number of entries at random positions.
    arguments: [key, shape, nnz, "*", {dtype: null}, {capacity: null}, {layout: null}]
    layouts: [{out: [csr, batched_csr, coo]}]
    composite: true
    runs_on: [merge_duplicates]
    paddle: null

  to_dense:
    summary: The dense array.
    arguments: [x]
    layouts: [{x: [sparse, dense, scalar], out: dense}]
    paddle:
      entry: to_dense_grad
      saves_otherwise: {x: "Paddle reads only its pattern, which is the coordinates."}

  mask_as:
    summary: A dense array, sampled on a pattern.
    arguments: [x, mask]
    layouts: [{x: dense, mask: sparse, out: mask}]
    paddle:
      entry: mask_as_grad
      names: {mask: coordinates}
      saves_otherwise: {x: "Paddle reads only its shape, which is static."}

  to_sparse_coo:
    summary: Convert to COO.
    arguments: [x, {sparse_dim: null}, "*", {capacity: null}]
    layouts: [{x: [sparse, dense], out: [coo, hybrid]}]
    binds: [mask_as, identity]
    paddle: to_sparse_coo_grad

  to_sparse_csr:
    summary: Convert to CSR.
    arguments: [x, "*", {capacity: null}]
    layouts: [{x: [sparse, dense], out: [csr, batched_csr]}]
    binds: [mask_as, identity]
    paddle: null

  voxelize:
    summary: Points, pooled into the cells of a sparse grid.
    arguments: [points, {features: null}, {voxel_size: 1.0}, "*", {batch: null}, {origin: null},
                {shape: null}, {reduce: mean}, {capacity: null}, {count: null}, {mask: null},
                {bounds: null}, {batch_size: null}, {outside: error}, {max_voxels: null},
                {max_points: null}]
    layouts: [{out: hybrid}]  # The points may be anything that NumPy converts.
    binds: [scatter_add]
    paddle: null

primitives:
  to_dense: &by_coordinates
    operands: [status, coordinates, x]
    attributes: [extents]
    linear: true
    not_differentiable: [status, coordinates]
    gradients: {x: [status, coordinates]}
    backends: [xla, native]

  mask_as: {<<: *by_coordinates, attributes: [], backends: [xla]}

  voxel_cells:
    summary: The cell of a grid that each point lies in.
    operands: [points, size, origin, count]
    not_differentiable: all

  uniform_indices:
    summary: Coordinates that are uniform on a grid, from random bits.
    operands: [words]
    attributes: [extents]
    not_differentiable: all

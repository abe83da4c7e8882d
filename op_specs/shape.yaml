# Ops that move entries without changing them.
defaults:
  layouts: [{x: sparse, out: x}]
  operands: [source, x]
  infer_meta: taken
  linear: true
  gradients: {x: [source]}
  kernels: [xla, native]

ops:
  transpose:
    summary: Permute the axes.
    arguments: [x, {perm: null}, "*", {capacity: null}]

  slice:
    summary: A range along some axes.
    arguments: [x, axes, starts, ends, "*", {capacity: null}]

  reshape:
    summary: Another shape, in row-major order.
    arguments: [x, shape, "*", {capacity: null}]
    layouts: [{x: sparse, out: sparse}]
    operands: [tally, x]
    infer_meta: like_values
    gradients: {x: [tally]}
    kernels: [xla]

  is_same_shape:
    summary: Whether two arrays have one shape.
    arguments: [x, y]
    layouts: [{x: [sparse, dense, scalar], y: [sparse, dense, scalar], out: scalar}]
    operands: []
    gradients: {}
    kernels: []

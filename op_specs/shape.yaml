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

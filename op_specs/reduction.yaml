# Ops that combine entries along an axis.
defaults:
  linear: true

ops:
  sum:
    summary: Sum over axes.
    arguments: [x, {axis: null}, {dtype: null}, {keepdim: false}, "*", {capacity: null}]
    layouts: [{x: sparse, out: [sparse, dense]}]
    operands: [tally, x]
    attributes: [axes]
    infer_meta: summed_values
    gradients: {x: [tally]}
    runs_on: [scatter_add]

  softmax:
    summary: Softmax over the stored entries along an axis.
    module: jsparse.nn.functional
    arguments: [x, {axis: -1}]
    layouts: [{x: sparse, out: x}]
    operands: [tally, offsets, x]
    infer_meta: row_values
    linear: false
    gradients: {x: [tally, offsets, out]}
    kernels: [xla, native, pallas]

  softmax_grad:
    summary: The Jacobian of softmax, which is symmetric, times a vector.
    operands: [tally, offsets, y, g]
    infer_meta: row_values
    gradients: {y: [tally, offsets, y, g], g: [tally, offsets, y]}
    kernels: [xla, native, pallas]

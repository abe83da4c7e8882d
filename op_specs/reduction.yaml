# Ops that combine entries along an axis.
ops:
  sum:
    summary: Sum over axes.
    arguments: [x, {axis: null}, {dtype: null}, {keepdim: false}, "*", {capacity: null}]
    layouts: [{x: sparse, out: [sparse, dense]}]
    binds: [sum, scatter_add]
    paddle:
      entry: sum_grad
      saves_otherwise: {x: "Paddle reads only its pattern, for which the status and slots stand."}

  softmax:
    summary: Softmax over the stored entries along an axis.
    module: jsparse.nn.functional
    arguments: [x, {axis: -1}]
    layouts: [{x: sparse, out: x}]
    binds: [softmax, values]
    paddle: softmax_grad

primitives:
  sum:
    operands: [status, x]
    attributes: [axes]
    linear: true
    not_differentiable: [status]
    gradients: {x: [status]}

  softmax:
    operands: [status, offsets, x]
    not_differentiable: [status, offsets]
    gradients: {x: [status, offsets, out]}
    backends: [xla, native, pallas]

  softmax_grad:
    summary: The Jacobian of softmax, which is symmetric, times a vector.
    operands: [status, offsets, y, g]
    infer_meta: softmax
    linear: true
    not_differentiable: [status, offsets]
    gradients: {y: [status, offsets, y, g], g: [status, offsets, y]}
    backends: [xla, native, pallas]

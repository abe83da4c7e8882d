# Ops that combine entries along an axis.
ops:
  sum:
    summary: Sum over axes.
    arguments: [x, {axis: null}, {dtype: null}, {keepdim: false}, "*", {keepdims: false},
                {capacity: null}]
    layouts: &reduced [{x: sparse, out: [sparse, dense]}]
    binds: [sum, scatter_add]
    paddle:
      entry: sum_grad
      saves_otherwise: {x: "Paddle reads only its pattern, for which the status and slots stand."}

  mean:
    summary: Mean over axes.
    arguments: [x, {axis: null}, {dtype: null}, "*", {keepdims: false}, {explicit: false},
                {capacity: null}]
    layouts: *reduced
    binds: [sum, scatter_add]
    paddle: null

  max: &extremum
    summary: The largest value along axes.
    arguments: [x, {axis: null}, "*", {keepdims: false}, {explicit: false}, {capacity: null}]
    layouts: *reduced
    binds: [values]
    runs_on: [find_winners]
    paddle: null

  min: {<<: *extremum, summary: The smallest value along axes.}
  argmax: {<<: *extremum, summary: The index of the largest value along axes.}
  argmin: {<<: *extremum, summary: The index of the smallest value along axes.}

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

  find_winners:
    summary: For each slot and column, the first entry with the largest or the smallest value.
    operands: [slots, x]
    attributes: [size, largest]
    not_differentiable: all
    backends: [xla, native]

  take_winners:
    summary: The value of each slot's winner, or 0 if it has none.
    operands: [winners, x]
    linear: true
    not_differentiable: [winners]
    gradients: {x: [winners]}

  give_to_winners:
    summary: Each slot's cotangent, sent to its winner.
    operands: [winners, g]
    attributes: [size]
    linear: true
    not_differentiable: [winners]
    gradients: {g: [winners]}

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

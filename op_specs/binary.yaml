# Arithmetic on two arrays.
op_defaults:
  arguments: [x, y, "*", {capacity: null}, {same_pattern: false}]

ops:
  add:
    summary: Sum, on the union of the patterns.
    layouts: &any_sum
      - {x: sparse, y: sparse, out: [x, coo]}
      - {x: sparse, y: [dense, scalar], out: [dense, hybrid]}
      - {x: [dense, scalar], y: sparse, out: [dense, hybrid]}
    binds: [add, identity]
    paddle:
      entry: add_grad
      saves_otherwise: &slots_suffice
        x: &slots Paddle reads only its pattern, for which its slots in the result stand.
        y: *slots

  subtract:
    summary: Difference, on the union of the patterns.
    layouts: *any_sum
    binds: [subtract, identity]
    paddle: {entry: subtract_grad, saves_otherwise: *slots_suffice}

  multiply:
    summary: Product, on the intersection of the patterns.
    layouts:
      - {x: sparse, y: [sparse, dense, scalar], out: x}
      - {x: [dense, scalar], y: sparse, out: y}
    paddle: multiply_grad

  divide:
    summary: Quotient, on the numerator's pattern.
    layouts:
      - {x: sparse, y: [sparse, dense, scalar], out: x}
      - {x: [dense, scalar], y: sparse, out: dense}
    paddle:
      entry: divide_grad
      saves_otherwise: {x: Both gradients follow from `y` and `out`.}

  maximum: &extremum
    summary: The larger value, on the union of the patterns.
    layouts:
      - {x: sparse, y: [sparse, scalar], out: [x, coo]}
      - {x: scalar, y: sparse, out: y}
      - {x: sparse, y: dense, out: dense}
      - {x: dense, y: sparse, out: dense}
    paddle: null

  minimum: {<<: *extremum, summary: "The smaller value, on the union of the patterns."}

primitive_defaults:
  operands: [status, x, y]
  infer_meta: broadcast
  linear: true
  not_differentiable: [status]

primitives:
  add: &on_the_union
    operands: [status, x_slots, x, y_slots, y]
    attributes: [size]
    infer_meta: add
    not_differentiable: [status, x_slots, y_slots]
    gradients: {x: [status, x_slots], y: [status, y_slots]}
    backends: [xla, native]
  subtract: *on_the_union
  multiply: {gradients: {x: [status, y], y: [status, x]}}
  divide: {gradients: {x: [status, y], y: [status, y, out]}}
  maximum: &by_comparison {linear: false, gradients: {x: [status, x, y], y: [status, x, y]}}
  minimum: *by_comparison

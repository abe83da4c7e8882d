# Arithmetic on two arrays.
defaults:
  arguments: [x, y, "*", {capacity: null}]
  linear: true

ops:
  add:
    summary: Sum, on the union of the patterns.
    <<: &on_the_union
      layouts:
        - {x: sparse, y: sparse, out: [x, coo]}
        - {x: sparse, y: [dense, scalar], out: [dense, hybrid]}
        - {x: [dense, scalar], y: sparse, out: [dense, hybrid]}
      operands: [tally, x_slots, x, y_slots, y]
      attributes: [size]
      infer_meta: united_values
      gradients: {x: [tally, x_slots], y: [tally, y_slots]}
      kernels: [xla, native]

  subtract:
    summary: Difference, on the union of the patterns.
    <<: *on_the_union

  multiply:
    summary: Product, on the intersection of the patterns.
    layouts:
      - {x: sparse, y: [sparse, dense, scalar], out: x}
      - {x: [dense, scalar], y: sparse, out: y}
    operands: [tally, x, y]
    infer_meta: broadcast_values
    gradients: {x: [tally, y], y: [tally, x]}

  divide:
    summary: Quotient, on the numerator's pattern.
    layouts: [{x: sparse, y: [sparse, dense, scalar], out: x}]
    operands: [tally, x, y]
    infer_meta: broadcast_values
    gradients: {x: [tally, y], y: [tally, y, out]}

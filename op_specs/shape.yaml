# Ops that move entries without changing them.
ops:
  transpose:
    summary: Permute the axes.
    arguments: [x, {perm: null}, "*", {capacity: null}]
    layouts: [{x: sparse, out: x}]
    binds: [gather, identity]
    paddle: transpose_grad

  reshape:
    summary: Another shape, in row-major order.
    arguments: [x, shape, "*", {capacity: null}]
    layouts: [{x: sparse, out: sparse}]
    binds: [values, identity]
    paddle:
      entry: reshape_grad
      saves_otherwise: {x: "Paddle reads only its shape, which is static."}

  is_same_shape:
    summary: Whether two arrays have one shape.
    arguments: [x, y]
    layouts: [{x: [sparse, dense, scalar], y: [sparse, dense, scalar], out: scalar}]
    composite: true
    paddle: null

primitives:
  reshape_coordinates:
    summary: The same row-major positions in another shape.
    operands: [coordinates]
    attributes: [extents, new_extents]
    not_differentiable: all

# Convolution of hybrid COO arrays with their channels last.
op_defaults:
  module: jsparse.nn.functional
  layouts: [{x: hybrid, weight: dense, out: x}]
  binds: [conv]
  paddle:
    entry: conv3d_grad
    names: {kernel: weight, rulebook: taps, counter: taps}
    saves_otherwise: {out: "Paddle reads only its pattern, which the table holds."}

ops:
  conv3d:
    summary: Convolution, stored wherever the window covers a stored site.
    arguments: [x, weight, {bias: null}, {stride: 1}, {padding: 0}, {dilation: 1}, {groups: 1},
                {data_format: NDHWC}, "*", {capacity: null}, {table: null}]

  conv2d:
    summary: The same in two dimensions.
    arguments: [x, weight, {bias: null}, {stride: 1}, {padding: 0}, {dilation: 1}, {groups: 1},
                {data_format: NHWC}, "*", {capacity: null}, {table: null}]

  subm_conv3d:
    summary: Submanifold convolution, which keeps the pattern.
    arguments: [x, weight, {bias: null}, {stride: 1}, {padding: 0}, {dilation: 1}, {groups: 1},
                {data_format: NDHWC}, {key: null}, "*", {table: null}]

  subm_conv2d:
    summary: The same in two dimensions.
    arguments: [x, weight, {bias: null}, {stride: 1}, {padding: 0}, {dilation: 1}, {groups: 1},
                {data_format: NHWC}, {key: null}, "*", {table: null}]

  inverse_conv3d:
    summary: Transposed convolution, back onto an earlier pattern.
    arguments: [x, weight, like, {bias: null}, {stride: 1}, {padding: 0}, {dilation: 1},
                {groups: 1}, {data_format: NDHWC}, "*", {table: null}]
    layouts: &inverse [{x: hybrid, weight: dense, like: hybrid, out: x}]
    paddle: null

  inverse_conv2d:
    summary: The same in two dimensions.
    arguments: [x, weight, like, {bias: null}, {stride: 1}, {padding: 0}, {dilation: 1},
                {groups: 1}, {data_format: NHWC}, "*", {table: null}]
    layouts: *inverse
    paddle: null

  conv_transpose3d:
    summary: Transposed convolution, stored wherever a tap lands.
    arguments: [x, weight, {bias: null}, {stride: 1}, {padding: 0}, {output_padding: 0},
                {dilation: 1}, {groups: 1}, {data_format: NDHWC}, "*", {capacity: null},
                {table: null}]
    paddle: null

  conv_transpose2d:
    summary: The same in two dimensions.
    arguments: [x, weight, {bias: null}, {stride: 1}, {padding: 0}, {output_padding: 0},
                {dilation: 1}, {groups: 1}, {data_format: NHWC}, "*", {capacity: null},
                {table: null}]
    paddle: null

  conv:
    summary: Convolution of a grid of any rank.
    arguments: [x, weight, {bias: null}, {stride: 1}, {padding: 0}, {dilation: 1}, {groups: 1},
                "*", {capacity: null}, {table: null}]
    paddle: null

  subm_conv:
    summary: Submanifold convolution of a grid of any rank.
    arguments: [x, weight, {bias: null}, {stride: 1}, {padding: 0}, {dilation: 1}, {groups: 1},
                "*", {table: null}]
    paddle: null

  inverse_conv:
    summary: Transposed convolution of a grid of any rank, back onto an earlier pattern.
    arguments: [x, weight, like, {bias: null}, {stride: 1}, {padding: 0}, {dilation: 1},
                {groups: 1}, "*", {table: null}]
    layouts: *inverse
    paddle: null

  conv_transpose:
    summary: Transposed convolution of a grid of any rank, stored wherever a tap lands.
    arguments: [x, weight, {bias: null}, {stride: 1}, {padding: 0}, {output_padding: 0},
                {dilation: 1}, {groups: 1}, "*", {capacity: null}, {table: null}]
    paddle: null

  upsample:
    summary: Nearest-neighbour upsampling, onto whole blocks or onto a finer pattern.
    arguments: [x, scale_factor, "*", {like: null}, {capacity: null}]
    layouts: [{x: hybrid, out: x}]
    binds: [picked_values]
    paddle: null

  interpolate:
    summary: Multilinear interpolation of a grid at points.
    arguments: [x, points, {voxel_size: null}, "*", {batch: null}, {origin: null},
                {normalize: false}, {count: null}, {mask: null}]
    layouts: [{x: hybrid, points: dense, out: dense}]
    binds: [matmul]
    paddle: null

primitives:
  conv:
    summary: Convolution through a neighbour table. Through reversed taps, the input's gradient.
    also_named: [conv_input_grad]
    operands: [taps, x, weight]
    gradients: {x: [taps, weight], weight: [taps, x]}
    <<: &through_taps
      attributes: [groups]
      linear: true
      not_differentiable: [taps]
      backends: [xla, native, pallas]

  conv_weight_grad:
    summary: For each tap, the sum over its pairs of input times cotangent.
    operands: [taps, x, g]
    gradients: {x: [taps, g], g: [taps, x]}
    <<: *through_taps

  find_neighbours:
    summary: For each tap of a window at each query, the site under it.
    operands: [sites, queries]
    attributes: [extents, query_extents, window]
    not_differentiable: all
    backends: [xla, native]

  reverse_neighbours:
    summary: For each tap and each site, the query that it serves.
    operands: [sources]
    attributes: [size]
    not_differentiable: all
    backends: [xla, native]

  reach_sites:
    summary: The output sites whose window covers one of the given sites.
    operands: [sites]
    attributes: [extents, out_extents, window, size]
    results: [count, coordinates]
    not_differentiable: all
    backends: [xla, native]

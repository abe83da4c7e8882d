# Convolution, pooling and normalisation of hybrid COO arrays with their channels last.
defaults:
  module: jsparse.nn.functional
  layouts: [{x: hybrid, weight: dense, out: x}]
  operands: [taps, x, weight]
  attributes: [groups]
  infer_meta: convolved
  linear: true
  gradients: {x: [taps, weight], weight: [taps, x]}
  kernels: [xla, native, pallas]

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

  inverse_conv2d:
    summary: The same in two dimensions.
    arguments: [x, weight, like, {bias: null}, {stride: 1}, {padding: 0}, {dilation: 1},
                {groups: 1}, {data_format: NHWC}, "*", {table: null}]
    layouts: *inverse

  conv_input_grad:
    summary: Convolution through reversed taps.
    layouts: []

  conv_weight_grad:
    summary: For each tap, the sum over its pairs of input times cotangent.
    layouts: []
    operands: [taps, x, g]
    infer_meta: correlated
    gradients: {x: [taps, g], g: [taps, x]}

  max_pool3d:
    summary: The largest stored value in each window.
    arguments: [x, kernel_size, {stride: null}, {padding: 0}, {ceil_mode: false},
                {data_format: NDHWC}, "*", {capacity: null}, {table: null}]
    layouts: [{x: hybrid, out: x}]
    <<: &pools
      operands: [taps, winners, x]
      attributes: []
      infer_meta: pooled
      gradients: {x: [taps, winners]}
      kernels: [xla]

  max_pool_grad:
    summary: Each window's cotangent, sent to its winner.
    layouts: []
    <<: *pools
    infer_meta: unpooled

  pool_winners:
    summary: For each window and channel, the first entry with the largest value.
    layouts: []
    operands: [taps, x]
    attributes: []
    infer_meta: winning_entries
    gradients: {}
    kernels: [xla]

  global_pool:
    summary: The mean, maximum or sum of each sample's stored sites.
    arguments: [x, {reduce: mean}]
    layouts: [{x: hybrid, out: dense}]
    operands: [target, x]
    attributes: [size]
    infer_meta: scattered
    gradients: {x: [target]}
    kernels: [xla, native]

  batch_norm:
    summary: Batch normalisation over the stored sites.
    arguments: [x, mean, variance, scale, bias, "*", training, {momentum: 0.9}, {epsilon: 1.0e-5},
                {use_global_stats: null}, {data_format: null}]
    <<: &normalises
      layouts: [{x: hybrid, mean: dense, variance: dense, out: x}]
      operands: [tally, x, mean, factor, bias]
      attributes: []
      infer_meta: broadcast_values
      linear: false
      gradients: {x: [tally, factor], mean: [tally, factor], factor: [tally, x, mean], bias: [tally]}
      kernels: [xla]

  sync_batch_norm:
    summary: The same, with statistics pooled over a named axis.
    arguments: [x, mean, variance, scale, bias, "*", training, axis_name, {momentum: 0.9},
                {epsilon: 1.0e-5}, {use_global_stats: null}, {data_format: null}]
    <<: *normalises

# Pooling of hybrid COO arrays with their channels last.
op_defaults:
  module: jsparse.nn.functional

ops:
  max_pool3d:
    summary: The largest stored value in each window.
    arguments: [x, kernel_size, {stride: null}, {padding: 0}, {ceil_mode: false},
                {data_format: NDHWC}, "*", {capacity: null}, {table: null}]
    layouts: [{x: hybrid, out: x}]
    paddle:
      entry: maxpool_grad
      names: {rulebook: taps, counter: taps}
      saves_otherwise:
        x: &winners Paddle compares `x` with `out` to find the winners again. Here they are saved.
        out: *winners
        winners: *winners

  max_pool2d:
    summary: The same in two dimensions.
    arguments: [x, kernel_size, {stride: null}, {padding: 0}, {ceil_mode: false},
                {data_format: NHWC}, "*", {capacity: null}, {table: null}]
    layouts: [{x: hybrid, out: x}]
    binds: [max_pool3d]
    paddle: null

  avg_pool3d:
    summary: The mean of the stored values in each window.
    arguments: [x, kernel_size, {stride: null}, {padding: 0}, {ceil_mode: false},
                {data_format: NDHWC}, "*", {divisor_override: null}, {capacity: null},
                {table: null}]
    layouts: [{x: hybrid, out: x}]
    paddle: null

  avg_pool2d:
    summary: The same in two dimensions.
    arguments: [x, kernel_size, {stride: null}, {padding: 0}, {ceil_mode: false},
                {data_format: NHWC}, "*", {divisor_override: null}, {capacity: null},
                {table: null}]
    layouts: [{x: hybrid, out: x}]
    binds: [avg_pool3d]
    paddle: null

  global_pool:
    summary: The mean, maximum or sum of each sample's stored sites.
    arguments: [x, {reduce: mean}]
    layouts: [{x: hybrid, out: dense}]
    binds: [scatter_add]
    paddle: null

primitive_defaults:
  backends: [xla, native, pallas]

primitives:
  max_pool3d:
    summary: For each window of any rank and each channel, the largest value and its first tap.
    operands: [taps, x]
    attributes: [with_winners]
    results: [out, winners]
    when_differentiated: {with_winners: true}
    not_differentiable: [taps]
    gradients: {x: [taps, winners]}

  max_pool_grad:
    summary: Each window's cotangent, sent to its winner; or each winner's value, to its window.
    operands: [taps, winners, x]
    attributes: [to_inputs]
    linear: true
    not_differentiable: [taps, winners]
    gradients: {x: [taps, winners]}

  avg_pool3d:
    summary: The sum of each window of any rank, over its count or a divisor; or the transpose.
    operands: [taps, x]
    attributes: [divisor, to_inputs]
    linear: true
    not_differentiable: [taps]
    gradients: {x: [taps]}

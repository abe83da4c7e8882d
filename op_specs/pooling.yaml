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

  global_pool:
    summary: The mean, maximum or sum of each sample's stored sites.
    arguments: [x, {reduce: mean}]
    layouts: [{x: hybrid, out: dense}]
    binds: [scatter_add]
    paddle: null

primitives:
  max_pool3d: &by_winners
    operands: [taps, winners, x]
    linear: true
    not_differentiable: [taps, winners]
    gradients: {x: [taps, winners]}

  max_pool_grad:
    <<: *by_winners
    summary: Each window's cotangent, sent to its winner.

  pool_winners:
    summary: For each window and channel, the first entry with the largest value.
    operands: [taps, x]
    not_differentiable: all

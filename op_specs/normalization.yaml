# Normalisation of hybrid COO arrays with their channels last, and of the rows of any array.
op_defaults:
  module: jsparse.nn.functional
  layouts: [{x: hybrid, mean: dense, variance: dense, out: x}]
  binds: [batch_norm]

ops:
  batch_norm:
    summary: Batch normalisation over the stored sites.
    arguments: [x, mean, variance, scale, bias, "*", training, {momentum: 0.9}, {epsilon: 1.0e-5},
                {use_global_stats: null}, {data_format: null}]
    binds: [batch_norm, batch_norm_training]
    paddle:
      entry: batch_norm_grad
      <<: &transcribed
        # `factor` is the scale over the deviation. The batch's statistics come from other ops.
        names: {scale: factor, saved_mean: mean, saved_variance: factor}
        also_differentiates: [mean]
      saves_otherwise:
        <<: &unread
          reserve_space: It is cuDNN's workspace.
        mean_out: &running Outside training, the running statistics are `mean` and `factor` here.
        variance_out: *running

  sync_batch_norm:
    summary: The same, with statistics pooled over a named axis.
    arguments: [x, mean, variance, scale, bias, "*", training, axis_name, {momentum: 0.9},
                {epsilon: 1.0e-5}, {use_global_stats: null}, {data_format: null}]
    paddle: {entry: sync_batch_norm_grad, <<: *transcribed, saves_otherwise: *unread}

  layer_norm:
    summary: Normalisation of the channels of each stored site.
    <<: &without_state
      arguments: [x, {scale: null}, {bias: null}, {epsilon: 1.0e-5}]
      layouts: [{x: hybrid, out: x}]
      binds: [values]
      paddle: null

  instance_norm:
    summary: Normalisation of each channel over the stored sites of each sample.
    runs_on: [scatter_add, gather]
    <<: *without_state

  broadcast:
    summary: Each sample's row of a dense array, at each of its stored sites.
    arguments: [x, per_sample]
    layouts: [{x: [coo, hybrid], per_sample: dense, out: hybrid}]
    binds: [gather]
    paddle: null

  log_softmax:
    summary: The logarithm of softmax over the stored entries along an axis.
    arguments: [x, {axis: -1}]
    layouts: [{x: sparse, out: x}]
    binds: [log_softmax, values]
    paddle: null

primitives:
  log_softmax:
    operands: [status, offsets, x]
    infer_meta: softmax
    not_differentiable: [status, offsets]
    gradients: {x: [status, offsets, out]}

  batch_norm:
    summary: "`(x - mean) * factor + bias`, and then a ReLU if it `rectifies`."
    operands: [status, x, mean, factor, bias]
    not_differentiable: [status]
    gradients:
      x: &normalized [status, x, mean, factor, bias]
      mean: *normalized
      factor: *normalized
      bias: *normalized
    <<: &a_pass
      attributes: [rectifies]
      infer_meta: batch_norm
      backends: [xla, native]

  batch_norm_training:
    summary: The same with the statistics of `x` itself, whose share its rule adds in the same pass.
    operands: [status, x, mean, inverse_deviation, scale, bias]
    not_differentiable: [status, mean, inverse_deviation]
    gradients:
      x: &standardized [status, x, mean, inverse_deviation, scale, bias]
      scale: *standardized
      bias: *standardized
    <<: *a_pass

  channel_moments:
    summary: Each channel's mean and biased variance over the stored entries.
    operands: [status, x]
    results: [mean, variance]
    infer_meta: channel_sums
    not_differentiable: [status]
    gradients: {x: [status, x, mean]}
    backends: [xla, native]

  batch_norm_sums:
    summary: Each channel's sum of the cotangent that passes the ReLU, and of it times `x - mean`.
    operands: [status, x, mean, factor, bias, g]
    results: [total, weighted]
    infer_meta: channel_sums
    linear: true
    not_differentiable: [status, factor, bias]
    gradients:
      g: *normalized
      x: &with_cotangent [status, x, mean, factor, bias, g]
      mean: *with_cotangent
    <<: *a_pass

  batch_norm_input_grad:
    summary: That cotangent times `factor`, plus `(x - mean) * slope + offset`.
    operands: [status, x, mean, factor, bias, g, slope, offset]
    linear: true
    not_differentiable: [status, bias]
    gradients:
      g: *normalized
      slope: [status, x, mean]
      offset: [status]
      x: [status, slope]
      mean: [status, slope]
      factor: *with_cotangent
    <<: *a_pass

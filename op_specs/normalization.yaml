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
    paddle:
      entry: batch_norm_grad
      <<: &transcribed
        # `factor` is the scale over the deviation. The batch's statistics come from other ops.
        names: {scale: factor, saved_mean: mean, saved_variance: factor}
        also_differentiates: [mean]
      saves_otherwise:
        <<: &unread
          bias: No gradient depends on the bias.
          reserve_space: It is cuDNN's workspace.
        mean_out: &running Outside training, the running statistics are `mean` and `factor` here.
        variance_out: *running

  sync_batch_norm:
    summary: The same, with statistics pooled over a named axis.
    arguments: [x, mean, variance, scale, bias, "*", training, axis_name, {momentum: 0.9},
                {epsilon: 1.0e-5}, {use_global_stats: null}, {data_format: null}]
    paddle: {entry: sync_batch_norm_grad, <<: *transcribed, saves_otherwise: *unread}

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
    operands: [status, x, mean, factor, bias]
    infer_meta: broadcast
    not_differentiable: [status]
    gradients:
      {x: [status, factor], mean: [status, factor], factor: [status, x, mean], bias: [status]}

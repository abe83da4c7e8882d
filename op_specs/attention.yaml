# Attention on a pattern.
ops:
  attention:
    summary: Softmax attention over the stored pairs, in one fused op.
    module: jsparse.nn.functional
    arguments: [query, key, value, sparse_mask, {key_padding_mask: null}, {attn_mask: null}, "*",
                {scale: null}, {bias: null}, {return_softmax: false}, {dropout_rate: 0.0},
                {dropout_key: null}, {training: true}]
    layouts:
      - {query: dense, key: dense, value: dense, sparse_mask: sparse, out: dense}
    paddle:
      entry: fused_attention_grad
      also_differentiates: [bias]
      saves_otherwise:
        softmax: &rebuilt The softmax is rebuilt from each row's statistics, which take less memory.
        statistics: *rebuilt
        bias: The softmax is rebuilt from the scores, which include the bias.
        out: It gives each row's expected gradient of the weights without another pass.

primitive_defaults:
  backends: [xla, native, pallas]

primitives:
  # In a call with dropout, `visible` is a `Masks`, which also holds dropout's random words.
  attention:
    operands: [rows, visible, query, key, value, bias]
    attributes: [scale]
    results: [out, statistics]
    not_differentiable: [rows, visible]
    gradients:
      query: &forward [rows, visible, query, key, value, bias, out, statistics]
      key: *forward
      value: *forward
      bias: *forward

  attention_grad:
    summary: The gradients of attention that `needs` names.
    operands: [rows, visible, query, key, value, bias, out, statistics, g]
    attributes: [scale, needs]
    results: [d_query, d_key, d_value, d_bias]
    linear: true
    # `out` and `statistics` follow from the inputs, whose gradients account for them.
    not_differentiable: [rows, visible, out, statistics]
    gradients:
      query: &backward [rows, visible, query, key, value, bias, g]
      key: *backward
      value: *backward
      bias: *backward
      g: [rows, visible, query, key, value, bias]

# Ops on stored values that keep the pattern. The schema is in docs/adding-an-op.md.
defaults:
  arguments: [x]
  layouts: [{x: sparse, out: x}]
  operands: [tally, x]
  infer_meta: like_values
  gradients: {x: [tally, x]}

ops:
  abs: {summary: Absolute value., infer_meta: real_values}
  acos: {summary: Inverse cosine.}
  acosh: {summary: Inverse hyperbolic cosine.}
  asin: {summary: Inverse sine.}
  asinh: {summary: Inverse hyperbolic sine.}
  atan: {summary: Inverse tangent.}
  atanh: {summary: Inverse hyperbolic tangent.}
  log1p: {summary: The logarithm of one plus each value.}
  sin: {summary: Sine.}
  sinh: {summary: Hyperbolic sine.}
  square: {summary: Square.}
  tan: {summary: Tangent.}

  expm1: {summary: The exponential less one., gradients: {x: [tally, out]}}
  sqrt: {summary: Square root., gradients: {x: [tally, out]}}
  tanh: {summary: Hyperbolic tangent., gradients: {x: [tally, out]}}

  neg: {summary: Negation., linear: true, gradients: {x: [tally]}}
  deg2rad: {summary: Degrees to radians., linear: true, gradients: {x: [tally]}}
  rad2deg: {summary: Radians to degrees., linear: true, gradients: {x: [tally]}}

  isnan: {summary: Which stored values are NaN., infer_meta: boolean_values, gradients: {}}

  relu:
    summary: Rectified linear unit.
    module: jsparse.nn.functional
    gradients: {x: [tally, out]}

  relu6:
    summary: Rectified linear unit, capped at 6.
    module: jsparse.nn.functional
    gradients: {x: [tally, out]}

  leaky_relu:
    summary: Rectified linear unit with a slope below 0.
    module: jsparse.nn.functional
    arguments: [x, {negative_slope: 0.01}]
    layouts: [{x: sparse, negative_slope: scalar, out: x}]
    operands: [tally, x, negative_slope]
    gradients: {x: [tally, x, negative_slope], negative_slope: [tally, x]}

  pow:
    summary: Power with a scalar exponent.
    arguments: [x, factor]
    layouts: [{x: sparse, factor: scalar, out: x}]
    operands: [tally, x, factor]
    gradients: {x: [tally, x, factor], factor: [tally, x, factor]}

  scale:
    summary: Multiply by a scalar and add one.
    arguments: [x, {scale: 1.0}, {bias: 0.0}, {bias_after_scale: true}]
    layouts: [{x: sparse, scale: scalar, bias: scalar, out: x}]
    operands: [tally, x, scale, bias]
    linear: true
    gradients: {x: [tally, scale], scale: [tally, x], bias: [tally]}

  divide_scalar:
    summary: Divide by a scalar.
    arguments: [x, scalar]
    layouts: [{x: sparse, scalar: scalar, out: x}]
    operands: [tally, x, scalar]
    linear: true
    gradients: {x: [tally, scalar], scalar: [tally, scalar, out]}

  cast:
    summary: Change the dtype of indices or values.
    arguments: [x, {index_dtype: null}, {value_dtype: null}]
    attributes: [dtype]
    infer_meta: converted_values
    linear: true
    gradients: {x: [tally]}

  full_like:
    summary: The same pattern, filled with one value.
    arguments: [x, value, {dtype: null}]
    layouts: [{x: sparse, value: scalar, out: x}]
    operands: [tally, value]
    attributes: [shape]
    infer_meta: filled_values
    linear: true
    gradients: {value: [tally]}

  values:
    summary: The stored values.
    layouts: [{x: sparse, out: dense}]
    linear: true
    gradients: {x: [tally]}

  coalesce:
    summary: Sort entries and sum duplicates, which every array already has done.
    linear: true
    gradients: {x: [tally]}

  watch_mark:
    summary: An operand as it is, whose gradient is NaN if a result's pattern is marked.
    arguments: null
    layouts: []
    infer_meta: like_operand
    linear: true
    gradients: {x: [tally]}

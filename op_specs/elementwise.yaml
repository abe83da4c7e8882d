# Ops on stored values that keep the pattern. The schema is in docs/adding-an-op.md.
op_defaults:
  arguments: [x]
  layouts: [{x: sparse, out: x}]

ops:
  abs: {summary: Absolute value., paddle: abs_grad}
  acos: {summary: Inverse cosine., paddle: acos_grad}
  acosh: {summary: Inverse hyperbolic cosine., paddle: acosh_grad}
  asin: {summary: Inverse sine., paddle: asin_grad}
  asinh: {summary: Inverse hyperbolic sine., paddle: asinh_grad}
  atan: {summary: Inverse tangent., paddle: atan_grad}
  atanh: {summary: Inverse hyperbolic tangent., paddle: atanh_grad}
  exp: {summary: Exponential., paddle: null}
  log: {summary: Natural logarithm., paddle: null}
  log1p: {summary: The logarithm of one plus each value., paddle: log1p_grad}
  sin: {summary: Sine., paddle: sin_grad}
  sinh: {summary: Hyperbolic sine., paddle: sinh_grad}
  square: {summary: Square., paddle: square_grad}
  tan: {summary: Tangent., paddle: tan_grad}
  expm1: {summary: The exponential less one., paddle: expm1_grad}
  sqrt: {summary: Square root., paddle: sqrt_grad}
  tanh: {summary: Hyperbolic tangent., paddle: tanh_grad}
  neg: {summary: Negation., paddle: null}
  deg2rad: {summary: Degrees to radians., paddle: null}
  rad2deg: {summary: Radians to degrees., paddle: null}
  conj: {summary: Complex conjugate., paddle: null}
  real: {summary: Real part., paddle: null}
  imag: {summary: Imaginary part., paddle: null}
  isnan: {summary: Which stored values are NaN., paddle: null}

  less: &comparison
    summary: Which stored values are less than a scalar.
    arguments: [x, scalar]
    layouts: [{x: sparse, scalar: scalar, out: x}]
    binds: [compare]
    paddle: null

  less_equal: {<<: *comparison, summary: Which stored values are at most a scalar.}
  greater: {<<: *comparison, summary: Which stored values are greater than a scalar.}
  greater_equal: {<<: *comparison, summary: Which stored values are at least a scalar.}
  equal: {<<: *comparison, summary: Which stored values are equal to a scalar.}
  not_equal: {<<: *comparison, summary: Which stored values are different from a scalar.}

  relu: {summary: Rectified linear unit., module: jsparse.nn.functional, paddle: relu_grad}

  relu6:
    summary: Rectified linear unit, capped at 6.
    module: jsparse.nn.functional
    paddle: relu6_grad

  leaky_relu:
    summary: Rectified linear unit with a slope below 0.
    module: jsparse.nn.functional
    arguments: [x, {negative_slope: 0.01}]
    layouts: [{x: sparse, negative_slope: scalar, out: x}]
    paddle:
      {entry: leaky_relu_grad, names: {alpha: negative_slope}, also_differentiates: [negative_slope]}

  elu:
    summary: Exponential linear unit.
    module: jsparse.nn.functional
    arguments: [x, {alpha: 1.0}]
    layouts: [{x: sparse, alpha: scalar, out: x}]
    paddle: null

  gelu:
    summary: Gaussian error linear unit.
    module: jsparse.nn.functional
    arguments: [x, {approximate: true}]
    binds: [gelu, exact_gelu]
    paddle: null

  sigmoid: {summary: Logistic function., module: jsparse.nn.functional, paddle: null}
  silu: {summary: Each value times its sigmoid., module: jsparse.nn.functional, paddle: null}

  dropout:
    summary: Set stored or dense numbers to 0 at random, and scale up the others.
    module: jsparse.nn.functional
    arguments: [x, rate, key, "*", {training: true}]
    layouts: [{x: sparse, rate: scalar, out: x}, {x: dense, rate: scalar, out: dense}]
    paddle: null

  map_values:
    summary: Apply any function to the stored values.
    arguments: [x, fn, "*", {fill: null}]
    layouts: [{x: sparse, out: [x, coo, hybrid]}]
    binds: [values]
    paddle: null

  pow:
    summary: Power with a scalar exponent.
    arguments: [x, factor]
    layouts: [{x: sparse, factor: scalar, out: x}]
    paddle: {entry: pow_grad, also_differentiates: [factor]}

  scale:
    summary: Multiply by a scalar and add one.
    arguments: [x, {scale: 1.0}, {bias: 0.0}, {bias_after_scale: true}]
    layouts: [{x: sparse, scale: scalar, bias: scalar, out: x}]
    paddle: {entry: scale_grad, also_differentiates: [scale, bias]}

  divide_scalar:
    summary: Divide by a scalar.
    arguments: [x, scalar]
    layouts: [{x: sparse, scalar: scalar, out: x}]
    paddle: {entry: divide_scalar_grad, also_differentiates: [scalar]}

  cast:
    summary: Change the dtype of indices or values.
    arguments: [x, {index_dtype: null}, {value_dtype: null}]
    paddle:
      entry: cast_grad
      saves_otherwise: {x: "Paddle reads only its dtype, which is static."}

  full_like:
    summary: The same pattern, filled with one value.
    arguments: [x, value, {dtype: null}]
    layouts: [{x: sparse, value: scalar, out: x}]
    paddle: null

  values:
    summary: The stored values.
    layouts: [{x: sparse, out: dense}]
    paddle:
      entry: values_grad
      saves_otherwise: {x: "Paddle reads only its pattern, of which the status is enough."}

  coalesce:
    summary: Sort entries and sum duplicates, which every array already has done.
    binds: [values]
    paddle: null

primitive_defaults:
  operands: [status, x]
  infer_meta: unary
  not_differentiable: [status]
  gradients: {x: [status, x]}

primitives:
  abs: {infer_meta: abs}
  acos: {}
  acosh: {}
  asin: {}
  asinh: {}
  atan: {}
  atanh: {}
  log: {}
  log1p: {}
  sin: {}
  sinh: {}
  square: {}
  tan: {}
  gelu: {}
  exact_gelu: {}
  silu: {}

  expm1: &from_the_result {gradients: {x: [status, out]}}
  exp: *from_the_result
  sigmoid: *from_the_result
  sqrt: *from_the_result
  tanh: *from_the_result
  relu: *from_the_result
  relu6: *from_the_result

  neg: &linear {linear: true, gradients: {x: [status]}}
  deg2rad: *linear
  rad2deg: *linear
  conj: *linear
  real: {<<: *linear, infer_meta: abs}
  imag: {<<: *linear, infer_meta: abs}
  values: {<<: *linear, summary: "Values with 0 for padding, or NaN if the pattern is invalid."}
  cast: {<<: *linear, attributes: [dtype], infer_meta: cast}

  identity:
    <<: *linear
    summary: An operand as it is, whose gradient is NaN if a status is given and holds an error.
    infer_meta: identity

  isnan: {infer_meta: isnan, gradients: {}, not_differentiable: all}

  compare:
    summary: The NumPy comparison that `relation` names, between each value and a scalar.
    operands: [status, x, scalar]
    attributes: [relation]
    infer_meta: compare
    gradients: {}
    not_differentiable: all

  elu:
    operands: [status, x, alpha]
    gradients: {x: [status, x, alpha], alpha: [status, x]}

  leaky_relu:
    operands: [status, x, negative_slope]
    gradients: {x: [status, x, negative_slope], negative_slope: [status, x]}

  pow:
    operands: [status, x, factor]
    gradients: {x: [status, x, factor], factor: [status, x, factor]}

  scale:
    operands: [status, x, scale, bias]
    linear: true
    gradients: {x: [status, scale], scale: [status, x], bias: [status]}

  divide_scalar:
    operands: [status, x, scalar]
    linear: true
    gradients: {x: [status, scalar], scalar: [status, scalar, out]}

  dropout:
    summary: The numbers that a hash of `draws` and of their place keeps, times `factor`.
    operands: [status, draws, x, factor]
    infer_meta: dropout
    linear: true
    not_differentiable: [status, draws]
    gradients: {x: [status, draws, factor], factor: [status, draws, x]}
    backends: [xla, native]

  full_like:
    operands: [status, value]
    attributes: [shape]
    infer_meta: full_like
    linear: true
    gradients: {value: [status]}

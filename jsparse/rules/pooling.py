"""Gradients of pooling. Each is the same linear map, run in the other direction."""

from jsparse._core.autodiff import define_rule
from jsparse.primitives.pooling import avg_pool3d, max_pool3d, max_pool_grad

define_rule(max_pool3d, x=lambda g, s: max_pool_grad(s.taps, s.winners, g[0], to_inputs=True))
define_rule(
    max_pool_grad, x=lambda g, s: max_pool_grad(s.taps, s.winners, g, to_inputs=not s.to_inputs)
)
define_rule(
    avg_pool3d, x=lambda g, s: avg_pool3d(s.taps, g, divisor=s.divisor, to_inputs=not s.to_inputs)
)

"""Gradients of max pooling. With the winners fixed, it is linear."""

from jsparse._core.autodiff import define_rule
from jsparse.primitives import pooling

define_rule(pooling.pool_winners)
define_rule(pooling.max_pool3d, x=lambda g, s: pooling.max_pool_grad(s.taps, s.winners, g))
define_rule(pooling.max_pool_grad, x=lambda g, s: pooling.max_pool3d(s.taps, s.winners, g))

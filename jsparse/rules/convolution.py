"""Gradients of convolution, pooling and batch norm.

A convolution and its weight gradient are each other's transposes.
"""

from jax import Array

from jsparse.primitives import moves, normalization, pooling
from jsparse.primitives.convolution import CONVOLUTIONS, conv_input_grad, conv_weight_grad
from jsparse.rules.base import Saved, define_rule
from jsparse.rules.elementwise import define_pointwise


def _convolve_backwards(g: Array, weight: Array, saved: Saved) -> Array:
    (n_taps, group_in, n_out), groups = weight.shape, saved.groups
    swapped = weight.reshape(n_taps, group_in, groups, n_out // groups).transpose(0, 3, 2, 1)
    taps, swapped = saved.taps.reversed(swapped.reshape(n_taps, n_out // groups, groups * group_in))
    return conv_input_grad(taps, g, swapped, groups=groups)


for _convolution in CONVOLUTIONS.values():
    define_rule(
        _convolution,
        x=lambda g, s: _convolve_backwards(g, s.weight, s),
        weight=lambda g, s: conv_weight_grad(s.taps, s.x, g, groups=s.groups),
    )
define_rule(
    conv_weight_grad,
    x=lambda h, s: _convolve_backwards(s.g, h, s),
    g=lambda h, s: conv_input_grad(s.taps, s.x, h, groups=s.groups),
)

define_rule(pooling.pool_winners)
define_rule(pooling.max_pool3d, x=lambda g, s: pooling.max_pool_grad(s.taps, s.winners, g))
define_rule(pooling.max_pool_grad, x=lambda g, s: pooling.max_pool3d(s.taps, s.winners, g))
define_rule(pooling.global_pool, x=lambda g, s: moves.take(s.target, g))

for _norm in (normalization.batch_norm, normalization.sync_batch_norm):
    define_pointwise(
        _norm,
        x=lambda g, s: g * s.factor,
        mean=lambda g, s: -g * s.factor,
        factor=lambda g, s: g * (s.x - s.mean),
        bias=lambda g, s: g,
    )

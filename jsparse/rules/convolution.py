"""Gradients of convolution, which is bilinear: it and its weight gradient are transposes."""

from jax import Array

from jsparse._core.autodiff import Saved, define_rule
from jsparse.primitives.convolution import conv, conv_weight_grad

conv_input_grad = conv.as_op["conv_input_grad"]


def _convolve_backwards(g: Array, weight: Array, saved: Saved) -> Array:
    (n_taps, group_in, n_out), groups = weight.shape, saved.groups
    swapped = weight.reshape(n_taps, group_in, groups, n_out // groups).transpose(0, 3, 2, 1)
    taps, swapped = saved.taps.reversed(swapped.reshape(n_taps, n_out // groups, groups * group_in))
    return conv_input_grad(taps, g, swapped, groups=groups)


define_rule(
    conv,
    x=lambda g, s: _convolve_backwards(g, s.weight, s),
    weight=lambda g, s: conv_weight_grad(s.taps, s.x, g, groups=s.groups),
)
define_rule(
    conv_weight_grad,
    x=lambda h, s: _convolve_backwards(s.g, h, s),
    g=lambda h, s: conv_input_grad(s.taps, s.x, h, groups=s.groups),
)

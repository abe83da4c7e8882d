"""Neural network ops as plain functions. They need no Flax."""

from jsparse._ops.attention import attention
from jsparse._ops.convolution import (
    conv2d,
    conv3d,
    inverse_conv2d,
    inverse_conv3d,
    subm_conv2d,
    subm_conv3d,
)
from jsparse._ops.convolution_any_rank import conv, conv_transpose, inverse_conv, subm_conv
from jsparse._ops.convolution_interpolate import interpolate
from jsparse._ops.convolution_transposed import conv_transpose2d, conv_transpose3d
from jsparse._ops.convolution_upsample import upsample
from jsparse._ops.convolution_windows import neighbour_table
from jsparse._ops.elementwise_activations import (
    elu,
    gelu,
    leaky_relu,
    relu,
    relu6,
    sigmoid,
    silu,
)
from jsparse._ops.elementwise_dropout import dropout
from jsparse._ops.message_passing import aggregate, edge_scores
from jsparse._ops.normalization import batch_norm, sync_batch_norm
from jsparse._ops.normalization_local import broadcast, instance_norm, layer_norm
from jsparse._ops.normalization_log_softmax import log_softmax
from jsparse._ops.pooling import avg_pool2d, avg_pool3d, global_pool, max_pool2d, max_pool3d
from jsparse._ops.reduction import softmax
from jsparse._patterns.neighbours import NeighbourTable

__all__ = [
    "NeighbourTable",
    "aggregate",
    "attention",
    "avg_pool2d",
    "avg_pool3d",
    "batch_norm",
    "broadcast",
    "conv",
    "conv2d",
    "conv3d",
    "conv_transpose",
    "conv_transpose2d",
    "conv_transpose3d",
    "dropout",
    "edge_scores",
    "elu",
    "fused_attention",
    "gelu",
    "global_pool",
    "instance_norm",
    "interpolate",
    "inverse_conv",
    "inverse_conv2d",
    "inverse_conv3d",
    "layer_norm",
    "leaky_relu",
    "log_softmax",
    "max_pool2d",
    "max_pool3d",
    "maxpool",
    "neighbour_table",
    "relu",
    "relu6",
    "sigmoid",
    "silu",
    "softmax",
    "subm_conv",
    "subm_conv2d",
    "subm_conv2d_igemm",
    "subm_conv3d",
    "subm_conv3d_igemm",
    "sync_batch_norm",
    "upsample",
]

# Paddle's other names for the same ops.
fused_attention = attention
maxpool = max_pool3d
subm_conv2d_igemm = subm_conv2d
subm_conv3d_igemm = subm_conv3d

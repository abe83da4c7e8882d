"""Choosing, tuning and adding kernels."""

from jsparse._errors import TuningCacheWarning
from jsparse.kernels import UnsupportedError
from jsparse.kernels.cpu.configs import NativeConvConfig, NativeProductConfig, NativeRowsConfig
from jsparse.kernels.gpu.attention import AttentionConfig
from jsparse.kernels.gpu.convolution import ConvConfig
from jsparse.kernels.gpu.mosaic import MosaicConfig
from jsparse.kernels.gpu.sddmm import SddmmConfig
from jsparse.kernels.gpu.softmax import SoftmaxConfig
from jsparse.kernels.gpu.spmm import SpmmConfig
from jsparse.primitives.lowering import Decision
from jsparse.tuning._kernels import pin, register_kernel
from jsparse.tuning._observe import explain
from jsparse.tuning._report import Report, Trial, load
from jsparse.tuning._search import tune

__all__ = [
    "AttentionConfig",
    "ConvConfig",
    "Decision",
    "MosaicConfig",
    "NativeConvConfig",
    "NativeProductConfig",
    "NativeRowsConfig",
    "Report",
    "SddmmConfig",
    "SoftmaxConfig",
    "SpmmConfig",
    "Trial",
    "TuningCacheWarning",
    "UnsupportedError",
    "explain",
    "load",
    "pin",
    "register_kernel",
    "tune",
]

"""Choosing, tuning and adding kernels."""

from jsparse._core.errors import GpuFallbackWarning, TuningCacheWarning, UnsupportedError
from jsparse._core.kernel_choice import Decision
from jsparse.kernels.cpu.configs import NativeConvConfig, NativeProductConfig, NativeRowsConfig
from jsparse.kernels.mosaic.configs import MosaicAttentionConfig, MosaicConfig, MosaicConvConfig
from jsparse.kernels.triton.attention import AttentionConfig
from jsparse.kernels.triton.convolution import ConvConfig
from jsparse.kernels.triton.sddmm import SddmmConfig
from jsparse.kernels.triton.softmax import SoftmaxConfig
from jsparse.kernels.triton.spmm import SpmmConfig
from jsparse.tuning._kernels import pin, register_kernel
from jsparse.tuning._observe import explain
from jsparse.tuning._report import Report, Trial, load
from jsparse.tuning._search import tune

__all__ = [
    "AttentionConfig",
    "ConvConfig",
    "Decision",
    "GpuFallbackWarning",
    "MosaicAttentionConfig",
    "MosaicConfig",
    "MosaicConvConfig",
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

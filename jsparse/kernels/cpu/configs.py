"""The configs of the native kernels."""

import dataclasses

from jsparse.kernels.config import Config, among


@dataclasses.dataclass(frozen=True)
class NativeProductConfig(Config):
    """The config of the native kernels for SpMM and SDDMM.

    Attributes:
      grain: The least number of multiplications that one task gets.
      prefetch: How many entries ahead the dense rows are prefetched, or 0 for no prefetching.
        Rows that are likely to be in the cache already are never prefetched.
      columns: A wider operand is packed and multiplied in blocks of this width. 0 turns that off.
      transpose_first: Whether a transposed product sorts the entries instead of scattering them.
        A frozen pattern has sorted them already.
    """

    grain: int = among(1 << 14, 1 << 16, 1 << 18, 1 << 20, 1 << 22, default=1 << 18)
    prefetch: int = among(0, 8, 16, 32, 64, default=16)
    columns: int = among(32, 64, 128, 0, default=0)
    transpose_first: bool = among(False, True, default=False)


@dataclasses.dataclass(frozen=True)
class NativeRowsConfig(Config):
    """The config of the native kernels for softmax and attention.

    Attributes:
      entries: About how many entries go through all the steps before the next ones begin.
    """

    entries: int = among(512, 2048, 8192, 32768, default=2048)


@dataclasses.dataclass(frozen=True)
class NativeConvConfig(Config):
    """The config of the native kernels for convolution.

    Attributes:
      rows: The number of output sites that get all their taps before the next ones begin.
    """

    rows: int = among(64, 128, 256, 512, default=512)

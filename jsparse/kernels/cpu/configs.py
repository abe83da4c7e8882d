"""The configs of the native kernels."""

import dataclasses

from jsparse.kernels.config import Config, among


@dataclasses.dataclass(frozen=True)
class NativeProductConfig(Config):
    """A task has at least `grain` multiplications, and reads `prefetch` entries ahead.

    Wider operands than `columns` are packed and multiplied in blocks, unless that is 0.
    With `transpose_first`, a transposed product sorts the entries instead of scattering them.
    """

    grain: int = among(1 << 14, 1 << 16, 1 << 18, 1 << 20, 1 << 22, default=1 << 18)
    prefetch: int = among(0, 8, 16, 32, 64, default=16)
    columns: int = among(32, 64, 128, 0, default=0)
    transpose_first: bool = among(False, True, default=False)


@dataclasses.dataclass(frozen=True)
class NativeRowsConfig(Config):
    """Softmax and attention go through each of their steps on about `entries` at a time."""

    entries: int = among(512, 2048, 8192, 32768, default=2048)


@dataclasses.dataclass(frozen=True)
class NativeConvConfig(Config):
    """All taps are added to a block of `rows` outputs before the next block is begun."""

    rows: int = among(64, 128, 256, 512, default=512)

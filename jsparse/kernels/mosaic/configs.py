"""The configs of the Mosaic GPU kernels."""

import dataclasses

from jsparse.kernels.config import Config, among, powers_of_two


@dataclasses.dataclass(frozen=True)
class MosaicConfig(Config):
    """The config of the Mosaic GPU kernels that walk entries: products, softmax, sums and gathers.

    A *team* is the adjacent threads, 32 at most, that share one dense row.

    Attributes:
      items: The number of entries that each team takes. A block takes 4,096 at most.
      loads: How many loads of 16 bytes each thread makes from a row. More make the teams smaller.
      unroll: The number of entries whose rows a team loads before it uses the first.
    """

    items: int = powers_of_two(1, 256)
    loads: int = among(1, 2, 4, default=1)
    unroll: int = powers_of_two(1, 8, default=4)


@dataclasses.dataclass(frozen=True)
class MosaicAttentionConfig(MosaicConfig):
    """The config of the Mosaic GPU kernels for attention.

    Attributes:
      items, loads, unroll: As in `MosaicConfig`, for the kernels that work on rows.
      outputs: How many columns of its results a warp sums at once, in the kernels that work on
        blocks. Wider heads take several passes, each of which computes the scores again.
    """

    outputs: int = powers_of_two(32, 256, default=128)


@dataclasses.dataclass(frozen=True)
class MosaicConvConfig(Config):
    """The config of the Mosaic GPU kernels for convolution. Depthwise ones have nothing to tune.

    Attributes:
      rows: The number of sites in a tile. In the weight's gradient, a warp takes 8 tiles or more.
      inputs: The number of input channels in a tile.
      outputs: The number of output channels in a tile.
    """

    rows: int = among(64, 128)
    inputs: int = powers_of_two(16, 128)
    outputs: int = powers_of_two(16, 128)

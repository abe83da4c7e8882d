"""The geometry of a convolution or pooling window."""

import math
from collections.abc import Iterator
from typing import NamedTuple


class Window(NamedTuple):
    """On each axis, tap `k` of output `o` reads input `o * stride - before + k * dilation`.

    The batch axis counts as the first, with a window of 1. Taps are numbered row-major.
    """

    size: tuple[int, ...]
    stride: tuple[int, ...]
    dilation: tuple[int, ...]
    before: tuple[int, ...]

    def __str__(self) -> str:
        kernel = f"kernel {self.size[1:]}, stride {self.stride[1:]}, dilation {self.dilation[1:]}"
        return f"{kernel}, leading padding {self.before[1:]}"

    @property
    def taps(self) -> int:
        return math.prod(self.size)

    def axes(self) -> Iterator[tuple[int, int, int, int]]:
        """Size, stride, dilation and leading padding, for each axis."""
        return zip(self.size, self.stride, self.dilation, self.before, strict=True)

    def padded(self, extents: tuple[int, ...], out_extents: tuple[int, ...]) -> tuple[int, ...]:
        """A grid that holds the input and every tap, so that no tap wraps into another row."""
        return tuple(
            max(n + before, (out - 1) * stride + (size - 1) * dilation + 1, 1)
            for n, out, (size, stride, dilation, before) in zip(
                extents, out_extents, self.axes(), strict=True
            )
        )

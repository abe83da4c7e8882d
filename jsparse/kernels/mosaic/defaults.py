"""The default configs of the kernels that walk entries, chosen by `gpu_checks.counts`.

They are also asked of calls that a kernel then refuses, such as complex or symbolic ones.
"""

import math
from typing import Any

import jax.numpy as jnp

from jsparse.kernels.mosaic.configs import MosaicAttentionConfig, MosaicConfig
from jsparse.kernels.mosaic.teams import Team

FOR_GATHER = MosaicConfig(items=4)


def _team(x: Any, axis: int) -> Team:
    width = math.prod(x.shape[axis:])
    dtype = jnp.float16 if x.dtype.itemsize == 2 else jnp.float32
    return Team.of(width if isinstance(width, int) else 64, dtype)


def _loads(x: Any, axis: int = 1) -> int:
    """Two take fewer instructions, and suit rows of which a team still reads 128 bytes at once."""
    return 2 if x.dtype.itemsize > 2 and _team(x, axis).size >= 16 else 1


def _items(x: Any, axis: int = 1) -> int:
    """With 256 entries or more in a block, its two partial sums cost under 2% of its bytes."""
    return max(256 // _team(x, axis).per_block, 16)


def for_sums(dense: Any) -> MosaicConfig:
    return MosaicConfig(_items(dense), _loads(dense))


def for_messages(like: Any) -> MosaicConfig:
    """An edge has two rows to load, or a state of twice the size, so fewer are in flight."""
    return MosaicConfig(_items(like), unroll=2)


def for_sddmm(left: Any) -> MosaicConfig:
    return MosaicConfig(items=16, loads=_loads(left), unroll=4 // _loads(left))


def for_softmax(x: Any) -> MosaicConfig:
    return MosaicConfig(_items(x))


def for_attention(key: Any, value: Any) -> MosaicAttentionConfig:
    """An entry has three rows to load, or four in the gradient, so few need be in flight."""
    wider = max(key, value, key=lambda x: _team(x, 2).size)
    loads = _loads(wider, 2)
    return MosaicAttentionConfig(_items(wider, 2), loads, unroll=2 // loads)

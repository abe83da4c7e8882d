"""The default configs of the kernels that walk entries, chosen by `gpu_checks.counts`.

They are also asked of calls that a kernel then refuses, such as complex or symbolic ones.
"""

import math
from typing import Any

import jax.numpy as jnp

from jsparse.kernels.mosaic.configs import MosaicAttentionConfig, MosaicConfig
from jsparse.kernels.mosaic.teams import Team

FOR_GATHER = MosaicConfig(items=4)


def _team(x: Any, axis: int, loads: int) -> Team:
    width = math.prod(x.shape[axis:])
    dtype = jnp.float16 if x.dtype.itemsize == 2 else jnp.float32
    return Team.of(width if isinstance(width, int) else 64, dtype, loads)


def _loads(x: Any, axis: int = 1) -> int:
    """Two save a fifth of the instructions or more, where a team still reads 128 bytes at once."""
    return 2 if x.dtype.itemsize > 2 and _team(x, axis, 1).size >= 16 else 1


def _items(team: Team) -> int:
    """With 256 entries or more in a block, its two partial sums cost under 2% of its bytes."""
    return max(256 // team.per_block, 16)


def for_sums(dense: Any) -> MosaicConfig:
    return MosaicConfig(_items(_team(dense, 1, _loads(dense))), _loads(dense))


def for_sddmm(left: Any) -> MosaicConfig:
    return MosaicConfig(items=16, loads=_loads(left), unroll=4 // _loads(left))


def for_softmax(x: Any) -> MosaicConfig:
    return MosaicConfig(_items(_team(x, 1, 1)))


def for_attention(key: Any, value: Any) -> MosaicAttentionConfig:
    """An entry has three rows to load, or four in the gradient, so few need be in flight."""
    wider = max(key, value, key=lambda x: _team(x, 2, 1).size)
    loads = _loads(wider, 2)
    return MosaicAttentionConfig(_items(_team(wider, 2, loads)), loads, unroll=2 // loads)

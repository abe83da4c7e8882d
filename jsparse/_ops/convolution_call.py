"""What all convolutions share: from checked operands, through a table, to the primitive."""

import dataclasses
import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jsparse._arrays import CooArray
from jsparse._core.dtypes import in_dtype
from jsparse._ops.binary import add
from jsparse._ops.convolution_weights import checked_parameters
from jsparse._ops.convolution_windows import (
    geometry_of,
    require_channels_last,
    require_room_for_table,
    require_table,
    spatial_rank,
    table_for,
    transposed_geometry_of,
)
from jsparse._patterns.base import Pattern
from jsparse._patterns.index_op import with_error_of
from jsparse._patterns.neighbours import table_between
from jsparse._patterns.reuse import checked_against
from jsparse.primitives.convolution import conv
from jsparse.primitives.convolution_neighbours import Taps


@dataclasses.dataclass
class Convolution:
    """One call's operands, once they are checked."""

    op: str
    x: CooArray
    weight: Array
    bias: Array | None
    groups: int

    @classmethod
    def of(
        cls, op: str, x: CooArray, weight: Any, bias: Any, groups: Any, data_format: str = ""
    ) -> "Convolution":
        """Only an op that has a rank in its name, such as `conv3d`, has a `data_format`."""
        if op[-2].isdigit():
            require_channels_last(op, x, int(op[-2]), data_format)
        else:
            spatial_rank(op, x)
        goes_up = op.startswith(("conv_transpose", "inverse_conv"))
        parameters = checked_parameters(op, x.shape, weight, bias, groups, is_transposed=goes_up)
        return cls(op, x, *parameters)

    def _apply(self, taps: Taps, weight: Array, pattern: Pattern) -> CooArray:
        dtype = jnp.result_type(self.x.dtype, weight)
        dtype = np.dtype(np.int8) if dtype == np.bool_ else dtype
        operands = in_dtype(self.x.data, dtype), in_dtype(weight, dtype)
        out = self.x._on(pattern, conv.as_op[self.op](taps, *operands, groups=self.groups))
        return out if self.bias is None else add(out, self.bias)

    def _apply_reversed(self, taps: Taps, pattern: Pattern) -> CooArray:
        taps, weight = taps.reversed(self._by_taps())
        return self._apply(taps, weight, pattern)

    def _by_taps(self) -> Array:
        return self.weight.reshape(math.prod(self.weight.shape[:-2]), *self.weight.shape[-2:])

    def forwards(self, *window: Any, capacity: int | None = None, table: Any) -> CooArray:
        pattern, kernel_size = self.x.pattern, self.weight.shape[:-2]
        submanifold = self.op.startswith("subm")
        geometry = geometry_of(
            self.op, pattern.shape, kernel_size, *window, submanifold=submanifold
        )
        table, output = table_for(self.op, pattern, geometry, capacity, table)
        return self._apply(table._taps_for(output), self._by_taps(), output)

    def transposed(self, *window: Any, capacity: int | None, table: Any) -> CooArray:
        pattern = self.x.pattern
        geometry = transposed_geometry_of(self.op, pattern.shape, self.weight.shape[:-2], *window)
        table, output = table_for(self.op, pattern, geometry, capacity, table)
        return self._apply_reversed(table._taps_for(output), output)

    def backwards(self, like: CooArray, *window: Any, table: Any) -> CooArray:
        op, coarse, fine = self.op, self.x.pattern, like.pattern
        if like.sparse_dim() != self.x.sparse_dim():
            raise ValueError(
                f"{op}: like must have sparse_dim={self.x.sparse_dim()}, got {like.sparse_dim()}"
            )
        geometry = geometry_of(op, fine.shape, self.weight.shape[:-2], *window, ceil_mode=True)
        if coarse.shape != geometry.out_extents:
            geometry = geometry_of(op, fine.shape, self.weight.shape[:-2], *window)
        if coarse.shape != geometry.out_extents:
            raise ValueError(
                f"{op}: {geometry.window} takes like's grid {fine.shape} to "
                f"{geometry.out_extents}, but x has the grid {coarse.shape}"
            )
        output = with_error_of(op, fine, coarse)
        if table is None:
            require_room_for_table(op, geometry.window, fine.capacity, coarse.capacity)
            table = table_between(fine, coarse, geometry.window)
        else:
            require_table(op, table, geometry)
            output = checked_against(op, "table", output, table._input, fine)
            output = checked_against(op, "table", output, table._output, coarse)
        return self._apply_reversed(table._taps_for(output), output)

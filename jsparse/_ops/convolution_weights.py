"""Checks a convolution's weight and bias, and recognises the layouts of other libraries."""

from collections.abc import Sequence
from typing import Any

from jax import Array

from jsparse._core.inputs import as_dense, as_int

_KERNEL_AXES = {1: "kL", 2: "kH, kW", 3: "kD, kH, kW"}


def _oddness(kernel: Sequence[int]) -> tuple[int, int]:
    """Real kernels are small, and mostly have the same size on each axis."""
    return max(kernel), len(set(kernel))


def _layout_hint(shape: tuple[int, ...], rank: int, group_in: int, is_transposed: bool) -> str:
    """Advice for a weight that would fit if its axes were in another order, or else nothing."""
    if len(shape) != rank + 2:
        side = round(shape[0] ** (1 / rank)) if len(shape) == 3 else 0
        if side and side**rank == shape[0] and shape[1] == group_in:
            return " It looks like MinkowskiEngine's (taps, in, out), whose taps must be unfolded."
        return ""
    axes = tuple(range(rank + 2))
    layouts = {
        "spconv's (out, *kernel, in)": (*axes[1:], 0),
        "(*kernel, out, in)": (*axes[:-2], rank + 1, rank),
    }
    if is_transposed:
        layouts["torch's (in, out, *kernel)"] = (*axes[2:], 0, 1)
    else:
        layouts["torch's (out, in, *kernel)"] = (*axes[2:], 1, 0)
    readings = [
        (_oddness([shape[axis] for axis in order[:-2]]), name, order)
        for name, order in layouts.items()
        if shape[order[-2]] == group_in
    ]
    if not readings or (best := min(readings)[0]) > _oddness(shape[:-2]):
        return ""
    return "".join(
        f" If its layout is {name}, pass weight.transpose{order}, of shape "
        f"{tuple(shape[axis] for axis in order)}."
        for oddness, name, order in readings
        if oddness == best
    )


def checked_parameters(
    op: str, shape: tuple[int, ...], weight: Any, bias: Any, groups: Any, *, is_transposed: bool
) -> tuple[Array, Array | None, int]:
    """The weight, bias and number of groups of a convolution of a grid of `shape`."""
    weight, groups = as_dense(op, "weight", weight), as_int(op, "groups", groups)
    rank, n_in = len(shape) - 2, shape[-1]
    if groups < 1 or n_in % groups:
        raise ValueError(f"{op}: groups={groups} must divide the {n_in} channels of x")
    group_in = n_in // groups
    if weight.ndim != rank + 2 or weight.shape[-2] != group_in:
        kernel = _KERNEL_AXES.get(rank) or ", ".join(f"k{axis + 1}" for axis in range(rank))
        raise ValueError(
            f"{op}: weight must have shape ({kernel}, {group_in}, output channels) for x of shape "
            f"{shape}{f' with groups={groups}' * (groups > 1)}, got {weight.shape}."
            + _layout_hint(weight.shape, rank, group_in, is_transposed)
        )
    n_out = weight.shape[-1]
    bias = None if bias is None else as_dense(op, "bias", bias)
    if n_out % groups:
        problem = f"groups={groups} must divide the {n_out} output channels"
    elif bias is not None and bias.shape != (n_out,):
        problem = f"bias must have shape ({n_out},), got {bias.shape}, for the output channels"
    else:
        return weight, bias, groups
    # With as many channels as the kernel is wide, a weight in another layout gets this far.
    is_odd = _oddness(weight.shape[:-2]) > _oddness(weight.shape[1:-1])
    hint = _layout_hint(weight.shape, rank, group_in, is_transposed) if is_odd else ""
    raise ValueError(f"{op}: {problem} of weight {weight.shape}.{hint}")

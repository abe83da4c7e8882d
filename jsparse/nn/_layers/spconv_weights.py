"""Loads the state dict of a spconv and torch model into Flax layers, without importing torch."""

import dataclasses
import math
from collections.abc import Iterator, Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np
from flax import nnx

from jsparse.nn._layers.normalization import BatchNorm
from jsparse.nn._layers.sites import SiteLinear
from jsparse.nn._layers.windows import Convolution, SpreadingConvolution

_OP = "load_spconv"
_COUNTERS = ("num_batches_tracked", "max_num_voxels_during_training")
_MOST_SHOWN = 12

# Torch's names for the variables whose names differ.
_NAMES: dict[Any, dict[str, str]] = {
    BatchNorm: {"mean": "running_mean", "variance": "running_var"},
    nnx.BatchNorm: {"scale": "weight", "mean": "running_mean", "var": "running_var"},
    nnx.LayerNorm: {"scale": "weight"},
    nnx.Linear | nnx.Conv: {"kernel": "weight"},
}


@dataclasses.dataclass(frozen=True)
class _Target:
    """One variable of the model."""

    layer: Any
    variable: nnx.Variable
    is_weight: bool

    def axes(self, version: int) -> tuple[int, ...]:
        """Which of the variable's axes each axis of the stored array is."""
        axes = tuple(range(self.variable.ndim))
        if self.is_weight and isinstance(self.layer, Convolution) and version == 2:
            return axes[-1], *axes[:-1]
        if self.is_weight and isinstance(self.layer, SiteLinear | nnx.Linear | nnx.Conv):
            return axes[-1], axes[-2], *axes[:-2]
        return axes

    def stored_shape(self, version: int) -> tuple[int, ...]:
        return tuple(self.variable.shape[axis] for axis in self.axes(version))

    def converted(self, array: np.ndarray, version: int) -> Any:
        if self.is_weight and _is_pointwise(self.layer):
            # spconv multiplies by this weight's memory as an (in, out) matrix, whatever its shape.
            array = array.reshape(self.variable.shape)
        else:
            array = array.transpose(np.argsort(self.axes(version)))
        return jnp.array(array, self.variable.dtype)


def _is_pointwise(layer: Any) -> bool:
    if not isinstance(layer, Convolution) or math.prod(layer.kernel_size) > 1:
        return False
    return not isinstance(layer, SpreadingConvolution) or np.prod(layer.stride) == 1


def _targets(model: nnx.Module) -> Iterator[tuple[str, _Target]]:
    """The model's parameters and statistics, under the names that torch would give them."""
    nodes = dict(nnx.iter_graph(model))
    for path, variable in nodes.items():
        if isinstance(variable, nnx.Param | nnx.BatchStat):
            layer, name = nodes[path[:-1]], str(path[-1])
            for kind, names in _NAMES.items():
                name = names.get(name, name) if isinstance(layer, kind) else name
            parents = [
                str(key)
                for depth, key in enumerate(path[:-1])
                if not (key == "layers" and isinstance(nodes[path[:depth]], nnx.Sequential))
            ]
            yield ".".join([*parents, name]), _Target(layer, variable, name == "weight")


def _as_numpy(value: Any) -> np.ndarray:
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        value = value.float() if value.element_size() < 4 else value  # NumPy has no bfloat16.
        return value.numpy()
    return np.asarray(value)


def _require_fit(targets: dict[str, _Target], arrays: dict[str, np.ndarray], version: int) -> None:
    misshapen, missing = [], []
    for name, target in targets.items():
        wanted = target.stored_shape(version)
        if name not in arrays:
            missing.append(f"{name} of shape {wanted} is missing")
        elif (given := arrays[name].shape) != wanted:
            fits_other = given == target.stored_shape(other := 3 - version)
            hint = f", which is the layout of version={other}" * fits_other
            misshapen.append(f"{name} must have shape {wanted}, got {given}{hint}")
    unused = [f"{n} of shape {a.shape} is not used" for n, a in arrays.items() if n not in targets]
    lines = []
    for problems in (misshapen, missing, unused):
        lines += problems[:_MOST_SHOWN]
        if len(problems) > _MOST_SHOWN:
            lines.append(f"and {len(problems) - _MOST_SHOWN} more like these")
    if lines:
        raise ValueError("\n  ".join([f"{_OP}: state_dict does not fit the model:", *lines]))


def load_spconv(
    model: nnx.Module, state_dict: Mapping[str, Any], *, version: int = 2, prefix: str = ""
) -> None:
    """Set the parameters and batch statistics of `model` from those of a spconv model.

    Entries are matched by name, so the two models must name their parts alike. The layers of an
    `nnx.Sequential` are numbered as torch numbers them. Besides the layers of `jsparse.nn`, the
    model may hold Flax's `Linear`, `Conv`, `BatchNorm` and `LayerNorm`. Any other parameter is
    copied as it is. Each variable keeps its dtype. If an entry is missing, unused or wrongly
    shaped, the error names it and the model is left unchanged.

    A state dict holds no settings. Construct each batch norm with torch's `eps` as its `epsilon`,
    and with one minus torch's `momentum`.

    Args:
      state_dict: A mapping from names to torch tensors or NumPy arrays.
      version: 2 for convolution weights of shape `(out, *kernel, in)`, as spconv 2.2 and later
        store them, or 1 for the `(*kernel, in, out)` of spconv 1.
      prefix: Only the entries whose names start with it are read, such as `"backbone_3d."`.

    Example:
      >>> from flax import nnx
      >>> model = nnx.Sequential(jsparse.nn.SubmConv3D(4, 16, 3, rngs=nnx.Rngs(0)))
      >>> saved = {"0.weight": np.ones((16, 3, 3, 3, 4)), "0.bias": np.zeros(16)}
      >>> jsparse.nn.load_spconv(model, saved)
      >>> model.layers[0].weight.shape, model.layers[0].weight[...].min().item()
      ((3, 3, 3, 4, 16), 1.0)
    """
    if not isinstance(model, nnx.Module):
        raise TypeError(f"{_OP}: model must be an nnx.Module, got {type(model).__name__}")
    if not isinstance(state_dict, Mapping):
        raise TypeError(
            f"{_OP}: state_dict must map names to arrays, got {type(state_dict).__name__}"
        )
    if version not in (1, 2):
        raise ValueError(f"{_OP}: version must be 1 or 2, got {version!r}")
    prefix += "." if prefix and not prefix.endswith(".") else ""
    targets = {prefix + name: target for name, target in _targets(model)}
    arrays = {
        name: _as_numpy(value)
        for name, value in state_dict.items()
        if name.startswith(prefix) and (name in targets or not name.endswith(_COUNTERS))
    }
    _require_fit(targets, arrays, version)
    values = [target.converted(arrays[name], version) for name, target in targets.items()]
    for target, value in zip(targets.values(), values, strict=True):
        target.variable.set_value(value)

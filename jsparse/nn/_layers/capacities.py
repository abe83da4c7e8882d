"""Layers that hold a capacity, and how the capacities of a whole model are measured and set."""

import itertools
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from flax import nnx

from jsparse._arrays.capacities import measure_capacities
from jsparse._core.inputs import as_capacity


class CapacityLayer(nnx.Module):
    """The base class of the layers that make a new pattern, and hold its `capacity`.

    `fit_capacities` and `set_capacities` act on every such layer of a model. Subclass it for a
    module of your own that passes `self.capacity` to an op.

    Example:
      >>> class Positives(jsparse.nn.CapacityLayer):
      ...     def __call__(self, x):
      ...         return jsparse.select(x, x > 0, capacity=self.capacity)
      >>> Positives(capacity=8)(jsparse.to_sparse_coo([1.0, -2.0, 3.0]))
      CooArray(float32[3], nnz=2, capacity=8, {0: 1.0, 2: 3.0})
    """

    capacity: Any = None

    def __init__(self, *, capacity: int | None = None) -> None:
        self.capacity = as_capacity(type(self).__name__, capacity)

    def _capacity_for(self, capacity: int | None, table: Any = None) -> int | None:
        """A call's own capacity comes first, and a table brings one with it."""
        return self.capacity if capacity is None and table is None else capacity


def _layers_of(op: str, model: nnx.Module) -> dict[str, CapacityLayer]:
    if not isinstance(model, nnx.Module):
        raise TypeError(f"{op}: model must be an nnx.Module, got {type(model).__name__}")
    return {
        ".".join(map(str, path)): node
        for path, node in nnx.iter_graph(model)
        if isinstance(node, CapacityLayer)
    }


def _call(model: Any, sample: Any) -> Any:
    return model(*sample) if type(sample) is tuple else model(sample)


def fit_capacities(
    model: nnx.Module,
    samples: Iterable[Any],
    run: Callable[[Any, Any], Any] | None = None,
    *,
    headroom: float = 1.25,
    multiple: int = 64,
) -> dict[str, int | None]:
    """Measure the capacity that each layer of `model` needs for `samples`, and set it.

    A copy of the model is run without `jit`, so the model's batch statistics and random state do
    not change. A layer whose capacity no sample used keeps the one that it has. The result maps the
    path of each `CapacityLayer` to its capacity. Save it with the model's state, as JSON for
    example, and pass it to `set_capacities` when you restore the model.

    Args:
      samples: Inputs of the model. A tuple stands for several arguments.
      run: A function `run(model, sample)` to call in place of the model itself.
      headroom, multiple: The margin and the rounding, as for `jsparse.measure_capacities`.

    Example:
      >>> from flax import nnx
      >>> model = nnx.Sequential(jsparse.nn.MaxPool3D(2), jsparse.nn.MaxPool3D(2))
      >>> x = jsparse.to_sparse_coo(np.ones((1, 8, 8, 8, 1)), sparse_dim=4)
      >>> jsparse.nn.fit_capacities(model, [x], multiple=4)  # They store 64 and 8 sites.
      {'layers.0': 80, 'layers.1': 12}
      >>> nnx.jit(lambda model, x: model(x))(model, x).capacity
      12
    """
    op = "fit_capacities"
    layers = _layers_of(op, model)
    if hasattr(samples, "shape"):
        raise TypeError(f"{op}: samples must be a list of inputs, got one array. Pass [x].")
    if not layers:
        return {}
    rest = iter(samples)
    if not (first := list(itertools.islice(rest, 1))):
        raise ValueError(f"{op}: samples is empty, or is an iterator that has been used up")
    samples = itertools.chain(first, rest)
    trial, used = nnx.clone(model), set[str]()
    copies = _layers_of(op, trial)

    def attempt(sample: Any, probes: Any) -> None:
        for name, layer in copies.items():
            layer.capacity = probes[name]
        (run or _call)(trial, sample)
        used.update(name for name in copies if probes[name].is_used)

    measured = measure_capacities(attempt, samples, headroom=headroom, multiple=multiple)
    for name in used:
        layers[name].capacity = measured[name]
    return {name: layer.capacity for name, layer in layers.items()}


def set_capacities(model: nnx.Module, capacities: Mapping[str, int | None]) -> None:
    """Give the layers of `model` the capacities that `fit_capacities` returned for one like it.

    The names must be those of all the model's layers that have a capacity, and no others.

    Example:
      >>> from flax import nnx
      >>> model = nnx.Sequential(jsparse.nn.MaxPool3D(2), jsparse.nn.ReLU())
      >>> jsparse.nn.set_capacities(model, {"layers.0": 80})
      >>> model.layers[0].capacity
      80
    """
    op = "set_capacities"
    layers = _layers_of(op, model)
    if not isinstance(capacities, Mapping):
        raise TypeError(f"{op}: capacities must be a dict, got {type(capacities).__name__}")
    if set(capacities) != set(layers):
        raise ValueError(
            f"{op}: the model's layers with a capacity are {list(layers)}, got {list(capacities)}"
        )
    checked = {name: as_capacity(f"{op}: {name}", size) for name, size in capacities.items()}
    for name, layer in layers.items():
        layer.capacity = checked[name]

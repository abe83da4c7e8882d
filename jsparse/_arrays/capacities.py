"""Measures the capacities that a model needs."""

import collections
import math
from collections.abc import Callable, Hashable, Iterable
from typing import Any

from jsparse._core.capacity_probe import CapacityProbe


class _Probes(collections.UserDict[Hashable, CapacityProbe]):
    """Has every key."""

    def __missing__(self, name: Hashable) -> CapacityProbe:
        return self.data.setdefault(name, CapacityProbe())


def measure_capacities(
    function: Callable[[Any, Any], Any],
    samples: Iterable[Any],
    *,
    headroom: float = 1.25,
    multiple: int = 64,
) -> dict[Any, int]:
    """Find the capacities that `function(sample, capacities)` needs for all of `samples`.

    `function` must pass `capacities[name]` as the `capacity=` of its ops, under names of its own
    choosing. It is run on each sample without `jit`. The result is a dict that maps each name to
    its largest number of entries, multiplied by `headroom` and rounded up to a multiple of
    `multiple`. Pass that dict as `capacities` from then on.

    Example:
      >>> def build(dense, capacities):
      ...     return jsparse.to_sparse_csr(dense, capacity=capacities["input"])
      >>> samples = [np.eye(4), np.ones((4, 4))]  # They have 4 and 16 entries.
      >>> jsparse.measure_capacities(build, samples, headroom=1.25, multiple=8)
      {'input': 24}
    """
    if not headroom >= 1 or multiple < 1:
        raise ValueError(
            f"measure_capacities: headroom and multiple must be 1 or more, "
            f"got {headroom} and {multiple}"
        )
    probes, count = _Probes(), 0
    for sample in samples:
        function(sample, probes)
        count += 1
    if not probes:
        raise ValueError(
            f"measure_capacities: function read no capacities[name] in {count} samples"
        )
    return {
        name: max(math.ceil(p.needed * headroom / multiple), 1) * multiple
        for name, p in probes.items()
    }

"""A capacity that is yet to be measured."""

from typing import Any


class CapacityProbe:
    """Stands in for a capacity while `measure_capacities` runs, and records what was needed."""

    needed = 0
    is_used = False

    def record(self, count: int) -> int:
        """Room for `count`, in a size that seldom changes, so that few samples compile anew."""
        self.needed, self.is_used = max(self.needed, count), True
        return 1 << self.needed.bit_length()

    def _refuse(self, *_: Any) -> Any:
        raise TypeError(
            "measure_capacities: pass capacities[name] unchanged as capacity=, to ops whose "
            "patterns are known. Do not compute with it, or jit the function."
        )

    __index__ = __int__ = __lt__ = __gt__ = __add__ = __sub__ = __mul__ = __rmul__ = _refuse

"""The gradient of joining arrays: each part takes back its own entries."""

from jax import Array

from jsparse._core.autodiff import Saved, define_rule
from jsparse.primitives import elementwise, indexing
from jsparse.primitives.indexing_slots import Slots
from jsparse.primitives.shape_joins import join_values, joined_slots


def _split(g: Array, saved: Saved) -> tuple[Array, ...]:
    g, each = elementwise.values(saved.status, g), joined_slots(saved.runs, saved.capacities)
    return tuple(indexing.gather(Slots.distinct(slots), g) for slots in each)


define_rule(join_values, x=_split)

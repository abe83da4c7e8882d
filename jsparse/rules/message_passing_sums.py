"""Gradients of messages. A factor's is the same sum of products, solved for that factor."""

import functools
from typing import Any

from jax import Array

from jsparse._core.autodiff import Saved, define_rule
from jsparse.primitives.message_passing_extrema import extreme_messages, winning_messages
from jsparse.primitives.message_passing_sums import FACTORS, message_sums, weighted_message_sums


def _others(name: str, g: Array, saved: Saved) -> list[Any]:
    """The factors, with the cotangent in the place of the result."""
    known = {saved.solve_for: g, name: None}
    return [known[one] if one in known else getattr(saved, one) for one in FACTORS]


def _of_sums(primitive: Any, name: str, g: Array, saved: Saved) -> Array:
    return primitive(saved.edges, *_others(name, g, saved), solve_for=name)


def _through_winners(name: str, saved: Saved, *factors: Any) -> Array:
    width = saved.type_of(name).shape[1]
    return winning_messages(saved.edges, saved.winners, *factors, solve_for=name, width=width)


def _of_winning(name: str, g: Array, saved: Saved) -> Array:
    return _through_winners(name, saved, *_others(name, g, saved))


def _for_each_factor(gradient: Any, *first: Any) -> dict[str, Any]:
    return {name: functools.partial(gradient, *first, name) for name in FACTORS}


for _primitive in (message_sums, weighted_message_sums):
    define_rule(_primitive, **_for_each_factor(_of_sums, _primitive))
define_rule(winning_messages, **_for_each_factor(_of_winning))
define_rule(
    extreme_messages,
    sender=lambda g, s: _through_winners("sender", s, g[0], None, None if s.adds else s.edge),
    edge=lambda g, s: _through_winners("edge", s, g[0], None if s.adds else s.sender, None),
)

"""The example of dynamic sparse training learns more than a fixed pattern does."""

import re

import pytest

from tests.helpers import needs_flax, run_python

pytestmark = needs_flax


def accuracies(*options):
    """Each method's accuracy for each seed, if all its runs shared one compilation."""
    text = run_python("examples/rigl.py", *options).stdout
    rows = re.findall(r"^(\w+) +1 compilation; test accuracy .*\((.*)\)$", text, re.MULTILINE)
    return {method: list(map(float, each.split())) for method, each in rows}


@pytest.mark.extended
def test_rigl_beats_a_fixed_pattern_in_a_short_run():
    found = accuracies("--steps", 600, "--seeds", 2, "--methods", "fixed", "RigL")
    assert min(found["RigL"]) > max(90, *found["fixed"])


@pytest.mark.exhaustive
def test_rewiring_beats_a_fixed_pattern_over_five_seeds():
    found = accuracies()
    assert [len(each) for each in found.values()] == [5, 5, 5]
    assert sum(found["RigL"]) / 5 > sum(found["fixed"]) / 5 + 1.5
    assert sum(found["SET"]) > sum(found["fixed"])

"""The examples that sample and batch graphs learn, and compile their steps once."""

import re

import pytest

from tests.helpers import SHARED_DATA, needs_data, needs_flax, run_python


def sage_accuracy(*arguments):
    text = run_python("examples/sage.py", *arguments).stdout
    return float(re.search(r"\n1 compilation of the step; mean test accuracy ([\d.]+)%", text)[1])


@needs_flax
@pytest.mark.extended
def test_sage_learns_digits():
    assert sage_accuracy("--epochs", 15) > 90


@needs_flax
@needs_data
@pytest.mark.exhaustive
def test_sage_on_cora_is_within_two_points_of_the_gcn():
    assert sage_accuracy("--data", SHARED_DATA / "graphs" / "cora.npz", "--seeds", 5) > 81.7 - 2


@pytest.mark.extended
def test_the_potential_learns_forces():
    text = run_python("examples/potential.py", "--epochs", 10).stdout
    assert (
        float(re.search(r"\n1 compilation of the step; .* ([\d.]+)% of their size", text)[1]) < 10
    )

"""The specs against Paddle's list of backward ops, of which they are a transcription."""

import functools
import re

import pytest
import yaml

from jsparse._core.spec import OP_SPECS, PRIMITIVE_SPECS
from tests.helpers import ROOT

PADDLES_LIST = ROOT.parent / "shared/reference/paddle_sparse_backward.yaml"
pytestmark = pytest.mark.skipif(not PADDLES_LIST.exists(), reason="../shared/reference is absent")

TRANSCRIBED = {
    name: spec.paddle if isinstance(spec.paddle, dict) else {"entry": spec.paddle}
    for name, spec in OP_SPECS.items()
    if spec.paddle
}


@functools.cache
def paddles_entries():
    return {entry["backward_op"]: entry for entry in yaml.safe_load(PADDLES_LIST.read_text())}


def test_all_45_entries_are_named():
    assert len(paddles_entries()) == 45
    assert {notes["entry"] for notes in TRANSCRIBED.values()} == set(paddles_entries())


@pytest.mark.parametrize("op", TRANSCRIBED)
def test_the_same_inputs_are_differentiated_and_the_same_are_saved(op):
    notes, primitive = TRANSCRIBED[op], PRIMITIVE_SPECS[OP_SPECS[op].binds[0]]
    entry, names = paddles_entries()[notes["entry"]], notes.get("names", {})
    assert set(notes) <= {"entry", "names", "also_differentiates", "saves_otherwise"}

    differentiated = {names.get(x, x) for x in re.findall(r"\((\w+)_grad\)", entry["output"])}
    more = notes.get("also_differentiates", [])
    assert sorted(primitive.gradients) == sorted([*differentiated, *more])

    # Paddle's attributes count where they are operands here. Our index operands count where Paddle
    # has a tensor for them: the others are the pattern, which its sparse tensors carry along.
    arguments = [
        (kind, names.get(x, x)) for kind, x in re.findall(r"[(,] *(\S+) (\w+)", entry["args"])
    ]
    theirs = {x for kind, x in arguments if "Tensor" in kind or x in primitive.operands}
    pattern = set(primitive.not_differentiable) - theirs
    ours = primitive.saved_for(tuple(differentiated)) - pattern
    reasons = notes.get("saves_otherwise", {})
    assert ours ^ (theirs - {"out_grad"}) == set(reasons)
    assert all(reason.endswith(".") for reason in reasons.values())

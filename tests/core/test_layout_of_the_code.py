"""The rules that docs/architecture.md gives for where code lives."""

import re

import pytest

from jsparse._core.spec import OP_SPECS, PRIMITIVE_SPECS
from tests.helpers import ROOT

PACKAGE = ROOT / "jsparse"
SOURCES = {path.relative_to(PACKAGE): path.read_text() for path in PACKAGE.rglob("*.py")}
LAYERS = ["_core", "kernels", "primitives", "rules", "_patterns", "_arrays", "_ops", "_interop"]
FAMILIES = {spec.family for spec in (*OP_SPECS.values(), *PRIMITIVE_SPECS.values())}


def files_with(pattern, *layers):
    found = (path for path, text in SOURCES.items() if re.search(pattern, text))
    return {path.as_posix() for path in found if not layers or path.parts[0] in layers}


@pytest.mark.parametrize("layer", LAYERS[:-1])
def test_imports_run_one_way(layer):
    above = "|".join([*LAYERS[LAYERS.index(layer) + 1 :], "tuning", "io", "nn", "graph"])
    assert files_with(rf"from jsparse\.({above})\b", layer) == set()


def test_one_module_knows_of_jax_versions_and_internals():
    assert files_with(r"jax\._src") == set()
    internals = r"jax\.__version|hasattr\(jax|module_context|context\.replace|\.mat\b|eval_context"
    internals += r"|primitive_batchers|to_tangent_aval|AbstractDevice|AbstractMesh|\.eqns"
    assert files_with(internals) == {"_core/_compat.py"}


def test_nothing_asks_an_array_or_a_pattern_for_its_class():
    assert files_with(r"isinstance\([^)]*(Csr|Coo)(Array|Pattern)") == set()


@pytest.mark.parametrize("layer", ["_ops", "primitives", "rules"])
def test_a_family_has_one_name_in_every_layer(layer):
    stems = {path.stem for path in SOURCES if path.parts[0] == layer} - {"__init__"}
    assert {stem for stem in stems if not re.match(rf"({'|'.join(FAMILIES)})(_|$)", stem)} == set()


def test_each_op_and_primitive_lives_in_its_family():
    for op in OP_SPECS.values():
        if op.module not in ("jsparse.distributed", "jsparse.graph"):
            (file,) = files_with(rf"@public_op\ndef {op.name}\(", "_ops")
            assert file.startswith(f"_ops/{op.family}"), op.name
    for primitive in PRIMITIVE_SPECS.values():
        (file,) = files_with(rf"\n{primitive.name} = ", "primitives")
        assert file.startswith(f"primitives/{primitive.family}"), primitive.name

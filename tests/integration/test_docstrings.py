"""The examples in the docstrings give what they show, and the API reference is current."""

import doctest
import inspect

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jsparse
from tests.helpers import HAS_FLAX, ROOT, needs_flax
from tests.integration.api_reference import LAYERS, api_reference, exported, members, resolve

IMPORTS = {"jax": jax, "jnp": jnp, "np": np, "jsparse": jsparse, "F": jsparse.nn.functional}
IMPORTS["pallas"] = jsparse.pallas


def with_members(paths):
    return [name for path in paths for name in (path, *members(path))]


PUBLIC = [
    *(
        pytest.param(path, marks=needs_flax)
        for path in (with_members(LAYERS) if HAS_FLAX else LAYERS)
    ),
    *with_members(exported()),
]


@pytest.mark.parametrize("path", PUBLIC)
def test_docstring(path, request, x32, tmp_path, monkeypatch):
    value = resolve(path)
    assert value.__doc__, "every public name needs a docstring"
    test = doctest.DocTestParser().get_doctest(value.__doc__, IMPORTS, path, None, None)
    if inspect.isfunction(value) or path in LAYERS:
        assert "Example:\n" in value.__doc__, "every function, method and layer needs an example"
        assert any(example.want for example in test.examples), "an example should show a result"
    source = "".join(example.source for example in test.examples)
    if "import torch" in source:
        pytest.importorskip("torch", reason="torch is not a test dependency")
    if "register_kernel(" in source:
        request.getfixturevalue("restore_kernels")
    monkeypatch.chdir(tmp_path)
    report = []
    if doctest.DocTestRunner(verbose=False).run(test, out=report.append).failed:
        pytest.fail("".join(report), pytrace=False)


@needs_flax
def test_the_api_reference_is_current(request):
    page, text = ROOT / "docs" / "api.md", api_reference()
    if request.config.getoption("--update-snapshots"):
        page.write_text(text, encoding="utf-8")
    assert page.read_text(encoding="utf-8") == text, "if intended, run `make snapshots`"

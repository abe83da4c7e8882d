"""What happens where Flax is missing, or does not fit the installed JAX."""

import sys

import pytest

import jsparse


@pytest.fixture
def flax_forgotten(monkeypatch):
    for name in ("flax", "flax.nnx"):
        monkeypatch.delitem(sys.modules, name, raising=False)


def test_a_layer_says_that_flax_is_missing(flax_forgotten, monkeypatch):
    monkeypatch.setitem(sys.modules, "flax", None)
    assert not hasattr(jsparse.nn, "NoSuchLayer")
    with pytest.raises(ImportError, match="layers need Flax, which is not installed"):
        _ = jsparse.nn.Conv3D


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("from jax import _gone", "cannot import name '_gone'"),
        ("import jax; jax.gone", "has no attribute 'gone'"),
        ("import absent_dependency", "No module named 'absent_dependency'"),
    ],
)
def test_a_layer_says_why_flax_fails_to_import(
    flax_forgotten, monkeypatch, tmp_path, source, cause
):
    (tmp_path / "flax").mkdir()
    (tmp_path / "flax/__init__.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ImportError, match=f"installed but fails to import on jax .*{cause}"):
        _ = jsparse.nn.SubmConv3D

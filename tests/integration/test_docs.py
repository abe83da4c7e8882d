"""The documentation's code runs, and its links lead somewhere."""

import re

import pytest

import jsparse
from tests.helpers import HAS_FLAX, NO_FLAX, ROOT
from tests.tiers import marks_for

PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
SLOW_PAGES = {
    "convolution",
    "graph-batches",
    "layers",
    "linalg",
    "pitfalls",
    "reductions",
    "sparse-training",
    "writing-kernels",
}


def python_blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def in_its_tier(page):
    marks = marks_for("extended" if page.stem in SLOW_PAGES else "default")
    return pytest.param(page, marks=marks, id=page.name)


@pytest.mark.parametrize("page", [in_its_tier(page) for page in PAGES if python_blocks(page)])
def test_code_blocks_run_in_order(page, x32, tmp_path, monkeypatch, restore_kernels):
    monkeypatch.chdir(tmp_path)
    blocks, namespace = python_blocks(page), {"__name__": page.stem}
    assert any("assert " in block for block in blocks), "a page's code should show what it gives"
    for block in blocks:
        if "from flax" in block and not HAS_FLAX:
            pytest.skip(f"the rest of the page: {NO_FLAX}")
        exec(compile(block, page.name, "exec"), namespace)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for path, heading in re.findall(r"\]\((?!http)([^)#]*)(?:#([^)]*))?\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if heading:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]


def test_every_public_name_is_in_the_manual():
    manual = "".join(page.read_text() for page in PAGES)
    modules = [
        jsparse.io,
        jsparse.linalg,
        jsparse.masks,
        jsparse.distributed,
        jsparse.tuning,
        jsparse.pallas,
        jsparse.nn.functional,
    ]
    names = {name for module in (jsparse, *modules) for name in module.__all__}
    assert [name for name in names if not re.search(rf"`(F\.)?{name}[`(]", manual)] == []

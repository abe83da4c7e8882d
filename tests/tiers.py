"""The pytest plugin that chooses a tier of tests, and reports what a run leaves out.

A test is in the default tier unless it is marked `extended` or `exhaustive`. A mark such as
`extended(but={"layout": "csr"})` passes over the cases that have those parameters.
"""

import collections

import pytest

TIERS = ("default", "extended", "exhaustive")
_LEFT_OUT = pytest.StashKey[dict]()


def marks_for(tier):
    return [] if tier == "default" else [getattr(pytest.mark, tier)]


def pytest_addoption(parser):
    parser.addoption(
        "--tier",
        action="append",
        default=[],
        metavar="TIER[:PATH]",
        help=f"run the tests up to this tier, of {', '.join(TIERS)}; with a path, only under it",
    )
    parser.addoption(
        "--exhaustive",
        action="append_const",
        const="exhaustive",
        dest="tier",
        help="the same as --tier=exhaustive",
    )


def _requests(config):
    """Each tier that was asked for, with the start of the node ids that it is for."""
    return [choice.partition(":")[::2] for choice in ("default", *config.getoption("tier"))]


def pytest_configure(config):
    for tier, path in _requests(config):
        if tier not in TIERS:
            raise pytest.UsageError(f"--tier must be one of {', '.join(TIERS)}, got {tier!r}")
        if not (config.rootpath / path.partition("::")[0]).exists():
            raise pytest.UsageError(f"--tier={tier}:{path} names no file or folder")


def _passes_over(mark, item):
    if "but" not in mark.kwargs:
        return False
    return all(item.callspec.params[name] == value for name, value in mark.kwargs["but"].items())


def tier_of(item):
    marks = [mark for mark in item.iter_markers() if mark.name in TIERS]
    names = [mark.name for mark in marks if not _passes_over(mark, item)]
    return max(names, key=TIERS.index, default="default")


@pytest.hookimpl(trylast=True)  # After -k and -m, so that only tests that were asked for count.
def pytest_collection_modifyitems(config, items):
    requests, kept, dropped = _requests(config), [], []
    for item in items:
        highest = max(TIERS.index(tier) for tier, path in requests if item.nodeid.startswith(path))
        (kept if TIERS.index(tier_of(item)) <= highest else dropped).append(item)
    items[:] = kept
    config.hook.pytest_deselected(items=dropped)
    left_out = config.stash[_LEFT_OUT] = dict(collections.Counter(map(tier_of, dropped)))
    if hasattr(config, "workeroutput"):  # Under xdist, the workers collect and another reports.
        config.workeroutput["left_out"] = left_out


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node):
    if "left_out" in getattr(node, "workeroutput", {}):
        node.config.stash[_LEFT_OUT] = node.workeroutput["left_out"]


def pytest_terminal_summary(terminalreporter, config):
    left_out = config.stash.get(_LEFT_OUT, {})
    skips = collections.Counter(
        report.longrepr[2].removeprefix("Skipped: ")
        for report in terminalreporter.stats.get("skipped", [])
    )
    lines = [
        f"{left_out[tier]:5} in the {tier} tier: run `make test-{tier}`, or pass --tier={tier}"
        for tier in TIERS
        if tier in left_out
    ]
    lines += [f"{count:5} skipped: {reason}" for reason, count in skips.most_common()]
    if lines:
        terminalreporter.section("tests left out")
        terminalreporter.line("\n".join(lines))

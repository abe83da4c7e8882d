"""`python -m gpu_checks.run` without a GPU: on the interpreter, and with faults planted."""

import argparse
import importlib.util
import itertools
import json
import os
import sys
import time

import jax
import jax.numpy as jnp
import pytest

from gpu_checks import cases, run
from gpu_checks.measure import calls, dialects, graph_steps
from gpu_checks.measure.jobs import Channel, Job, Record
from gpu_checks.measure.processes import Pool
from gpu_checks.measure.results import Results
from jsparse._core.errors import UnsupportedError
from jsparse._core.kernel_choice import Kernel
from jsparse._core.primitive import PRIMITIVES
from tests.helpers import HAS_TRITON, ROOT

DIALECT = "pallas" if HAS_TRITON else "mosaic"
OPTIONS = argparse.Namespace(scale=0.0002, dtypes=["float32"], seconds=0, last_start=float("inf"))
MACHINE = {
    "platform": "gpu",
    "device": "a card",
    "jax": "1",
    "absent": [],
    "bytes_per_second": 1e12,
    "launch_seconds": 1e-5,
    "has_torch_geometric": True,
}
# A worker without JAX. The case's name says what it does at the second of three calls.
FAKE_WORKER = """
import json, os, pathlib, resource, sys, time
from gpu_checks.measure.jobs import Channel, Job
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
job, channel = Job(**json.loads(sys.argv[1])), Channel(pathlib.Path(sys.argv[2]))
if job.stage == "time":
    ready = time.time()
    channel.wait_for_turn()
    start = time.time()
    time.sleep(0.1)
    channel.send("record", job.record(facts={"ready": ready, "turn": [start, time.time()]}))
    sys.exit()
for record in (job.record(call=name) for name in "abc"):
    if record.title not in job.skip:
        with channel.attempt(record):
            if record.call == "b":
                print("last words", flush=True)
                {"aborts": os.abort, "hangs": lambda: time.sleep(600), "works": int}[job.case]()
        channel.send("record", record)
"""
# The real worker, in which the case with 8 heads aborts as its first kernel's result is read.
ABORTING_WORKER = """
import os, sys
from gpu_checks.measure import calls, worker
if "softmax 8" in sys.argv[2]:
    calls._Call.disagreement = lambda *_: os.abort()
worker.main()
"""


def fake_pool(folder, patience=60, seconds=600):
    end, environment = time.monotonic() + seconds, os.environ | {"PYTHONPATH": str(ROOT)}
    return Pool([sys.executable, "-c", FAKE_WORKER], environment, folder, 2, patience, end, end)


def records_of(pool, jobs):
    return list(itertools.chain.from_iterable(pool.run(jobs)))


@pytest.mark.parametrize(
    ("fault", "patience", "words"),
    [("aborts", 60, "signal 6"), pytest.param("hangs", 5, "hung", marks=pytest.mark.extended)],
)
def test_a_process_that_dies_loses_only_its_call(tmp_path, fault, patience, words):
    jobs = [Job("check", fault), Job("check", "works")]
    records = records_of(fake_pool(tmp_path, patience), jobs)
    (failure,) = (record for record in records if record.problem)
    assert failure.title == f"{fault} / b"
    assert words in failure.problem and "last words" in failure.problem
    passed = {record.title for record in records if not record.problem}
    assert passed == {f"{fault} / a", f"{fault} / c", "works / a", "works / b", "works / c"}


def test_a_process_times_alone_once_the_others_are_ready(tmp_path):
    records = records_of(fake_pool(tmp_path), [Job("time", name) for name in "xyz"])
    first, second, third = sorted((record.facts for record in records), key=lambda f: f["turn"])
    assert second["ready"] < first["turn"][0] < first["turn"][1] < second["turn"][0]
    assert second["turn"][1] < third["ready"]


def test_jobs_past_the_time_limit_are_listed(tmp_path):
    pool = fake_pool(tmp_path, seconds=0)
    assert records_of(pool, [Job("check", "works", "mosaic")]) == []
    assert pool.left_out == ["check works / mosaic"]


class Recorder(Channel):
    """Keeps the records, and has the machine to itself."""

    def __init__(self):
        self.records = []

    def send(self, kind, record=None):
        self.records += [record] * (kind == "record")

    def wait_for_turn(self):
        pass


def done(stage, job):
    stage(job, channel := Recorder(), OPTIONS)
    return channel.records


@pytest.fixture
def plant(monkeypatch, x32):
    """Puts `change(XLA's kernel's result)` in the place of a primitive's Mosaic kernel."""

    def put(primitive, change):
        family = PRIMITIVES[primitive].family
        xla = family.kernels["xla"].function

        def function(*operands, interpret, **attributes):
            return change(xla(*operands, **attributes))

        monkeypatch.setitem(family.kernels, "mosaic", Kernel.pallas(function, None, "mosaic"))

    yield put
    jax.clear_caches()


def refuse(_):
    raise UnsupportedError("it is too wide")


def test_a_wrong_kernel_and_a_refusal_fail_and_are_not_timed(plant):
    plant("softmax", lambda out: out * 1.01)
    plant("softmax_grad", refuse)
    records = done(calls.check, Job("check", "softmax 1 float32", "mosaic"))
    wrong, refused = records
    assert "differ from XLA's" in wrong.problem and "it is too wide" in refused.problem
    results = Results(MACHINE, [], records)
    assert results.failures() == records
    listed = [("softmax 1 float32", "float32", ["mosaic"])]
    assert list(run._timings(listed, results, run._parse(["--only", "softmax"]))) == []


@pytest.mark.extended
@pytest.mark.parametrize("suffix", ["", " highest"])
def test_a_case_s_precision_reaches_its_calls(suffix, x32):
    with calls._opened(Job("check", f"convolution 16 float32{suffix}"), OPTIONS) as (_, _, found):
        assert {call.decision._call.settings.allows_tf32 for call in found} == {not suffix}


def test_a_sum_that_does_not_repeat_fails(plant):
    runs = itertools.count()

    def jitter(out):
        kind = jax.ShapeDtypeStruct((), jnp.float32)
        return out * jax.pure_callback(lambda _: jnp.float32(1 + next(runs) * 1e-6), kind, out)

    plant("scatter_add", lambda out: jitter(out) if out.dtype == jnp.float32 else out)
    records = done(calls.check, Job("check", "sums duplicates 35 float32", "mosaic"))
    assert (records[-1].call, records[-1].problem) == ("whole", "its bits differ from run to run")


@pytest.mark.extended
def test_candidates_are_checked_and_timed_until_the_time_limit(monkeypatch, x32):
    case = "softmax 1 float32"
    default = done(calls.check, Job("check", case, DIALECT))[0]
    job = Job("tune", case, DIALECT, is_required=False, passed=((default.call, DIALECT),))
    records = done(calls.time_candidates, job)
    assert records and all(record.seconds and record.config != default.config for record in records)
    monkeypatch.setattr(OPTIONS, "last_start", 0)
    results = Results(MACHINE, [])
    for record in done(calls.time_candidates, job):
        results.add(record)
    assert (results.records, len(results.not_run)) == ([], len(records))


@pytest.mark.extended
@pytest.mark.parametrize(
    ("case", "peer", "count"),
    [
        ("products power_law 1 float32", "cusparse", 2),
        ("products pruned 256 float32", "cusparse", 2),
        ("attention window 64 float32", "dense", 1),
    ],
)
def test_the_peers_do_the_same_work(case, peer, count, x32):
    with calls._opened(job := Job("time", case), OPTIONS) as (_, _, found):
        channel = Recorder()
        ready = [pair for call in found for pair in calls._prepare_peers(job, channel, call)]
    assert channel.records == []
    assert len({record.call for record, _ in ready if record.kernel == peer}) >= count


@pytest.mark.exhaustive
def test_the_large_cases_have_over_a_million_rows(x32):
    for case in cases.gpu_cases(1, "float16"):
        if " large " in case.name:
            x = case.build()[0]
            if case.name.startswith("sums"):
                assert x.max() > 10**6
            else:
                assert (x.capacity if x.ndim > 3 else x.shape[0]) > 10**6, case.name
    cases._graph.cache_clear()


@pytest.mark.extended
@pytest.mark.parametrize("name", ["GCN step", "GAT step"])
def test_a_step_is_checked_and_timed(name, x32):
    (record,) = done(graph_steps.time_step, Job("step", name, DIALECT))
    assert record.problem is None and record.seconds > 0


@pytest.mark.extended
def test_a_step_with_a_wrong_gradient_is_not_timed(plant):
    plant("matmul", lambda out: out * 1.1)
    (record,) = done(graph_steps.time_step, Job("step", "GCN step", "mosaic"))
    assert "differs from XLA's" in record.problem and record.seconds is None


@pytest.mark.extended
@pytest.mark.skipif(not importlib.util.find_spec("torch_geometric"), reason="no torch_geometric")
@pytest.mark.parametrize("name", run.GEOMETRIC_FORMS)
def test_torch_geometric_has_the_same_networks(name, x32):
    for form in set(run.GEOMETRIC_FORMS[name]) - {"compiled"}:
        (record,) = done(graph_steps.time_step, Job("step", name, "torch_geometric", form))
        assert record.problem is None and record.seconds > 0


def test_the_tables_give_ratios_to_the_best_forms():
    def timed(stage, kernel, ms, case="big", call="matmul float32 [9]"):
        return Record(stage, case, call, kernel, seconds=ms / 1e3, facts={"bytes": 5e8})

    records = [timed("time", *x) for x in (("mosaic", 3), ("pallas", 2), ("xla", 8))]
    records += [timed("time", "cusparse", 5), timed("time", "cusparse", 1.6)]
    records += [timed("tune", "mosaic", 1), timed("tune", "mosaic", 9)]
    records += [timed("time", k, ms, "tiny") for k, ms in (("mosaic", 0.01), ("pallas", 0.015))]
    steps = ("mosaic", 4), ("pallas", 8), ("torch_geometric", 10), ("torch_geometric", 30)
    records += [timed("step", *x, "GCN step", "") for x in steps]
    text = Results(MACHINE, [], records).text(in_full=True)
    assert "| 1.50 (1.50 to 1.50, n = 1) | 1.60 (1.60 to 1.60, n = 1) | 1 of 1 |" in text
    assert "| 3.000, tuned 1.000 | 2.000 | 1.50 | 8.00 | 1.60 |  | 2.00 |" in text
    assert "| tiny | matmul float32 [9] (bound by the host) |" in text
    assert "| GCN step | Mosaic | 4.000 | 0.50 | 2.50 | yes |" in text
    assert "| GCN step | Triton | 8.000 |  | 1.25 | no |" in text


def test_an_absent_dialect_gets_no_jobs_and_is_no_failure():
    assert dialects.is_present("pallas") == HAS_TRITON
    results = Results(MACHINE | {"absent": ["pallas"]}, [])
    assert "pallas" not in {job.kernel for job in run._timings([], results, run._parse([]))}
    assert "Triton: absent from this JAX" in results.text(False) and not results.failures()


@pytest.mark.extended
def test_the_command_keeps_the_other_cases_when_one_aborts(monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(run, "WORKER", [sys.executable, "-c", ABORTING_WORKER])
    flags = f"--interpret --scale 0.0002 --jobs 2 --dtypes float16 --dialects {DIALECT} --out"
    with pytest.raises(SystemExit) as ending:
        run.main([*flags.split(), str(tmp_path), "--only", "softmax 1", "softmax 8"])
    assert ending.value.code == 1
    assert "2 checks passed, 2 failed" in capsys.readouterr().out
    records = json.loads((tmp_path / "results.json").read_text())["records"]
    assert {(r["case"], "signal 6" in r["problem"]) for r in records if r["problem"]} == {
        ("softmax 8 float16", True)
    }
    timed = [(r["case"], r["kernel"]) for r in records if r["seconds"]]
    assert timed == [("softmax 1 float16", DIALECT), ("softmax 1 float16", "xla")] * 2
    assert (tmp_path / "results.md").read_text().count("| softmax 1 float16 |") == 2


@pytest.mark.extended
@pytest.mark.parametrize(
    ("flags", "words"),
    [("", "JAX finds no GPU"), ("--interpret --scale 0.001 --only sofa", "starts with 'sofa'")],
)
def test_the_command_says_why_it_cannot_run(flags, words):
    with pytest.raises(SystemExit, match=words):
        run.main(flags.split())

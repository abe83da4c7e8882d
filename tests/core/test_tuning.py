"""Pins, explanations, the search, the cache, and users' own kernels."""

import dataclasses
import json
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.io

import jsparse
from jsparse import tuning
from jsparse._core import tuning_cache
from jsparse._core.kernel_choice import Configs
from jsparse._core.primitive import PRIMITIVES
from jsparse._core.settings import current_settings
from jsparse.nn import functional as F
from jsparse.tuning import _observe, _search
from tests.helpers import HAS_TRITON, assert_close, needs_native, needs_triton, run_python
from tests.kernels.matrices import skewed
from tests.ops.convolution.clouds import cloud

pytestmark = needs_native
QUICK = {"seconds": 0, "progress": False}
X = np.sin(np.arange(40.0 * 8)).reshape(40, 8)


@pytest.fixture
def a():
    return jsparse.from_scipy(skewed(40, 40))


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("JSPARSE_TUNING_CACHE", str(tmp_path / "new/cache.json"))
    tuning_cache.default_entries.cache_clear()
    yield tmp_path / "new/cache.json"
    tuning_cache.default_entries.cache_clear()
    jax.clear_caches()


def only(function, *args, **options):
    (decision,) = tuning.explain(function, *args, **options)
    return decision


def test_explanations(a):
    assert str(only(jsparse.matmul, a, X)).endswith("transpose_first=False) (the default on cpu)")
    on_gpu = only(jsparse.matmul, a.astype("f4"), X.astype("f4"), platform="cuda")
    assert (on_gpu.op, on_gpu.kernel) == ("matmul", "pallas" if HAS_TRITON else "mosaic")
    assert on_gpu.config.columns == 8 if HAS_TRITON else "no Triton dialect" in on_gpu.reason
    fallback = only(jsparse.matmul, a * 1j, X)
    assert (fallback.kernel, fallback.config) == ("xla", None)
    assert "the native kernel cannot serve: it takes float32" in fallback.reason


def test_a_pin_reaches_gradients_and_functions_already_traced(a):
    gradient = jax.jit(jax.grad(lambda x, a: jnp.sum((a @ x) ** 2)))
    expected = gradient(X, a)
    assert "jsparse_transpose_rows" not in gradient.lower(X, a).as_text()
    with tuning.pin("matmul", config=tuning.NativeProductConfig(transpose_first=True)):
        assert "jsparse_transpose_rows" in gradient.lower(X, a).as_text()
        assert_close(gradient(X, a), expected)
        with tuning.pin("matmul", "xla"):
            assert "@jsparse_spmm" not in gradient.lower(X, a).as_text()


@pytest.mark.parametrize("name", ["matmul", "mv"])
def test_a_pin_holds_for_every_op_on_the_same_kernels(a, name):
    def products(a, x):
        return a @ x, a @ x[:, 0], x[:, 0] @ a, jsparse.mv(a, x[:, 0]), jsparse.addmm(x, a, x)

    with tuning.pin(name, "xla"):
        assert {decision.kernel for decision in tuning.explain(products, a, X)} == {"xla"}
        assert "@jsparse_spmm" not in jax.jit(products).lower(a, X).as_text()


RELEASED_NAMES = """matmul mv masked_matmul softmax softmax_grad attention attention_grad
conv3d conv2d subm_conv3d subm_conv2d inverse_conv3d inverse_conv2d
conv_input_grad conv_weight_grad"""


@pytest.mark.parametrize("name", RELEASED_NAMES.split())
def test_every_released_name_can_be_pinned(name):
    with tuning.pin(name, "xla"):
        assert len(current_settings().pins) == 1


@pytest.mark.parametrize(("op", "name"), [(jsparse.mv, "mv"), (F.subm_conv3d, "subm_conv3d")])
def test_a_file_that_names_an_op_applies_until_its_family_is_tuned(a, op, name, tmp_path):
    x = cloud(np.random.default_rng(0), (1, 4, 4, 4), 2)[0]
    args = (a, X[:, 0]) if name == "mv" else (x, np.ones((3, 3, 3, 2, 2)))
    path = jsparse.tune(op, *args, backends=["xla"], **QUICK).save(tmp_path / "old.json")
    document = json.loads(path.read_text())
    document["entries"][0]["key"]["op"] = name
    path.write_text(json.dumps(document))
    with tuning.load(path).apply():
        assert (only(op, *args).op, only(op, *args).kernel) == (name, "xla")
    jsparse.tune(op, *args, backends=["native"], **QUICK).save(path)
    with tuning.load(path).apply():
        assert only(op, *args).kernel == "native"


def test_a_kernel_for_matrices_serves_vectors_too(a, restore_kernels):
    def kernel(rows, values, dense, *, transposed, interpret):
        assert dense.ndim == 2
        terms = (values * dense[rows.cols].T).T
        return 1 + jax.ops.segment_sum(terms, rows.entry_rows(), rows.n_rows)

    expected = 1 + a @ X
    tuning.register_kernel("matmul", "mine", kernel)
    with tuning.pin("matmul", "mine"):
        assert_close((a @ X, jsparse.mv(a, X[:, 0])), (expected, expected[:, 0]))


def test_any_kernel_with_a_config_can_be_tuned(a, monkeypatch):
    family = PRIMITIVES["gather"].family
    native = family.kernels["native"]
    with_config = dataclasses.replace(
        native,
        function=lambda *operands, config: native.function(*operands),
        config=Configs(tuning.NativeRowsConfig),
    )
    monkeypatch.setitem(family.kernels, "native", with_config)
    jax.clear_caches()
    report = jsparse.tune(jsparse.transpose, a, **QUICK)
    assert {trial.config.entries for trial in report.trials if trial.config} == {512, 2048, 8192}
    jax.clear_caches()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tuning.pin("sin", "xla"), "op must be one of attention, attention_grad"),
        (
            lambda: tuning.pin("matmul", "cuda"),
            r"must select one of matmul's kernels: xla \(no config\)",
        ),
        (lambda: tuning.pin("matmul", config=tuning.NativeConvConfig()), "must select one of"),
        (
            lambda: tuning.SpmmConfig(1, 4, 16, warps=3),
            r"SpmmConfig.warps must be one of \(1, 2, 4",
        ),
        (lambda: tuning.register_kernel("matmul", "xla", print), "is a built-in kernel"),
        (lambda: jsparse.tune(print, backends="xla"), "backends must be a list"),
    ],
)
def test_bad_requests_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.extended
def test_every_native_candidate_gives_xlas_result(a):
    x, _ = cloud(np.random.default_rng(0), (1, 12, 12, 12), 2)

    def loss(a, x, weight, dense):
        h = jax.lax.scan(lambda h, _: (F.softmax(a) @ h, None), dense, length=2)[0][None, None]
        return F.attention(h, h, h, a).sum() + jsparse.sum(F.subm_conv3d(x, weight) ** 2)

    args = a, x, np.ones((3, 3, 3, 2, 3)), X
    report = jsparse.tune(jsparse.value_and_grad(loss, range(4)), *args, **QUICK)
    assert {trial.call.split()[0] for trial in report.trials} == {
        *("matmul", "masked_matmul", "softmax", "softmax_grad", "attention", "attention_grad"),
        *("subm_conv3d", "conv_input_grad", "conv_weight_grad"),
    }
    assert [trial for trial in report.trials if trial.problem] == []
    assert {trial.kernel for trial in report.trials} == {"xla", "native"}


@pytest.mark.extended
@needs_triton
@pytest.mark.parametrize("op", ["matmul", "masked_matmul"])
def test_every_triton_candidate_gives_xlas_result(op):
    a = jsparse.from_scipy(skewed(5, 300))
    args = (
        (a, np.cos(np.arange(900.0)).reshape(300, 3))
        if op == "matmul"
        else (X[:5], np.ones((8, 300)), a)
    )
    trials = jsparse.tune(getattr(jsparse, op), *args, backends=["pallas"], **QUICK).trials
    problems = [trial.problem for trial in trials if trial.kernel == "pallas"]
    assert len(problems) > 5
    assert not any(problems)


def test_calls_are_timed_on_their_real_operands(a):
    ((_, buffers),) = _observe.recorded_calls(
        lambda a, x, name: (2 * a.T) @ (x + 1), (a, X, "static"), {}
    )
    assert_close([buffers[0], buffers[1], buffers[-1]], [a.T.crows(), a.T.cols(), X + 1])


def test_the_fastest_wins_and_applies_to_sizes_in_its_bucket(a, monkeypatch, capsys):
    times = iter([3.0, 2.0, 4.0, 1.0, 5.0, 6.0, 7.0, 8.0] * 3)
    monkeypatch.setattr(_search, "sample_times", lambda run, seconds: [next(times)])
    usual, report = only(jsparse.matmul, a, X).config, jsparse.tune(jsparse.matmul, a, X)
    assert "[1/1] matmul float64" in capsys.readouterr().err
    assert "1000.000 ms  best    native NativeProductConfig(grain=1048576" in str(report)
    with report.apply():
        assert only(jsparse.matmul, a, X[:, :5]).config == dataclasses.replace(usual, grain=1 << 20)
        assert only(jsparse.matmul, a, X[:, :4]).reason == "the default on cpu"
        assert only(jsparse.matmul, a.astype("f4"), X.astype("f4")).reason == "the default on cpu"
        with jsparse.backend("xla"):
            assert only(jsparse.matmul, a, X).kernel == "xla"


@dataclasses.dataclass(frozen=True)
class Offset:
    amount: float
    tile: tuple[int, int] = (1, 2)


def by_xla(rows, values, dense, *, transposed, interpret, config):
    if config.amount < 0:
        raise RuntimeError("out of shared memory")
    row = rows.entry_rows()
    source, target, size = (
        (row, rows.cols, rows.n_cols) if transposed else (rows.cols, row, rows.n_rows)
    )
    return jax.ops.segment_sum(values[:, None] * dense[source], target, size) + config.amount


def test_wrong_and_failing_candidates_are_thrown_out(a, restore_kernels, tmp_path):
    for name in ("pallas", "mosaic"):
        del PRIMITIVES["matmul"].family.kernels[name]
    PRIMITIVES["matmul"].family.kernels["pallas"] = dataclasses.replace(
        PRIMITIVES["matmul"].family.kernels["native"], name="pallas"
    )
    tuning.register_kernel("matmul", "mine", by_xla, configs=[Offset(0.1), Offset(-1), Offset(0)])
    report = jsparse.tune(jsparse.matmul, a, X, backends=["pallas"], **QUICK)
    assert "thrown out: mine Offset(amount=0.1, tile=(1, 2)): 320 results differ" in str(report)
    assert "RuntimeError: out of shared memory" in str(report)
    with tuning.load(report.save(tmp_path / "mine.json")).apply():
        assert only(jsparse.matmul, a, X).config == Offset(0)


def test_a_registered_kernel_is_used_only_when_asked_and_is_held_to_the_op(a, restore_kernels):
    tuning.register_kernel("matmul", "mine", by_xla, configs=[Offset(0)])
    assert only(jsparse.matmul, a, X, platform="cuda").kernel != "mine"
    tuning.register_kernel("matmul", "mine", by_xla, configs=[Offset(0)], default=True)
    assert only(jsparse.matmul, a, X, platform="cuda").kernel == "mine"
    with tuning.pin("matmul", "mine"):
        assert np.isnan(jax.jit(lambda a: a.with_capacity(3) @ X)(a)).all()
    tuning.register_kernel("matmul", "short", lambda rows, values, dense, **_: dense[:1])
    with (
        tuning.pin("matmul", "short"),
        pytest.raises(TypeError, match=r"must return \['float64\[40, 8\]"),
    ):
        a @ X


def test_saving_to_the_cache_reaches_functions_already_traced(a, cache):
    product = jax.jit(jsparse.matmul)
    assert "@jsparse_spmm" in product.lower(a, X).as_text()
    assert jsparse.tune(product, a, X, backends=["xla"], **QUICK).save() == cache
    assert "@jsparse_spmm" not in product.lower(a, X).as_text()
    assert only(product, a, X).reason == f"tuned, from {cache}"

    document = json.loads(cache.read_text())
    document["entries"][0]["key"]["jax"] = "0.0.1"
    cache.write_text(json.dumps(document))
    tuning_cache.default_entries.cache_clear()
    assert only(product, a, X).reason == "the default on cpu"


VERSION_1 = """{"format": "jsparse-tuning", "version": 1, "entries": [{
 "key": {"device": "NVIDIA H100", "op": "matmul", "dtype": "float32", "sizes": "64 256 2 256 64x8",
         "attributes": "transposed=False", "jax": "0.10.2", "jsparse": "0.1.0"},
 "kernel": "mosaic", "config": {"items": 4}, "seconds": 1e-05}]}"""


def test_a_version_1_file_opens_whole(tmp_path):
    (tmp_path / "old.json").write_text(VERSION_1)
    copy = tuning.load(tmp_path / "old.json").save(tmp_path / "copy.json")
    assert json.loads(copy.read_text())["entries"] == json.loads(VERSION_1)["entries"]


@pytest.mark.parametrize(
    "content",
    [
        VERSION_1[:150],
        "[1, 2]",
        '{"name": "else"}',
        VERSION_1.replace('n": 1', 'n": 9'),
        VERSION_1.replace('"op"', '"x"'),
        "\udcff",
    ],
    ids=["cut", "list", "foreign", "newer", "keys", "binary"],
)
def test_a_bad_file_is_skipped_with_a_warning_and_never_overwritten(a, cache, content):
    cache.parent.mkdir()
    cache.write_text(content, errors="surrogateescape")
    with pytest.warns(tuning.TuningCacheWarning, match="skipped the tuning file .*cache.json"):
        assert only(jsparse.matmul, a, X).kernel == "native"
    with pytest.raises(ValueError, match="will not overwrite"):
        tuning.Report(()).save()
    assert cache.read_text(errors="surrogateescape") == content


WRITER = """
import sys
from jsparse._core.tuning_cache import Entry
from jsparse._core.tuning_cache import Key
from jsparse.tuning import Report
for i in range(40):
    key = Key(sys.argv[2], "matmul", "float32", str(i), "")
    Report((Entry(key, "xla", None, 1.0),)).save(sys.argv[1])
"""


@pytest.mark.extended
def test_two_processes_lose_no_entry(tmp_path):
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda name: run_python("-c", WRITER, tmp_path / "both.json", name), "ab"))
    assert len(json.loads((tmp_path / "both.json").read_text())["entries"]) == 80


@pytest.mark.extended
def test_the_command_tunes_a_matrix_file(tmp_path):
    scipy.io.mmwrite(tmp_path / "a.mtx", skewed(30, 20))
    options = "--widths", "4", "--seconds", "0", "--output", tmp_path / "out.json"
    done = run_python("-m", "jsparse.tune", "--matrix", tmp_path / "a.mtx", *options)
    assert done.stdout.count(" best ") == 3
    assert str(tuning.load(tmp_path / "out.json")).count("matmul float32") == 3


def test_tune_stays_a_function_when_its_command_is_imported():
    import jsparse.tune.__main__

    assert jsparse.tune is tuning.tune
    assert str(jsparse.tune(jnp.sin, np.ones(2))) == "no tunable calls"


def test_work_done_ahead_for_a_gpu_leaves_the_key_of_version_1(a):
    decision = only(jsparse.matmul, a.freeze(), X, platform="cuda")
    assert decision._key.sizes == only(jsparse.matmul, a.freeze(), X)._key.sizes
    assert len(decision._key.sizes.split()) == 8


@pytest.mark.extended(but={"op": "scatter_add"})
@pytest.mark.parametrize("op", [name for name, p in PRIMITIVES.items() if p.family.is_tunable])
def test_any_tunable_op_takes_a_kernel_of_ones_own(op, restore_kernels):
    served, by_xla = [], PRIMITIVES[op].family.kernels["xla"].function

    def mine(*operands, interpret, **attributes):
        served.append(op)
        return by_xla(*operands, **attributes)

    def loss(values, heads, weight):
        x = jsparse.sparse_coo_tensor([[0, 0, 1, 1, 0], [0, 1, 1, 2, 1]], values, (3, 3))
        cloud = x.reshape((1, 3, 3)).with_values(x.values()[:, None])
        results = (
            F.softmax(x) @ heads[0, 0],
            F.attention(heads, heads, heads, x),
            F.subm_conv2d(cloud, weight).values(),
            F.max_pool2d(cloud, 2, 1).values() * F.avg_pool2d(cloud, 2, 1).values(),
            jsparse.matmul(x, heads[0, 0], reduce="max"),
            jsparse.graph.Graph.from_sparse(x).propagate(src=heads[0, 0]),
        )
        return sum(jnp.sum(jnp.sin(result)) for result in results)

    args = [np.random.default_rng(0).random(shape) for shape in (5, (1, 1, 3, 2), (3, 3, 1, 2))]
    expected = jax.jit(jax.grad(loss, (0, 1, 2)))(*args)
    tuning.register_kernel(op, "mine", mine)
    with tuning.pin(op, "mine"):
        assert_close(jax.jit(jax.grad(loss, (0, 1, 2)))(*args), expected)
    assert served

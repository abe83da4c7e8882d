import gc
import importlib
import importlib.metadata
import itertools
import os
from pathlib import Path

# Set before JAX starts. The programs here are tiny, so compiling them is what takes the time.
# generic/test_as_users_run.py runs every op without these flags, and with x64 off.
os.environ["XLA_FLAGS"] = " ".join(
    [
        "--xla_force_host_platform_device_count=4",
        "--xla_backend_optimization_level=0",
        "--xla_cpu_parallel_codegen_split_count=1",
        "--xla_llvm_disable_expensive_passes=true",
        # The older emitters compile faster. Later versions lack them, and abort on the flag.
        "--xla_cpu_use_fusion_emitters=false" * (importlib.metadata.version("jaxlib") == "0.10.2"),
        os.environ.get("XLA_FLAGS", ""),
    ]
)
os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["JSPARSE_TUNING_CACHE"] = os.path.join(os.devnull, "none.json")

import jax
import pytest
from hypothesis import settings

import jsparse
from jsparse._core import native_library
from jsparse._core.primitive import PRIMITIVES

pytest_plugins = ["tests.tiers"]

jax.config.update("jax_enable_x64", True)
gc.set_threshold(50_000)  # Tracing makes many small objects, and collecting them often is slow.

_FINISHED, _MAPS = itertools.count(), Path("/proc/self/maps")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--update-snapshots", action="store_true", help="rewrite checked-in listings")


def pytest_collection_finish():
    gc.freeze()  # What is imported by now stays, so the collector need not walk it again.


def pytest_sessionstart():
    if os.environ.get("JSPARSE_TESTS_NEED_NATIVE") and not native_library.is_available():
        pytest.exit("the native kernels were not built, or are out of date", returncode=1)


@pytest.fixture(params=["xla", "native", "pallas"])
def backend(request):
    """Runs the test on each backend, or on those that it is parametrized with indirectly."""
    if request.param == "native" and not native_library.is_available():
        pytest.skip("the native kernels were not built")
    with jsparse.backend(request.param):
        yield request.param


@pytest.fixture(params=["coo", "csr"])
def layout(request):
    return request.param


@pytest.fixture
def x32():
    """JAX's default mode, without 64-bit types."""
    with jax.enable_x64(False):
        yield


@pytest.fixture(autouse=True)
def _release_executables():
    """Tests share compiled programs, until these near Linux's limit of 65,530 memory mappings."""
    yield
    if next(_FINISHED) % 10 == 0 and _MAPS.exists() and _MAPS.read_bytes().count(b"\n") > 30_000:
        jax.clear_caches()


@pytest.fixture
def example(monkeypatch, x32):
    """Imports an example by name."""
    monkeypatch.syspath_prepend(Path(__file__).parent.parent / "examples")
    return importlib.import_module


@pytest.fixture
def restore_kernels():
    """Undoes `register_kernel`."""
    family = PRIMITIVES["matmul"].family
    before = dict(family.kernels)
    yield
    family.kernels = before
    jax.clear_caches()

import os

# Set before JAX starts. The programs here are tiny, so compiling them is what takes the time.
os.environ["XLA_FLAGS"] = " ".join(
    [
        "--xla_force_host_platform_device_count=4",
        "--xla_backend_optimization_level=0",
        "--xla_cpu_parallel_codegen_split_count=1",
        os.environ.get("XLA_FLAGS", ""),
    ]
)
os.environ["JAX_PLATFORMS"] = "cpu"

import jax
import pytest

import jsparse
from jsparse.kernels.cpu import library

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_numpy_rank_promotion", "allow")


def pytest_sessionstart():
    if os.environ.get("JSPARSE_TESTS_NEED_NATIVE") and not library.is_available():
        pytest.exit("the native kernels were not built, or are out of date", returncode=1)


@pytest.fixture(params=["xla", "native", "pallas"])
def backend(request):
    """Runs the test on each backend, or on those that it is parametrized with indirectly."""
    if request.param == "native" and not library.is_available():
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


@pytest.fixture(scope="module", autouse=True)
def _release_executables():
    # Thousands of live executables would use up the process's memory mappings.
    yield
    jax.clear_caches()

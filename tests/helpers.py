"""Small builders and checks that many tests share."""

import contextlib
import functools
import importlib.util
import os
import re
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.extend.core import jaxprs_in_params

import jsparse
from jsparse._arrays import assemble
from jsparse._core import native_library
from jsparse._core.primitive import PRIMITIVES
from jsparse._core.status import NO_ERROR
from jsparse._patterns.coo import CooPattern
from jsparse._patterns.csr import CsrPattern

ROOT = Path(__file__).parent.parent
SHARED_DATA = ROOT.parent / "shared" / "data"

needs_data = pytest.mark.skipif(not SHARED_DATA.is_dir(), reason="../shared/data is absent")
needs_native = pytest.mark.skipif(not native_library.is_available(), reason="no native kernels")
HAS_TRITON = importlib.util.find_spec("jax.experimental.pallas.triton") is not None
NO_TRITON = f"jax {jax.__version__} has no Triton dialect in Pallas"
needs_triton = pytest.mark.skipif(not HAS_TRITON, reason=NO_TRITON)
HAS_FLAX, NO_FLAX = importlib.util.find_spec("flax") is not None, "Flax is not installed"
needs_flax = pytest.mark.skipif(not HAS_FLAX, reason=NO_FLAX)
on_cpu_backends = pytest.mark.parametrize("backend", ["xla", "native"], indirect=True)


@contextlib.contextmanager
def on_mosaic(**configs):
    """Every op with a Mosaic kernel uses it, with any config that is given under its name."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(jsparse.backend("pallas"))
        for primitive in PRIMITIVES.values():
            for op in primitive.family.names * ("mosaic" in primitive.family.kernels):
                stack.enter_context(jsparse.tuning.pin(op, "mosaic", configs.get(op)))
        yield


def mosaic_kernels(function, *args):
    """The names of the Mosaic kernels that a function launches on a GPU."""
    return set(re.findall(r"jsparse_(\w+)_mosaic_gpu\\00", lower_for_cuda(function, *args)))


def build(entries, shape, layout="coo", dtype=float, capacity=None):
    """An array from `{coordinates: value}`."""
    sites = [site if isinstance(site, tuple) else (site,) for site in entries]
    rank = len(sites[0]) if sites else len(shape)
    indices = np.array(sites, np.int64).reshape(len(sites), rank).T
    x = jsparse.sparse_coo_tensor(indices, list(entries.values()), shape, dtype, capacity=capacity)
    return x.to_sparse_csr() if "csr" in layout else x


def from_mask(mask, values, layout="coo", capacity=None):
    """An array that stores `values`, row-major, where `mask` is set. It compiles nothing."""
    padding = 0 if capacity is None else capacity - len(values)
    pairs = zip(np.nonzero(mask), mask.shape, strict=True)
    buffers = [np.pad(axis, (0, padding), constant_values=extent) for axis, extent in pairs]
    if "csr" in layout:
        buffers = [np.cumsum([0, *mask.sum(-1).ravel()]), buffers[-1]]
    *buffers, status = (jax.device_put(np.int32(x)) for x in (*buffers, [len(values), NO_ERROR]))
    pattern = (CsrPattern if "csr" in layout else CooPattern)(tuple(buffers), status, mask.shape)
    data = np.concatenate([values, np.zeros((padding, *values.shape[1:]), values.dtype)])
    return assemble(pattern, jax.device_put(data))


def entries_of(x):
    """`{coordinates: value}`, in stored order."""
    count = x.nnz()
    sites = map(tuple, np.asarray(x.indices())[:, :count].T.tolist())
    stored = zip(sites, np.asarray(x.values()).tolist(), strict=False)
    return {site if len(site) > 1 else site[0]: value for site, value in stored}


def densify(x):
    """`to_dense` without the op of that name."""
    if not isinstance(x, jsparse.SparseArray):
        return x
    if 0 in x.shape:
        return jnp.zeros(x.shape, x.dtype)
    return _scatter(x.pattern.coordinates(), x.data, x.shape)


@functools.partial(jax.jit, static_argnums=2)
def _scatter(coordinates, values, shape):
    return jnp.zeros(shape, values.dtype).at[coordinates].set(values, mode="drop")


def assert_canonical(x):
    """Sorted, distinct and in range, and then padding that reads 0."""
    count, extents = x.nnz(), x.shape[: x.sparse_dim()]
    axes = [np.asarray(axis) for axis in x.pattern.coordinates()]
    steps = np.diff(np.stack(axes)[:, :count].astype(np.int64))
    assert (np.take_along_axis(steps, (steps != 0).argmax(0)[None], 0) > 0).all()
    assert x.data.shape == (x.capacity, *x.shape[x.sparse_dim() :])
    for axis, extent in zip(axes, extents, strict=True):
        assert ((axis[:count] >= 0) & (axis[:count] < extent)).all()
        assert (axis[count:] == extent).all()
    assert not np.asarray(x.data)[count:].any()


def assert_close(actual, expected, tolerance=1e-10):
    """Two pytrees of arrays have the same shapes and values. NaN equals nothing."""
    actual, expected = jax.tree.leaves(actual), jax.tree.leaves(expected)
    assert len(actual) == len(expected)
    for got, wanted in zip(actual, expected, strict=True):
        assert np.shape(got) == np.shape(wanted)
        got = np.asarray(got, np.result_type(np.asarray(wanted).dtype, float))
        np.testing.assert_allclose(got, wanted, rtol=tolerance, atol=tolerance, equal_nan=False)


def equations(jaxpr):
    """Every equation of a jaxpr, nested ones included."""
    for equation in getattr(jaxpr, "jaxpr", jaxpr).eqns:
        yield equation
        for inner in jaxprs_in_params(equation.params):
            yield from equations(inner)


def primitives_in(function, *args):
    """The jsparse primitives that `function` binds, in order, without their prefix."""
    names = (equation.primitive.name for equation in equations(jax.make_jaxpr(function)(*args)))
    return [name.removeprefix("jsparse_") for name in names if name.startswith("jsparse_")]


@contextlib.contextmanager
def compilations():
    """A list that gains an item for each program that XLA compiles inside the block."""
    seen = []

    def listen(event, *_, **details):
        if event.endswith("backend_compile_duration"):
            seen.append(details)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield seen
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)


def compiled_text(function, *args):
    return jax.jit(function).lower(*args).compile().as_text()


def temporary_bytes(function, *args):
    return jax.jit(function).lower(*args).compile().memory_analysis().temp_size_in_bytes


def for_an_h100():
    """A context in which to trace for a GPU that need not be present."""
    device = jax.sharding.AbstractDevice(device_kind="NVIDIA H100", num_cores=None, platform="cuda")
    return jax.sharding.use_abstract_mesh(jax.sharding.AbstractMesh((), (), abstract_device=device))


def lower_for_cuda(function, *args):
    """The StableHLO of `function` for an H100."""
    with for_an_h100():
        return jax.jit(function).trace(*args).lower(lowering_platforms=("cuda",)).as_text()


def run_python(*arguments, cwd=ROOT, **environment):
    """Run a new interpreter, with JAX's default flags, and insist that it succeeds."""
    env = os.environ | {"XLA_FLAGS": "", "PYTHONPATH": str(ROOT)} | environment
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
    return done

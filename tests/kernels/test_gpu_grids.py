"""What is lowered for CUDA can be launched. Only shapes are used, so nothing is allocated."""

import contextlib
import math
import re

import jax
import jax.numpy as jnp
import pytest
from jax.extend.mlir import ir
from jax.interpreters import mlir

import jsparse
from jsparse.nn import functional as F
from jsparse.tuning import pin
from tests.helpers import lower_for_cuda, needs_triton, on_mosaic

pytestmark = pytest.mark.usefixtures("x32")
CUDA_LIMITS = (2**31 - 1, 65535, 65535)
ROWS = 10**7


def operations(operation):
    yield operation
    for region in operation.regions:
        for block in region.blocks:
            for inner in block.operations:
                yield from operations(inner.operation)


def mosaic_grid(escaped):
    """From a kernel's bytecode, which MLIR prints with two hex digits for an odd byte."""
    code = re.sub(
        rb"\\(\\|..)", lambda m: m[1] if m[1] == b"\\" else bytes([int(m[1], 16)]), escaped.encode()
    )
    with mlir.make_ir_context() as context:
        context.allow_unregistered_dialects = True
        module = ir.Module.parse(code)
        (launch,) = (op for op in operations(module.operation) if op.name.endswith("gpu.launch"))
        sizes = [x for x in launch.operands if str(x.type) == "index"][:3]
        return tuple(ir.IntegerAttr(size.owner.attributes["value"]).value for size in sizes)


def launches(function, *args):
    """The name and the grid, as CUDA's x, y and z, of each launch. All must be within limits."""
    found = []
    for line in lower_for_cuda(function, *args).splitlines():
        if "@mosaic_gpu" in line:
            found.append(("mosaic", mosaic_grid(re.search(r'\bmodule = "([^"]*)"', line)[1])))
        elif "xla.gpu.triton" in line:
            grid = tuple(int(re.search(rf"grid_{axis} = (\d+)", line)[1]) for axis in "xyz")
            found.append((re.search(r'name = "jsparse_(\w+)"', line)[1], grid))
    for name, grid in found:
        assert all(0 < n <= most for n, most in zip(grid, CUDA_LIMITS, strict=True)), (name, grid)
    return found


def floats(*shape):
    return jax.ShapeDtypeStruct(shape, "f4")


def sparse(extents, capacity, *block, layout="csr"):
    def empty():
        indices, values = jnp.zeros((len(extents), 1), "i4"), jnp.zeros((1, *block))
        x = jsparse.sparse_coo_tensor(indices, values, extents + block, capacity=capacity)
        return x.to_sparse_csr() if layout == "csr" else x

    return jax.eval_shape(empty)


def both_passes(function, x, *dense, batch=()):
    """A function and its arguments. Each `vmap` maps the values and the dense operands."""

    def run(x, *inputs):
        out, pullback = jax.vjp(lambda values, *d: function(x.with_values(values), *d), *inputs)
        return out, pullback(out)

    for _ in batch:
        run = jax.vmap(run, (None, 0, *[0] * len(dense)))
    return run, x, *(floats(*batch, *operand.shape) for operand in (x.data, *dense))


@contextlib.contextmanager
def products_on(kernel):
    with pin("matmul", kernel), pin("mv", kernel), pin("masked_matmul", kernel):
        yield


def products(n, width, batch=()):
    return both_passes(jsparse.matmul, sparse((n, n), n), floats(n, *width), batch=batch)


def large_problem(op):
    matrix, heads = sparse((ROWS, ROWS), 16 * ROWS), [floats(1, 2, ROWS, 16)] * 3
    cloud = sparse((1, 4000, 4000), ROWS, 16, layout="coo")
    return {
        "matmul": (jsparse.matmul, matrix, floats(ROWS, 256)),
        "mv": (jsparse.mv, matrix, floats(ROWS)),
        "softmax": (lambda x: F.softmax(x).data, matrix),
        "attention": (lambda mask, *inputs: F.attention(*inputs, mask), matrix, *heads),
        "convolution": (lambda x, w: F.subm_conv2d(x, w).data, cloud, floats(3, 3, 16, 16)),
        "pooling": (lambda x: F.max_pool2d(x, 2).data + F.avg_pool2d(x, 2).data, cloud),
    }[op]


@needs_triton
@pytest.mark.parametrize("batch", [(), (3, 2)], ids=str)
@pytest.mark.parametrize("op", ["matmul", "mv", "softmax", "attention", "convolution"])
@pytest.mark.extended(but={"batch": ()})
def test_triton_grids_at_ten_million_rows(op, batch):
    spmm = {"spmm", "spmm_chunks"}
    by_blocks = {"block_attention", "block_query_grad", "block_key_value_grad"}
    names = {
        "softmax": {"softmax", "softmax_grad"},
        "attention": spmm | by_blocks | {"attention", "attention_grad"},
        "convolution": {"convolve", "correlate"},
    }.get(op, spmm | {"sddmm"})
    assert {name for name, _ in launches(*both_passes(*large_problem(op), batch=batch))} == names


@pytest.mark.extended
@pytest.mark.parametrize("op", ["matmul", "mv", "softmax", "attention", "convolution", "pooling"])
def test_mosaic_grids_at_ten_million_rows(op):
    with on_mosaic():
        found = launches(*both_passes(*large_problem(op), batch=(3, 2)))
    assert {(name, *grid[1:]) for name, grid in found} == {("mosaic", 1, 1)}


@pytest.mark.extended
def test_mosaic_lays_batches_of_any_length_on_x():
    with on_mosaic():
        alone, mapped = (launches(*products(100, (16,), sizes)) for sizes in ((), (70_000, 2)))
    assert sorted(grid for _, grid in mapped) == sorted(
        (140_000 * x, 1, 1) for _, (x, _, _) in alone
    )


@pytest.mark.extended(but={"batch": (2, 70000)})
@needs_triton
@pytest.mark.parametrize("batch", [(70_000,), (70_000, 2), (2, 70_000), (300, 300, 2)], ids=str)
def test_triton_serves_batches_that_are_too_long_for_y_and_z(batch):
    alone, mapped = (launches(*products(1000, (200,), sizes)) for sizes in ((), batch))
    assert len(alone) == 5
    programs = [[math.prod(grid) for _, grid in found] for found in (alone, mapped)]
    assert sorted(programs[1]) == sorted(n * math.prod(batch) for n in programs[0])


@pytest.mark.parametrize(
    ("kernel", "reason"),
    [
        ("mosaic", "2147483647 blocks at most"),
        pytest.param("pallas", "programs at most", marks=needs_triton),
    ],
)
def test_a_launch_that_is_too_large_is_refused_and_auto_goes_on(kernel, reason):
    problem = products(ROWS, (16,), (2000, 1000))
    with products_on(kernel), pytest.raises(jsparse.BackendError, match=reason):
        lower_for_cuda(*problem)
    decisions = jsparse.tuning.explain(*problem, platform="cuda")
    assert {d.kernel for d in decisions if d.op.endswith("matmul")} == {"xla"}

"""A sample with numbers in it, as two functions of the same inputs: jsparse's and a dense one."""

import collections
import zlib

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jsparse import SparseArray
from jsparse._core.spec import BACKENDS, OP_SPECS, PRIMITIVE_SPECS
from tests.generic.sample import Masked, Sparse
from tests.generic.samples import SAMPLES
from tests.helpers import densify, from_mask
from tests.integration.op_table import kernels_of


def backends_of(sample):
    """Each backend that the op has a kernel for. Index work has native kernels too."""
    spec = OP_SPECS[sample.op]
    kernels = kernels_of(spec)
    if sample.when_traced.get("capacity"):
        kernels &= set(PRIMITIVE_SPECS["sparse_product"].backends)
    if spec.family != "elementwise":
        kernels.add("native")
    return [kernel for kernel in BACKENDS if kernel in kernels]


def _usual_backends(names, turn, half):
    """For the sample that has `turn` others of its op before it."""
    on_cpu = [name for name in names if name != "pallas"]
    if turn == 0:
        return names if half is None else on_cpu
    if half is None:
        return [on_cpu[turn % len(on_cpu)]]
    return [on_cpu[(turn + 1) % len(on_cpu)]] if turn % 2 == half else []


def on_samples(samples=SAMPLES, *, backends=False, half=None, is_slow=True):
    """Parametrize a test on every sample, and on every backend if asked.

    Without `--exhaustive`, a slow test leaves out the redundant samples, and only an op's first
    sample runs on every backend: its others take turns at the CPU's. The slowest tests also leave
    out the Pallas interpreter, and each take one `half`, 0 or 1, of those others.
    """
    cases, earlier = [], collections.Counter()
    for sample in samples:
        names = backends_of(sample) if backends else [None]
        op = sample.op.replace("2d", "3d")  # They share their kernels.
        usual = [] if sample.is_redundant else _usual_backends(names, earlier[op], half)
        earlier[op] += not sample.is_redundant
        for name in names:
            row = (sample, name)[: 1 + backends]
            marks = [pytest.mark.exhaustive] if is_slow and name not in usual else []
            cases.append(pytest.param(*row, marks=marks, id="-".join(map(str, row))))
    names = ["sample", "backend"][: 1 + backends]
    return pytest.mark.parametrize(names, cases, indirect=names[1:])


def _random_mask(rng, extents, count):
    """A mask with `count` sites set, and nothing in the second slice of its first axis."""
    scores = rng.random(extents)
    if extents[0] > 2:
        scores[1] = 2
    return scores < np.sort(scores, axis=None)[count]


class Problem:
    """`inputs` holds one array per argument: a dense one, or a sparse one's values.

    The values given for padding are junk, which must reach no result.
    """

    def __init__(self, sample, *, seed=0, padding=0, missing=0, empty=False, dtype=np.float64):
        self.sample, self.masks, self.templates, self.inputs = sample, [], [], []
        for position, arg in enumerate(sample.args):
            rng = np.random.default_rng([zlib.crc32(str(sample).encode()), seed, position])
            mask, template, shape = None, None, arg.shape
            if isinstance(arg, Sparse):
                extents = arg.shape[: len(arg.shape) - arg.dense_dim]
                room = 0 if empty else int(np.prod(extents) * 0.42)
                mask = _random_mask(rng, extents, room - missing)
                shape = (room + padding, *arg.shape[len(extents) :])
                zeros = np.zeros((mask.sum(), *shape[1:]), dtype)
                template = from_mask(mask, zeros, arg.layout, shape[0])
            self.masks.append(mask)
            self.templates.append(template)
            self.inputs.append(rng.uniform(*arg.domain, shape).astype(dtype))

    def arguments(self, templates, inputs):
        pairs = zip(templates, inputs, strict=True)
        return [x if template is None else template.with_values(x) for template, x in pairs]

    def result(self, templates, inputs, traced=True):
        options = self.sample.when_traced if traced else {}
        return self.sample.call(*self.arguments(templates, inputs), **options)

    def actual(self, templates, inputs):
        return densify(self.result(templates, inputs))

    def reference(self, inputs):
        args = []
        for mask, x in zip(self.masks, inputs, strict=True):
            x = jnp.asarray(x, jnp.float64)
            if mask is not None:
                shape = mask.shape + x.shape[1:]
                dense = jnp.zeros(shape).at[np.nonzero(mask)].set(x[: mask.sum()])
                stored = mask.reshape(mask.shape + (1,) * (x.ndim - 1))
                x = Masked(dense, np.broadcast_to(stored, shape))
            args.append(x)
        return self.sample.reference(*args)

    def expected(self, inputs):
        out = self.reference(inputs)
        return out.dense if isinstance(out, Masked) else out


def loss_of(function):
    """A scalar that weighs every output differently, and has a second derivative."""

    def loss(inputs):
        out = function(inputs).astype(jnp.float64)
        weights = np.cos(np.arange(out.size)).reshape(out.shape)
        return jnp.sum(weights * (out + out * out / 2))

    return loss


def first_order(function, inputs):
    """The result and the gradient."""
    return function(inputs), jax.grad(loss_of(function))(inputs)


def stored_positions(x: SparseArray):
    stored = np.zeros(x.shape, bool)
    stored[tuple(np.asarray(axis)[: x.nnz()] for axis in x.pattern.coordinates())] = True
    return stored

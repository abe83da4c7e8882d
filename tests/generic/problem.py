"""A sample with numbers in it, as two functions of the same inputs: jsparse's and a dense one."""

import zlib

import jax
import jax.numpy as jnp
import numpy as np

from jsparse import SparseArray
from tests.generic.sample import Masked, Sparse
from tests.helpers import densify, from_mask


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

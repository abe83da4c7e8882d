"""The one parameter that every primitive takes: all that is static about a call."""

import dataclasses
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import jax
from jax import ShapeDtypeStruct
from jax.tree_util import PyTreeDef

from jsparse._core.interning import Interned
from jsparse._core.settings import Settings


@dataclasses.dataclass(frozen=True, eq=False)
class Call(metaclass=Interned):
    """How flat buffers make up a primitive's operands, and how `vmap` has batched them.

    Batch axes lead, the outermost `vmap`'s first, and every result has all of them. Infer-meta,
    lowerings and rules never see these axes.
    """

    op: str  # The name that it shows under.
    tree: PyTreeDef
    attributes: tuple[tuple[str, Hashable], ...]
    settings: Settings
    mapped: tuple[tuple[bool, ...], ...] = ()  # For each vmap, which buffers it batches.

    def __repr__(self) -> str:
        shown = [f"{name}={value}" for name, value in self.attributes]
        if self.settings.backend != "auto":
            shown.append(f"backend={self.settings.backend}")
        if self.mapped:
            shown.append(f"vmaps={len(self.mapped)}")
        return f"({', '.join(shown)})"

    def owners(self) -> list[int]:
        """For each buffer, the position of the operand that it belongs to."""
        return [i for i, child in enumerate(self.tree.children()) for _ in range(child.num_leaves)]

    def unbatched(self, buffers: Sequence[Any]) -> tuple[tuple[int, ...], list[ShapeDtypeStruct]]:
        """The sizes of the batch axes, and each buffer's type without them."""
        shapes = [tuple(buffer.shape) for buffer in buffers]
        sizes = []
        for flags in self.mapped:
            sizes.append(shapes[flags.index(True)][0])
            shapes = [shape[flag:] for shape, flag in zip(shapes, flags, strict=True)]
        types = [ShapeDtypeStruct(s, b.dtype) for s, b in zip(shapes, buffers, strict=True)]
        return tuple(sizes), types

    def over_buffers(self, function: Callable[..., Any]) -> Callable[..., list[Any]]:
        """Turn a function of unbatched operands and attributes into one of flat buffers."""

        def flat(*buffers: Any) -> list[Any]:
            return jax.tree.leaves(function(*self.tree.unflatten(buffers), **dict(self.attributes)))

        batched: Callable[..., list[Any]] = flat
        for flags in reversed(self.mapped):
            batched = jax.vmap(batched, in_axes=tuple(0 if flag else None for flag in flags))
        return batched

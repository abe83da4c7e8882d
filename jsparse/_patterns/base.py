"""What COO and CSR patterns share: capacity, freezing, and their form as a pytree."""

import abc
import functools
import hashlib
from collections.abc import Hashable
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import GetAttrKey

from jsparse import _pickling
from jsparse._core.host import copied, is_known, suits_numpy, to_device
from jsparse._core.interning import interned
from jsparse._core.status import error_of, make_status
from jsparse._patterns.memo import Memo


def resize(buffer: Array, size: int, fill: int = 0) -> Array:
    """`buffer`, cut or padded to `size` entries."""
    missing = size - buffer.shape[0]
    if missing <= 0:
        return buffer[:size] if missing else buffer
    return jnp.concatenate([buffer, jnp.full((missing, *buffer.shape[1:]), fill, buffer.dtype)])


class Pattern(abc.ABC):
    """Where the entries of an array are: sorted row-major, each once, with padding at the end.

    The buffers are int32. They are pytree leaves, unless the pattern is frozen: then it has no
    leaves and is itself part of the tree's structure. Frozen patterns with the same content are one
    object, whose buffers never reach a user, who might donate them.
    """

    layout: ClassVar[str]  # "coo" or "csr".
    frozen = False
    _digest: bytes

    def __init__(self, buffers: tuple[Array, ...], status: Array, shape: tuple[int, ...]) -> None:
        self.buffers, self.status, self.shape = buffers, status, shape

    def __init_subclass__(cls) -> None:
        def unflatten(structure: Any, children: Any) -> Pattern:
            return structure if isinstance(structure, Pattern) else cls(*children, structure)  # type: ignore[call-arg]

        jax.tree_util.register_pytree_with_keys(
            cls, cls._flatten_with_keys, unflatten, cls._flatten
        )

    def _flatten(self) -> tuple[tuple[Any, ...], Hashable]:
        return ((), self) if self.frozen else ((self.buffers, self.status), self.shape)

    def _flatten_with_keys(self) -> tuple[list[tuple[Any, Any]], Hashable]:
        children, structure = self._flatten()
        keys = (GetAttrKey("buffers"), GetAttrKey("tally"))  # Checkpoints hold these names.
        return list(zip(keys, children, strict=False)), structure

    @property
    def capacity(self) -> int:
        return self.buffers[-1].shape[-1]

    @functools.cached_property
    def is_known(self) -> bool:
        return is_known((self.buffers, self.status))

    @functools.cached_property
    def suits_numpy(self) -> bool:
        """Whether it is one known pattern, on one device."""
        return suits_numpy((self.buffers, self.status)) and self.status.ndim == 1

    @functools.cached_property
    def host_status(self) -> list[int]:
        """The status of a known pattern."""
        return np.asarray(self.status).tolist()

    @property
    def error(self) -> Array:
        return error_of(self.status)

    @property
    def padding_status(self) -> Array | None:
        """The status for a primitive: None where it is certain that nothing needs masking."""
        return None if self.frozen and self.host_status[0] == self.capacity else self.status

    @abc.abstractmethod
    def coordinates(self) -> tuple[Array, ...]:
        """One vector per sparse axis. Padding has each axis's extent."""

    @abc.abstractmethod
    def resized(self, capacity: int) -> Self:
        """The same entries in buffers of another size, invalid if they do not fit."""

    def freeze(self) -> Self:
        """The frozen pattern with this content. Its buffers are copies, committed to no device."""
        if self.frozen:
            return self
        buffers, status = to_device(jax.tree.map(np.array, (self.buffers, self.status)))
        return type(self)(buffers, status, self.shape).freeze_owned()

    def freeze_owned(self) -> Self:
        """`freeze`, without a copy, for buffers that no user holds."""
        if self.frozen:
            return self
        digest = hashlib.sha256(repr((type(self).__name__, self.shape)).encode())
        for buffer in (self.status, *self.buffers):
            digest.update(np.ascontiguousarray(buffer).data)
        frozen = self.as_leaves()
        frozen.frozen, frozen._digest = True, digest.digest()
        return interned(frozen._digest, frozen)

    def as_leaves(self) -> Self:
        """An unfrozen pattern on the same buffers."""
        return type(self)(self.buffers, self.status, self.shape)

    def copy(self) -> Self:
        """An unfrozen pattern with buffers of its own, which is still known to be this one."""
        twin = copied(self.as_leaves())
        twin._origin = self._origin
        if not self.frozen:
            twin.memo = self.memo
        return twin

    def with_error(self, error: Array) -> Self:
        """The same buffers, which take `error` unless they have one already."""
        return type(self)(self.buffers, make_status(self.status[0], self.error, error), self.shape)

    def has_entries_of(self, other: "Pattern") -> bool:
        """Whether two patterns are certainly identical but for their errors. It reads no buffer."""
        if self._origin is other._origin:
            return True
        alike = type(self) is type(other) and self.shape == other.shape
        return alike and all(a is b for a, b in zip(self.buffers, other.buffers, strict=True))

    @functools.cached_property
    def _origin(self) -> object:
        """Shared by a pattern and its copies."""
        return object()

    @functools.cached_property
    def memo(self) -> Memo:
        """Index work that has been done on this pattern."""
        return Memo()

    def __reduce__(self) -> tuple[Any, ...]:
        fields = self.buffers, self.status, self.shape, self.frozen
        return _pickling.restore, (_pickling.VERSION, type(self).__name__, *fields)

    def __repr__(self) -> str:
        content = f", frozen as {self._digest.hex()[:8]}" if self.frozen else ""
        return f"{type(self).__name__}({self.shape}{content})"

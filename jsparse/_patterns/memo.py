"""Remembers index work for as long as the patterns that it was done on are in use."""

import collections
import weakref
from collections.abc import Hashable, Sequence
from typing import Any

_MOST_FOR_ONE, _MOST_FOR_UNFROZEN = 32, 16
_UNFROZEN: collections.deque[tuple[Any, Hashable]] = collections.deque()


def _forget(reference: Any, key: Hashable) -> None:
    if (memo := reference()) is not None:
        memo._results.pop(key, None)


class Memo:
    """The latest results of one pattern, alone or with partners, which it does not keep alive."""

    def __init__(self) -> None:
        self._results: dict[Hashable, tuple[Any, list[Any]]] = {}

    def __len__(self) -> int:
        return len(self._results)

    def get(self, work: Hashable, partners: Sequence[Any]) -> Any:
        """The result, or None."""
        return self._results.get((work, *map(id, partners)), (None,))[0]

    def keep(self, work: Hashable, partners: Sequence[Any], result: Any, *, briefly: bool) -> None:
        """With `briefly`, later work on any pattern pushes it out, or a data set would hold all."""
        key, own = (work, *map(id, partners)), weakref.ref(self)
        watches = [weakref.ref(partner, lambda _: _forget(own, key)) for partner in partners]
        self._results[key] = result, watches
        for oldest in list(self._results)[:-_MOST_FOR_ONE]:
            _forget(own, oldest)
        if briefly:
            _UNFROZEN.append((own, key))
            if len(_UNFROZEN) > _MOST_FOR_UNFROZEN:
                _forget(*_UNFROZEN.popleft())

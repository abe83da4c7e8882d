"""One form of error for all that can be wrong inside a file."""

import contextlib
import os
from collections.abc import Iterator


@contextlib.contextmanager
def naming_the_file(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, OverflowError) as error:
        raise ValueError(f"cannot load {path}: {error}") from None

"""The limit that int32 indices set."""

MAX_INDEX = 2**31 - 1


def require_index(op: str, what: str, size: int) -> None:
    """Refuse a size that int32 indices cannot address."""
    if size > MAX_INDEX:
        raise ValueError(f"{op}: {what} is {size}, but the limit is {MAX_INDEX} (2**31 - 1)")

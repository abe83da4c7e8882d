"""The dense blocks of a pattern, as the attention kernels of both GPU dialects read them."""

from typing import Any, NamedTuple

BLOCK = 32  # So that a row of a block's mask is one int32.


class Blocks(NamedTuple):
    """Blocks as compressed rows, as compressed columns, and what each holds."""

    offsets: Any
    cols: Any
    mirror_offsets: Any
    mirror_rows: Any
    mirror_blocks: Any
    is_full: Any
    bits: Any  # For each of a block's rows, which of its columns are stored.
    first: Any  # For each of a block's rows, its first entry.

"""Text files, plain or gzipped, a block at a time: a small file can unpack to any size."""

import codecs
import contextlib
import gzip
import io
import zlib
from collections.abc import Iterator
from typing import Any, BinaryIO

BLOCK_LENGTH = 2**21
LONGEST_LINE = 2**24


def _first_bytes(stream: BinaryIO) -> bytes:
    start = stream.read(2)
    stream.seek(0)
    return start


def _blocks(text: io.TextIOWrapper) -> Iterator[bytes]:
    while block := text.read(BLOCK_LENGTH):
        begun, rest = len(block) - block.rfind("\n") - 1, text.readline(LONGEST_LINE + 1)
        if begun + len(rest.removesuffix("\n")) > LONGEST_LINE:
            raise ValueError(f"it has a line longer than the limit of {LONGEST_LINE} characters")
        yield (block + rest).encode()


@contextlib.contextmanager
def blocks_of_lines(file: BinaryIO) -> Iterator[Iterator[bytes]]:
    """Whole lines in UTF-8. Each ends in a line feed, unless the file ends first."""
    is_gzip = _first_bytes(file) == b"\x1f\x8b"
    stream: Any = gzip.GzipFile(fileobj=file, mode="rb") if is_gzip else file
    try:
        is_utf16 = _first_bytes(stream) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
        with io.TextIOWrapper(stream, "utf-16" if is_utf16 else "utf-8-sig", "replace") as text:
            try:
                yield _blocks(text)
            except ValueError:
                # Damage garbles the text long before the checksum at the end tells of it.
                while is_gzip and stream.read(BLOCK_LENGTH):
                    pass
                raise
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"its gzip data is cut off or damaged: {error}") from None

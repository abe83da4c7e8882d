"""The arrays in an `.npz`. Each one's size is known, and is true, before memory is taken for it."""

import contextlib
import io
import math
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import numpy as np

_MOST_INFLATION = 1100  # Deflate cannot shrink data by more.
_LONGEST_HEADER = 2**14  # NumPy refuses a longer one, but reads all of it first.


class Member(NamedTuple):
    filename: str
    shape: tuple[int, ...]
    dtype: np.dtype

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


@contextlib.contextmanager
def _naming_damage() -> Iterator[None]:
    try:
        yield
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        RuntimeError,  # Flags that claim encryption, or a later version of zip.
        SyntaxError,
        tokenize.TokenError,
        TypeError,
        ValueError,
    ) as error:
        cause = str(error) or "an array ends early"
        raise ValueError(f"the .npz is cut off or damaged: {cause}") from None


class Archive:
    def __init__(self, file: BinaryIO) -> None:
        self.size = file.seek(0, io.SEEK_END)
        with _naming_damage():
            self._zip = zipfile.ZipFile(file)
        self.members = {
            info.filename.removesuffix(".npy"): self._describe(info)
            for info in self._zip.infolist()
        }

    def _describe(self, info: zipfile.ZipInfo) -> Member:
        name = info.filename
        # Python unpacks the other methods with no bound on memory.
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError(f"{name!r} is damaged, or is not packed with deflate as NumPy does it")
        with _naming_damage():
            if not 0 <= info.header_offset < self.size:
                raise ValueError(f"{name!r} starts outside the file")
            with self._zip.open(info) as stream:
                start = io.BytesIO(stream.read(_LONGEST_HEADER))
        if not name.endswith(".npy") and not start.getvalue().startswith(b"\x93NUMPY"):
            raise ValueError(f"it is a zip archive that holds {name!r}, not an .npz. Unpack it.")
        with _naming_damage():
            if np.lib.format.read_magic(start) == (1, 0):
                shape, _, dtype = np.lib.format.read_array_header_1_0(start)
            else:
                shape, _, dtype = np.lib.format.read_array_header_2_0(start)
            member = Member(name, shape, dtype)
            # With bytes to spare, NumPy would stop before the end, where the checksum is tested.
            held = min(info.file_size - start.tell(), self.size * _MOST_INFLATION)
            if member.nbytes != held and not dtype.hasobject:
                raise ValueError(
                    f"{name!r} promises the shape {shape} of {dtype}, and holds {held} bytes"
                )
        return member

    def member(self, key: str) -> Member:
        if key not in self.members:
            raise ValueError(f"the .npz is incomplete or damaged: it lacks the array {key!r}")
        return self.members[key]

    def read(self, key: str) -> np.ndarray:
        filename = self.member(key).filename
        with _naming_damage(), self._zip.open(filename) as stream:
            array = np.lib.format.read_array(stream, allow_pickle=False)
        return array.astype(array.dtype.newbyteorder("="), copy=False)

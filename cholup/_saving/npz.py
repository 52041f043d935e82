"""Writes `.npz` files atomically, and reads them without trusting what they declare."""

import contextlib
import math
import os
import stat
import uuid
import zipfile
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._core.arrays import Array

FilePath = str | os.PathLike[str]
_MOST_COMPRESSION = 1040  # deflate cannot do better


def write(path: FilePath, arrays: dict[str, Any]) -> None:
    """Replace the file at `path` in one step, once the new one is whole and on disk."""
    if not os.path.basename(path):
        raise IsADirectoryError(f"path must name a file, but is {os.fspath(path)!r}: add a file name")
    target = os.path.realpath(path)  # a link is followed, as by open()
    temporary = os.path.join(os.path.dirname(target), f".cholup-{uuid.uuid4().hex}.tmp")
    try:
        with open(temporary, "xb") as file:
            with contextlib.suppress(FileNotFoundError):
                os.chmod(temporary, stat.S_IMODE(os.stat(target).st_mode))
            np.savez(file, **arrays)
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, target)
    except BaseException as error:
        with contextlib.suppress(OSError):
            os.unlink(temporary)
        if isinstance(error, OSError) and error.filename == temporary:
            error.filename = os.fspath(path)
        raise


class Archive:
    """The entries of an open file. Every fault in it is a `Damage`."""

    def __init__(self, archive: zipfile.ZipFile, size: int) -> None:
        self._archive, self._size = archive, size
        self.names = {name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")}

    def read(self, name: str, shape: tuple[int, ...], dtype: np.dtype[Any] | None = None) -> Array:
        """An entry, once its header is known to agree with `shape`, `dtype` and the bytes that are there."""
        if name not in self.names:
            raise Damage(f"it has no entry {name!r}")
        info = self._archive.getinfo(f"{name}.npy")
        if info.compress_size > self._size or info.file_size > _MOST_COMPRESSION * info.compress_size:
            raise Damage(f"entry {name!r} claims more data than the file can hold")
        with _as_damage(), self._archive.open(info) as entry:
            formats = {(1, 0): np.lib.format.read_array_header_1_0, (2, 0): np.lib.format.read_array_header_2_0}
            found, _, stored = formats[np.lib.format.read_magic(entry)](entry)
            if found != shape or (dtype is not None and stored.newbyteorder("=") != dtype):
                raise Damage(f"entry {name!r} is {stored} of shape {found}, where {dtype} of shape {shape} belongs")
            if math.prod(shape) * stored.itemsize != info.file_size - entry.tell():
                raise Damage(f"entry {name!r} does not hold the data that its shape {shape} declares")
            entry.seek(0)
            array: Array = np.lib.format.read_array(entry, allow_pickle=False)
        return array if dtype is None else array.astype(dtype, copy=False)


class Damage(Exception):
    """What is wrong with a file."""


@contextlib.contextmanager
def _as_damage() -> Iterator[None]:
    # zipfile and NumPy's header parser raise nearly anything on bad bytes.
    try:
        yield
    except (Damage, MemoryError):
        raise
    except Exception as error:
        raise Damage(f"{type(error).__name__}: {error}") from error


@contextlib.contextmanager
def opened(path: FilePath) -> Iterator[Archive | None]:
    """The file's archive, or None if it never was one."""
    with open(path, "rb") as file:
        if not b"PK\x03\x04".startswith(file.read(4)):
            yield None
            return
        with _as_damage():
            archive = zipfile.ZipFile(file)
        with archive:
            yield Archive(archive, os.fstat(file.fileno()).st_size)

"""The bytes of an archive, wherever it is."""

import os
import weakref
from collections.abc import Iterable
from pathlib import Path
from typing import Protocol

from peract2_zarr.filetree.base import open_for_reading, read_at, stamp_of
from peract2_zarr.filetree.places import Place, Stamp


class Archive(Protocol):
    """It has no position, which threads and forked processes would share."""

    @property
    def path(self) -> Place: ...

    @property
    def size(self) -> int: ...

    def stamp(self) -> Stamp: ...

    def read(self, start: int, size: int, ahead: int = 0) -> bytes:
        """`ahead` says how many bytes from `start` are likely to be needed soon."""

    def prefetch(self, spans: Iterable[tuple[int, int]]) -> None:
        """Say which (start, size) will be read next."""


class LocalFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._descriptor = open_for_reading(path)
        weakref.finalize(self, os.close, self._descriptor)
        self.size = os.fstat(self._descriptor).st_size

    def stamp(self) -> Stamp:
        return stamp_of(os.fstat(self._descriptor))

    def read(self, start: int, size: int, ahead: int = 0) -> bytes:
        return read_at(self._descriptor, start, size)

    def prefetch(self, spans: Iterable[tuple[int, int]]) -> None:
        pass


class Cursor:
    """An archive as the file object that libraries take. From `index` on, it reads ahead."""

    def __init__(self, archive: Archive, index: int) -> None:
        self._archive = archive
        self._index = index
        self._position = 0

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._archive.size)[whence]
        if position < 0:
            raise OSError("a position before the start")
        self._position = position
        return position

    def tell(self) -> int:
        return self._position

    def read(self, size: int = -1) -> bytes:
        if size < 0:
            size = max(self._archive.size - self._position, 0)
        data = self._archive.read(self._position, size, 65536 * (self._position >= self._index))
        self._position += len(data)
        return data

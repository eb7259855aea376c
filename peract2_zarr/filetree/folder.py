"""A folder as a tree."""

import os
from collections.abc import Iterable
from pathlib import Path

from peract2_zarr.filetree.base import NO_LIMIT, check_size, open_for_reading, read_at, stamp_of
from peract2_zarr.filetree.places import Stamp


class FolderTree:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._prefix = f"{path}/"

    def list(self, folder: str) -> dict[str, bool]:
        with os.scandir(self._prefix + folder) as entries:
            return {entry.name: _is_folder(entry) for entry in entries}

    def size(self, member: str) -> int:
        return os.stat(self._prefix + member).st_size

    def stamp(self, member: str) -> Stamp | None:
        try:
            return stamp_of(os.stat(self._prefix + member))
        except OSError:
            return None

    def read(self, member: str, limit: int = NO_LIMIT, verify: bool = True) -> bytes:
        descriptor = open_for_reading(self._prefix + member)
        try:
            size = os.fstat(descriptor).st_size
            check_size(size, limit)
            return read_at(descriptor, 0, size)
        finally:
            os.close(descriptor)

    def read_part(self, member: str, start: int, size: int) -> bytes:
        descriptor = open_for_reading(self._prefix + member)
        try:
            return read_at(descriptor, start, size)
        finally:
            os.close(descriptor)

    def prefetch(self, members: Iterable[str]) -> None:
        pass


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # A link that points at itself.
        return False

"""Folders, zip files and squashfs images behind one read-only interface.

Members are read into memory and never unpacked, so no name or link in an archive can touch
the disk.
"""

import functools
import os
from pathlib import Path

from peract2_zarr.errors import DataError
from peract2_zarr.filetree.base import Stamp, Tree, stamp_of
from peract2_zarr.filetree.folder import FolderTree

ARCHIVE_SUFFIXES = (".zip", ".squashfs", ".sqsh", ".sqfs")

__all__ = ["ARCHIVE_SUFFIXES", "FolderTree", "Tree", "open_tree"]


def open_tree(path: Path) -> Tree:
    """Open a folder or an archive. Trees may be shared between threads and across a fork."""
    if path.is_dir():
        return FolderTree(path)
    try:
        return _open_archive(path, stamp_of(os.stat(path)))
    except OSError as error:
        raise DataError(
            f"{path} cannot be read ({error.strerror or error}). Check the path and its rights."
        ) from error


@functools.lru_cache(maxsize=4)
def _open_archive(path: Path, _version: Stamp) -> Tree:
    with open(path, "rb") as file:
        magic = file.read(4)
    if magic[:2] == b"PK" or (magic != b"hsqs" and path.suffix.lower() == ".zip"):
        from peract2_zarr.filetree.zip import ZipTree

        return ZipTree(path)
    from peract2_zarr.filetree.squashfs import SquashfsTree

    return SquashfsTree(path)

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

_UNPACK = "Unpack it, and give the folder"
_OTHER_FORMATS = {  # By the place and the bytes of a signature.
    (0, b"\x89HDF"): ("an HDF5 file", "Read it with h5py, and use StoreWriter.add_arrays"),
    (0, b"\x1f\x8b"): ("a gzip file", _UNPACK),
    (0, b"\xfd7zXZ"): ("an xz file", _UNPACK),
    (0, b"\x28\xb5\x2f\xfd"): ("a zstd file", _UNPACK),
    (0, b"7z\xbc\xaf"): ("a 7z archive", _UNPACK),
    (0, b"Rar!"): ("a RAR archive", _UNPACK),
    (257, b"ustar"): ("a tar archive", _UNPACK),
}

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
        head = file.read(512)
    magic = head[:4]
    for (start, signature), (name, remedy) in _OTHER_FORMATS.items():
        if head.startswith(signature, start):
            raise DataError(f"{path} is {name}, a format that is not supported. {remedy}.")
    if magic[:2] == b"PK" or (magic != b"hsqs" and path.suffix.lower() == ".zip"):
        from peract2_zarr.filetree.zip import ZipTree

        return ZipTree(path)
    from peract2_zarr.filetree.squashfs import SquashfsTree

    return SquashfsTree(path)

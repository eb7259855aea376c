"""Folders, zip files and squashfs images behind one read-only interface, here or on a server.

Members are read into memory and never unpacked, so no name or link in an archive can touch
the disk.
"""

import dataclasses
import functools
import os
from collections.abc import Callable, Iterable
from typing import TypeVar

from peract2_zarr.filetree.archive import Archive, LocalFile
from peract2_zarr.filetree.base import Tree, stamp_of
from peract2_zarr.filetree.folder import FolderTree
from peract2_zarr.filetree.places import ARCHIVE_SUFFIXES, Place, Stamp, Url
from peract2_zarr.filetree.remote.file import RemoteFile
from peract2_zarr.filetree.remote.folder import RemoteFolder
from peract2_zarr.filetree.remote.requesting import concurrently, fetch, stamp_at
from peract2_zarr.messages.errors import DataError, RemoteError, UsageError

T = TypeVar("T")
R = TypeVar("R")

_UNPACK = "Unpack it, and give the folder"
_OTHER_FORMATS = {  # By the place and the bytes of a signature.
    (0, b"\x89HDF"): ("an HDF5 file", "`convert` takes it from a disk, if its name ends in .hdf5"),
    (0, b"\x1f\x8b"): ("a gzip file", _UNPACK),
    (0, b"\xfd7zXZ"): ("an xz file", _UNPACK),
    (0, b"\x28\xb5\x2f\xfd"): ("a zstd file", _UNPACK),
    (0, b"7z\xbc\xaf"): ("a 7z archive", _UNPACK),
    (0, b"Rar!"): ("a RAR archive", _UNPACK),
    (257, b"ustar"): ("a tar archive", _UNPACK),
}

__all__ = [
    "ARCHIVE_SUFFIXES",
    "FolderTree",
    "Tree",
    "can_list",
    "for_each",
    "open_folder",
    "open_tree",
]


def open_folder(path: Place) -> Tree:
    """A folder, which need not exist."""
    if isinstance(path, Url):
        return RemoteFolder(path)
    return FolderTree(path)


def open_tree(path: Place) -> Tree:
    """Open a folder or an archive. Trees may be shared between threads and across a fork."""
    if isinstance(path, Url) and path.is_dir() and path.suffix != ".zarr":
        path = _pinned_if_archive(path)
    if path.is_dir():
        return open_folder(path)
    if isinstance(path, Url):
        try:
            pinned = dataclasses.replace(path, stamp=path.stamp or stamp_at(path))
        except FileNotFoundError:
            raise UsageError(f"{path} does not exist on the server. Check the address.") from None
        return _open_archive(pinned, ())
    try:
        return _open_archive(path, stamp_of(os.stat(path)))
    except OSError as error:
        raise DataError(
            f"{path} cannot be read ({error.strerror or error}). Check the path and its rights."
        ) from error


def _pinned_if_archive(url: Url) -> Url:
    """An address such as .../files/123/content shows only by its bytes that it is an archive."""
    try:
        magic, stamp = fetch(url, range(4))
    except (FileNotFoundError, RemoteError):  # Servers answer in all these ways for a folder.
        return url
    if magic in (b"PK\3\4", b"hsqs"):
        return dataclasses.replace(url, stamp=stamp)
    return url


def can_list(tree: Tree) -> bool:
    """If not, its members can be found only by asking for each."""
    return not (isinstance(tree, RemoteFolder) and tree.path.is_http)


def for_each(tree: Tree, job: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """`job` reads from `tree`. On a server, several items are read at a time."""
    if isinstance(tree.path, Url):
        return concurrently(job, items)
    return list(map(job, items))


@functools.lru_cache(maxsize=4)
def _open_archive(path: Place, _version: Stamp) -> Tree:
    archive: Archive = RemoteFile(path) if isinstance(path, Url) else LocalFile(path)
    head = archive.read(0, 512)
    magic = head[:4]
    for (start, signature), (name, remedy) in _OTHER_FORMATS.items():
        if head.startswith(signature, start):
            raise DataError(f"{path} is {name}, a format that is not supported here. {remedy}.")
    if magic[:2] == b"PK" or (magic != b"hsqs" and path.suffix.lower() == ".zip"):
        from peract2_zarr.filetree.zip import ZipTree

        return ZipTree(archive)
    from peract2_zarr.filetree.squashfs import SquashfsTree

    return SquashfsTree(archive)

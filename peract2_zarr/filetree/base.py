"""What every tree offers."""

import errno
import os
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import Protocol

from peract2_zarr.filetree.places import Place, Stamp
from peract2_zarr.messages.text import byte_size

NO_LIMIT = 1 << 62
# Opening a named pipe would wait for ever, and Windows would change line endings.
_READING = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)
_position = threading.Lock()


class Tree(Protocol):
    """Members are named by paths with `/`; the root is "". Failures are `OSError`s."""

    @property
    def path(self) -> Place: ...

    def list(self, folder: str) -> dict[str, bool]:
        """Each name in `folder`, and whether it is a folder itself."""

    def size(self, member: str) -> int: ...

    def read(self, member: str, limit: int = NO_LIMIT, verify: bool = True) -> bytes:
        """The whole member. One larger than `limit` is refused before it is read.

        A caller with a checksum of its own can spare the tree's, by turning `verify` off.
        """

    def read_part(self, member: str, start: int, size: int) -> bytes: ...

    def stamp(self, member: str) -> Stamp | None:
        """Changes whenever the member is written again or replaced. None if it is absent."""

    def prefetch(self, members: Iterable[str]) -> None:
        """Say which members will be read next, so that a server can be asked for all at once."""


def stamp_of(status: os.stat_result) -> Stamp:
    return status.st_ino, status.st_size, status.st_mtime_ns


def check_size(size: int, limit: int) -> None:
    if size > limit:
        raise OSError(errno.EFBIG, f"it has {byte_size(size)}; the limit is {byte_size(limit)}")


def cannot_read(name: object, error: OSError) -> str:
    """A sentence with the cause, and the remedy that fits it. Only damage asks for a download."""
    if isinstance(error, FileNotFoundError):
        return f"{name} is missing. Download or unpack it again."
    remedies = {
        errno.EACCES: "Check its rights",
        errno.EFBIG: "Make it smaller, or leave it out",
        errno.ENOTSUP: "Unpack the archive with another program, and give the folder",
        errno.EIO: "Download or unpack it again",
    }
    remedy = remedies.get(error.errno or 0, "Check the file")
    return f"{name} cannot be read ({error.strerror}). {remedy}."


def not_found(member: str) -> FileNotFoundError:
    return FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), member)


def open_for_reading(path: str | Path) -> int:
    return os.open(path, _READING)


def _seek_and_read(descriptor: int, size: int, start: int) -> bytes:
    with _position:
        os.lseek(descriptor, start, os.SEEK_SET)
        return os.read(descriptor, size)


def read_at(descriptor: int, start: int, size: int) -> bytes:
    """Read without a file position, which threads and forked processes would share.

    Windows cannot, but it has no fork either, so there a lock is enough.
    """
    read = getattr(os, "pread", _seek_and_read)
    data = read(descriptor, size, start)
    while len(data) < size:
        more = read(descriptor, size - len(data), start + len(data))
        if not more:
            break
        data += more
    return data

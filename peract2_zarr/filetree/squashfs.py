"""A squashfs image as a tree, through PySquashfsImage made lazy.

As shipped, the library reads every inode when it opens an image, and a PerAct2 download has
hundreds of thousands. The subclass here visits only the folders that are asked for.
"""

import contextlib
import errno
import functools
import lzma
import struct
import threading
from collections.abc import Iterable, Iterator
from typing import Any

import deflate
import numcodecs
from PySquashfsImage import SquashFsImage

from peract2_zarr.filetree import open_tree
from peract2_zarr.filetree.archive import Archive, Cursor
from peract2_zarr.filetree.base import NO_LIMIT, check_size, not_found
from peract2_zarr.filetree.places import Stamp, Url
from peract2_zarr.messages.errors import DataError, RemoteError
from peract2_zarr.messages.text import byte_size

_FOLDER = 1
_FILE = 2
_METADATA_BLOCK = 8192
_SIZE_BITS = (1 << 24) - 1  # The next bit says that a block is not compressed.
_Inode = tuple[int, int, int]  # kind, inode block, inode offset

# By the format's compression id: (block, largest unpacked size) -> bytes.
_UNPACKERS = {
    1: lambda block, most: deflate.zlib_decompress(block, most),
    4: lambda block, most: lzma.LZMADecompressor().decompress(block, most),
    6: lambda block, most: numcodecs.Zstd().decode(block),
}


class _LazyImage(SquashFsImage):
    def _initialize(self) -> None:
        self._read_super()
        self._read_uids_guids()
        unpack_block = SquashFsImage._read_data_block.__wrapped__
        self._read_data_block = functools.lru_cache(8)(functools.partial(unpack_block, self))
        self._fragment_blocks: dict[int, Any] = {}

    def _get_compressor(self, compression_id: int) -> "_LazyImage":
        self._unpack = _UNPACKERS[compression_id]
        return self

    def uncompress(self, block: bytes, _size: int, _expected: int) -> bytes:
        return bytes(self._unpack(block, max(self._sblk.block_size, _METADATA_BLOCK)))

    def _read_fragment(self, fragment: int) -> tuple[int, int]:
        block, offset = divmod(fragment * 16, _METADATA_BLOCK)
        self._fd.seek(self._sblk.fragment_table_start + 8 * block)
        entry = self._read_metadata(self._fragment_blocks, self._read_long(), offset, 16)[0]
        start, size = struct.unpack_from("<QI", entry)
        return start, size

    def spans(self, inode: Any) -> list[tuple[int, int]]:
        """The start and size of a file's blocks, and of the block that holds its tail."""
        blocks = self._read_block_list(inode.block_start, inode.block_offset, inode.blocks)
        spans = [(inode.start, sum(size & _SIZE_BITS for size in blocks))]
        if inode.frag_bytes:
            start, size = self._read_fragment(inode.fragment)
            spans.append((start, size & _SIZE_BITS))
        return spans

    def entries(self, block: int, offset: int) -> dict[str, _Inode]:
        inode = self._read_inode(block, offset)
        if inode.data <= 3:  # The size of a listing is stored plus three.
            return {}
        start = self._sblk.directory_table_start + inode.start
        listing = self._read_directory_data(start, inode.offset, inode.data - 3)[0]
        found = {}
        at = 0
        while at < len(listing):
            count, inode_block = struct.unpack_from("<II", listing, at)
            at += 12
            for _ in range(count + 1):
                inode_offset, _, kind, size = struct.unpack_from("<HhHH", listing, at)
                name = listing[at + 8 : at + 9 + size].decode(errors="replace")
                found[name] = (kind, inode_block, inode_offset)
                at += 9 + size
        return found


class SquashfsTree:
    def __init__(self, file: Archive) -> None:
        self._file = file
        self.path = file.path
        tables = _check_superblock(file)
        self._lock = threading.RLock()
        with self._reading():
            self._image = _LazyImage(Cursor(file, tables))
        self._entries = functools.lru_cache(64)(self._find_entries)

    def __reduce__(self) -> tuple[Any, ...]:
        return open_tree, (self.path,)

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except (OSError, RemoteError):
            raise
        except Exception as error:  # The library has no error of its own for a damaged image.
            raise OSError(errno.EIO, f"the squashfs image is damaged: {error!r}") from error

    def _find_entries(self, folder: str) -> dict[str, _Inode]:
        if not folder:
            return self._image.entries(*divmod(self._image.sblk.root_inode, 1 << 16))
        kind, block, offset = self._entry(folder)
        if kind != _FOLDER:
            raise not_found(folder)
        return self._image.entries(block, offset)

    def _entry(self, member: str) -> _Inode:
        folder, _, name = member.rpartition("/")
        entry = self._entries(folder).get(name)
        if entry is None:
            raise not_found(member)
        return entry

    def _inode(self, member: str) -> Any:
        kind, block, offset = self._entry(member)
        if kind != _FILE:
            raise OSError(errno.ENOTSUP, "it is no plain file; links in archives are not followed")
        return self._image._read_inode(block, offset)

    def list(self, folder: str) -> dict[str, bool]:
        with self._reading():
            return {name: entry[0] == _FOLDER for name, entry in self._entries(folder).items()}

    def size(self, member: str) -> int:
        with self._reading():
            return self._inode(member).data

    def stamp(self, member: str) -> Stamp | None:
        return self._file.stamp()

    def prefetch(self, members: Iterable[str]) -> None:
        spans = []
        if isinstance(self.path, Url):
            for member in members:
                with contextlib.suppress(OSError), self._reading():  # Reading it gives the error.
                    spans += self._image.spans(self._inode(member))
        self._file.prefetch(spans)

    def read(self, member: str, limit: int = NO_LIMIT, verify: bool = True) -> bytes:
        with self._reading():
            inode = self._inode(member)
            check_size(inode.data, limit)
            self.prefetch([member])
            return self._image.read_file(inode)

    def read_part(self, member: str, start: int, size: int) -> bytes:
        return self.read(member)[start : start + size]


def _check_superblock(file: Archive) -> int:
    """Returns where the data ends and the tables begin."""
    path = file.path
    head = file.read(0, 96)
    size = file.size
    if not b"hsqs".startswith(head[:4]):
        raise DataError(
            f"{path} is neither a squashfs image nor a zip file. If it is a download, fetch it "
            "again; if it is another kind of archive, unpack it first."
        )
    expected = 96
    if len(head) == 96:
        expected = struct.unpack_from("<Q", head, 40)[0]
    if size < expected:
        raise DataError(
            f"{path} is a truncated download: it has {byte_size(size)} of "
            f"{byte_size(expected)}. Download it again."
        )
    if struct.unpack_from("<H", head, 20)[0] not in _UNPACKERS:
        raise DataError(
            f"{path} is compressed with none of gzip, xz and zstd. Unpack it with unsquashfs "
            "(apt-get install squashfs-tools) and convert the folder."
        )
    return struct.unpack_from("<Q", head, 64)[0]

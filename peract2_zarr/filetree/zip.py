"""A zip file as a tree. `zipfile` reads the index; members are read without a shared position."""

import bz2
import contextlib
import errno
import lzma
import stat
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import deflate

from peract2_zarr.filetree import open_tree
from peract2_zarr.filetree.archive import Archive, Cursor
from peract2_zarr.filetree.base import NO_LIMIT, cannot_read, check_size, not_found
from peract2_zarr.filetree.places import Stamp
from peract2_zarr.messages.errors import DataError

_DAMAGE = (zipfile.BadZipFile, RuntimeError, EOFError, ValueError, zlib.error, lzma.LZMAError)


class _Member(NamedTuple):
    header: int
    packed: int
    size: int
    method: int
    crc: int
    name_length: int
    name_crc: int  # Of its name in the index, which its own header has to repeat.

    @property
    def span(self) -> int:
        """Its bytes in the file, with room for its header."""
        return 100 + self.name_length + self.packed


_LINK = -1
_ENCRYPTED = -2


class ZipTree:
    def __init__(self, file: Archive) -> None:
        self._file = file
        path = file.path
        self.path = path
        self._folders: dict[str, dict[str, _Member | None]] = {"": {}}
        try:
            with zipfile.ZipFile(Cursor(file, file.size)) as archive:
                entries = archive.infolist()
                archive.NameToInfo.clear()
        except NotImplementedError as error:
            raise DataError(
                f"{path} is a kind of zip file that is not supported ({error}). Unpack it with "
                "another program, and give the folder."
            ) from error
        except (*_DAMAGE, struct.error) as error:
            raise DataError(
                f"{path} is not a whole zip file ({error}): the download is probably truncated. "
                "Download it again."
            ) from error
        entries.reverse()
        while entries:  # Each entry is freed as its smaller record is made.
            self._add(entries.pop())

    def __reduce__(self) -> tuple[Any, ...]:
        return open_tree, (self.path,)

    def _add(self, entry: zipfile.ZipInfo) -> None:
        name = entry.filename.replace("\\", "/")
        if not entry.flag_bits & 0x800:  # Many tools write UTF-8 without saying so.
            with contextlib.suppress(UnicodeError):
                name = name.encode("cp437").decode()
        parts = [part for part in name.split("/") if part not in ("", ".")]
        if not parts or ".." in parts or len(parts) > 100:
            return
        if name.endswith("/"):
            self._folder("/".join(parts))
            return
        method = entry.compress_type
        if stat.S_ISLNK(entry.external_attr >> 16):
            method = _LINK
        elif entry.flag_bits & 1:
            method = _ENCRYPTED
        raw = entry.orig_filename.encode("utf-8" if entry.flag_bits & 0x800 else "cp437")
        member = _Member(
            *(entry.header_offset, entry.compress_size, entry.file_size, method, entry.CRC),
            *(len(raw), deflate.crc32(raw)),
        )
        folder = self._folder("/".join(parts[:-1]))
        earlier = folder.get(parts[-1])
        if earlier:
            self._check_twins(name, earlier, member)
        folder[parts[-1]] = member

    def _check_twins(self, name: str, *members: _Member) -> None:
        """A name may come twice after an update, and also because one of the two is damaged."""
        try:
            for member in members:
                self._start(member, 0)
        except OSError as error:
            raise DataError(cannot_read(self.path / name, error)) from error

    def _folder(self, folder: str) -> dict[str, _Member | None]:
        if folder not in self._folders:
            parent, _, name = folder.rpartition("/")
            self._folder(parent)[name] = None
            self._folders[folder] = {}
        return self._folders[folder]

    def _member(self, member: str) -> _Member:
        folder, _, name = member.rpartition("/")
        found = self._folders.get(folder, {}).get(name)
        if found is None:
            raise not_found(member)
        return found

    def list(self, folder: str) -> dict[str, bool]:
        if folder not in self._folders:
            raise not_found(folder)
        return {name: member is None for name, member in self._folders[folder].items()}

    def size(self, member: str) -> int:
        return self._member(member).size

    def stamp(self, member: str) -> Stamp | None:
        return self._file.stamp()

    def prefetch(self, members: Iterable[str]) -> None:
        places = (member.rpartition("/") for member in members)
        found = (self._folders.get(folder, {}).get(name) for folder, _, name in places)
        self._file.prefetch((member.header, member.span) for member in found if member)

    def read(self, member: str, limit: int = NO_LIMIT, verify: bool = True) -> bytes:
        found = self._member(member)
        check_size(max(found.size, found.packed), limit)
        try:
            data = self._unpack(found)
        except (*_DAMAGE, deflate.DeflateError) as error:
            raise OSError(errno.EIO, f"the zip file is damaged: {error}") from error
        if verify and deflate.crc32(data) != found.crc:
            raise OSError(errno.EIO, "the zip file is damaged: the checksum differs")
        return data

    def read_part(self, member: str, start: int, size: int) -> bytes:
        found = self._member(member)
        if found.method != zipfile.ZIP_STORED:
            return self.read(member)[start : start + size]
        return self._file.read(self._start(found, size) + start, size)

    def _start(self, member: _Member, wanted: int) -> int:
        ahead = member.span - member.packed + wanted
        header = self._file.read(member.header, 30 + member.name_length, ahead)
        if len(header) < 30 or header[:4] != b"PK\x03\x04":
            raise OSError(errno.EIO, "the zip file is damaged: a member has no header")
        name, extra = struct.unpack_from("<HH", header, 26)
        if (name, deflate.crc32(header[30:])) != (member.name_length, member.name_crc):
            raise OSError(errno.EIO, "the zip file is damaged: its index gives another name")
        return member.header + 30 + name + extra

    def _unpack(self, member: _Member) -> bytes:
        if member.method == _LINK:
            raise OSError(errno.ENOTSUP, "it is a link, and links in archives are not followed")
        if member.method == _ENCRYPTED:
            raise OSError(errno.ENOTSUP, "it is encrypted")
        if member.method not in _UNPACKERS:
            name = zipfile.compressor_names.get(member.method, f"method {member.method}")  # type: ignore[attr-defined]
            raise OSError(
                errno.ENOTSUP, f"it is packed with {name.title()}, which is not supported"
            )
        data = self._file.read(self._start(member, member.packed), member.packed)
        try:
            if member.size:
                return _UNPACKERS[member.method](data, member.size)
            return b""
        except OSError as error:  # How bz2 reports damage.
            raise ValueError(error) from error


def _unpack_lzma(data: bytes, size: int) -> bytes:
    """Zip puts a version and a length before the five bytes that an .lzma file starts with."""
    stream = data[4:9] + b"\xff" * 8 + data[9:]
    return lzma.LZMADecompressor(lzma.FORMAT_ALONE, 1 << 30).decompress(stream, size)


_UNPACKERS: dict[int, Callable[[bytes, int], bytes]] = {
    zipfile.ZIP_STORED: lambda data, _size: data,
    zipfile.ZIP_DEFLATED: lambda data, size: bytes(deflate.deflate_decompress(data, size)),
    zipfile.ZIP_BZIP2: lambda data, size: bz2.BZ2Decompressor().decompress(data, size),
    zipfile.ZIP_LZMA: _unpack_lzma,
}

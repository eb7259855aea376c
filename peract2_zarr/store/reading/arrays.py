"""Read one array's rows. Unlike zarr, notice a chunk that is missing or damaged."""

import contextlib
import copy
import functools
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import deflate
import numpy as np

from peract2_zarr.filetree import Tree, for_each
from peract2_zarr.filetree.places import Place, Url
from peract2_zarr.messages.errors import DataError, UsageError
from peract2_zarr.messages.text import spans
from peract2_zarr.model.fields import CAMERA_ARRAYS
from peract2_zarr.model.signals import POSE_ARRAYS
from peract2_zarr.schema import Array
from peract2_zarr.store.format import jpeg
from peract2_zarr.store.format.array_meta import CHECKSUM_FILE, MOST_ROWS, ArrayMeta
from peract2_zarr.store.format.codec import ChunkCodec


class ChunkCache:
    """It fills up and then keeps what it has.

    In shuffled epochs every chunk is as likely as any other, so replacing one would gain nothing.
    """

    def __init__(self, megabytes: float) -> None:
        if not megabytes >= 0:
            raise UsageError(f"`cache_mb` is {megabytes}, but has to be 0 or more.")
        self._megabytes = megabytes
        self._room = megabytes * 1e6
        self._lock = threading.Lock()
        self._chunks: dict[tuple[str, int], bytes] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return ChunkCache, (self._megabytes,)

    def get(self, array: str, chunk: int) -> bytes | None:
        return self._chunks.get((array, chunk))

    def offer(self, array: str, chunk: int, data: bytes) -> None:
        with self._lock:
            if len(data) <= self._room and (array, chunk) not in self._chunks:
                self._chunks[array, chunk] = data
                self._room -= len(data)


PUBLISHING = "publishing"  # In the staging folder while an output is being moved into place.
_NO_CHUNK = 2**64 - 1
_EXCHANGE_SECONDS = 2
_RUN = 256


def staging_folder(path: Path) -> Path:
    """Where an output is built before it gets its name."""
    return path.with_name(f"{path.name}.partial")


def replaced_error(path: Place) -> DataError:
    return DataError(f"{path} was replaced or removed after it was opened. Open it again.")


def is_gone(path: Place) -> bool:
    """On a server, the stamps tell instead."""
    return isinstance(path, Path) and not path.exists()


def wait_while_replaced(path: Place) -> None:
    """Where two names cannot be exchanged in one step, a store is absent for a moment."""
    if isinstance(path, Url):
        return
    deadline = time.monotonic() + _EXCHANGE_SECONDS
    marker = staging_folder(path) / PUBLISHING
    while not path.exists() and marker.exists() and time.monotonic() < deadline:
        time.sleep(0.005)


class ChunkError(DataError):
    """A chunk is missing or damaged. `rows` are those that it holds."""

    rows = range(0)
    cause = ""


class StoredArray:
    """An array whose chunks hold whole rows. Safe to share between threads and to pickle.

    It serves the array as it was when opened. The checksums are read then, and a chunk that
    matches one is right whatever has happened since. Any other chunk counts only while the
    array's metadata file is still the one that was read.
    """

    def __init__(self, tree: Tree, folder: str, meta: ArrayMeta, ours: bool = False) -> None:
        """`ours` says that this package wrote it, and so gave it checksums."""
        self.name = folder.rpartition("/")[2]
        self.meta = meta
        self.spec = meta.spec
        self._tree = tree
        self._folder = folder
        self._fill_missing = False
        self._document = f"{folder}/{'.zarray' if meta.zarr_format == 2 else 'zarr.json'}"
        self._stamp = tree.stamp(self._document)
        self._last: tuple[int, Array] | None = None
        self._cache: ChunkCache | None = None
        self.checksums = self._read_checksums()
        """The CRC-32 of each chunk as it was written; empty for an array that others wrote."""
        self.hand_edited = ours and not len(self.checksums)

    def filling(self) -> "StoredArray":
        """The same array, reading any missing chunk as its fill value."""
        array = copy.copy(self)
        array._fill_missing = True
        return array

    def caching(self, cache: ChunkCache) -> "StoredArray":
        """The same array, keeping in `cache` the chunks that it has verified."""
        array = copy.copy(self)
        array._cache = cache
        return array

    @property
    def is_current(self) -> bool:
        return self._tree.stamp(self._document) == self._stamp

    def check_current(self) -> None:
        if not self.is_current:
            raise replaced_error(self._tree.path)

    @functools.cached_property
    def codec(self) -> ChunkCodec:
        try:
            return ChunkCodec(self.meta)
        except (ValueError, TypeError) as error:
            raise DataError(
                f"{self._tree.path / self._folder} uses a codec that numcodecs lacks ({error}). "
                "Install the package that provides it."
            ) from error

    def check_readable(self) -> None:
        """Raise `DataError` if a package that its chunks need is not installed."""
        _ = self.codec

    def _read_checksums(self) -> Array:
        member = f"{self._folder}/{CHECKSUM_FILE}"
        try:
            data = self._tree.read(member, 4 * MOST_ROWS)
        except FileNotFoundError:
            data = b""
        except OSError as error:
            raise DataError(
                f"{self._tree.path / member} cannot be read ({error.strerror}). Check its rights, "
                "or copy the store again."
            ) from error
        return np.frombuffer(data, "<u4", len(data) // 4)

    @property
    def may_omit_chunks(self) -> bool:
        """zarr 3 leaves out chunks of fill values. We never do, and no frame or pose is one."""
        never_blank = self.name in (*CAMERA_ARRAYS, *POSE_ARRAYS)
        if self.hand_edited and self.meta.fill_value == "NaN":  # Chunks of zeros are then kept.
            never_blank = True
        return self._fill_missing or not (never_blank or len(self.checksums))

    def fault(self, chunk: int, cause: str, remedy: str = "") -> ChunkError:
        first = chunk * self.meta.chunk_rows
        rows = range(first, min(first + self.meta.chunk_rows, self.meta.rows))
        key = self.meta.key(chunk // (self.meta.shard_chunks or 1))
        cause = f"chunk {self.name}/{key} {cause}"
        error = ChunkError(
            f"{self._tree.path}: {self.name}, row {spans(rows)}: {cause}. "
            f"Copy or convert the store again.{remedy}"
        )
        error.rows = rows
        error.cause = cause
        return error

    def missing(self, chunk: int) -> ChunkError:
        remedy = " If zarr left it out because it is all zeros, pass `fill_missing=True`."
        if self.meta.fill_value == "NaN":
            remedy = ""
        elif len(self.checksums):
            remedy = f" If you set it to zeros with zarr, delete {self.name}/{CHECKSUM_FILE}."
        return self.fault(chunk, "is missing", remedy)

    def _locate(self, chunk: int) -> tuple[str, int, int]:
        """The file, offset and size of a chunk."""
        shard, inner = divmod(chunk, self.meta.shard_chunks or 1)
        member = f"{self._folder}/{self.meta.key(shard)}"
        size = self._tree.size(member)
        if not self.meta.shard_chunks:
            return member, 0, size
        index = size - 16 * self.meta.shard_chunks
        if index < 0:
            raise ValueError("its shard is truncated")
        start, length = np.frombuffer(self._tree.read_part(member, index + 16 * inner, 16), "<u8")
        if int(start) == _NO_CHUNK:
            raise FileNotFoundError(member)
        if int(start) + int(length) > index:
            raise ValueError("its shard is truncated")
        return member, int(start), int(length)

    def _absent(self, chunk: int, error: Exception) -> None:
        """Raise for a chunk that could not be fetched, unless it may be left out."""
        self.check_current()
        if not isinstance(error, FileNotFoundError | NotADirectoryError):
            cause = getattr(error, "strerror", None) or error
            raise self.fault(chunk, f"is damaged ({cause})") from error
        if not self.may_omit_chunks:
            raise self.missing(chunk) from None

    def probe(self, chunk: int) -> None:
        """Check that a chunk is there and whole, reading only its header."""
        try:
            member, start, size = self._locate(chunk)
            self.codec.check(self._tree.read_part(member, start, min(size, 16)), size)
        except (OSError, ValueError) as error:
            self._absent(chunk, error)

    def _fetch(self, chunk: int) -> bytes:
        if self.meta.shard_chunks:
            return self._tree.read_part(*self._locate(chunk))
        member = f"{self._folder}/{self.meta.key(chunk)}"
        return self._tree.read(member, verify=chunk >= len(self.checksums))

    def packed(self, chunk: int) -> bytes | None:
        """A chunk's verified bytes, or None if it was left out."""
        try:
            try:
                data = self._fetch(chunk)
            except FileNotFoundError:
                if self.may_omit_chunks:
                    raise
                wait_while_replaced(self._tree.path)
                data = self._fetch(chunk)
            self.codec.check(data)
        except (OSError, ValueError) as error:
            self._absent(chunk, error)
            return None
        if chunk >= len(self.checksums):
            self.check_current()
        elif deflate.crc32(data) != self.checksums[chunk]:
            if not self.is_current:
                return self._before_append(chunk, data)
            remedy = f" If you edited it on purpose, delete {self.name}/{CHECKSUM_FILE}."
            if isinstance(self._tree.path, Url):
                remedy += " If the store was replaced on the server, open it again."
            raise self.fault(chunk, "is damaged or edited (its checksum differs)", remedy)
        return data

    def _before_append(self, chunk: int, data: bytes) -> bytes:
        """An append fills up the last chunk. Without its rows, it is again what was opened."""
        values = self.empty(self.meta.chunk_rows)
        with contextlib.suppress(ValueError):
            self.codec.decode(data, values)
            data = self.codec.encode(values[: self.meta.rows - chunk * self.meta.chunk_rows])
        if deflate.crc32(data) != self.checksums[chunk]:
            raise replaced_error(self._tree.path)
        return data

    def read_chunk(self, chunk: int, out: Array) -> bool:
        """Fill `out`, which has a chunk's size. False if the chunk was left out."""
        data = self._cached(chunk)
        self._decode(chunk, data, out)
        return data is not None

    def _cached(self, chunk: int) -> bytes | None:
        data = None
        if self._cache:
            data = self._cache.get(self.name, chunk)
        if data is None:
            data = self.packed(chunk)
            if data and self._cache:
                self._cache.offer(self.name, chunk, data)
        return data

    def jpegs(self, row: int, cameras: Sequence[int]) -> list[jpeg.Bytes]:
        """The files of these cameras in a row of JPEG frames."""
        chunk, within = divmod(row, self.meta.chunk_rows)
        data = self._cached(chunk) or self.codec.join_jpegs([])
        try:
            files = jpeg.files_in(data)
        except ValueError as error:
            raise self.fault(chunk, f"is damaged ({error})") from error
        return [files[within * self.spec.shape[0] + camera] for camera in cameras]

    def read_jpegs_into(self, rows: Sequence[int], cameras: Sequence[int], out: Array) -> None:
        """Only the wanted frames of a chunk are decoded."""

        def read(at: int) -> None:
            for file, frame in zip(self.jpegs(rows[at], cameras), out[at], strict=True):
                try:
                    jpeg.decompress(file, frame)
                except ValueError as error:
                    chunk = rows[at] // self.meta.chunk_rows
                    raise self.fault(chunk, f"is damaged ({error})") from error

        for_each(self._tree, read, range(len(rows)))

    def _decode(self, chunk: int, data: bytes | None, out: Array) -> None:
        if data is None:
            out[...] = self.meta.fill
            return
        try:
            self.codec.decode(data, out)
        except ValueError as error:
            raise self.fault(chunk, f"is damaged ({error})") from error

    def empty(self, rows: int) -> Array:
        return np.empty((rows, *self.spec.shape), self.spec.dtype)

    def read_into(self, rows: Sequence[int], out: Array) -> None:
        """Decompress `rows` into the contiguous `out`."""
        size = self.meta.chunk_rows
        if size == 1:
            for_each(
                self._tree, lambda at: self.read_chunk(rows[at], out[at : at + 1]), range(len(rows))
            )
            return
        for at in sorted(range(len(rows)), key=rows.__getitem__):
            chunk, within = divmod(rows[at], size)
            last = self._last
            if last is None or last[0] != chunk:
                last = (chunk, self.empty(size))
                self.read_chunk(*last)
                self._last = last
            out[at] = last[1][within]

    def read(self, rows: Sequence[int]) -> Array:
        out = self.empty(len(rows))
        self.read_into(rows, out)
        return out

    def read_chunks(self, chunks: Sequence[int]) -> tuple[Array, Array]:
        """The rows of these chunks, and whether each was there."""
        size = self.meta.chunk_rows
        out = self.empty(len(chunks) * size)
        packed = for_each(self._tree, self.packed, chunks)
        if not self.codec.decode_plain(packed, out):
            for at, (chunk, data) in enumerate(zip(chunks, packed, strict=True)):
                self._decode(chunk, data, out[at * size : (at + 1) * size])
        return out, np.array([data is not None for data in packed], bool)

    def read_all(self) -> Array:
        size = self.meta.chunk_rows
        out = self.empty(self.meta.chunks * size)
        present = np.empty(self.meta.chunks, bool)
        for at in range(0, self.meta.chunks, _RUN):
            run = range(at, min(at + _RUN, self.meta.chunks))
            out[at * size : run.stop * size], present[at : run.stop] = self.read_chunks(run)
        self.check_omissions(out, present)
        return out[: self.meta.rows]

    def check_omissions(self, values: Array, present: Array) -> None:
        """A writer that stored one chunk of fill values did not leave out another.

        A hand edit is the exception: zarr 3 deletes the chunks that it sets to the fill value.
        """
        if present.all() or self._fill_missing or self.hand_edited:
            return
        if (values.reshape(len(present), -1)[present] == self.meta.fill).all(axis=1).any():
            raise self.missing(int(present.argmin()))

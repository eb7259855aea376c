"""Read one array's rows. Unlike zarr, notice a chunk that is missing or damaged."""

import functools
from collections.abc import Sequence

import deflate
import numpy as np

from peract2_zarr.errors import DataError
from peract2_zarr.filetree import Tree
from peract2_zarr.progress import notice
from peract2_zarr.schema import CAMERA_ARRAYS, POSE_ARRAYS, Array, is_small
from peract2_zarr.store.array_meta import CHECKSUM_FILE, ArrayMeta
from peract2_zarr.store.codec import ChunkCodec
from peract2_zarr.text import spans

_NO_CHUNK = 2**64 - 1


class ChunkError(DataError):
    """A chunk is missing or damaged. `rows` are those that it holds."""

    rows = range(0)
    cause = ""


class StoredArray:
    """An array whose chunks hold whole rows. Safe to share between threads and to pickle."""

    def __init__(
        self, tree: Tree, folder: str, meta: ArrayMeta, fill_missing: bool = False
    ) -> None:
        self.name, self.meta, self.spec = folder.rpartition("/")[2], meta, meta.spec
        self._tree, self._folder, self._fill_missing = tree, folder, fill_missing
        self._last: tuple[int, Array] | None = None
        self._edited = False

    @functools.cached_property
    def codec(self) -> ChunkCodec:
        try:
            return ChunkCodec(self.meta)
        except (ValueError, TypeError) as error:
            raise DataError(
                f"{self._tree.path / self._folder} uses a codec that numcodecs lacks ({error}). "
                "Install the package that provides it."
            ) from error

    @functools.cached_property
    def checksums(self) -> Array:
        """The CRC-32 of each chunk as it was written; empty for an array that others wrote."""
        try:
            data = self._tree.read(f"{self._folder}/{CHECKSUM_FILE}")
        except FileNotFoundError:
            data = b""
        return np.frombuffer(data, "<u4", len(data) // 4)

    @property
    def may_omit_chunks(self) -> bool:
        """zarr 3 leaves out chunks of fill values. We never do, and no frame or pose is one."""
        never_blank = self.name in (*CAMERA_ARRAYS, *POSE_ARRAYS)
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
        error.rows, error.cause = rows, cause
        return error

    def missing(self, chunk: int) -> ChunkError:
        remedy = " If zarr left it out because it is all zeros, open it with fill_missing=True."
        return self.fault(chunk, "is missing", "" if len(self.checksums) else remedy)

    def _locate(self, chunk: int) -> tuple[str, int, int]:
        """The file, offset and size of a chunk."""
        shard, inner = divmod(chunk, self.meta.shard_chunks or 1)
        member = f"{self._folder}/{self.meta.key(shard)}"
        size = self._tree.size(member)
        if not self.meta.shard_chunks:
            return member, 0, size
        index = size - self.meta.index_tail - 16 * self.meta.shard_chunks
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

    def packed(self, chunk: int, strict: bool = True) -> bytes | None:
        """A chunk's verified bytes, or None if it was left out.

        Unless `strict`, a changed checksum is only a notice.
        """
        try:
            if self.meta.shard_chunks:
                data = self._tree.read_part(*self._locate(chunk))
            else:
                member = f"{self._folder}/{self.meta.key(chunk)}"
                data = self._tree.read(member, verify=not strict or chunk >= len(self.checksums))
            self.codec.check(data)
        except (OSError, ValueError) as error:
            self._absent(chunk, error)
            return None
        if chunk < len(self.checksums) and deflate.crc32(data) != self.checksums[chunk]:
            remedy = f" If you edited it on purpose, delete {self.name}/{CHECKSUM_FILE}."
            fault = self.fault(chunk, "is damaged or edited (its checksum differs)", remedy)
            if strict:
                raise fault
            if not self._edited:
                notice(str(fault))
            self._edited = True
        return data

    def read_chunk(self, chunk: int, out: Array, strict: bool = True) -> bool:
        """Fill `out`, which has a chunk's size. False if the chunk was left out."""
        data = self.packed(chunk, strict)
        if data is None:
            out[...] = self.fill
            return False
        try:
            self.codec.decode(data, out)
        except ValueError as error:
            raise self.fault(chunk, f"is damaged ({error})") from error
        return True

    @property
    def fill(self) -> Array:
        dtype = self.spec.dtype
        if dtype.kind in "fiub" and self.meta.fill_value is not None:
            return np.array(
                float(self.meta.fill_value) if dtype.kind == "f" else self.meta.fill_value, dtype
            )
        return (
            np.array(self.meta.fill_value or "", object)
            if dtype.kind == "O"
            else np.zeros((), dtype)
        )

    def empty(self, rows: int) -> Array:
        return np.empty((rows, *self.spec.shape), self.spec.dtype)

    def read_into(self, rows: Sequence[int], out: Array) -> None:
        """Decompress `rows` into the contiguous `out`."""
        size = self.meta.chunk_rows
        if size == 1:
            for at, row in enumerate(rows):
                self.read_chunk(row, out[at : at + 1])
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

    def read_all(self, strict: bool = False) -> Array:
        """The whole array. People relabel small arrays in place, so that is allowed by default."""
        size, strict = self.meta.chunk_rows, strict or not is_small(self.name, self.spec)
        out = self.empty(self.meta.chunks * size)
        present = np.array(
            [
                self.read_chunk(i, out[i * size : (i + 1) * size], strict)
                for i in range(self.meta.chunks)
            ],
            bool,
        )
        self.check_omissions(out, present)
        return out[: self.meta.rows]

    def check_omissions(self, values: Array, present: Array) -> None:
        """A writer that stored one chunk of fill values did not leave out another."""
        if present.all() or self._fill_missing:
            return
        if (values.reshape(len(present), -1)[present] == self.fill).all(axis=1).any():
            raise self.missing(int(present.argmin()))

"""Compress and decompress chunks through numcodecs."""

import math
import struct
from collections.abc import Sequence
from typing import Any

import numcodecs
import numcodecs.blosc
import numpy as np

from peract2_zarr.schema import Array
from peract2_zarr.store.format import jpeg
from peract2_zarr.store.format.array_meta import ArrayMeta

# Blosc's own threads write blocks in whichever order they finish, so the bytes would vary.
# Chunks are processed in parallel instead. zarr 3 makes the same choice when it is imported.
numcodecs.blosc.use_threads = False

_BLOSC_HEADER = 16
_TINY = 128  # Blosc never compresses fewer bytes.
_COPIED = 2  # A flag in the header's third byte.


class ChunkCodec:
    def __init__(self, meta: ArrayMeta) -> None:
        self.shape = (meta.chunk_rows, *meta.spec.shape)
        self._dtype = meta.spec.dtype
        self._quality = meta.jpeg_quality
        others = () if self._quality else meta.codecs
        self._codecs: list[Any] = [numcodecs.get_codec(dict(config)) for config in others]
        self._ends_in_blosc = bool(meta.codecs) and meta.codecs[-1]["id"] == "blosc"
        self._only_blosc = self._ends_in_blosc and len(meta.codecs) == 1 and meta.direct
        self._size = meta.chunk_rows * meta.spec.row_bytes

    def encode(self, rows: Array) -> bytes:
        """One chunk. Fewer rows than it holds are padded, as Zarr requires of the last one."""
        if self._quality:
            frames = rows.reshape(-1, *self.shape[-3:])
            return self.join_jpegs([jpeg.compress(frame, self._quality) for frame in frames])
        data: Any = np.ascontiguousarray(rows, self._dtype)
        if len(data) < self.shape[0]:
            padding: Any = "" if self._dtype.kind == "O" else np.zeros((), self._dtype)
            data = np.full(self.shape, padding, self._dtype)
            data[: len(rows)] = rows
        for codec in self._codecs:
            data = codec.encode(data)
        return bytes(data)

    def join_jpegs(self, files: list[jpeg.Bytes]) -> bytes:
        """One chunk, padded with black frames."""
        lacking = math.prod(self.shape[:-3]) - len(files)
        if lacking and self._quality:
            black = jpeg.compress(np.zeros(self.shape[-3:], np.uint8), self._quality)
            files = [*files, *[black] * lacking]
        return jpeg.joined(files)

    def encode_each(self, rows: Array) -> list[bytes]:
        """A chunk for each row. Blosc only puts a header before tiny ones, the same each time."""
        first = self.encode(rows[:1])
        if not (self._only_blosc and self._size < _TINY and first[2] & _COPIED):
            return [first, *(self.encode(rows[at : at + 1]) for at in range(1, len(rows)))]
        header = first[:_BLOSC_HEADER]
        data = np.ascontiguousarray(rows, self._dtype).tobytes()
        return [header + data[at : at + self._size] for at in range(0, len(data), self._size)]

    def check(self, packed: bytes, size: int | None = None) -> None:
        """Raise `ValueError` unless the header fits a chunk of `size` bytes.

        Blosc itself trusts the header, and would read past the end of a truncated chunk.
        """
        size = len(packed) if size is None else size
        if not size:
            raise ValueError("it is empty")
        if self._quality:
            jpeg.check_header(packed, size, math.prod(self.shape[:-3]))
        if not self._ends_in_blosc:
            return
        if len(packed) < _BLOSC_HEADER:
            raise ValueError("it is truncated")
        unpacked, _, expected = struct.unpack_from("<III", packed, 4)
        if size != expected:
            raise ValueError(f"it has {size:,} of {expected:,} bytes")
        if self._only_blosc and unpacked != self._size:
            raise ValueError(f"it unpacks to {unpacked:,} bytes, not {self._size:,}")

    def decode_plain(self, chunks: Sequence[bytes | None], out: Array) -> bool:
        """Fill `out` at once if Blosc only copied these checked chunks, as it does tiny ones."""
        size = self._size + _BLOSC_HEADER
        plain = [c for c in chunks if c is not None and len(c) == size and c[2] & _COPIED]
        if not (self._only_blosc and self._dtype.kind in "fiub" and len(plain) == len(chunks)):
            return False
        table = np.frombuffer(b"".join(plain), np.uint8).reshape(len(plain), size)
        out.reshape(-1).view(np.uint8)[:] = table[:, _BLOSC_HEADER:].reshape(-1)
        return True

    def decode(self, packed: bytes, out: Array) -> None:
        """Fill `out`, which is contiguous and of a chunk's size. Raises `ValueError`."""
        self.check(packed)
        try:
            if self._quality:
                frames = out.reshape(-1, *self.shape[-3:])
                for file, frame in zip(jpeg.files_in(packed), frames, strict=True):
                    jpeg.decompress(file, frame)
                return
            if self._only_blosc and self._dtype.kind in "fiub":
                numcodecs.blosc.decompress(packed, out)
                return
            data: Any = packed
            for codec in reversed(self._codecs):
                data = codec.decode(data)
            if self._dtype.kind != "O":
                data = np.frombuffer(data, self._dtype)
            out[...] = data.reshape(out.shape)
        except Exception as error:  # Each codec has errors of its own.
            raise ValueError(f"it does not decompress: {error}") from error

"""Chunks of colour frames as JPEG files, and the codec by which zarr 2 and 3 read them.

A chunk is `JPGS`, its size and its number of frames, each frame's size, and then the files. All
numbers have four bytes, little end first.
"""

import itertools
import struct
from collections.abc import Sequence
from typing import Any

import numcodecs.abc
import numcodecs.compat
import numpy as np
import simplejpeg

from peract2_zarr.schema import Array
from peract2_zarr.store.format.array_meta import JPEG

Bytes = bytes | memoryview

_MAGIC = b"JPGS"
_HEADER = struct.Struct("<4sII")


def compress(frame: Array, quality: int) -> bytes:
    """(3, H, W) uint8. It is not copied if its channels lie last in memory."""
    pixels = frame.transpose(1, 2, 0)
    if not pixels.flags.c_contiguous:
        pixels = np.stack(list(frame), axis=-1)
    return simplejpeg.encode_jpeg(pixels, quality, "RGB", "420", fastdct=False)


def decompress(file: Bytes, out: Array) -> None:
    """Fill the contiguous (3, H, W). Raises `ValueError`."""
    height, width, *_ = simplejpeg.decode_jpeg_header(file)
    if (height, width) != out.shape[1:]:
        raise ValueError(f"a frame is {width}x{height}, not {out.shape[2]}x{out.shape[1]}")
    size = 4 * height * width
    pixels = np.empty(size + 4, np.uint8)
    simplejpeg.decode_jpeg(file, "RGBX", fastdct=False, fastupsample=True, buffer=pixels)
    # Narrowing whole words to their first byte is four times as fast as a copy with strides.
    for channel, plane in enumerate(out.reshape(3, -1)):
        plane[...] = pixels[channel : channel + size].view("<u4")


def as_compressed(frames: Array, qualities: Sequence[int]) -> Array:
    """(..., 3, H, W) as a store gives them back that has compressed them so."""
    result = np.array(frames, order="C")
    for quality in qualities:
        for frame in result.reshape(-1, *result.shape[-3:]):
            decompress(compress(frame, quality), frame)
    return result


def joined(files: Sequence[Bytes]) -> bytes:
    sizes = np.array([len(file) for file in files], "<u4")
    total = _HEADER.size + sizes.nbytes + int(sizes.sum())
    return b"".join([_HEADER.pack(_MAGIC, total, len(files)), sizes.tobytes(), *files])


def check_header(start: Bytes, size: int, frames: int | None = None) -> int:
    """The number of frames. Raises `ValueError` unless `start` begins a chunk of `size` bytes."""
    if len(start) < _HEADER.size:
        raise ValueError("it is truncated")
    magic, expected, count = _HEADER.unpack_from(start)
    if magic != _MAGIC or frames not in (None, count):
        raise ValueError("it does not hold its frames as JPEG")
    if size != expected:
        raise ValueError(f"it has {size:,} of {expected:,} bytes")
    return int(count)


def files_in(chunk: Bytes) -> list[Bytes]:
    """Raises `ValueError`."""
    count = check_header(chunk, len(chunk))
    sizes = np.frombuffer(chunk, "<u4", count, _HEADER.size).tolist()
    starts = list(itertools.accumulate(sizes, initial=_HEADER.size + 4 * count))
    if starts[-1] != len(chunk):
        raise ValueError("its frames do not add up to its size")
    return [memoryview(chunk)[start:end] for start, end in itertools.pairwise(starts)]


class JpegFrames(numcodecs.abc.Codec):
    """For arrays (..., 3, height, width) whose chunks hold whole frames."""

    codec_id = JPEG

    def __init__(self, quality: int, height: int, width: int) -> None:
        self.quality = quality
        self.height = height
        self.width = width

    def encode(self, buf: Any) -> bytes:
        frames = numcodecs.compat.ensure_ndarray(buf).reshape(-1, 3, self.height, self.width)
        return joined([compress(frame, self.quality) for frame in frames])

    def decode(self, buf: Any, out: Any = None) -> Any:
        files = files_in(numcodecs.compat.ensure_bytes(buf))
        frames = np.empty((len(files), 3, self.height, self.width), np.uint8)
        for file, frame in zip(files, frames, strict=True):
            decompress(file, frame)
        return numcodecs.compat.ndarray_copy(frames.reshape(-1), out)

"""Decode and encode PNG frames."""

import struct

import deflate
import numpy as np
import pyspng

from peract2_zarr.schema import Array
from peract2_zarr.sources import limits

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_CHANNELS = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}  # By colour type.
_GREY = (0, 4)


class UnsupportedError(ValueError):
    """The file is whole, but of a kind that is not read."""


def _chunk(kind: bytes, body: bytes) -> list[bytes]:
    crc = deflate.crc32(body, deflate.crc32(kind))
    return [struct.pack(">I4s", len(body), kind), body, struct.pack(">I", crc)]


_END = b"".join(_chunk(b"IEND", b""))


def decode_png(data: bytes, is_depth: bool = False) -> Array:
    """(H, W, 3) uint8 from an RGB, RGBA, palette or grey PNG. Raises `ValueError`.

    Grey depth is no colour: it has to have 16 bits, and comes as (H, W) uint16.

    libdeflate inflates in under half the time of the inflater inside libspng. So the pixel data
    is inflated here and handed on as an uncompressed PNG, which libspng only has to unfilter.
    """
    head, packed = _split(data)
    width, height, bits, colour, _, _, interlaced = struct.unpack_from(">IIBBBBB", data, 16)
    if not (0 < width <= limits.FRAME_SIDE and 0 < height <= limits.FRAME_SIDE):
        raise UnsupportedError(
            f"it is {width}x{height} pixels; the limit is {limits.FRAME_SIDE} a side"
        )
    counts = is_depth and colour in _GREY
    has_usable_bits = bits == 16 if counts else bits <= 8
    if colour not in _CHANNELS or not has_usable_bits:
        kind = "grey" if colour in _GREY else "colour"
        raise UnsupportedError(f"it is {bits}-bit {kind}, not 8-bit colour or 16-bit grey depth")
    try:
        if not interlaced:
            size = height * (1 + (width * _CHANNELS[colour] * bits + 7) // 8)
            lines = deflate.zlib_decompress(packed, size)
            if len(lines) != size:
                raise ValueError("it holds too few pixels")
            packed = deflate.zlib_compress(lines, 0)
        plain = b"".join([*head, *_chunk(b"IDAT", packed), _END])
        if counts:
            return pyspng.load(plain).reshape(height, width, -1)[..., 0]
        return pyspng.load(plain, "RGB")
    except (deflate.DeflateError, RuntimeError) as error:
        raise ValueError(f"its pixel data is damaged: {error}") from error


def _split(data: bytes) -> tuple[list[bytes], bytes]:
    """The signature, header and palette, and the compressed pixels, with checksums verified."""
    if data.startswith(b"\xff\xd8\xff"):
        raise UnsupportedError("it is a JPEG")
    if not _SIGNATURE.startswith(data[:8]):
        raise ValueError("it is not a PNG")
    head = [_SIGNATURE]
    packed = list[memoryview]()
    view = memoryview(data)
    at = 8
    while at + 12 <= len(data):
        size, kind = struct.unpack_from(">I4s", data, at)
        end = at + 12 + size
        if end > len(data):
            break
        if deflate.crc32(view[at + 4 : end - 4]) != int.from_bytes(data[end - 4 : end], "big"):
            raise ValueError("it is damaged: a checksum differs")
        if (at == 8) != (kind == b"IHDR" and size == 13):
            raise ValueError("it is damaged: the header is out of place")
        if kind == b"IEND":
            return head, b"".join(packed)
        if kind == b"IDAT":
            packed.append(view[at + 8 : end - 4])
        elif kind in (b"IHDR", b"PLTE"):
            head.append(data[at:end])
        at = end
    raise ValueError("it is truncated")


def encode_png(pixels: Array) -> bytes:
    """A PNG of (H, W, 3) uint8, each line stored as its difference from the one above."""
    height, width, _ = pixels.shape
    lines = np.full((height, 1 + 3 * width), 2, np.uint8)
    lines[:, 1:] = pixels.reshape(height, -1)
    lines[1:, 1:] -= pixels.reshape(height, -1)[:-1]
    header = _chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0))
    body = _chunk(b"IDAT", deflate.zlib_compress(lines.tobytes(), 3))
    return b"".join([_SIGNATURE, *header, *body, _END])

"""Frames that come as the bytes of a JPEG, PNG or TIFF file."""

import io
from typing import Any, NamedTuple

import numpy as np

from peract2_zarr.messages.errors import DataError
from peract2_zarr.messages.extras import require
from peract2_zarr.schema import Array
from peract2_zarr.sources import limits

_JPEG_START = b"\xff\xd8"
_JPEG_SCAN = b"\xff\xda"
_JPEG_END = b"\xff\xd9"


_STARTS = (_JPEG_START, b"\x89PNG", b"II*\0", b"MM\0*")


class Picture(NamedTuple):
    pixels: Array
    comment: str = ""


def as_bytes(value: Any) -> bytes | None:
    """The file in a frame that is text or a row of bytes. None for one that is pixels."""
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value)
    array = np.asarray(value)
    is_text = array.dtype.kind in "SV" and array.size == 1
    is_row = array.dtype == np.uint8 and array.ndim == 1
    if is_text or is_row:
        return array.tobytes()
    return None


def starts_as_picture(value: Any) -> bool:
    return (as_bytes(value) or b"").startswith(_STARTS)


def decode(data: bytes, kind: str, what: str) -> Picture:
    """Any padding after the file's end is ignored."""
    # A decoder would take the padding for the rest of the picture.
    if data.startswith(_JPEG_START) and data.rfind(_JPEG_END) <= data.rfind(_JPEG_SCAN):
        raise DataError(f"{what} is a JPEG that is cut short. Record it again, or leave it out.")
    pillow = require("PIL.Image")
    try:
        image = pillow.open(io.BytesIO(data), formats=["JPEG", "PNG", "TIFF"])
        if max(image.size) > limits.FRAME_SIDE:
            raise ValueError(f"it is over the limit of {limits.FRAME_SIDE} pixels a side")
        comment = image.info.get("comment", "")
        if kind == "rgb" and image.mode in ("L", "P", "CMYK"):
            image = image.convert("RGB")
        pixels = np.asarray(image)
    except pillow.UnidentifiedImageError:
        raise DataError(
            f"{what} is {len(data):,} bytes that are no JPEG, PNG or TIFF. Give it as pixels."
        ) from None
    except (OSError, ValueError, SyntaxError, pillow.DecompressionBombError) as error:
        raise DataError(f"{what} cannot be decoded: {error}. Leave it out.") from error
    if isinstance(comment, bytes):
        comment = comment.decode(errors="replace")
    return Picture(pixels, comment)

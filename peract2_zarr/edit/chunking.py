"""How each array of a new store is cut up and compressed."""

import math
from dataclasses import dataclass

import numpy as np

from peract2_zarr.filetree.documents import Json
from peract2_zarr.messages.errors import UsageError
from peract2_zarr.messages.text import byte_size, unknown
from peract2_zarr.model.fields import FIELDS, dimension_names, is_small
from peract2_zarr.schema import JPEG_QUALITY, ArraySpec
from peract2_zarr.settings.groups.arrays import Codec, Frames
from peract2_zarr.store.format.array_meta import (
    COMPACT_ROWS,
    JPEG,
    MOST_SHARD_CHUNKS,
    ArrayMeta,
    blosc,
    jpeg,
    unmasked_fill,
)

SHARD_ROWS = 256
_MOST_CHUNK_BYTES = 1 << 30


@dataclass(frozen=True)
class Chunking:
    """What is None stays as it is in the input."""

    rows_per_chunk: int | None = None
    compact: bool = False
    codec: Codec | None = None
    zarr_format: int | None = None
    rows_per_shard: int | None = None
    frames: Frames | None = None
    jpeg_quality: int | None = None

    def __post_init__(self) -> None:
        if self.codec not in (None, "lz4", "zstd"):
            raise UsageError(unknown("codec", self.codec, ("lz4", "zstd")))
        if self.frames not in (None, "blosc", "jpeg"):
            raise UsageError(unknown("kind of frames", self.frames, ("blosc", "jpeg")))
        if self.jpeg_quality is not None and (
            self.frames != "jpeg" or self.jpeg_quality not in range(1, 101)
        ):
            raise UsageError("`jpeg_quality` needs `frames='jpeg'`, and runs from 1 to 100.")
        if self.zarr_format not in (None, 2, 3):
            raise UsageError(unknown("Zarr format", self.zarr_format, (2, 3)))
        for name in ("rows_per_chunk", "rows_per_shard"):
            value = getattr(self, name)
            if value is not None and value < 1:
                raise UsageError(f"`{name}` is {value}, but has to be 1 or more.")

    def meta(self, name: str, spec: ArraySpec, old: ArrayMeta, zarr_format: int) -> ArrayMeta:
        """`old` is the array in the input, or one like it."""
        small = is_small(name, spec)
        rows = self.rows_per_chunk or (old.chunk_rows if small or old.direct else 1)
        if self.compact and small:
            rows = COMPACT_ROWS
        if rows * spec.row_bytes > _MOST_CHUNK_BYTES:
            raise UsageError(
                f"{rows:,} rows of {name} make a chunk of {byte_size(rows * spec.row_bytes)}; the "
                f"limit is {byte_size(_MOST_CHUNK_BYTES)}. Pass fewer `rows_per_chunk=`."
            )
        shard = 0
        if zarr_format == 2 and self.rows_per_shard:
            raise UsageError("Shards exist only in Zarr format 3. Pass `zarr_format=3` too.")
        if zarr_format == 3:
            wanted = self.rows_per_shard or old.shard_chunks * old.chunk_rows
            if not wanted and self.zarr_format:
                wanted = SHARD_ROWS
            shard = math.ceil(wanted / rows)
            if spec.dtype.kind == "U":
                spec = ArraySpec(spec.shape, np.dtype(object))
            if spec.dtype.kind not in "fiubcO" or (
                old.spec.dtype.kind == "O" and not old.holds_text
            ):
                if spec.dtype.kind == "O":
                    what = "objects other than text"
                else:
                    what = str(spec.dtype)
                raise UsageError(f"{name} holds {what}, which Zarr format 3 cannot. Use format 2.")
            if shard > MOST_SHARD_CHUNKS:
                raise UsageError(
                    f"A shard would have {shard:,} chunks; the limit is {MOST_SHARD_CHUNKS:,}. "
                    "Pass fewer `rows_per_shard=`."
                )
        codecs = self._codecs(spec, old, zarr_format)
        if name == "rgb" and (self.frames == "jpeg" or (old.jpeg_quality and not self.frames)):
            if spec.dtype != np.uint8 or not FIELDS[name].fits(spec.shape):
                raise UsageError(f"rgb is {spec}, and so no colour. Leave out `frames='jpeg'`.")
            codecs = (jpeg(int(self.jpeg_quality or old.jpeg_quality or JPEG_QUALITY), spec),)
        fill_value = old.fill_value
        if not fill_value and spec.dtype.kind in "fiub":
            fill_value = unmasked_fill(spec)
        return ArrayMeta(
            spec=spec,
            chunk_rows=rows,
            codecs=codecs,
            fill_value=fill_value,
            zarr_format=zarr_format,
            shard_chunks=shard,
            attributes=old.attributes,
            dimension_names=old.dimension_names or dimension_names(name, spec),
        )

    def _codecs(self, spec: ArraySpec, old: ArrayMeta, zarr_format: int) -> tuple[Json, ...]:
        text: tuple[Json, ...] = ({"id": "vlen-utf8"},) if spec.dtype.kind == "O" else ()
        plain = [codec["id"] for codec in old.codecs[len(text) :]]
        keepable = plain == ["blosc"] or (zarr_format == old.zarr_format == 2 and JPEG not in plain)
        if self.codec is None and old.direct and old.spec.dtype == spec.dtype and keepable:
            return old.codecs
        if text and old.spec.dtype.kind == "O" and not old.holds_text:
            text = old.codecs[:1]  # Whichever codec turns its objects into bytes.
        return (*text, blosc(self.codec or "lz4"))

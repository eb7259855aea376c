"""Change how a store is laid out and compressed."""

from typing import Literal

import numpy as np

from peract2_zarr.edit.chunking import Chunking
from peract2_zarr.edit.copy import write_parts
from peract2_zarr.edit.output import EditReport, PathLike, open_input
from peract2_zarr.edit.part import Part
from peract2_zarr.messages.errors import UsageError
from peract2_zarr.settings.groups.arrays import Codec, Frames
from peract2_zarr.store.publishing import publishing
from peract2_zarr.store.publishing.kinds import STORE
from peract2_zarr.store.reading.store import StoreLike


def rechunk(
    store: StoreLike,
    out: PathLike,
    *,
    rows_per_chunk: int | None = None,
    compact: bool = False,
    shuffle: bool = False,
    seed: int = 0,
    codec: Codec | None = None,
    zarr_format: Literal[2, 3] | None = None,
    rows_per_shard: int | None = None,
    frames: Frames | None = None,
    jpeg_quality: int | None = None,
    overwrite: bool = False,
    fill_missing: bool = False,
    progress: bool = True,
) -> EditReport:
    """Copy a store into another layout. Whatever is not given stays as it is.

    Args:
        store: The store to read. It is not changed.
        out: The new store. It appears only when it is complete.
        rows_per_chunk: How many rows each chunk holds. More than 1 slows down shuffled reading.
        compact: Keep the small arrays in a few large chunks. zarr 2 still reads the result.
        shuffle: Put the rows in a random order.
        seed: Decides that order.
        codec: The compressor. lz4 is faster, and zstd gives smaller files.
        zarr_format: Format 3 keeps many chunks in one file, but zarr 2 cannot open it.
        rows_per_shard: How many rows each file of format 3 holds. The default is 256.
        frames: How colour frames are stored. jpeg is lossy, and some fifteen times smaller for a
            camera's.
        jpeg_quality: The quality of JPEG frames, from 1 to 100. The default is 90.
        overwrite: Replace an existing store.
        fill_missing: Read a missing frame or pose as zeros. Use it only for a store in which zarr 3
            left out frames that were all zeros.
        progress: Show a progress bar on stderr.

    Returns:
        An `EditReport` with the new store's path, and its numbers of rows and episodes.
    """
    if seed < 0:
        raise UsageError(f"`seed` is {seed}, but has to be 0 or more.")
    chunking = Chunking(
        rows_per_chunk, compact, codec, zarr_format, rows_per_shard, frames, jpeg_quality
    )
    whole = open_input(store, fill_missing)
    part = Part(
        whole.take(np.random.default_rng(seed).permutation(len(whole))) if shuffle else whole
    )
    if shuffle and whole.has_episodes:
        part.keep_order()
    edit = {"command": "rechunk", **vars(chunking), "shuffle_seed": seed if shuffle else None}
    with publishing([out], STORE, [whole.path], overwrite) as (staging,):
        return write_parts(staging, [part], edit, progress, chunking)

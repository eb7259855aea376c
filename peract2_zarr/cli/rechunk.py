"""`peract2-zarr rechunk`."""

from dataclasses import dataclass
from typing import Literal

from peract2_zarr.cli.parsing import EditOptions, StorePath, Switch, parse
from peract2_zarr.edit import rechunk


@dataclass(frozen=True, kw_only=True)
class Options(EditOptions):
    """Copy a store into another layout. What is not given stays as it is."""

    store: StorePath
    """The input, which is not changed."""
    rows_per_chunk: int | None = None
    """Rows in each chunk. More than 1 slows down reading single frames."""
    compact: Switch = False
    """Keep the small arrays in a few large chunks. zarr 2 still reads the result."""
    shuffle: Switch = False
    """Put the rows in a random order."""
    seed: int = 0
    """Decides that order."""
    codec: Literal["lz4", "zstd"] | None = None
    """Blosc's compressor."""
    zarr_format: Literal[2, 3] | None = None
    """Format 3 keeps many chunks in one file, but zarr 2 cannot open it."""
    rows_per_shard: int | None = None
    """Rows in each file of format 3. Unset: 256."""


def run(arguments: list[str]) -> None:
    print(rechunk(**parse(Options, "rechunk", arguments).arguments()))

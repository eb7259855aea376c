"""`peract2-zarr pack`."""

from dataclasses import dataclass

from peract2_zarr.cli.parsing import EditOptions, Output, StorePath, parse
from peract2_zarr.edit import pack


@dataclass(frozen=True, kw_only=True)
class Options(EditOptions):
    """Put a store into one uncompressed zip file, which is read in place."""

    store: StorePath
    """The input, which is not changed."""
    out: Output
    """The .zip file."""


def run(arguments: list[str]) -> None:
    print(pack(**parse(Options, "pack", arguments).arguments()))

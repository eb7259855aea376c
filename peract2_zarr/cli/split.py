"""`peract2-zarr split`."""

from dataclasses import dataclass

from peract2_zarr.cli.parsing import EditOptions, Output, StorePath, parse
from peract2_zarr.edit import split


@dataclass(frozen=True, kw_only=True)
class Options(EditOptions):
    """Divide a store into train and val by whole episodes, task by task."""

    store: StorePath
    """The input, which is not changed."""
    out: Output
    """A folder, which gets train.zarr and val.zarr."""
    val_fraction: float = 0.1
    """The share of each task's episodes that goes to val; at least one does."""
    seed: int = 0
    """Decides which."""


def run(arguments: list[str]) -> None:
    print(*split(**parse(Options, "split", arguments).arguments()), sep="\n")

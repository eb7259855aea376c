"""`peract2-zarr subset`."""

from dataclasses import dataclass
from pathlib import Path

from peract2_zarr.cli.parsing import (
    EditOptions,
    EpisodeList,
    Names,
    Numbers,
    StorePath,
    Switch,
    parse,
)
from peract2_zarr.edit import subset


@dataclass(frozen=True, kw_only=True)
class Options(EditOptions):
    """Copy the rows that match every filter into a new store. Task ids stay as they are."""

    store: StorePath
    """The input, which is not changed."""
    tasks: Names = None
    """Keep these tasks."""
    variations: Numbers = None
    """Keep these variations."""
    episodes: EpisodeList = None
    """Keep the episodes with these paths or ids."""
    exclude: EpisodeList = None
    """Leave out these episodes."""
    exclude_file: Path | None = None
    """The same from a file with one path a line, as audit and the viewer write it."""
    cameras: Names = None
    """Keep these cameras, in this order."""
    first: int | None = None
    """Keep this many episodes of each task, from the start."""
    random: int | None = None
    """Keep this many episodes of each task, at random."""
    seed: int = 0
    """Decides the random choice."""
    drop_idle: Switch = False
    """Leave out rows in which nothing moves, and chain history and targets again."""


def run(arguments: list[str]) -> None:
    print(subset(**parse(Options, "subset", arguments).arguments()))

"""The commands that make a source, and a store of it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import tyro

import peract2_zarr
from peract2_zarr.cli.arguments import (
    EpisodeList,
    Maybe,
    Out,
    Sources,
    Switch,
    positional,
    shown_as,
)
from peract2_zarr.cli.settings import WritesStores
from peract2_zarr.messages.text import printable


@dataclass(kw_only=True)
class Sample:
    """Write a small synthetic source to try things on.

    Two arms reach, grasp and lift in front of three cameras.

    Example: peract2-zarr sample data/demo --episodes 1 --size 64
    """

    # A new folder.
    out: Annotated[str, tyro.conf.Positional, positional("OUT")]
    # How many episodes each of the two tasks gets.
    episodes: int = 3
    # Write a tree for each of these names, such as train and val.
    splits: Annotated[tuple[str, ...], shown_as("NAME [NAME ...]")] = ()
    # The side of the frames in pixels.
    size: int = 256
    # Decides where the objects lie.
    seed: int = 0

    def run(self) -> None:
        path = peract2_zarr.make_sample(**vars(self))
        print(f"The sample is in {printable(path)}.")


@dataclass(kw_only=True)
class Robot:
    """Write the draft of a robot file, for a LeRobot dataset or HDF5 files.

    It lists the source's columns and cameras, and marks what you have to fill in.

    Example: peract2-zarr robot data/lerobot -o data/robot.toml
    """

    # A LeRobot dataset, an HDF5 file, or a folder of either.
    source: Annotated[str, tyro.conf.Positional, positional("SOURCE")]
    # The .toml file.
    out: Out
    # The robot's URDF or MJCF. The draft then matches its joints with the columns.
    model: Maybe[Path] = None
    # Write the ready robot file for this layout, in place of a draft.
    template: Maybe[Literal["aloha", "robomimic", "robotwin"]] = None
    # Replace an earlier draft, with all that you have filled in.
    overwrite: Switch = False

    def run(self) -> None:
        print(peract2_zarr.draft_robot(**vars(self)))


@dataclass(kw_only=True)
class Convert(WritesStores):
    """Turn demonstrations into a store of keyframes, or of every step.

    LeRobot datasets and HDF5 files need --preset dense, or for keyframes --robot.
    If a run is interrupted, the same command carries on where it stopped.

    Example: peract2-zarr convert data/sample -o data/train.zarr --preset waypoints
    """

    # Folders that hold splits, tasks, one task or one episode. RLBench's may also be zip or
    # squashfs files, or their URLs.
    source: Sources
    # The new store, such as train.zarr. If the source has splits, name a folder, which gets a store
    # for each.
    out: Out
    # Take only the episodes with these paths, or whose names end in these numbers. A range is
    # written as 0-9.
    episodes: EpisodeList = None
    # Add the episodes that an existing store lacks. Any setting that you do not give is the store's
    # own.
    append: Switch = False
    # Replace an existing store, once the new one is complete.
    overwrite: Switch = False
    # Write nothing, but report every problem, and the rows and the size to expect.
    dry_run: Switch = False
    # Run on the workers of the Dask scheduler at this address.
    scheduler: Annotated[str | None, shown_as("ADDRESS")] = None
    # Show no progress bar.
    quiet: Switch = False

    def run(self) -> int:
        report = peract2_zarr.convert(
            self.source,
            self.out,
            episodes=self.episodes,
            append=self.append,
            overwrite=self.overwrite,
            dry_run=self.dry_run,
            scheduler=self.scheduler,
            progress=not self.quiet,
            **self.settings(),
        )
        print(report.summary(warnings=False))
        return int(not report.ok)

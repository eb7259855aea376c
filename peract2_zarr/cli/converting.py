"""The commands that make a source, and a store of it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import tyro

import peract2_zarr
from peract2_zarr.cli.arguments import Maybe, Out, Sources, Switch, positional, shown_as
from peract2_zarr.cli.settings import WritesStores
from peract2_zarr.messages.text import printable


@dataclass(kw_only=True)
class Sample:
    """Write a small synthetic source to try things on.

    Two arms reach, grasp and lift in front of three cameras.

    Example: peract2-zarr sample data/demo --episodes 1 --size 64
    """

    out: Annotated[str, tyro.conf.Positional, positional("OUT")]
    """A new folder."""
    episodes: int = 3
    """How many episodes each of the two tasks gets."""
    splits: Annotated[tuple[str, ...], shown_as("NAME [NAME ...]")] = ()
    """Write a tree for each of these names, such as train and val."""
    size: int = 256
    """The side of the frames in pixels."""
    seed: int = 0
    """Decides where the objects lie."""

    def run(self) -> None:
        path = peract2_zarr.make_sample(**vars(self))
        print(f"The sample is in {printable(path)}.")


@dataclass(kw_only=True)
class Robot:
    """Write the draft of a robot file, for a LeRobot dataset or HDF5 files.

    It lists the source's columns and cameras, and marks what you have to fill in.

    Example: peract2-zarr robot data/lerobot -o data/robot.toml
    """

    source: Annotated[str, tyro.conf.Positional, positional("SOURCE")]
    """A LeRobot dataset, an HDF5 file, or a folder of either."""
    out: Out
    """The .toml file."""
    model: Maybe[Path] = None
    """The robot's URDF or MJCF. The draft then lists its joints and links too."""
    overwrite: Switch = False
    """Replace an earlier draft, with all that you have filled in."""

    def run(self) -> None:
        print(peract2_zarr.draft_robot(**vars(self)))


@dataclass(kw_only=True)
class Convert(WritesStores):
    """Turn demonstrations into a keyframe store.

    It reads RLBench and PerAct2 as they are, and LeRobot datasets and HDF5 files with --robot.
    If a run is interrupted, the same command carries on where it stopped.

    Example: peract2-zarr convert data/sample -o data/train.zarr --preset waypoints
    """

    source: Sources
    """Folders that hold splits, tasks, one task or one episode. RLBench's may also be .zip or
    .squashfs files, or their URLs."""
    out: Out
    """The new store, such as train.zarr. If the source has splits, name a folder, which gets a
    store for each."""
    append: Switch = False
    """Add the episodes that an existing store lacks. Any setting that you do not give is the
    store's own."""
    overwrite: Switch = False
    """Replace an existing store, once the new one is complete."""
    dry_run: Switch = False
    """Write nothing, but report every problem, and the rows and the size to expect."""
    scheduler: Annotated[str | None, shown_as("ADDRESS")] = None
    """Run on the workers of the Dask scheduler at this address."""
    quiet: Switch = False
    """Show no progress bar."""

    def run(self) -> int:
        report = peract2_zarr.convert(
            self.source,
            self.out,
            append=self.append,
            overwrite=self.overwrite,
            dry_run=self.dry_run,
            scheduler=self.scheduler,
            progress=not self.quiet,
            **self.settings(),
        )
        print(report.summary(warnings=False))
        return int(not report.ok)

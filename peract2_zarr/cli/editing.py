"""The commands that make a store of other stores, or add to one."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import tyro

import peract2_zarr
from peract2_zarr.cli.arguments import (
    Filters,
    Maybe,
    NameList,
    NamesTasks,
    OneStore,
    Out,
    Stores,
    Switch,
    positional,
    shown_as,
)
from peract2_zarr.edit.annotate import read_values
from peract2_zarr.settings.groups.arrays import Codec, Frames
from peract2_zarr.store.reading.store import Store


@dataclass(kw_only=True)
class _Edit(NamesTasks):
    # The new store. It appears only when it is complete.
    out: Out
    # Replace an existing store.
    overwrite: Switch = False
    # Read a missing frame or pose as zeros. Use it only for a store in which zarr 3 left out frames
    # that were all zeros.
    fill_missing: Switch = False
    # For a store's folder on an HTTP server, which cannot be listed, the names of the arrays that
    # were added with zarr, or none.
    own_arrays: NameList = None

    def opened(self, path: str) -> Store:
        return peract2_zarr.open_store(path, own_arrays=self.own_arrays)

    def keywords(self) -> dict[str, Any]:
        return {"out": self.out, "overwrite": self.overwrite, "fill_missing": self.fill_missing}


@dataclass(kw_only=True)
class _EditOfOne(_Edit):
    # The store to read. It is not changed.
    store: OneStore

    def keywords(self) -> dict[str, Any]:
        return super().keywords() | {"store": self.named(self.opened(self.store))}


@dataclass(kw_only=True)
class Subset(_EditOfOne):
    """Copy some tasks, episodes or cameras into a new store.

    A row is copied if it matches every filter. Task ids stay as they are.

    Example: peract2-zarr subset data/sample.zarr -o data/few.zarr --first 1
    """

    filters: Filters
    # Of the episodes that match, keep the first so many of each task.
    first: Maybe[int] = None
    # Of the episodes that match, keep so many of each task, drawn at random.
    random: Maybe[int] = None
    # Decides the random choice.
    seed: int = 0
    # Leave out the rows in which nothing moves, and link history and targets again.
    drop_idle: Switch = False
    # Cut the wait at each episode's start and end, and keep the pauses between.
    trim_idle: Switch = False
    # Cut the episodes that this file lists, each line with a path, a first step and a last step, as
    # the viewer writes them.
    trim_file: Maybe[Path] = None
    # A JSON file of instructions by task and variation. They replace the store's own.
    instructions: Maybe[Path] = None
    # New names for tasks. Tasks that get the same name become one.
    rename_tasks: Annotated[dict[str, str] | None, shown_as("OLD NEW [OLD NEW ...]")] = None
    # New names for cameras.
    rename_cameras: Annotated[dict[str, str] | None, shown_as("OLD NEW [OLD NEW ...]")] = None

    def run(self) -> None:
        report = peract2_zarr.subset(
            first=self.first,
            random=self.random,
            seed=self.seed,
            drop_idle=self.drop_idle,
            trim_idle=self.trim_idle,
            trim_file=self.trim_file,
            instructions=self.instructions,
            rename_tasks=self.rename_tasks,
            rename_cameras=self.rename_cameras,
            **vars(self.filters),
            **self.keywords(),
        )
        print(report)


@dataclass(kw_only=True)
class Merge(_Edit):
    """Join stores into a new one.

    Example: peract2-zarr merge data/sides/train.zarr data/sides/val.zarr -o data/all.zarr
    """

    # Two or more stores with the same arrays and cameras. They are not changed.
    stores: Stores
    # Leave out a recording that an earlier store has too, with the same task, variation and
    # pictures. Otherwise it is kept and reported.
    drop_repeats: Switch = False

    def run(self) -> None:
        stores = [self.named_if_foreign(self.opened(path)) for path in self.stores]
        print(peract2_zarr.merge(stores, drop_repeats=self.drop_repeats, **self.keywords()))


@dataclass(kw_only=True)
class Split(_EditOfOne):
    """Divide a store into train and val by whole episodes.

    Example: peract2-zarr split data/sample.zarr -o data/sides --val-fraction 0.2
    """

    # A folder, which gets train.zarr and val.zarr.
    out: Out
    # The share of each task's episodes that goes to val. Each side gets at least one, unless the
    # task has only one.
    val_fraction: float = 0.1
    # Decides which episodes go to val.
    seed: int = 0

    def run(self) -> None:
        sides = peract2_zarr.split(
            val_fraction=self.val_fraction, seed=self.seed, **self.keywords()
        )
        for report in sides:
            print(report)


@dataclass(kw_only=True)
class Rechunk(_EditOfOne):
    """Copy a store with other chunks, another order, codec or Zarr format.

    Whatever you do not name stays as it is.

    Example: peract2-zarr rechunk data/sample.zarr -o data/compact.zarr --compact
    """

    # How many rows each chunk holds. More than 1 slows down shuffled reading.
    rows_per_chunk: Maybe[int] = None
    # Keep the small arrays in a few large chunks. zarr 2 still reads the result.
    compact: Switch = False
    # Put the rows in a random order.
    shuffle: Switch = False
    # Decides that order.
    seed: int = 0
    # The compressor. lz4 is faster, and zstd gives smaller files.
    codec: Maybe[Codec] = None
    # Format 3 keeps many chunks in one file, but zarr 2 cannot open it.
    zarr_format: Maybe[Literal[2, 3]] = None
    # How many rows each file of format 3 holds. The default is 256.
    rows_per_shard: Maybe[int] = None
    # How colour frames are stored. jpeg is lossy, and some fifteen times smaller for a camera's.
    frames: Maybe[Frames] = None
    # The quality of JPEG frames, from 1 to 100. The default is 90.
    jpeg_quality: Maybe[int] = None

    def run(self) -> None:
        report = peract2_zarr.rechunk(
            rows_per_chunk=self.rows_per_chunk,
            compact=self.compact,
            shuffle=self.shuffle,
            seed=self.seed,
            codec=self.codec,
            zarr_format=self.zarr_format,
            rows_per_shard=self.rows_per_shard,
            frames=self.frames,
            jpeg_quality=self.jpeg_quality,
            **self.keywords(),
        )
        print(report)


@dataclass(kw_only=True)
class Mend(_EditOfOne):
    """Copy a store in which info finds holes as distances, or a gripper in another unit.

    Example: peract2-zarr mend data/old.zarr -o data/mended.zarr --gripper-range 0 100
    """

    # What a gripper reads when it is closed and when it is open. Give one pair, or one for each
    # hand with the left first.
    gripper_range: Annotated[tuple[float, ...] | None, shown_as("CLOSED OPEN")] = None

    def run(self) -> None:
        print(peract2_zarr.mend(gripper_range=self.gripper_range, **self.keywords()))


@dataclass(kw_only=True)
class Pack(_EditOfOne):
    """Put a store into one zip file, which is read without unpacking.

    Example: peract2-zarr pack data/sample.zarr -o data/sample.zarr.zip
    """

    # The new .zip file.
    out: Out

    def run(self) -> None:
        print(peract2_zarr.pack(**self.keywords()))


@dataclass(kw_only=True)
class Annotate:
    """Add an array of your own to a store, in place.

    Example: peract2-zarr annotate data/sample.zarr reward data/rewards.npy
    """

    # A store in a folder.
    store: OneStore
    # The array's name, made of letters, digits and underscores. An array of texts that is called
    # instruction replaces the recorded instructions.
    name: Annotated[str, tyro.conf.Positional, positional("NAME")]
    # A NumPy file with one entry for each row.
    values: Annotated[Path, tyro.conf.Positional, positional("VALUES.npy")]
    # Replace an array of yours that has this name.
    overwrite: Switch = False

    def run(self) -> None:
        values = read_values(self.values)
        print(peract2_zarr.annotate(self.store, self.name, values, overwrite=self.overwrite))

"""The commands that say what a store holds, and whether it is intact."""

from dataclasses import dataclass
from typing import Annotated

import tyro

import peract2_zarr
from peract2_zarr.cli.arguments import NameList, NamesTasks, OneStore, Stores, Switch, positional
from peract2_zarr.cli.parsing import print_json, shows_progress
from peract2_zarr.inspection.statistics import format_stats
from peract2_zarr.inspection.summary import format_info


@dataclass(kw_only=True)
class Info(NamesTasks):
    """Show a store's arrays, tasks and provenance.

    Example: peract2-zarr info data/sample.zarr --episodes
    """

    # A store in a folder, in a zip file or at a URL.
    store: OneStore
    # List the episodes with their ids and names.
    episodes: Switch = False
    # Print JSON instead of text.
    json: Switch = False

    def run(self) -> None:
        found = peract2_zarr.info(self.named(self.store), episodes=self.episodes)
        if self.json:
            print_json(found)
        else:
            print(format_info(found))


@dataclass(kw_only=True)
class Validate(NamesTasks):
    """Check that a store or a replay folder is intact.

    The exit status is 1 if there is a fault.

    Example: peract2-zarr validate data/sample.zarr --deep
    """

    # The store or the replay folder.
    path: Annotated[str, tyro.conf.Positional, positional("STORE|REPLAY_FOLDER")]
    # Also decode every frame, and compare it with its checksum.
    deep: Switch = False

    def run(self) -> int:
        path = self.named(self.path)
        report = peract2_zarr.validate(path, deep=self.deep, progress=shows_progress())
        print(report)
        return int(not report.ok)


@dataclass(kw_only=True)
class Stats(NamesTasks):
    """Show a store's counts, its workspace and the statistics for normalising.

    What --json prints is the file that Normaliser loads.

    Example: peract2-zarr stats data/sample.zarr --json > data/stats.json
    """

    # Stores in folders, in zip files or at URLs. Several are counted as one.
    store: Stores
    # Take only these tasks.
    tasks: NameList = None
    # Read every depth frame to find each camera's range.
    depth: bool = True
    # Print JSON instead of text.
    json: Switch = False

    def run(self) -> None:
        if len(self.store) == 1:
            stores = [self.named(self.store[0])]
        else:
            stores = [self.named_if_foreign(path) for path in self.store]
        store = peract2_zarr.open_store(stores, tasks=self.tasks)
        found = peract2_zarr.stats(store, depth=self.depth, progress=shows_progress())
        if self.json:
            print_json(found)
        else:
            print(format_stats(found))

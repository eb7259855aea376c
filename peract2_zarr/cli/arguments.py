"""The kinds of argument that commands have, and the groups of flags that several share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypeVar

import tyro

import peract2_zarr
from peract2_zarr.filetree.places import place_of
from peract2_zarr.store.reading.group import is_group
from peract2_zarr.store.reading.store import Store, StoreLike

T = TypeVar("T")


def shown_as(metavar: str | None) -> Any:
    """For a flag whose help needs no word on its default."""
    return tyro.conf.arg(metavar=metavar, help_behavior_hint="")


def positional(metavar: str) -> Any:
    return tyro.conf.arg(metavar=metavar, help_behavior_hint="(required)")


def section(title: str) -> Any:
    return tyro.conf.arg(name=title, help="")


# Stores and sources stay text, since `Path` would spoil a URL.
OneStore = Annotated[str, tyro.conf.Positional, positional("STORE")]
Stores = Annotated[tuple[str, ...], tyro.conf.Positional, positional("STORE...")]
Sources = Annotated[tuple[str, ...], tyro.conf.Positional, positional("SOURCE...")]
StoreOrSources = Annotated[tuple[str, ...], tyro.conf.Positional, positional("STORE|SOURCE...")]
Out = Annotated[Path, tyro.conf.arg(aliases=["-o"], metavar="OUT")]
Switch = Annotated[bool, tyro.conf.FlagCreatePairsOff, shown_as(None)]
Maybe = Annotated[T | None, shown_as(None)]
NameList = Annotated[tuple[str, ...] | None, shown_as("NAME [NAME ...]")]
EpisodeList = Annotated[tuple[str, ...] | None, shown_as("EPISODE [EPISODE ...]")]


@dataclass(kw_only=True)
class StoreFilters:
    # Take only these tasks.
    tasks: NameList = None
    # Take only these variations.
    variations: Annotated[tuple[int, ...] | None, shown_as("N [N ...]")] = None
    # Take only the episodes with these names or ids.
    episodes: EpisodeList = None
    # Leave out the episodes with these names or ids.
    exclude: EpisodeList = None
    # Leave out the episodes that this file lists, as the audit and the viewer write them.
    exclude_file: Maybe[Path] = None
    # Take only these cameras, in this order.
    cameras: NameList = None


Filters = Annotated[StoreFilters, tyro.conf.OmitArgPrefixes, section("selection")]


@dataclass(kw_only=True)
class NamesTasks:
    # For a store that other code wrote, the names of its tasks in the order of their ids.
    task_names: NameList = None

    def named(self, path: StoreLike) -> StoreLike:
        if self.task_names is None:
            return path
        return peract2_zarr.open_store(path, task_names=self.task_names)

    def named_if_foreign(self, path: str | Store) -> StoreLike:
        """Among several inputs, the names are for those stores that have none of their own."""
        if self.task_names is None:
            return path
        if isinstance(path, str) and not is_group(place_of(path)):
            return path
        store = peract2_zarr.open_store(path)
        if store.files.is_foreign:
            return self.named(store)
        return store

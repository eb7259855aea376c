"""Open stores and sources as collections of episodes."""

import dataclasses
import os
from collections.abc import Iterable

from peract2_zarr.filetree.places import Place, PlaceLike, Url
from peract2_zarr.keyframes import Rule
from peract2_zarr.messages.errors import UsageError
from peract2_zarr.rows.collection import EpisodeCollection
from peract2_zarr.rows.from_store import stored_refs
from peract2_zarr.settings import Settings
from peract2_zarr.settings.groups.arrays import ArraySettings, StorageSettings
from peract2_zarr.settings.load import GivenSettings
from peract2_zarr.settings.marks import names_of
from peract2_zarr.sources.protocol import Source, source_paths
from peract2_zarr.sources.registry import with_proven_units
from peract2_zarr.sources.select import find_episodes
from peract2_zarr.store.reading.group import is_group
from peract2_zarr.store.reading.opening import open_store, select_in_each, with_instructions
from peract2_zarr.store.reading.store import Store

StoresOrSources = Source | Store | Iterable[PlaceLike | Store]


_FOR_WRITING = names_of(ArraySettings, StorageSettings)
_FOR_STORES = ("tasks", "exclude", "exclude_file", "instructions", "cameras", "workers")


def is_store(path: Place) -> bool:
    return path.suffix == ".zarr" or is_group(path)


def open_each(
    given: StoresOrSources, options: GivenSettings, rule: Rule | None, thorough: bool = False
) -> list[EpisodeCollection]:
    """One collection for each store, and one for all the sources together.

    `thorough` reads all that a source has: every camera, the fingers, and episodes that record no
    variation.
    """
    settings = options.settings
    if isinstance(given, str | os.PathLike | Url | Store):
        items = [given]
    else:
        items = list(given)
    paths = source_paths([item.path if isinstance(item, Store) else item for item in items])
    stores = []
    sources = []
    for item, path in zip(items, paths, strict=True):
        if isinstance(item, Store) or is_store(path):
            stores.append(open_store(item))
        else:
            sources.append(path)
    options.refuse(_FOR_WRITING, "no store is written")
    if len(stores) == len(items):
        _refuse_source_settings(options, rule)
    if stores:
        options.refuse(["splits"], "a store is taken whole", even_in_config=True)
        stores = select_in_each(stores, settings.tasks, settings.exclude, settings.exclude_file)
    if stores and settings.instructions is not None:
        stores = [with_instructions(store, settings.instructions, stores) for store in stores]
    found = [_of_store(store, settings) for store in stores]
    if sources:
        found.append(_of_sources(sources, settings, rule, thorough))
    return found


def _of_store(whole: Store, settings: Settings) -> EpisodeCollection:
    store = whole.select(cameras=settings.cameras or None)
    refs = stored_refs(store, has_cameras=settings.cameras != ())
    return EpisodeCollection(
        [store.path], refs, settings, is_store=True, has_episodes=store.has_episodes
    )


def _of_sources(
    paths: list[Place], settings: Settings, rule: Rule | None, thorough: bool
) -> EpisodeCollection:
    if thorough:
        variation = settings.default_variation or 0
        settings = dataclasses.replace(settings, fingers=True, default_variation=variation)
    chosen = with_proven_units(find_episodes(paths, settings).chosen, settings, thorough)
    refs = [dataclasses.replace(ref, number=number) for number, ref in enumerate(chosen)]
    return EpisodeCollection(paths, refs, settings, rule, all_cameras=thorough)


def _refuse_source_settings(options: GivenSettings, rule: Rule | None) -> None:
    why = "a store's rows are made already"
    options.refuse([name for name in vars(options.settings) if name not in _FOR_STORES], why)
    if rule is not None:
        raise UsageError(f"A rule would have no effect: {why}. Leave it out.")


def open_collection(
    source: Source | Store, options: GivenSettings, rule: Rule | None = None
) -> EpisodeCollection:
    """One store, or any number of sources."""
    first, *others = open_each(source, options, rule)
    if others:
        raise UsageError("Give one store, or only sources. `peract2-zarr merge` joins stores.")
    return first

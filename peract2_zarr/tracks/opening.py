"""Open stores and sources as tracks."""

import dataclasses
import functools
import os
from collections.abc import Iterable

from peract2_zarr.config import Settings
from peract2_zarr.filetree.places import Place, PlaceLike, Url
from peract2_zarr.keyframes import Rule
from peract2_zarr.messages.errors import UsageError
from peract2_zarr.sources.protocol import Source, source_paths
from peract2_zarr.sources.select import find_episodes
from peract2_zarr.store.reading.group import is_group
from peract2_zarr.store.reading.store import Store, open_store, select_in_each
from peract2_zarr.tracks.from_source import source_track
from peract2_zarr.tracks.from_store import store_tracks
from peract2_zarr.tracks.track import TrackRef, Tracks

StoresOrSources = Source | Store | Iterable[PlaceLike | Store]


def is_store(path: Place) -> bool:
    return path.suffix == ".zarr" or is_group(path)


def open_each(
    given: StoresOrSources, settings: Settings, rule: Rule | None, thorough: bool = False
) -> list[Tracks]:
    """One collection for each store, and one for all the sources together.

    For a store, only the settings that select count. `thorough` reads all that a source has:
    every camera, the fingers, and episodes that record no variation.
    """
    items = [given] if isinstance(given, str | os.PathLike | Url | Store) else list(given)
    paths = source_paths([item.path if isinstance(item, Store) else item for item in items])
    pairs = zip(items, paths, strict=True)
    stores = [open_store(item) for item, path in pairs if isinstance(item, Store) or is_store(path)]
    if stores:
        stores = select_in_each(stores, settings.tasks, settings.exclude, settings.exclude_file)
    if stores and settings.instructions is not None:
        stores = [store.with_instructions(settings.instructions) for store in stores]
    found = [store_tracks(store, settings) for store in stores]
    if sources := [path for path in paths if not is_store(path)]:
        if thorough:
            variation = settings.default_variation or 0
            settings = dataclasses.replace(settings, fingers=True, default_variation=variation)
        refs = [
            TrackRef(
                *(ref.task, number, ref.name, ref.path, ref.split, None),
                load=functools.partial(source_track, ref, settings, rule, thorough),
            )
            for number, ref in enumerate(find_episodes(sources, settings).chosen)
        ]
        found.append(Tracks(sources, refs, False, True, settings.on_error == "skip"))
    return found


def open_tracks(source: Source | Store, settings: Settings, rule: Rule | None = None) -> Tracks:
    """One store, or any number of sources."""
    first, *others = open_each(source, settings, rule)
    if others:
        raise UsageError("Give one store, or only sources. `peract2-zarr merge` joins stores.")
    return first

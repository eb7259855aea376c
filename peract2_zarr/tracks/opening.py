"""Open stores and sources as tracks."""

import dataclasses
import functools
import os
from collections.abc import Iterable

from peract2_zarr.config import Settings
from peract2_zarr.config.load import Given
from peract2_zarr.config.marks import Group, marked
from peract2_zarr.filetree.places import Place, PlaceLike, Url
from peract2_zarr.keyframes import Rule
from peract2_zarr.messages.errors import UsageError
from peract2_zarr.rows.depth_units import with_proven_units
from peract2_zarr.sources.protocol import Source, source_paths
from peract2_zarr.sources.select import find_episodes
from peract2_zarr.store.reading.group import is_group
from peract2_zarr.store.reading.opening import open_store, select_in_each, with_instructions
from peract2_zarr.store.reading.store import Store
from peract2_zarr.tracks.from_source import source_track
from peract2_zarr.tracks.from_store import store_tracks
from peract2_zarr.tracks.track import TrackRef, Tracks

StoresOrSources = Source | Store | Iterable[PlaceLike | Store]


_FOR_WRITING = [*marked(Settings, Group.ARRAYS), *marked(Settings, Group.STORAGE)]
_FOR_STORES = ("tasks", "exclude", "exclude_file", "instructions", "cameras", "workers")


def is_store(path: Place) -> bool:
    return path.suffix == ".zarr" or is_group(path)


def open_each(
    given: StoresOrSources, options: Given, rule: Rule | None, thorough: bool = False
) -> list[Tracks]:
    """One collection for each store, and one for all the sources together.

    `thorough` reads all that a source has: every camera, the fingers, and episodes that record no
    variation.
    """
    settings = options.settings
    items = [given] if isinstance(given, str | os.PathLike | Url | Store) else list(given)
    paths = source_paths([item.path if isinstance(item, Store) else item for item in items])
    pairs = zip(items, paths, strict=True)
    stores = [open_store(item) for item, path in pairs if isinstance(item, Store) or is_store(path)]
    options.refuse(_FOR_WRITING, "no store is written")
    if len(stores) == len(items):
        _refuse_source_settings(options, rule)
    if stores:
        options.refuse(["splits"], "a store is taken whole", even_in_config=True)
        stores = select_in_each(stores, settings.tasks, settings.exclude, settings.exclude_file)
    if stores and settings.instructions is not None:
        stores = [with_instructions(store, settings.instructions, stores) for store in stores]
    found = [store_tracks(store, settings) for store in stores]
    if sources := [path for path in paths if not is_store(path)]:
        if thorough:
            variation = settings.default_variation or 0
            settings = dataclasses.replace(settings, fingers=True, default_variation=variation)
        chosen = with_proven_units(find_episodes(sources, settings).chosen, settings, thorough)
        refs = [
            TrackRef(
                task=ref.task,
                number=number,
                named=ref.named(settings, number),
                split=ref.split,
                rows=None,
                load=functools.partial(source_track, ref, settings, rule, thorough),
            )
            for number, ref in enumerate(chosen)
        ]
        found.append(Tracks(sources, refs, False, True, settings.on_error == "skip"))
    return found


def _refuse_source_settings(options: Given, rule: Rule | None) -> None:
    why = "a store's rows are made already"
    options.refuse([name for name in vars(options.settings) if name not in _FOR_STORES], why)
    if rule is not None:
        raise UsageError(f"A rule would have no effect: {why}. Leave it out.")


def open_tracks(source: Source | Store, options: Given, rule: Rule | None = None) -> Tracks:
    """One store, or any number of sources."""
    first, *others = open_each(source, options, rule)
    if others:
        raise UsageError("Give one store, or only sources. `peract2-zarr merge` joins stores.")
    return first

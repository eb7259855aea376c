"""Open a store or a source as tracks."""

import functools

from peract2_zarr.config import Settings
from peract2_zarr.keyframes import Rule
from peract2_zarr.sources.protocol import Source, source_paths
from peract2_zarr.sources.select import find_episodes
from peract2_zarr.store.reading.group import is_group
from peract2_zarr.store.reading.store import Store, open_store
from peract2_zarr.tracks.from_source import source_track
from peract2_zarr.tracks.from_store import store_tracks
from peract2_zarr.tracks.track import Entry, Tracks


def open_tracks(source: Source | Store, settings: Settings, rule: Rule | None = None) -> Tracks:
    """For a store, only the settings `tasks` and `cameras` count."""
    if isinstance(source, Store):
        return store_tracks(source, settings)
    paths = source_paths(source)
    if len(paths) == 1 and (paths[0].suffix == ".zarr" or is_group(paths[0])):
        return store_tracks(open_store(paths[0]), settings)
    refs = find_episodes(paths, settings).chosen
    entries = [
        Entry(ref.task, number, None, functools.partial(source_track, ref, settings, rule))
        for number, ref in enumerate(refs)
    ]
    return Tracks(paths, entries, False, True, settings.on_error == "skip")

"""The tracks that an export covers, and their times."""

from collections.abc import Iterator

import numpy as np

from peract2_zarr.config.names import Episodes
from peract2_zarr.filetree.places import Place
from peract2_zarr.messages.errors import EpisodesUnknownError
from peract2_zarr.messages.progress import progress_bar
from peract2_zarr.schema import Array
from peract2_zarr.tracks.track import Track, Tracks

NOMINAL_SECONDS = 1.0


def check_episodes(path: Place, has_episodes: bool) -> None:
    if not has_episodes:
        raise EpisodesUnknownError(
            f"{path} has no episode ids, and its rows are not in their order, as after a shuffle. "
            "Export the store in its original order."
        )


def chosen_tracks(
    tracks: Tracks, episodes: Episodes, per_task: int | None, progress: bool
) -> Iterator[Track]:
    check_episodes(tracks.paths[0], tracks.has_episodes)
    refs = tracks.choose(episodes, per_task)
    with progress_bar(len(refs), "export", "episode", progress) as bar:
        for _, track in tracks.load(refs):
            yield track
            bar.update()


def times_of(track: Track) -> Array:
    """In seconds. Where the steps or the rate are unknown, records are a nominal second apart."""
    if track.steps is None or track.fps is None:
        return np.arange(len(track.states)) * NOMINAL_SECONDS
    return np.round(track.steps / track.fps, 9)

"""The episodes that an export covers, and their times."""

from collections.abc import Iterator

import numpy as np

from peract2_zarr.filetree.places import Place
from peract2_zarr.messages.errors import EpisodesUnknownError, UsageError
from peract2_zarr.messages.progress import progress_bar
from peract2_zarr.model.signals import HOW_TO_GET_POSES
from peract2_zarr.rows.collection import EpisodeCollection
from peract2_zarr.rows.view import EpisodeRows
from peract2_zarr.schema import Array
from peract2_zarr.selection.names import Episodes

NOMINAL_SECONDS = 1.0


def check_episodes(path: Place, has_episodes: bool) -> None:
    if not has_episodes:
        raise EpisodesUnknownError(
            f"{path} has no episode ids, and its rows are not in their order, as after a shuffle. "
            "Export the store in its original order."
        )


def chosen_episodes(
    collection: EpisodeCollection, episodes: Episodes, per_task: int | None, progress: bool
) -> Iterator[EpisodeRows]:
    check_episodes(collection.paths[0], collection.has_episodes)
    refs = collection.choose(episodes, per_task)
    with progress_bar(len(refs), "export", "episode", progress) as bar:
        for _, rows in collection.load_each(refs):
            if not rows.episode.hands:
                raise UsageError(
                    f"This export needs poses, and {rows.name} has none. {HOW_TO_GET_POSES}"
                )
            yield rows
            bar.update()


def times_of(rows: EpisodeRows) -> Array:
    """In seconds. Where the steps or the rate are unknown, records are a nominal second apart."""
    if rows.steps is None or rows.episode.fps is None:
        return np.arange(len(rows.episode)) * NOMINAL_SECONDS
    return np.round(rows.steps / rows.episode.fps, 9)

"""Copy part of a store."""

import json
import zlib
from collections import defaultdict

import numpy as np

from peract2_zarr.config.selection import Episodes, FilePath
from peract2_zarr.edit.copy import write_parts
from peract2_zarr.edit.idle import without_idle_rows
from peract2_zarr.edit.output import EditReport, PathLike, open_input
from peract2_zarr.edit.part import Part
from peract2_zarr.messages.errors import UsageError
from peract2_zarr.messages.text import counted
from peract2_zarr.store.publishing import publishing
from peract2_zarr.store.publishing.kinds import STORE
from peract2_zarr.store.reading.episodes import StoredEpisode
from peract2_zarr.store.reading.store import Names, Numbers, Store, StoreLike


def subset(
    store: StoreLike,
    out: PathLike,
    *,
    tasks: Names = None,
    variations: Numbers = None,
    episodes: Episodes = None,
    exclude: Episodes = None,
    exclude_file: FilePath = None,
    cameras: Names = None,
    first: int | None = None,
    random: int | None = None,
    seed: int = 0,
    drop_idle: bool = False,
    overwrite: bool = False,
    fill_missing: bool = False,
    progress: bool = True,
) -> EditReport:
    """Copy the rows that match every filter. Task ids stay; episodes are numbered afresh.

    Args:
        episodes, exclude, exclude_file: As for `Store.select`.
        first, random: Of what matches, keep this many episodes of each task.
        drop_idle: Leave out rows in which nothing moves, and chain history and targets again.
        fill_missing: As for `open_store`.
    """
    count = random if first is None else first
    if None not in (first, random) or (count is not None and count < 1):
        raise UsageError("Pass either --first or --random, with 1 or more episodes.")
    whole = open_input(store, fill_missing)
    chosen = whole.select(
        tasks=tasks,
        variations=variations,
        episodes=episodes,
        cameras=cameras,
        exclude=exclude,
        exclude_file=exclude_file,
    )
    notes = []
    if count is not None:
        groups = episodes_by_task(chosen, None if random is None else seed)
        rows = np.concatenate([e.rows for group in groups.values() for e in group[:count]])
        chosen = chosen.take(np.sort(rows))
        notes += [
            f"{task} has only {counted(len(group), 'episode')}."
            for task, group in groups.items()
            if len(group) < count
        ]
    part = Part(chosen)
    if drop_idle:
        part = without_idle_rows(chosen)
        notes.append(f"Left out {counted(len(chosen) - len(part.store), 'idle row')}.")
    asked: dict[str, object] = {"tasks": tasks, "variations": variations, "cameras": cameras}
    asked |= {"episodes": None if episodes is None else [episode.id for episode in chosen.episodes]}
    asked |= {"first": first, "random": random, "seed": random and seed}
    given = {name: value for name, value in asked.items() if value is not None}
    edit = json.loads(json.dumps(given, default=lambda v: list(v) if np.iterable(v) else int(v)))
    with publishing([out], STORE, [whole.path], overwrite) as (staging,):
        edit = {"command": "subset", **edit, "drop_idle": drop_idle}
        return write_parts(staging, [part], edit, progress, notes=notes)


def episodes_by_task(store: Store, seed: int | None) -> dict[str, list[StoredEpisode]]:
    """With a seed, each task's are shuffled, in a way that other tasks do not affect."""
    groups = defaultdict(list)
    for episode in store.episodes:
        groups[episode.task].append(episode)
    if seed is None:
        return groups
    if seed < 0:
        raise UsageError(f"seed is {seed}, but has to be 0 or more.")
    for task, group in groups.items():
        order = np.random.default_rng(
            [seed, zlib.crc32(task.encode(errors="surrogatepass"))]
        ).permutation(len(group))
        groups[task] = [group[at] for at in order]
    return groups

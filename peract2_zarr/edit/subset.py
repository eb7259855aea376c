"""Copy part of a store."""

import json
from collections.abc import Mapping

import numpy as np

from peract2_zarr.edit.copy import write_parts
from peract2_zarr.edit.idle import trimmed, without_idle_rows
from peract2_zarr.edit.output import EditReport, PathLike, open_input
from peract2_zarr.edit.part import Part
from peract2_zarr.edit.rename import with_renamed_cameras, with_renamed_tasks
from peract2_zarr.messages.errors import UsageError
from peract2_zarr.messages.text import counted, listing, one_line
from peract2_zarr.selection.filters import Names, Numbers, by_task, first_of_each_task
from peract2_zarr.selection.instructions import InstructionsLike
from peract2_zarr.selection.names import Episodes, FilePath
from peract2_zarr.selection.trim_file import read_trims
from peract2_zarr.store.publishing import publishing
from peract2_zarr.store.publishing.kinds import STORE
from peract2_zarr.store.reading.opening import with_instructions
from peract2_zarr.store.reading.store import StoreLike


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
    trim_idle: bool = False,
    trim_file: FilePath = None,
    instructions: InstructionsLike | None = None,
    rename_tasks: Mapping[str, str] | None = None,
    rename_cameras: Mapping[str, str] | None = None,
    overwrite: bool = False,
    fill_missing: bool = False,
    progress: bool = True,
) -> EditReport:
    """Copy the rows that match every filter. Task ids stay, and episodes are numbered afresh.

    Args:
        store: The store to read. It is not changed.
        out: The new store. It appears only when it is complete.
        tasks: Keep only these tasks.
        variations: Keep only these variations.
        episodes: Keep only the episodes with these paths or ids.
        exclude: Leave out the episodes with these paths or ids.
        exclude_file: Leave out the episodes that this file lists, one path a line, as the audit and
            the viewer write them.
        cameras: Keep only these cameras, in this order.
        first: Of the episodes that match, keep the first so many of each task.
        random: Of the episodes that match, keep so many of each task, drawn at random.
        seed: Decides the random choice.
        drop_idle: Leave out the rows in which nothing moves, and link history and targets again.
        trim_idle: Cut the wait at each episode's start and end, and keep the pauses between.
        trim_file: Cut the episodes that this file lists, each line with a path, a first step and a
            last step, as the viewer writes them.
        instructions: A JSON file of instructions by task and variation. They replace the store's
            own.
        rename_tasks: New names for tasks. Tasks that get the same name become one.
        rename_cameras: New names for cameras.
        overwrite: Replace an existing store.
        fill_missing: Read a missing frame or pose as zeros. Use it only for a store in which zarr 3
            left out frames that were all zeros.
        progress: Show a progress bar on stderr.

    Returns:
        An `EditReport` with the new store's path, and its numbers of rows and episodes.
    """
    count = random if first is None else first
    if None not in (first, random) or (count is not None and count < 1):
        raise UsageError("Pass either `first=` or `random=`, with 1 or more episodes.")
    if drop_idle and (trim_idle or trim_file is not None):
        raise UsageError("`drop_idle=True` goes further than trimming. Run it in a second step.")
    whole = open_input(store, fill_missing)
    if instructions is not None:
        whole = with_instructions(whole, instructions)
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
        groups = by_task(chosen.episodes)
        kept = first_of_each_task(chosen.episodes, count, None if random is None else seed)
        chosen = chosen.take(np.sort(np.concatenate([episode.rows for episode in kept])))
        for task, group in groups.items():
            if len(group) < count:
                notes.append(f"{one_line(task)} has only {counted(len(group), 'episode')}.")
    part = Part(chosen)
    if drop_idle:
        part = without_idle_rows(chosen)
        notes.append(f"Left out {counted(len(chosen) - len(part.store), 'idle row')}.")
    if trim_idle or trim_file is not None:
        listed = {} if trim_file is None else read_trims(trim_file, whole.episode_names())
        part = trimmed(chosen, listed, trim_idle)
        notes.append(f"Cut {counted(len(chosen) - len(part.store), 'row')} off the episodes' ends.")
    if len(part.store) < len(chosen) and len(part.store.episodes) < len(chosen.episodes):
        gone = {episode.path for episode in chosen.episodes} - {
            episode.path for episode in part.store.episodes
        }
        notes.append(f"Left out, since nothing moves in them: {listing(sorted(gone), 6)}.")
    if rename_tasks:
        part = with_renamed_tasks(part, rename_tasks)
    if rename_cameras:
        part = with_renamed_cameras(part, rename_cameras)
    asked: dict[str, object] = {"tasks": tasks, "variations": variations, "cameras": cameras}
    asked |= {"episodes": None if episodes is None else [episode.id for episode in chosen.episodes]}
    asked |= {"first": first, "random": random, "seed": random and seed}
    asked |= {"trim_idle": trim_idle or None, "rename_tasks": rename_tasks and dict(rename_tasks)}
    asked |= {"rename_cameras": rename_cameras and dict(rename_cameras)}
    given = {name: value for name, value in asked.items() if value is not None}
    edit = json.loads(json.dumps(given, default=lambda v: list(v) if np.iterable(v) else int(v)))
    with publishing([out], STORE, [whole.path], overwrite) as (staging,):
        edit = {"command": "subset", **edit, "drop_idle": drop_idle}
        return write_parts(staging, [part], edit, progress, notes=notes)

"""The rows of a store in which the robot only waits."""

import dataclasses
import math
from collections.abc import Iterator

import numpy as np

from peract2_zarr.model.row_spec import are_steps
from peract2_zarr.model.signals import COMMAND
from peract2_zarr.rows.from_store import stored_refs
from peract2_zarr.rows.habits import SAMPLES, Habits, Motion, motion_of, titles_of
from peract2_zarr.schema import Array
from peract2_zarr.selection.filters import spread
from peract2_zarr.settings import Settings
from peract2_zarr.store.reading.store import Store


def stored_motions(store: Store, most: int | None = None) -> Iterator[Motion]:
    """Of each episode, or of some from all over the store. The rate is that of the rows."""
    refs = stored_refs(store.replaced(arrays=None), has_cameras=False)
    spacing = store.metadata.spacing
    for ref in spread(refs, most or len(refs)):
        motion = motion_of(ref.load(Settings()))
        yield motion._replace(fps=1 / spacing if isinstance(spacing, float) else None)


def habits_of(store: Store) -> Habits:
    """Of the whole store, so that a selection does not change what counts as a wait."""
    return Habits.of(stored_motions(store.whole(), SAMPLES))


def waiting_rows(store: Store) -> Array:
    """(rows,) flags. A row stays wherever a slow drift has added up, and so does the last."""
    habits = habits_of(store)
    waits = np.zeros(len(store), bool)
    for episode, motion in zip(store.episodes, stored_motions(store), strict=True):
        progress = habits.progress(motion)
        stands = habits.standing(motion)
        stands[-1] = False
        ahead = len(stands) - 1
        for at in reversed(range(ahead)):
            stands[at] &= (np.abs(progress[at] - progress[ahead]) <= 1).all()
            ahead = ahead if stands[at] else at
        waits[episode.rows] = stands[: len(episode.rows)]
    return waits


def moves_beside_arms(store: Store) -> Array:
    """(rows,) whether a commanded column moves that is no part of an arm, as a base's does."""
    commanded = [
        signal for signal in store.metadata.signals if signal.is_target and store.holds(signal.name)
    ]
    robot = store.metadata.robot
    moves = np.zeros(len(store), bool)
    if not commanded or not store.has_episodes:
        return moves
    of_arms = set()
    for arm in robot.arms if robot else ():
        for part in (*arm.commanded.parts, *arm.measured.parts):
            of_arms |= set(part.columns)
    is_known = robot is not None and any(arm.commanded.parts for arm in robot.arms)
    beside = set()
    for signal in commanded:
        if signal.name != COMMAND or is_known:
            titles = titles_of(signal, math.prod(store.spec(signal.name).shape))
            beside |= {title for at, title in enumerate(titles) if (signal.name, at) not in of_arms}
    habits = habits_of(store)
    habits = dataclasses.replace(habits, shows_motion=np.isin(habits.titles, list(beside)))
    for episode, motion in zip(store.episodes, stored_motions(store), strict=True):
        progress = habits.progress(motion)[: len(episode.rows)]
        changes = (np.abs(np.diff(progress, axis=0, append=progress[-1:])) > 1).any(axis=1)
        if are_steps(store.metadata.spacing) and len(progress) > motion.steps_in(1):
            changes |= ~habits.standing(motion)[: len(progress)]
        moves[episode.rows] = changes
    return moves

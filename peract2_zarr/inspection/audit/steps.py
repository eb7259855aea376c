"""An episode as the checks of every step take it."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from peract2_zarr.messages.text import listing
from peract2_zarr.model.signals import STATE
from peract2_zarr.rows.habits import Habits, Motion, motion_of
from peract2_zarr.rows.view import EpisodeRows
from peract2_zarr.schema import Array

Run = tuple[int, int]
"""A first position, and the one after the last."""

_FEWEST_STEPS = 10
_WIDEST_STRIDE = 5


def every_step_of(rows: EpisodeRows) -> Motion | None:
    """None for keyframes, and for a planner's recording unless each of its steps is a row."""
    episode = rows.episode
    is_stored = rows.numbers is not None
    is_teleoperated = STATE in episode.signals or episode.command is not None
    if rows.steps is None or episode.keyposes is not None:
        return None
    taken = rows.steps if is_teleoperated and not is_stored else rows.steps[rows.observed]
    if len(taken) < _FEWEST_STEPS or np.quantile(np.diff(taken), 0.9) > _WIDEST_STRIDE:
        return None
    motion = motion_of(episode)
    if not is_stored:
        return motion
    fps = episode.fps and episode.fps / float(np.median(np.diff(taken)))
    return motion._replace(values=motion.values[: len(taken)], fps=fps)


@dataclass(frozen=True, eq=False)
class Steps:
    rows: EpisodeRows
    motion: Motion
    habits: Habits  # Of the whole dataset.

    def __len__(self) -> int:
        return len(self.motion.values)

    def spans(self, runs: Iterable[Run]) -> list[tuple[int, int]]:
        """The first and the last step of each, in the recording."""
        steps = self.rows.steps
        assert steps is not None
        return [(int(steps[first]), int(steps[stop - 1])) for first, stop in runs]

    def describe(self, runs: Iterable[Run]) -> str:
        spans = self.spans(runs)
        texts = [str(a) if a == b else f"{a} to {b}" for a, b in spans]
        is_one = len(spans) == 1 and spans[0][0] == spans[0][1]
        return f"{'step' if is_one else 'steps'} {listing(texts, 5)}"

    def titles(self, columns: Iterable[int]) -> list[str]:
        return [self.motion.titles[at] for at in sorted(set(columns))]


def runs_of(flags: Array, shortest: int = 1) -> list[Run]:
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)
    return [(first, stop) for first, stop in edges.tolist() if stop - first >= shortest]

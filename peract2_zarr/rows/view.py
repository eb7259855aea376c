"""The rows that an episode gives, or has in a store, as the audit, viewer and exports take them."""

from dataclasses import dataclass

import numpy as np

from peract2_zarr.keyframes.quality import is_idle
from peract2_zarr.model.episode import Episode
from peract2_zarr.rows.habits import Habits, motion_of
from peract2_zarr.schema import Array
from peract2_zarr.settings import Settings


@dataclass(frozen=True, eq=False)
class EpisodeRows:
    """Indices are into the episode's steps.

    A store's episode has a step for each row, and with poses one more for the last row's target.
    Its `signals` have only the rows.
    """

    episode: Episode
    name: str
    keyframes: dict[int, tuple[str, ...]]  # Their indices, and the reasons where known.
    observed: Array  # (rows,) the index of what each row observes.
    is_open: Array  # (states, hands)
    grip_progress: Array  # (states, hands), which rises while a gripper moves.
    cameras: tuple[str, ...]
    steps: Array | None  # (states,) in the recording. None if a store does not know them.
    recorded_steps: int | None  # The length of the recording.
    cropped: bool  # Whether the user has said so of the frames.
    commands: Array | None = None  # (rows, hands, 8) the targets, if they are not simply reached.
    numbers: Array | None = None  # (rows,) in a store.
    jpeg: tuple[int, ...] = ()  # As in a store's `RowSpec`.
    settings: Settings | None = None  # By which a source's are made.
    location: str = ""  # Of a source's episode, whose errors do not name it by themselves.

    @property
    def targets(self) -> Array:
        """(rows,) the index of each row's next keyframe."""
        keys = np.array(list(self.keyframes))
        return keys[np.minimum(np.searchsorted(keys, self.observed, "right"), len(keys) - 1)]

    @property
    def target_states(self) -> Array:
        """(rows, hands, 8)."""
        if self.commands is not None:
            return self.commands
        return self.episode.states[self.targets]

    @property
    def are_idle(self) -> Array:
        """(rows,) whether no hand moves and no gripper does."""
        if not self.episode.hands:
            motion = motion_of(self.episode)
            return Habits.of([motion]).standing(motion)[self.observed]
        grips_move = self.grip_progress[self.observed] != self.grip_progress[self.targets]
        return is_idle(self.episode.states[self.observed], self.target_states, grips_move)

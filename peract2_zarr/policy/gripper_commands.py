"""What a live robot has been told in an episode, and so what it has to be told next."""

from collections.abc import Iterator, Sequence

import numpy as np

from peract2_zarr.geometry.poses import GRIPPER
from peract2_zarr.keyframes.gripper import GripFollower
from peract2_zarr.messages.errors import UsageError
from peract2_zarr.messages.text import listing
from peract2_zarr.policy.history import History
from peract2_zarr.recipe.live import GripperKind, Live
from peract2_zarr.schema import GRIPPER_THRESHOLD, Array, is_open
from peract2_zarr.settings import KeyframeSettings


def gripper_kind(live: Live, task: str | None) -> GripperKind:
    if not live.task_grippers:
        return live.gripper
    if task not in live.task_grippers:
        raise UsageError(
            "The store's tasks differ in their gripper_threshold. Say which one this is, with "
            f"reset(task=...): {listing(live.task_grippers)}."
        )
    return live.task_grippers[task]


class Sender:
    """Fingers on an object read otherwise than they were told, so only the first reading counts."""

    def __init__(self, kind: GripperKind, closed_below: Sequence[float], history: History) -> None:
        measured = history.current()["proprioception"][0, -1, :, GRIPPER].astype(np.float64)
        self._kind = kind
        self._history = history
        self._follower = None
        if kind.swing is not None:
            limits = KeyframeSettings(gripper_threshold=kind.threshold, gripper_swing=kind.swing)
            self._follower = GripFollower(measured, limits, np.array(closed_below or 1))
        self._values = self._as_command(measured)
        self._are_open = is_open(measured, kind.threshold)
        self._is_stepping = False  # Then `steps` tells the history, whatever is made of them.
        self._converted: Array | None = None  # The target that `flags` got last.
        self._were_open = self._are_open  # Before that target.

    def begin_chunk(self) -> None:
        self._is_stepping = False

    def note_observation(self) -> None:
        self._converted = None

    def steps(self, targets: Sequence[Array]) -> Iterator[Array]:
        self._is_stepping = True
        for target in targets:
            values = self._as_command(target[:, GRIPPER])
            self._history.note_move(_with_grippers(target, values))
            if self._would_move(values):
                yield _with_grippers(target, self._values)
                self._history.note_grip()
            self._values = values
            if self._follower is None:
                self._are_open = is_open(values, self._kind.threshold)
            yield _with_grippers(target, values)

    def flags(self, target: Array) -> Array:
        """(hands,) whether each gripper is open at a target, which then counts as sent."""
        if self._converted is not None and np.array_equal(target, self._converted):
            return self._are_open
        self._converted = target
        self._were_open = self._are_open
        self._values = self._as_command(target[:, GRIPPER])
        if self._follower is None:
            self._are_open = is_open(target[:, GRIPPER], self._kind.threshold)
        else:
            self._are_open = self._follower.follow(target[:, GRIPPER])
        if not self._is_stepping:
            self._history.note_move(_with_grippers(target, self._values))
        return self._are_open

    def flags_before_and_at(self, target: Array) -> tuple[Array, Array]:
        are_open = self.flags(target)
        self._converted = None
        return self._were_open, are_open

    def _as_command(self, values: Array) -> Array:
        if self._kind.swing is not None:
            return np.clip(values, 0, 1)
        if self._kind.threshold == GRIPPER_THRESHOLD:
            return is_open(values).astype(np.float64)
        return values  # The store may be in another unit than shares.

    def _would_move(self, values: Array) -> bool:
        """Whether a gripper opens or closes, as opposed to following a little."""
        if self._kind.swing is None:
            threshold = self._kind.threshold
            return bool((is_open(values, threshold) != is_open(self._values, threshold)).any())
        return bool((abs(values - self._values) >= self._kind.swing).any())


def _with_grippers(target: Array, grippers: Array) -> Array:
    return np.column_stack([target[:, :GRIPPER], grippers]).astype(np.float32)

"""The rows of a live episode so far: one for each target that has been executed, as in a store."""

from collections.abc import Iterator, Sequence

import numpy as np

from peract2_zarr.geometry.poses import QUATERNION
from peract2_zarr.messages.errors import UsageError
from peract2_zarr.recipe import Recipe
from peract2_zarr.rows.states import on_the_side_of
from peract2_zarr.schema import Array

Row = dict[str, Array]
"""Arrays of one row. Of a step that nobody saw, it holds the state that was sent, or nothing."""


class History:
    def __init__(self, recipe: Recipe) -> None:
        rows = recipe.rows
        self._length = max(rows.length("proprioception"), recipe.frame_history or 1)
        self._continuous = recipe.live is not None and recipe.live.settings.get(
            "continuous_quaternions", False
        )
        self._reference_quaternion = (
            None if rows.reference_quaternion is None else np.array(rows.reference_quaternion)
        )
        # A chunk's targets are rows, whereas a path's lie between two rows.
        has_several = (recipe.action_horizon or rows.length("action")) > 1
        self._has_chunks = has_several and rows.action in ("keyframe", "rows")
        are_poses = recipe.decoding().action_space == "poses"
        self._targets_are_states = are_poses and not rows.commanded
        self._rows: list[Row] = []
        self._sent: list[Row] = []  # The targets that have been sent since the last observation.
        self._has_sent = False
        self._is_open = False  # Whether the next observation may be of the last one's step.

    def note_move(self, target: Array) -> None:
        """A target is on its way to the robot."""
        row = {}
        if self._targets_are_states:
            row = {"proprioception": target[None, None]}
        earlier = self._sent if self._has_chunks else []
        self._sent = [*earlier, row]
        self._has_sent = True

    def sending(self, targets: Sequence[Array]) -> Iterator[Array]:
        """The targets in turn, each noted as it is handed out."""
        for target in targets:
            self.note_move(target)
            yield target.astype(np.float32)

    def note_grip(self) -> None:
        """The grippers follow a move. In a store the two are one step."""
        self._is_open = True

    def with_row(self, row: Row) -> list[Row]:
        """The rows as they are once `row` has been observed."""
        is_same_step = self._has_sent and self._is_open and not self._sent
        rows = self._rows[:-1] if is_same_step else list(self._rows)
        for new in (*self._sent[:-1], row):
            rows.append(self._with_signs(new, rows))
        return rows[-self._length - 1 :]

    def keep(self, rows: list[Row], is_encoded: bool) -> None:
        self._rows = rows
        self._sent = []
        self._is_open = not is_encoded

    @property
    def is_empty(self) -> bool:
        return not self._rows

    def current(self) -> Row:
        if self.is_empty:
            raise UsageError("Nothing has been observed since the reset. Call encode first.")
        return self._rows[-1]

    def _with_signs(self, row: Row, earlier: list[Row]) -> Row:
        if not (self._continuous and "proprioception" in row):
            return row
        states = [past["proprioception"] for past in earlier if "proprioception" in past]
        side = self._reference_quaternion
        if states:
            side = states[-1][..., QUATERNION]
        if side is None:
            return row
        return row | {"proprioception": on_the_side_of(row["proprioception"], side)}


def last_values(rows: list[Row], name: str, length: int) -> Array:
    """(length, ...) with the oldest first, padded with the episode's first."""
    padded = [*[rows[0]] * length, *rows][-length:]
    if not all(name in row for row in padded):
        raise UsageError(
            f"The model was trained on the {name} of the last {length} steps, but the adapter has "
            "not been shown them all. While you execute a chunk, call adapter.observe after each "
            "step."
        )
    return np.concatenate([row[name] for row in padded])

"""The steps that a loader's options stand for, in their order. A policy runs the same."""

import dataclasses
import itertools
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from peract2_zarr.geometry.backend import Tensor, floating, join, like, unit
from peract2_zarr.geometry.poses import GRIPPER, POSITION, QUATERNION, RotationFormat
from peract2_zarr.messages.errors import UsageError
from peract2_zarr.messages.text import unknown
from peract2_zarr.model.fields import CALIBRATED_DEPTH
from peract2_zarr.model.signals import ACTION_SPACES, COMMAND
from peract2_zarr.recipe.scaling import Mode, Scaling, check_mode
from peract2_zarr.schema import Array
from peract2_zarr.transforms.colour import ColourJitter
from peract2_zarr.transforms.formats import (
    ConvertRotation,
    PointClouds,
    RelativeActions,
    shifted,
)
from peract2_zarr.transforms.points import SamplePoints
from peract2_zarr.transforms.step import CLOUDS, POINTS, Augmentation, Batch, RandomStep

ActionSpace = Literal["poses", "joints", "recorded"]
_LONGEST = 8192


class Seam(NamedTuple):
    """A joint whose reading wraps around, so that its relative actions go the short way."""

    place: tuple[int, ...]  # Within one step of an action.
    low: float
    turn: float


@dataclass(frozen=True, eq=False, kw_only=True)
class Pipeline:
    """Augmentation comes first, while everything is still in the world's frame and in xyzw."""

    augment: tuple[Augmentation, ...] = ()
    relative_actions: bool = False
    rotation: RotationFormat = "xyzw"
    point_clouds: bool = False
    action_space: ActionSpace = "poses"
    action_horizon: int | None = None
    frame_history: int | None = None
    normalise: Mode | None = None
    relative_columns: tuple[tuple[int, int], ...] | None = None  # Of the command, and the state.
    normalise_arrays: tuple[str, ...] | None = None
    seams: tuple[Seam, ...] = ()
    statistics: dict[str, Scaling] = field(default_factory=dict)
    transform: Callable[[Batch], Any] | None = None

    def __post_init__(self) -> None:
        ConvertRotation(self.rotation)
        if self.normalise is not None:
            check_mode(self.normalise)
        if self.action_space not in ACTION_SPACES:
            raise UsageError(unknown("action space", self.action_space, ACTION_SPACES))
        for name in ("action_horizon", "frame_history"):
            value = getattr(self, name)
            is_count = isinstance(value, int | np.integer) and 1 <= value <= _LONGEST
            if value is not None and not is_count:
                raise UsageError(f"`{name}` is {value!r}, but has to be from 1 to {_LONGEST}.")
        for step in self.augment:
            self._check_step(step)
        for earlier, later in itertools.combinations(self.augment, 2):
            is_scaled = isinstance(earlier, SamplePoints) and earlier.colour_scale != 1
            if is_scaled and isinstance(later, ColourJitter):
                raise UsageError("Put ColourJitter before a SamplePoints that has a colour_scale.")

    def _check_step(self, step: object) -> None:
        is_option = isinstance(step, ConvertRotation | PointClouds | RelativeActions)
        if is_option or isinstance(step, type) or not callable(step):
            raise UsageError(
                f"augment holds {step!r}. It takes random steps, such as RandomRigid(), and "
                "functions of a batch and its generators. The other steps are options."
            )
        if self.action_space != "poses" and isinstance(step, RandomStep) and step.moves_the_hands:
            raise UsageError(
                f"{type(step).__name__} moves the hands, after which no joint angle is true. "
                "Leave it out, or in a store with poses pass `action_space='poses'`."
            )

    @property
    def samplers(self) -> tuple[SamplePoints, ...]:
        """The random steps that make an input of the model, and so run in evaluation too."""
        return tuple(step for step in self.augment if isinstance(step, SamplePoints))

    @property
    def known_steps(self) -> list[RandomStep]:
        return [step for step in self.augment if isinstance(step, RandomStep)]

    @property
    def widened(self) -> list[str]:
        """The arrays that its steps give in float32, as they then are without the steps too."""
        names: list[str] = []
        for step in self.known_steps:
            names += step.widens
        return names

    def pipeline(self, **changes: Any) -> "Pipeline":
        """Its own fields with these changes, without those that a subclass adds."""
        own = {part.name: getattr(self, part.name) for part in dataclasses.fields(Pipeline)}
        return Pipeline(**own | changes)

    def needs(self, exists: Callable[[str], bool]) -> list[str]:
        """The arrays that its steps read, given which ones the data has."""
        names: list[str] = []
        for step in self.known_steps:
            names.extend(step.needs)
        stored_clouds = []
        if not exists("depth"):
            stored_clouds = list(filter(exists, CLOUDS))
        if self.samplers:
            names += stored_clouds or CALIBRATED_DEPTH
        if self.point_clouds:
            names += CALIBRATED_DEPTH
        if self.action_space == "joints" or (self.action_space == "recorded" and exists(COMMAND)):
            names.append(self.target_array)
        if self.relative_actions:
            names.append(self.state_array)
        return list(dict.fromkeys(names))

    @property
    def state_array(self) -> str:
        """The array of the states, in the space of the actions."""
        return ACTION_SPACES[self.action_space][0]

    @property
    def target_array(self) -> str:
        """The array that `action` is made of."""
        return ACTION_SPACES[self.action_space][1]

    def current(self, batch: Mapping[str, Any]) -> Tensor:
        """(rows, ...) the state at each row's own step."""
        states = batch[self.state_array]
        if self.action_space == "recorded" and self.frame_history is None:
            return states
        return states[:, -1]

    def _relative_pairs(self, width: int) -> Sequence[tuple[int, int]]:
        """A gripper stays as it is."""
        return self.relative_columns or [(at, at) for at in range(width - 1)]

    def __call__(
        self, batch: Batch, generators: Sequence[np.random.Generator], cloud: Array | None = None
    ) -> Batch:
        """It may write into the batch's frames. `cloud` is where to write the point clouds."""
        is_ours = True  # A user's function may hand back arrays that it keeps.
        for step in self.augment:
            if is_ours and is_built_in(step):
                batch = step.in_place(batch, generators)  # type: ignore[union-attr]
            else:
                batch = step(batch, generators)
                is_ours = False
        if self.point_clouds:
            batch = PointClouds()(batch, cloud)
        if self.action_space == "poses":
            if self.relative_actions:
                batch = RelativeActions()(batch)
            batch = ConvertRotation(self.rotation)(batch)
        else:
            batch = ConvertRotation(self.rotation)(batch)
            targets = batch.get(self.target_array)
            if targets is not None and self.relative_actions:
                pairs = self._relative_pairs(targets.shape[-1])
                targets = shifted(targets, self.current(batch), pairs, -1)
                targets = self._wrapped(targets, are_relative=True)
            if targets is not None:
                batch = batch | {self.target_array: targets, "action": targets.copy()}
        scaled = {name: scale(batch[name]) for name, scale in self._scalings_for(batch).items()}
        return batch | scaled

    def _wrapped(self, targets: Tensor, are_relative: bool) -> Tensor:
        """It writes into `targets`."""
        for seam in self.seams:
            low = -seam.turn / 2 if are_relative else seam.low
            place = (..., *seam.place)
            targets[place] = (targets[place] - low) % seam.turn + low
        return targets

    def _scalings_for(self, batch: Batch) -> dict[str, Scaling]:
        return {name: scaling for name, scaling in self.statistics.items() if name in batch}

    def targets(self, output: Tensor, current: Tensor | None) -> Tensor:
        """Undo every step of an action (rows, horizon, hands, values).

        `current` is the state (rows, hands, values) as it was measured. It is needed for relative
        actions, and settles a quaternion's sign where the model's output has none.
        """
        output = floating(output)
        if "action" in self.statistics:
            output = self.statistics["action"].inverse(output)
        if self.action_space != "poses" and self.relative_actions:
            absolute = shifted(output, current, self._relative_pairs(output.shape[-1]), 1)
            return self._wrapped(absolute, are_relative=False)
        if self.action_space != "poses":
            return output
        state = None
        if current is not None:
            state = like(current, output)[:, None]
        batch = ConvertRotation(self.rotation).inverse({"action": output})
        if self.relative_actions:
            batch = RelativeActions().inverse(batch | {"proprioception": state})
        poses = batch["action"]
        quats = unit(poses[..., QUATERNION])
        if state is not None and (self.relative_actions or self.rotation == "6d"):
            is_opposite = (quats * state[..., QUATERNION]).sum(-1) < 0
            quats = quats * like(1 - 2 * is_opposite[..., None], quats)
        return join(poses[..., POSITION], quats, poses[..., GRIPPER:])


def is_built_in(step: object) -> bool:
    return isinstance(step, RandomStep) and type(step).__module__.startswith("peract2_zarr.")


def as_steps(
    augment: Augmentation | Sequence[Augmentation] | None, cameras: Sequence[str]
) -> tuple[Augmentation, ...]:
    """What a user has passed as `augment`, for batches with these cameras."""
    if callable(augment):
        augment = [augment]
    steps = []
    for step in augment or ():
        if isinstance(step, RandomStep):
            step = step.for_cameras(cameras)
        steps.append(step)
    return tuple(steps)


def with_history_axis(batch: Batch, history: int | None, camera_wise: Collection[str]) -> Batch:
    """From (rows * history, ...). Only what the cameras show gets the axis."""
    if history is None:
        return batch
    result = {}
    for name, values in batch.items():
        if name in camera_wise or name in CLOUDS or name == POINTS:
            result[name] = values.reshape(-1, history, *values.shape[1:])
        else:
            result[name] = values[history - 1 :: history]
    return result

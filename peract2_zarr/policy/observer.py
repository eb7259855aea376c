"""Make the row of one live observation, by the code that made the store's."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from peract2_zarr.geometry.backend import to_numpy
from peract2_zarr.messages.errors import DataError, UsageError
from peract2_zarr.messages.text import counted, listing, unknown
from peract2_zarr.model.episode import Episode
from peract2_zarr.model.fields import CAMERA_ARRAYS, FIELDS, LIVE_ARRAYS
from peract2_zarr.model.kinematics import far_outside
from peract2_zarr.model.row_spec import RowSpec
from peract2_zarr.model.signals import BUILT_IN, STATE
from peract2_zarr.recipe import Recipe
from peract2_zarr.recipe.live import Live
from peract2_zarr.rows.build import observed_rows
from peract2_zarr.rows.choose_spec import narrowed
from peract2_zarr.schema import Array
from peract2_zarr.settings import Settings, load_settings
from peract2_zarr.settings.groups.readers import DepthUnit
from peract2_zarr.sources.arrays import episode_from_arrays, shaped
from peract2_zarr.sources.rlbench.live import episode_from_observation
from peract2_zarr.store.format.jpeg import as_compressed

_ANY_POSE = [0, 0, 0, 0, 0, 0, 1]
_BUILT_IN = (*LIVE_ARRAYS, "finger_positions", "ignore_collisions", *CAMERA_ARRAYS)


class Observer:
    def __init__(self, recipe: Recipe, live: Live) -> None:
        self._spec = spec = recipe.rows
        self._sizes = live.state_sizes
        self._space = space = recipe.decoding().action_space
        self._needs_poses = "proprioception" in recipe.arrays or space == "poses"
        self._needs_state = space == "recorded"
        self._own = [name for name in recipe.arrays if name not in (*FIELDS, "instruction")]
        self._settings = settings = _live_settings(spec, live)
        # Only RLBench's observations have clipping planes, so in arrays such a camera is metric.
        units: dict[str, DepthUnit] = {}
        for camera in spec.cameras:
            unit = settings.depth_unit(camera)
            units[camera] = "auto" if unit == "unit" else unit
        self._for_arrays = dataclasses.replace(settings, depth_units=units)
        self._units: dict[str, str] = {}  # By camera, once an observation has proved it.

    def row(
        self, observation: Any, arrays: Mapping[str, Any], needs_frames: bool
    ) -> dict[str, Array]:
        """Each array has one row, and `proprioception` only the current state."""
        spec = dataclasses.replace(self._spec, own_signals=())
        if not needs_frames:
            spec = dataclasses.replace(spec, cameras=())
        if isinstance(observation, Mapping) and not {"poses", STATE}.isdisjoint(observation):
            observation, arrays = None, {**observation, **arrays}
        try:
            own = self._own_arrays(arrays)
            built_in = {name: value for name, value in arrays.items() if name not in own}
            episode = self._episode(observation, built_in, own, spec)
            episode.findings.depth_units |= self._units
            self._check(episode, spec)
            blocks = observed_rows(episode, [0], spec, self._settings)
            row = {name: block.copy() for name, block in blocks}
            if "rgb" in row and spec.jpeg:
                row["rgb"] = as_compressed(row["rgb"], spec.jpeg)
            if episode.hands:
                states = narrowed(episode.states, np.dtype(np.float32), "the gripper's state")
                row["proprioception"] = states[None]
        except DataError as error:
            raise DataError(f"The observation cannot be encoded: {error}") from error
        self._units = episode.findings.depth_units
        return row | {
            name: _as_in_a_batch(name, own[name], self._spec)
            for name in own
            if name in self._spec.arrays
        }

    def _own_arrays(self, arrays: Mapping[str, Any]) -> dict[str, Array]:
        """The recorded signals and the user's arrays that were given, each (1, ...)."""
        robot = self._spec.robot
        shapes = {name: self._spec.arrays[name].shape for name in self._own}
        if robot is not None and robot.knows_columns:
            shapes = {name: (width,) for name, width in robot.measured_widths().items()} | shapes
        if STATE in self._spec.arrays:
            shapes[STATE] = self._spec.arrays[STATE].shape
        unknown_names = [name for name in arrays if name not in (*shapes, *_BUILT_IN)]
        if unknown_names:
            raise UsageError(unknown("array", unknown_names[0], [*shapes, *_BUILT_IN]))
        own = {}
        for name, shape in shapes.items():
            if arrays.get(name) is not None:
                own[name] = shaped(name, to_numpy(arrays[name]), shape)[None]
        if STATE not in own and self._needs_state:
            raise UsageError("encode needs `state=`: the vector that the robot reports.")
        if STATE in own:
            self._check_state(own[STATE][0])
        return own

    def _check_state(self, state: Array) -> None:
        if self._needs_state and not np.isfinite(state).all():
            raise DataError("its state holds NaN or infinity. Check the robot.")
        misfit = self._sizes and self._sizes.describe_misfit(state)
        if misfit:
            raise DataError(
                f"its state is in another unit, since {misfit}. Give it as the robot reported it "
                "when it was recorded."
            )

    def _episode(
        self, observation: Any, arrays: dict[str, Any], own: dict[str, Array], spec: RowSpec
    ) -> Episode:
        if (observation is None) == (not arrays and STATE not in own):
            raise UsageError("encode takes either an observation, or poses and the other arrays.")
        if observation is not None:
            with_depth = bool(spec.cameras) and "depth" in spec.kinds
            return episode_from_observation(observation, self._settings, with_depth)
        settings = self._for_arrays
        arrays = _one_step({name: value for name, value in arrays.items() if value is not None})
        needs_arms = self._needs_poses or any(
            signal.dtype for signal in spec.signals if signal.setting
        )
        has_arms = "poses" in arrays or "joint_positions" in arrays
        if (
            spec.hands
            and (needs_arms if STATE in own else True)
            and not (has_arms and "gripper_open" in arrays)
        ):
            if "gripper_open" not in arrays:
                settings = dataclasses.replace(settings, gripper_range=None)
            arrays = _arms_in(own, arrays, spec)
        if arrays.get("gripper_open") is None:
            arrays[STATE] = np.nan_to_num(own[STATE])
        elif arrays.get("poses") is None and not self._needs_poses:  # No item shows these.
            arrays["poses"] = [[_ANY_POSE] * spec.hands]
        turns = spec.robot.turns if spec.robot else None
        return episode_from_arrays(settings, task="", variation=0, turns=turns, **arrays)

    def _check(self, episode: Episode, spec: RowSpec) -> None:
        if episode.hands not in (0, spec.hands):
            raise DataError(f"it has {counted(episode.hands, 'arm')}, not {spec.hands}.")
        cameras = episode.cameras
        lacking = [f"calibration of {c}" for c in spec.calibrated if not cameras.is_calibrated(c)]
        for kind in spec.kinds:
            blind = [c for c in spec.cameras_with(kind) if not cameras.has_frames(c, kind)]
            lacking += [f"{camera}_{kind}" for camera in blind]
        observed = [signal for signal in spec.signals if not signal.is_target and signal.setting]
        lacking += [signal.source for signal in observed if episode.series(signal) is None]
        if lacking:
            raise DataError(
                f"it lacks {listing(lacking)}. Have them recorded, or if the model does not use "
                "them, leave them out with `cameras=` and `arrays=`."
            )
        joints = episode.joint_positions
        if joints is None or "proprioception_joints" not in spec.arrays:
            return
        count = spec.arrays["proprioception_joints"].shape[-1] - 1
        if joints.shape[2] != count:
            raise DataError(f"an arm has {joints.shape[2]} joints, not {count}.")
        arms = spec.robot.arms if spec.robot else ()
        for hand in range(spec.hands):
            outside = far_outside(joints[:, hand], arms[hand].chain if arms else None)
            if outside and (spec.robot or self._space == "joints"):
                raise DataError(
                    f"{outside.name} is {outside.value:.4g}, which is far outside its limits. Give "
                    "joint_positions in radians, or the robot's own vector as `state=`."
                )


def _live_settings(spec: RowSpec, live: Live) -> Settings:
    """With those that ask for what the rows have."""
    settings: dict[str, Any] = {signal.setting: False for signal in BUILT_IN if signal.setting}
    settings |= live.settings
    for signal in spec.signals:
        if signal.setting and not signal.is_target:
            settings[signal.setting] = True
    if spec.kinds or spec.blank or settings.get("size"):
        settings["size"] = spec.size
    return load_settings(**settings)


def _arms_in(own: dict[str, Array], given: dict[str, Any], spec: RowSpec) -> dict[str, Any]:
    """`given`, with the built-in arrays that the robot's own vectors yield."""
    if STATE not in own:
        raise UsageError("encode needs `gripper_open=` with poses or joint_positions, or `state=`.")
    if spec.robot is None or not spec.robot.knows_columns:
        raise UsageError(
            "The recipe does not know what the columns of `state` mean. Give poses, "
            "joint_positions and gripper_open, or convert the recordings again with one robot file."
        )
    arms = spec.robot.read(own)
    arrays = {name: values for name, values in arms._asdict().items() if values is not None} | given
    if "gripper_open" not in arrays:
        raise UsageError(
            "This robot does not measure its grippers. Give what they were last told as "
            "`gripper_open=`, from 0 for closed to 1 for open."
        )
    return arrays


def _as_in_a_batch(name: str, values: Array, spec: RowSpec) -> Array:
    dtype = spec.arrays[name].dtype
    if name == STATE:
        return values.astype(np.float32)
    return values.astype(np.int64 if dtype.kind == "u" and dtype.itemsize > 1 else dtype)


def _one_step(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _one_step(item) for name, item in value.items()}
    if value is None:
        return None
    return to_numpy(value)[None]

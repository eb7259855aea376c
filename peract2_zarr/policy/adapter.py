"""The adapter between a simulator or a robot, and a model that was trained on a store."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from peract2_zarr.geometry.backend import floating, to_numpy
from peract2_zarr.geometry.poses import GRIPPER, POSE, ROTATION_WIDTHS
from peract2_zarr.messages.errors import DataError, UsageError
from peract2_zarr.messages.extras import require
from peract2_zarr.model.fields import CAMERA_ARRAYS
from peract2_zarr.policy.gripper_commands import Sender, gripper_kind
from peract2_zarr.policy.history import History, Row, last_values
from peract2_zarr.policy.live_recipe import recipe_of, with_live_settings
from peract2_zarr.policy.observer import Observer
from peract2_zarr.recipe import Recipe
from peract2_zarr.recipe.pipeline import with_history_axis
from peract2_zarr.schema import Array, is_open
from peract2_zarr.settings.load import load_settings
from peract2_zarr.sources.rlbench.live import simulator_command
from peract2_zarr.store.reading.store import StoresLike
from peract2_zarr.transforms.points import NoPointError


class PolicyAdapter:
    """Turns live observations into the model's input, and its output back into commands.

    It runs the code that built the store's rows, so the input is exactly as it was in training.

    Args:
        store: The loader's `recipe`. Or the store that the model was trained on, or a list of them,
            together with the loader's keywords.
        embedded_depth: The unit of RLBench's live depth, which is `unit` or `metres`. Without it,
            a camera is refused until its depth has exceeded 1.
        depth_units: The same for single cameras, by their names.
        depth_scale: The metres in one unit of live depth in whole numbers, if not the source's.
        calibrated_size: The height and width for which the live intrinsics were made, if the
            frames are resized before they get here.
        cropped: Whether the live frames are cropped, with intrinsics that allow for it.
        gripper_range: What this robot's grippers read when closed and open, if not the store's.
        tensors: Give torch tensors, as the dataset does. Otherwise NumPy arrays.
        **options: With a store, the loader's keywords. Those for sampling are ignored, so one dict
            can serve both. Of the steps in `augment`, only `SamplePoints` is run.

    Attributes:
        recipe: The `Recipe` that it runs.
    """

    def __init__(
        self,
        store: Recipe | StoresLike,
        *,
        embedded_depth: str | None = None,
        depth_units: Mapping[str, str] | None = None,
        depth_scale: float | Mapping[str, float] | None = None,
        calibrated_size: tuple[int, int] | None = None,
        cropped: bool | None = None,
        gripper_range: Sequence[Any] | None = None,
        tensors: bool = True,
        **options: Any,
    ) -> None:
        live = {
            "embedded_depth": embedded_depth,
            "depth_units": depth_units,
            "depth_scale": depth_scale,
            "calibrated_size": calibrated_size,
            "cropped": cropped,
            "gripper_range": gripper_range,
        }
        self.recipe = recipe = with_live_settings(recipe_of(store, options), live)
        assert recipe.live is not None
        self._rows = recipe.rows
        self._live = recipe.live
        self._tensors = tensors
        self._encoding = recipe.pipeline(augment=recipe.samplers)
        self._decoding = recipe.decoding()
        self._space = self._decoding.action_space
        self._horizon = recipe.action_horizon or self._rows.length("action")
        self._observer = Observer(recipe, recipe.live)
        self.reset()

    def reset(self, task: str | None = None, instruction: str | None = None) -> None:
        """Begin an episode: forget the history. The texts, if given, are put into every item."""
        self._history = History(self.recipe)
        self._sender: Sender | None = None
        self._random = np.random.default_rng(self.recipe.seed)
        self._task = task
        self._instruction = instruction

    def encode(self, observation: Any = None, **arrays: Any) -> dict[str, Any]:
        """Turn one observation into a dataset item, less the targets. It joins the history.

        Args:
            observation: RLBench's, as an object or a dict.
            **arrays: Instead, one step, as far as the model's arrays need it. `state` is the vector
                that the robot reports. In its place there may be `poses` (hands, 7),
                `gripper_open` (hands,) and `joint_positions` in radians. `rgb`, `depth` in metres,
                `extrinsics` and `intrinsics` are dicts by camera. Any other signal, or array of
                your own, has its name in the store.

        Returns:
            Tensors by name, without a batch axis.
        """
        rows = self._history.with_row(self._observer.row(observation, arrays, needs_frames=True))
        item = self._item(rows)
        self._keep(rows, is_encoded=True)
        if self._task in self.recipe.tasks and "task_id" in self.recipe.arrays:
            item["task_id"] = _task_id(self.recipe.tasks.index(self._task), self._live.id_dtype)
        if self._tensors:
            item = {name: require("torch").from_numpy(values) for name, values in item.items()}
        texts = {"task": self._task, "instruction": self._instruction}
        return item | {name: text for name, text in texts.items() if text is not None}

    def observe(self, observation: Any = None, **arrays: Any) -> None:
        """Add a step to the history, while a chunk is executed and the policy is not called.

        It takes what `encode` takes, but needs frames only for a `frame_history`.
        """
        needs_frames = (self.recipe.frame_history or 1) > 1
        row = self._observer.row(observation, arrays, needs_frames)
        self._keep(self._history.with_row(row), is_encoded=False)

    def _keep(self, rows: list[Row], is_encoded: bool) -> None:
        self._history.keep(rows, is_encoded)
        if self._sender is not None:
            self._sender.note_observation()

    def _item(self, rows: list[Row]) -> dict[str, Array]:
        recipe = self.recipe
        frames = recipe.frame_history or 1
        lengths = {}
        for signal in self._rows.signals:
            if signal.time_axis and not signal.is_target:
                lengths[signal.name] = max(self._rows.length(signal.name), frames)
        has_axis = [signal.name for signal in self._rows.own_signals if recipe.frame_history]
        batch = {}
        for name, current in rows[-1].items():
            if name in CAMERA_ARRAYS:
                values = last_values(rows, name, frames)
                batch[name] = floating(values) if name in recipe.widened else values
                continue
            if name in lengths and name in recipe.arrays:
                current = last_values(rows, name, lengths[name]).swapaxes(0, 1)
            elif name in has_axis:
                current = last_values(rows, name, frames)[None]
            batch[name] = current.repeat(frames, axis=0)
        unwanted = set(batch) - set(recipe.arrays)
        try:
            batch = self._encoding(batch, [self._random] * frames)
        except NoPointError as error:
            raise DataError(error.about("The observation")) from None
        batch = with_history_axis(batch, recipe.frame_history, CAMERA_ARRAYS)
        return {n: np.array(v[0], order="C") for n, v in batch.items() if n not in unwanted}

    def decode(self, output: Any) -> Array:
        """Turn the model's output for the last observation into targets, undoing every step.

        Args:
            output: An array or tensor like an item's `action`. It may have a batch axis of 1.

        Returns:
            (horizon, hands, 8) float32: position, a unit xyzw quaternion, and the gripper's value.
                For joints, the angles and the gripper. A path comes without its first pose, which
                is where the hand already is. Recorded actions are (horizon, columns), as the robot
                takes them.
        """
        current = self._history.current().get(self._decoding.state_array)
        if current is not None and self._space != "recorded":
            current = current[:, -1]
        step = self._target_shape(ROTATION_WIDTHS[self.recipe.rotation])
        shape = (self._horizon, *step)
        values = to_numpy(output).astype(np.float64)
        flat = (step[-1], np.prod(step), values.size)
        if values.size != np.prod(shape) or values.shape[-1] not in flat:
            raise UsageError(f"The output has the shape {values.shape}, but an action has {shape}.")
        with np.errstate(invalid="ignore", divide="ignore"):
            targets = self._decoding.targets(values.reshape(1, *shape), current)[0]
        if not np.isfinite(targets).all():
            raise UsageError("The output holds NaN, infinity or a zero rotation. Check the model.")
        if self._sender is not None:
            self._sender.begin_chunk()
        first = 1 if self._rows.action == "path" else 0
        return targets[first:].astype(np.float32)

    def _target_shape(self, rotation_width: int = 4) -> tuple[int, ...]:
        if self._space == "poses":
            return self._rows.hands, 4 + rotation_width
        if self._decoding.target_array not in self._rows.arrays:
            raise UsageError("The store has no command, so the model has no action to decode.")
        shape = self._rows.arrays[self._decoding.target_array].shape
        return shape if self._space == "recorded" else shape[1:]

    def commands(self, targets: Any, rest: Any = None) -> Array:
        """Joint targets in the robot's own columns and units, as its robot file gave them.

        Args:
            targets: (..., hands, joints + 1), as `decode` or `steps` gives them.
            rest: A whole command vector, from which to take the columns that are no arm's joints
                or gripper. It is needed only if there are any.

        Returns:
            (..., columns) float32.
        """
        robot = self._rows.robot
        values = to_numpy(targets).astype(np.float64)
        if self._space != "joints" or robot is None or not robot.knows_columns:
            raise UsageError(
                "commands takes the targets of a model with `action_space='joints'`, whose store "
                "was made with one robot file. Recorded actions are commands already."
            )
        if values.shape[-2:] != self._target_shape() or not np.isfinite(values).all():
            raise UsageError(f"targets has to be finite, and to end in {self._target_shape()}.")
        return robot.commands(values, None if rest is None else to_numpy(rest)).astype(np.float32)

    def steps(self, poses: Any) -> Iterator[Array]:
        """What to send to any robot, one after another: each target, and then its grippers.

        Where a gripper opens or closes, the move comes first, with the grippers as they were last
        sent. You may leave the loop early: only what it has given counts as sent.

        Args:
            poses: (n, hands, values) as `decode` gives them, or one of them.

        Returns:
            (hands, values) arrays. If the store's grippers only open and close, they are 0 or 1.
        """
        targets = to_numpy(poses)
        if targets.ndim <= len(self._target_shape()):
            targets = targets[None]
        if self._space == "recorded":
            return self._history.sending([self._one_target(target) for target in targets])
        return self._sending().steps([self._one_target(target) for target in targets])

    def to_rlbench(self, pose: Any, ignore_collisions: Any = None) -> Array:
        """The action that RLBench's `task.step` takes.

        Args:
            pose: (hands, 8), one of those that `decode` or `steps` gives.
            ignore_collisions: One flag, or one for each hand, the left first. Default: true.

        Returns:
            For two arms 18 numbers, the right arm's first. For one arm 8, or 9 with the flag.
        """
        pose = self._one_target(pose)
        return self._command(pose, self.is_open(pose), ignore_collisions)

    def rlbench_steps(self, pose: Any, ignore_collisions: Any = None) -> list[Array]:
        """Like `to_rlbench`, but a change of a gripper gives two actions: move, then change."""
        pose = self._one_target(pose)
        before, after = self._sending().flags_before_and_at(pose)
        first = self._command(pose, before, ignore_collisions)
        final = self._command(pose, after, ignore_collisions)
        if np.array_equal(first, final):
            return [final]
        return [first, final]

    def is_open(self, pose: Any) -> Array:
        """For a robot that can only open or close: whether each gripper is to be open.

        If the store's grippers are continuous, a hand closes when its value has fallen by a swing,
        and as far as in the store's grasps. It opens when it has risen by a swing. So pass the
        poses in the order of their execution.

        Args:
            pose: (hands, values), one of those that `decode` gives.

        Returns:
            (hands,) flags, the left first.
        """
        pose = self._one_target(pose)
        self._check_has_grippers()
        kind = gripper_kind(self._live, self._task)
        if kind.swing is None and self._history.is_empty:
            return is_open(pose[:, GRIPPER], kind.threshold)
        return self._sending().flags(pose)

    def gripper_readings(self, poses: Any) -> Array:
        """The grippers of decoded poses in the unit in which the robot is commanded.

        Args:
            poses: (..., hands, values), as `decode` or `steps` gives them.

        Returns:
            (..., hands), within the range.
        """
        shares = np.clip(to_numpy(poses)[..., GRIPPER].astype(np.float64), 0, 1)
        self._check_has_grippers()
        ranges = load_settings(**self._live.settings).gripper_ranges(self._rows.hands)
        if ranges is None and self._rows.robot is not None:
            ranges = self._rows.robot.gripper_ranges()
        closed, opened = np.array(ranges or [(0, 1)]).T
        return closed + shares * (opened - closed)

    def _check_has_grippers(self) -> None:
        if self._space == "recorded":
            raise UsageError("The model gives the robot's own commands. Send those as they are.")

    def _sending(self) -> Sender:
        self._check_has_grippers()
        if self._sender is None:
            self._sender = Sender(
                gripper_kind(self._live, self._task), self._live.closed_below, self._history
            )
        return self._sender

    def _one_target(self, pose: Any) -> Array:
        target = to_numpy(pose).astype(np.float64)
        shape = self._target_shape()
        if target.shape != shape:
            raise UsageError(
                f"pose has the shape {target.shape}, but has to be {shape}. Pass one step of "
                "what decode gives, such as poses[0]."
            )
        if not np.isfinite(target).all():
            raise UsageError("The pose holds NaN or infinity. Check the model.")
        return target

    def _command(self, pose: Array, opened: Array, ignore_collisions: Any) -> Array:
        if self._space == "joints":
            raise UsageError("RLBench's action here is a pose, but this model gives joint angles.")
        flags = None
        if ignore_collisions is not None:
            flags = to_numpy(ignore_collisions)
        return simulator_command(pose[:, POSE], opened, flags)

    def state_dict(self) -> dict[str, Any]:
        """Its recipe as plain values for a checkpoint. `from_state_dict` restores it."""
        return self.recipe.state_dict()

    @classmethod
    def from_state_dict(cls, state: Mapping[str, Any], **options: Any) -> "PolicyAdapter":
        """From the state of an adapter, a recipe or a loader. `options` are as for the class."""
        return cls(Recipe.from_state_dict(state), **options)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `state_dict` as a `.json` file."""
        self.recipe.save(path)

    @classmethod
    def load(cls, path: str | os.PathLike[str], **options: Any) -> "PolicyAdapter":
        """Read a saved adapter or recipe. `options` are as for the class."""
        return cls(Recipe.load(path), **options)


def _task_id(number: int, dtype: str) -> Array:
    """In the type that a loader gives."""
    return np.array(number, np.int64 if dtype.startswith("u") and dtype != "uint8" else dtype)

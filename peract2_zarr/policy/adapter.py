"""The adapter between a simulator or a robot, and a model that was trained on a store."""

import copy
import dataclasses
import os
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import numpy as np

from peract2_zarr.config import KeyframeSettings
from peract2_zarr.config.files import read_json_file
from peract2_zarr.config.load import load_settings
from peract2_zarr.geometry.backend import to_numpy, unit
from peract2_zarr.geometry.poses import ROTATION_WIDTHS, RotationFormat
from peract2_zarr.keyframes.gripper import GripFollower
from peract2_zarr.messages.errors import UsageError
from peract2_zarr.messages.extras import require
from peract2_zarr.policy.inputs import Inputs, inputs_of
from peract2_zarr.policy.observer import Observer
from peract2_zarr.schema import GRIPPER_SWING, Array, is_open
from peract2_zarr.sources.rlbench.live import simulator_command
from peract2_zarr.store.publishing import publishing
from peract2_zarr.store.publishing.kinds import signed_file
from peract2_zarr.store.reading.store import StoreLike, open_store
from peract2_zarr.transforms.pipeline import Pipeline
from peract2_zarr.transforms.points import SamplePoints
from peract2_zarr.transforms.step import Augmentation, as_box

_FILE = signed_file("a saved adapter", b'"peract2_zarr_adapter"', ".json")
_SAMPLING = (
    *("batch_size", "shuffle", "drop_last", "balance_tasks", "weights", "rank", "world_size"),
    *("threads", "prefetch", "pin_memory", "cache_mb"),
)


@dataclasses.dataclass(frozen=True)
class _Saved:
    peract2_zarr_adapter: int  # The version of this form.
    inputs: Inputs
    relative_actions: bool
    rotation: RotationFormat
    point_clouds: bool
    points: list[dict[str, Any]]  # The arguments of each `SamplePoints`.
    seed: int


class PolicyAdapter:
    """Turns live observations into the model's input, and its output back into commands.

    It runs the code that built the store's rows, so the input is exactly as it was in training.

    Args:
        store: The store that the model was trained on. It is not needed afterwards.
        relative_actions: As it was given to the loader.
        rotation: As it was given to the loader.
        point_clouds: As it was given to the loader.
        augment: The loader's steps. Of those, only `SamplePoints` is run.
        seed: Decides which points are sampled.
        embedded_depth: The unit of RLBench's live depth, which is `unit` or `metres`. Without it,
            a camera is refused until its depth has exceeded 1.
        depth_units: The same for single cameras, by their names.
        calibrated_size: The height and width for which the live intrinsics were made, if the
            frames are resized before they get here.
        cropped: Whether the live frames are cropped, with intrinsics that allow for it.
        tensors: Give torch tensors, as the dataset does. Otherwise NumPy arrays.
        **selection: `cameras` and `arrays`, as for the loader. Its options for sampling are
            ignored, so one dict of options can serve both.
    """

    def __init__(
        self,
        store: StoreLike,
        *,
        relative_actions: bool = False,
        rotation: RotationFormat = "xyzw",
        point_clouds: bool = False,
        augment: Augmentation | Sequence[Augmentation] | None = None,
        seed: int = 0,
        embedded_depth: str | None = None,
        depth_units: Mapping[str, str] | None = None,
        calibrated_size: tuple[int, int] | None = None,
        cropped: bool | None = None,
        tensors: bool = True,
        **selection: Any,
    ) -> None:
        store = open_store(store, **{k: v for k, v in selection.items() if k not in _SAMPLING})
        given = Pipeline.of(store.cameras, augment, relative_actions, rotation, point_clouds)
        samplers = [step for step in given.augment if isinstance(step, SamplePoints)]
        needs = dataclasses.replace(given, augment=tuple(samplers)).needs(lambda _: False)
        if point_clouds:
            store.check_for_clouds()
        inputs = inputs_of(store, needs)
        inputs.describe_live_cameras(embedded_depth, depth_units, calibrated_size, cropped)
        points = [
            {"count": int(step.count), "method": step.method, "colour": step.colour}
            | {"colour_scale": step.colour_scale, "seed": step.seed}
            | {"box": None if step.box is None else as_box("box", step.box).tolist()}
            for step in samplers
        ]
        saved = _Saved(1, inputs, relative_actions, rotation, point_clouds, points, seed)
        self._set_up(saved, tensors)

    def _set_up(self, saved: _Saved, tensors: bool) -> None:
        self._saved, self._tensors, inputs = saved, tensors, saved.inputs
        samplers = tuple(SamplePoints(**arguments) for arguments in saved.points)
        options = saved.relative_actions, saved.rotation, saved.point_clouds
        self._pipeline = Pipeline(samplers, *options)
        self._observer = Observer(
            inputs.layout, load_settings(**inputs.settings), inputs.first_side
        )
        self.reset()

    def reset(self, task: str | None = None, instruction: str | None = None) -> None:
        """Begin an episode: forget the history. The texts, if given, are put into every item."""
        self._observer.reset()
        self._follower: GripFollower | None = None
        self._random = np.random.default_rng(self._saved.seed)
        texts = {"task": task, "instruction": instruction}
        self._texts = {name: text for name, text in texts.items() if text is not None}

    def encode(self, observation: Any = None, **arrays: Any) -> dict[str, Any]:
        """Turn one observation into a dataset item, less the targets and ids.

        Call it once for each call of the policy, since the observation joins the history.

        Args:
            observation: RLBench's, as an object or a dict.
            **arrays: Instead, the arguments of `StoreWriter.add_arrays` for one step: `poses`
                (hands, 7), `gripper_open` (hands,), and as dicts by camera `rgb`, `depth` in
                metres, `extrinsics` and `intrinsics`, as far as the store has them.

        Returns:
            Tensors by name, without a batch axis.
        """
        rows = self._observer.observe(observation, arrays)
        batch = self._pipeline(rows, [self._random])
        wanted = [name for name in batch if name in self._saved.inputs.arrays or name not in rows]
        item = {name: np.ascontiguousarray(batch[name][0]) for name in wanted}
        if self._tensors:
            item = {name: require("torch").from_numpy(values) for name, values in item.items()}
        return {**item, **self._texts}

    def decode(self, output: Any) -> Array:
        """Turn the model's output for the last observation into poses in the world.

        Args:
            output: An array or tensor like an item's `action`. It may have a batch axis of 1.

        Returns:
            (horizon, hands, 8) float32: position, a unit xyzw quaternion, and the gripper's value.
        """
        saved, current = self._saved, self._observer.current()
        shape = (saved.inputs.horizon, len(current), 4 + ROTATION_WIDTHS[saved.rotation])
        values = to_numpy(output).astype(np.float64)
        if values.size != np.prod(shape) or values.shape[-1] not in (shape[-1], values.size):
            raise UsageError(f"The output has the shape {values.shape}, but an action has {shape}.")
        seen = self._pipeline_poses(current)
        with np.errstate(invalid="ignore", divide="ignore"):
            poses = self._pipeline.inverse(seen | {"action": values.reshape(1, *shape)})["action"][
                0
            ]
            poses[..., 3:7] = unit(poses[..., 3:7])
        if not np.isfinite(poses).all():
            raise UsageError("The output holds NaN, infinity or a zero rotation. Check the model.")
        if saved.relative_actions or saved.rotation == "6d":  # These do not keep the sign.
            poses[(poses[..., 3:7] * current[:, 3:7]).sum(axis=-1) < 0, 3:7] *= -1
        return poses.astype(np.float32)

    def _pipeline_poses(self, current: Array) -> dict[str, Any]:
        plain = dataclasses.replace(self._pipeline, augment=(), point_clouds=False)
        return plain({"proprioception": current[None, None].astype(np.float64)}, [])

    def to_rlbench(self, pose: Any, ignore_collisions: Any = None) -> Array:
        """The action that RLBench's `task.step` takes.

        Args:
            pose: (hands, 8), one of those that `decode` gives.
            ignore_collisions: One flag, or one for each hand, the left first. Default: false.

        Returns:
            For two arms 18 numbers, the right arm's first. For one arm 8, or 9 with the flag.
        """
        pose = self._one_pose(pose)
        return self._command(pose, self.is_open(pose), ignore_collisions)

    def rlbench_steps(self, pose: Any, ignore_collisions: Any = None) -> list[Array]:
        """Like `to_rlbench`, but a change of a gripper gives two actions: move, then change."""
        pose = self._one_pose(pose)
        if self._saved.inputs.gripper_swing is None:
            was_open = self.is_open(self._observer.current())
        else:
            was_open = self._following().is_open
        first = self._command(pose, was_open, ignore_collisions)
        final = self.to_rlbench(pose, ignore_collisions)
        return [final] if np.array_equal(first, final) else [first, final]

    def is_open(self, pose: Any) -> Array:
        """For a robot that can only open or close: whether each gripper is to be open.

        If the store's grippers are continuous, a hand closes when its value has fallen by a swing,
        and opens when it has risen by one. So pass the poses in the order of their execution.

        Args:
            pose: (hands, 8), one of those that `decode` gives.

        Returns:
            (hands,) flags, the left first.
        """
        values, inputs = self._one_pose(pose)[:, 7], self._saved.inputs
        if inputs.gripper_swing is None:
            return is_open(values, inputs.gripper_threshold)
        return self._following().follow(values)

    def gripper_readings(self, poses: Any) -> Array:
        """The grippers of decoded poses in the robot's own unit, by the store's `gripper_range`.

        Args:
            poses: (..., hands, 8), as `decode` gives them.

        Returns:
            (..., hands), within the range.
        """
        shares = np.clip(to_numpy(poses)[..., 7].astype(np.float64), 0, 1)
        ranges = self._observer.settings.gripper_ranges(self._saved.inputs.layout.hands)
        closed, opened = np.array(ranges or [(0, 1)]).T
        return closed + shares * (opened - closed)

    def _following(self) -> GripFollower:
        inputs = self._saved.inputs
        if self._follower is None:
            limits = KeyframeSettings(
                gripper_threshold=inputs.gripper_threshold,
                gripper_swing=inputs.gripper_swing or GRIPPER_SWING,
            )
            self._follower = GripFollower(self._observer.current()[:, 7], limits)
        return self._follower

    def _one_pose(self, pose: Any) -> Array:
        pose, hands = to_numpy(pose).astype(np.float64), self._saved.inputs.layout.hands
        if pose.shape != (hands, 8):
            raise UsageError(
                f"pose has the shape {pose.shape}, but has to be ({hands}, 8). Pass one step of "
                "what decode gives, such as poses[0]."
            )
        return pose

    @staticmethod
    def _command(pose: Array, opened: Array, ignore_collisions: Any) -> Array:
        flags = None if ignore_collisions is None else to_numpy(ignore_collisions)
        return simulator_command(pose[:, :7], opened, flags)

    def state_dict(self) -> dict[str, Any]:
        """The adapter as plain values for a checkpoint. `from_state_dict` restores it."""
        return msgspec.json.decode(msgspec.json.encode(self._saved))

    @classmethod
    def from_state_dict(
        cls,
        state: Mapping[str, Any],
        *,
        embedded_depth: str | None = None,
        depth_units: Mapping[str, str] | None = None,
        calibrated_size: tuple[int, int] | None = None,
        cropped: bool | None = None,
        tensors: bool = True,
    ) -> "PolicyAdapter":
        """The adapter that gave `state`, with no history. The keywords are those of the class."""
        adapter = cls.__new__(cls)
        try:
            saved = msgspec.convert(copy.deepcopy(state), _Saved)
            saved.inputs.describe_live_cameras(
                embedded_depth, depth_units, calibrated_size, cropped
            )
            adapter._set_up(saved, tensors)
        except (msgspec.ValidationError, TypeError) as error:
            raise UsageError(
                f"This is not what PolicyAdapter.state_dict gives: {error}."
            ) from error
        return adapter

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `state_dict` as a `.json` file."""
        with publishing([path], _FILE) as (staging,):
            staging.new.write_bytes(msgspec.json.format(msgspec.json.encode(self._saved)))

    @classmethod
    def load(cls, path: str | os.PathLike[str], **options: Any) -> "PolicyAdapter":
        """Read what `save` wrote. `options` are the keywords of `from_state_dict`."""
        return cls.from_state_dict(read_json_file(path, "PolicyAdapter.save does"), **options)

"""Read a robot file, and refuse what is wrong with it whatever the recordings hold."""

import dataclasses
import json
import math
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from peract2_zarr.filetree.documents import Json
from peract2_zarr.filetree.user_files import local_path, read_toml_file
from peract2_zarr.messages.errors import UsageError
from peract2_zarr.messages.text import bullets, listing
from peract2_zarr.model.kinematics import Chain
from peract2_zarr.settings.coerce import built
from peract2_zarr.sources.robot_file.keys import (
    ARMS,
    TO_FILL_IN,
    ArmKeys,
    CameraKeys,
    GripperKeys,
    PartKeys,
    RobotKeys,
)
from peract2_zarr.sources.robot_file.models import chain_of

S = TypeVar("S", bound=PartKeys)

FARTHEST_METRES = 10.0  # Of a base from the origin, and of a hand from its base.


@dataclass(frozen=True)
class RobotFile:
    """A robot file in which each part names its own arrays. Without a path, there is none."""

    path: Path | None = None
    form: RobotKeys = field(default_factory=RobotKeys)
    arms: dict[str, ArmKeys] = field(default_factory=dict)  # The left first.
    model: Path | None = None

    def chain(self, name: str) -> Chain | None:
        """From an arm's joints to its tip, if the model has to give that."""
        arm = self.arms[name]
        if self.model is None or arm.joints is None or arm.tip is None:
            return None
        try:
            return chain_of(self.model, arm.joints, arm.tip)
        except UsageError as error:
            raise UsageError(f"{self.path}, [{name}]: {error}") from error

    def arrays_of(self, vector: str) -> list[str]:
        """All that it names as a `state`, or as a `command`."""
        parts: list[Any] = [self.form]
        for arm in self.arms.values():
            parts += filter(None, (arm, arm.pose, arm.gripper))
        return list(dict.fromkeys(name for part in parts for name in getattr(part, vector) or ()))

    def recorded(self) -> Json:
        """All that decides an arm's or a camera's values, for a store to keep."""
        table: Json = {}
        if not self.arms:
            table = _stated({"state": self.form.state, "command": self.form.command})
        for name, arm in self.arms.items():
            table[name] = _stated(dataclasses.asdict(arm))
            chain = self.chain(name)
            if chain:
                table[name]["model"] = chain.checksum
        cameras = self.form.cameras or {}
        table["cameras"] = {name: _stated(vars(camera)) for name, camera in cameras.items()}
        return json.loads(json.dumps(table))


def _stated(table: dict[str, Any]) -> dict[str, Any]:
    stated = {}
    for key, value in table.items():
        if isinstance(value, dict):
            stated[key] = _stated(value)
        elif value is not None:
            stated[key] = value
    return stated


def read_robot(given: str | os.PathLike[str] | None) -> RobotFile:
    if given is None:
        return RobotFile()
    path = local_path(given)
    table = read_toml_file(path, 'Keys are written as `fps = 50` or `state = "observation.state"`')
    values = dict(_leaves(table))
    unfinished = [key for key, value in values.items() if str(value).upper() == TO_FILL_IN]
    if unfinished:
        keys = dict.fromkeys(key.partition("[")[0] for key in unfinished)
        raise UsageError(f'{path} still has "{TO_FILL_IN}" for {listing(keys)}. Fill those in.')
    for key, value in values.items():
        if isinstance(value, float) and not math.isfinite(value):
            raise UsageError(f"{path}: {key} is {value}, but has to be a finite number.")
    try:
        form = built(RobotKeys, table)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from error

    arms = {}
    for name in ARMS:
        arm = getattr(form, name)
        if arm is not None:
            arms[name] = _with_arrays(arm, form)
    problems = list(_problems(form, arms))
    if problems:
        raise UsageError(f"{path} cannot be used:{bullets(problems).rstrip()}")
    model = None
    if form.model is not None:
        model = Path(os.path.abspath(path.parent / local_path(form.model.replace("\\", "/"))))
    robot = RobotFile(path, form, arms, model)
    for name in arms:
        robot.chain(name)
    return robot


def _leaves(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _leaves(item, f"{key}.{name}".lstrip("."))
    elif isinstance(value, list):
        for at, item in enumerate(value):
            yield from _leaves(item, f"{key}[{at}]")
    else:
        yield key, value


def _with_arrays(arm: ArmKeys, form: RobotKeys) -> ArmKeys:
    has_joints = not (arm.state is None and arm.columns is None and arm.joints is None)
    outer = _within(arm, PartKeys(form.state, form.command))
    gripper = arm.gripper
    if gripper and gripper.command_columns and not (gripper.state or gripper.columns):
        gripper = dataclasses.replace(gripper, command=gripper.command or outer.command)
    elif gripper:
        gripper = _within(gripper, outer)
    pose = None if arm.pose is None else _within(arm.pose, outer)
    return dataclasses.replace(outer if has_joints else arm, gripper=gripper, pose=pose)


def _within(part: S, outer: PartKeys) -> S:
    """A part that names no state of its own lies in the arrays of what is around it."""
    if part.state is not None:
        return part
    return dataclasses.replace(part, state=outer.state, command=part.command or outer.command)


def _problems(form: RobotKeys, arms: dict[str, ArmKeys]) -> Iterator[str]:
    if ("arm" in arms and len(arms) > 1) or (form.model and not arms):
        yield "It needs the tables [left] and [right], or for a single arm [arm]."
    if form.fps is not None and form.fps <= 0:
        yield f"fps is {form.fps:g}, but has to be above 0."
    if form.task_level is not None and form.task_level < 1:
        yield f"task_level is {form.task_level}, but has to be 1 or more."
    if form.instructions is not None and form.instructions.key is None:
        yield "instructions needs a key."
    for name, arm in arms.items():
        yield from (f"[{name}] {problem}" for problem in _arm_problems(arm, form))
    if len(arms) == 2:
        yield from _pair_problems(*arms.values())
    for name, camera in (form.cameras or {}).items():
        yield from (f"The camera {name} {problem}" for problem in _camera_problems(camera, arms))


def _arm_problems(arm: ArmKeys, form: RobotKeys) -> Iterator[str]:
    gripper = arm.gripper
    pose = arm.pose
    if (pose or arm).state is None or (gripper and not (gripper.state or gripper.command_columns)):
        yield "needs a state, which names the array of what was measured."
    if gripper is not None:
        yield from _gripper_problems(gripper)
    if gripper and gripper.command is None and (arm.command or (pose and pose.command)):
        yield "has a command, so its gripper needs one too."
    for part in filter(None, (arm, gripper, pose)):
        keys = [k for k, v in vars(part).items() if k.startswith("command_") and v is not None]
        if keys and part.command is None:
            yield f"has {listing(keys)}, but no command. Name the array of what was commanded."
    if pose is None and not (form.model and arm.tip and arm.joints):
        yield "has no poses. Give a model, with the arm's joints and tip, or a recorded pose."
    if pose is not None and (arm.tip or arm.joints):
        yield "has both a recorded pose and a model's joints and tip. Keep one of the two."
    if pose is not None and pose.rotation is None:
        yield "needs its pose's rotation: xyzw, wxyz, rpy, rotation_vector, 6d or matrix."
    if arm.joints and arm.columns and len(arm.joints) != len(arm.columns):
        yield f"has {len(arm.joints)} joints, but {len(arm.columns)} columns. Give one for each."
    if arm.joints and len(set(arm.joints)) < len(arm.joints):
        yield "names a joint twice."
    scales = vars(arm) | (vars(pose) if pose else {})
    if any(k.endswith("scale") and v is not None and not np.all(v) for k, v in scales.items()):
        yield "has a scale of 0."
    if arm.base and math.hypot(*arm.base[:3]) > FARTHEST_METRES:
        yield f"has its base {math.hypot(*arm.base[:3]):g} m from the origin. Give it in metres."
    if arm.base and (len(arm.base) != 7 or abs(math.hypot(*arm.base[3:]) - 1) > 0.02):
        yield "needs a base of x, y, z and a unit quaternion in the order x, y, z, w."


def _gripper_problems(gripper: GripperKeys) -> Iterator[str]:
    if gripper.state and not _are_ends(gripper.measured_ends):
        yield "needs a gripper, with the two different values that it reads when closed and open."
    elif gripper.command and not _are_ends(gripper.commanded_ends):
        yield "needs two different values as its gripper's command_closed and command_open."


def _are_ends(ends: tuple[float | None, float | None]) -> bool:
    return None not in ends and ends[0] != ends[1]


def _pair_problems(left: ArmKeys, right: ArmKeys) -> Iterator[str]:
    if left.tip and left.tip == right.tip and left.base == right.base:
        yield "The two arms have the same tip. If each is a copy of the model, give each its base."
    if (left.state is None) != (right.state is None):
        yield "Only one arm has joints. Give them for both or for neither."
    if len({bool((arm.gripper or arm.pose or arm).command) for arm in (left, right)}) > 1:
        yield "Only one arm has a command. Give one for both or for neither."


def _camera_problems(camera: CameraKeys, arms: dict[str, ArmKeys]) -> Iterator[str]:
    if camera.rgb is None and camera.depth is None:
        yield "needs rgb or depth."
    if camera.depth_scale is not None and camera.depth_scale <= 0:
        yield "needs a depth_scale above 0: the metres in one unit, such as 0.001, or 1 for metres."
    if (camera.extrinsics is None) != (camera.intrinsics is None):
        yield "needs both extrinsics and intrinsics, or neither."
    if camera.extrinsics is not None and camera.direction is None:
        yield 'needs the direction of its extrinsics: "camera_to_world" or "world_to_camera".'
    if camera.extrinsics is not None and camera.axes is None:
        yield 'needs its axes: "opencv" if it looks along z, or "opengl" if along -z.'
    if camera.mounted_on is not None and camera.mounted_on not in arms:
        yield f"is mounted on {camera.mounted_on}, but the arms are {listing(arms)}."
    for name, shapes in (("intrinsics", [(3, 3)]), ("extrinsics", [(3, 4), (4, 4)])):
        rows = getattr(camera, name)
        is_matrix = isinstance(rows, tuple)
        if is_matrix and not any(list(map(len, rows)) == [w] * h for h, w in shapes):
            yield f"needs its {name} as {shapes[-1][0]} rows of {shapes[-1][1]} numbers."

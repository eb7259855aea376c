"""Make an `Episode` from a user's plain arrays."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import deflate
import numpy as np

from peract2_zarr.messages.errors import DataError, UsageError
from peract2_zarr.messages.text import listing, spans, unknown
from peract2_zarr.model.episode import Command, Episode, Findings, identity_of
from peract2_zarr.model.frames import Cameras, calibration_by_step
from peract2_zarr.model.robot import Turn
from peract2_zarr.model.signals import COMMAND, STATE, Signal
from peract2_zarr.schema import Array
from peract2_zarr.settings import Settings
from peract2_zarr.sources import pictures
from peract2_zarr.sources.frames import as_frame, metric_depth, scaled_depth
from peract2_zarr.sources.grippers import as_shares
from peract2_zarr.sources.quaternions import with_unit_quaternions
from peract2_zarr.sources.signals import chosen_signals, signal_name
from peract2_zarr.sources.values import as_texts, whole_number

ByCamera = Mapping[str, Any] | None


@dataclass(frozen=True)
class _GivenFrames:
    """Implements `FrameSource`. `frames` is anything that can be indexed, even on disk."""

    frames: Any
    camera: str
    kind: str
    settings: Settings
    findings: Findings
    turn: Turn
    exists = True

    @property
    def _name(self) -> str:
        return f"{self.kind}[{self.camera!r}]"

    def describe_missing(self, steps: Sequence[int]) -> str | None:
        if not isinstance(self.frames, list | tuple):
            return None
        gaps = [step for step in steps if self.frames[step] is None]
        if gaps:
            return f"{self._name} is None at step {spans(gaps)}"
        return None

    def _given(self, step: int) -> Array | bytes:
        value = self.frames[step]
        if value is None:
            raise DataError(f"{self._name} is None at step {step}. Give it.")
        data = pictures.as_bytes(value)
        if data is not None:
            return data
        array = np.asarray(value)
        if array.dtype.kind not in "fiub":
            raise DataError(f"{self._name} is not an array of numbers. Correct it.")
        return array

    def frame(self, step: int, rough: bool = False) -> Array:
        what = f"{self._name} at step {step}"
        given = self._given(step)
        if isinstance(given, bytes):
            given = pictures.decode(given, self.kind, what).pixels
        frame = self.turn.upright(as_frame(given, self.kind, what))
        if self.kind != "depth":
            return frame
        unit = self.settings.depth_unit(self.camera)
        if frame.dtype.kind != "f" or unit == "scaled":
            return scaled_depth(frame, self.settings.depth_scale_of(self.camera), what)
        if unit == "unit":
            raise UsageError(
                f"{what} is said to be 0 to 1 between the clipping planes, which plain arrays do "
                "not have. Give it in metres, and pass `embedded_depth='metres'`."
            )
        self.findings.depth_units[self.camera] = "metres"
        return metric_depth(frame, unit == "metres", what)

    def checksum(self, step: int) -> int:
        given = self._given(step)
        return deflate.adler32(given if isinstance(given, bytes) else given.tobytes())


def array_cameras(
    steps: int,
    settings: Settings,
    findings: Findings,
    turns: Mapping[str, Turn],
    extrinsics: ByCamera = None,
    intrinsics: ByCamera = None,
    **videos: ByCamera,
) -> Cameras:
    """`videos` are `rgb`, `depth` and `mask`. Shapes are given in `StoreWriter.add_arrays`."""
    for name, given in {"extrinsics": extrinsics, "intrinsics": intrinsics, **videos}.items():
        if given is not None and not isinstance(given, Mapping):
            raise UsageError(f'{name} has to be a dict by camera name, such as {{"front": ...}}.')
    lone = set(extrinsics or ()) ^ set(intrinsics or ())
    if lone:
        raise UsageError(
            f"The camera {listing(sorted(lone))} needs both extrinsics and intrinsics. Give them "
            "under the same name, or give neither."
        )

    def each_step(name: str, matrices: ByCamera, side: int) -> dict[str, Array]:
        by_camera = {}
        for camera, value in (matrices or {}).items():
            if np.ndim(value) == 2:
                value = np.repeat([value], steps, axis=0)
            by_camera[camera] = shaped(f"{name}[{camera!r}]", value, (steps, side, side))
        return by_camera

    sources = {}
    for kind, given in videos.items():
        for camera, frames in (given or {}).items():
            if len(frames) != steps:
                raise UsageError(f"{kind}[{camera!r}] needs {steps} frames, but has {len(frames)}.")
            turn = turns.get(camera, Turn())
            sources[camera, kind] = _GivenFrames(frames, camera, kind, settings, findings, turn)
    poses = each_step("extrinsics", extrinsics, 4)
    matrices = each_step("intrinsics", intrinsics, 3)
    calibrations = {name: calibration_by_step(name, poses[name], matrices[name]) for name in poses}
    names = tuple(dict.fromkeys([*calibrations, *(camera for camera, _ in sources)]))
    return Cameras(names, sources, calibrations, "Give it")


def episode_from_arrays(
    settings: Settings,
    *,
    task: str,
    variation: int,
    poses: Any = None,
    gripper_open: Any = None,
    state: Any = None,
    signals: Mapping[str, Any] | None = None,
    commanded_signals: Mapping[str, Any] | None = None,
    columns: Mapping[str, Sequence[str]] | None = None,
    joint_positions: Any = None,
    joint_velocities: Any = None,
    ignore_collisions: Any = None,
    extrinsics: ByCamera = None,
    intrinsics: ByCamera = None,
    rgb: ByCamera = None,
    depth: ByCamera = None,
    mask: ByCamera = None,
    arrivals: Sequence[int] | None = None,
    instructions: Sequence[str] | str = (),
    fps: float | None = None,
    finger_positions: Any = None,
    command: Any = None,
    turns: Mapping[str, Turn] | None = None,
) -> Episode:
    """Shapes are given in `StoreWriter.add_arrays`. `turns` make the cameras' frames upright."""
    vectors = {STATE: state, COMMAND: None if isinstance(command, Mapping) else command}
    recorded, values = _recorded_signals(vectors, signals, commanded_signals, columns)
    if poses is None and (state is None or gripper_open is not None):
        raise UsageError(
            "poses is missing, and poses are never invented. Compute them from the joints with "
            "peract2_zarr.hand_poses(robot_file, joint_positions), or give the robot's own "
            "vectors as state and command, with no gripper_open."
        )
    if poses is None:
        steps, hands = len(values[STATE]), 0
        _check_without_poses(values, joint_positions, command)
        poses = np.zeros((steps, 0, 7))
        gripper_open = np.zeros((steps, 0))
    else:
        poses = shaped("poses", poses, ("steps", "hands", 7))
        steps, hands, _ = poses.shape
        if hands not in (1, 2) or not steps:
            raise UsageError(
                f"poses has the shape {poses.shape}, but needs steps and 1 or 2 hands."
            )
    if gripper_open is None:
        raise UsageError("gripper_open is missing. Give (steps, hands), from 0 for closed to 1.")
    for name, own in values.items():
        if len(own) != steps:
            raise UsageError(f"{name} has {len(own)} steps, but the episode has {steps}.")
    declared, notes = chosen_signals(recorded, settings, bool(hands))
    if fps is not None and not 0 < fps < math.inf:
        raise UsageError(f"`fps` is {fps}, but has to be above 0.")
    try:
        texts = as_texts(instructions)
    except ValueError as error:
        raise UsageError(f"instructions cannot be used: {error}.") from error

    def optional(name: str, value: Any, *last: str) -> Array | None:
        if value is None:
            return None
        return shaped(name, value, (steps, hands, *last))

    collisions = optional("ignore_collisions", ignore_collisions)
    findings = Findings()
    cameras = array_cameras(
        steps,
        settings,
        findings,
        turns or {},
        extrinsics,
        intrinsics,
        rgb=rgb,
        depth=depth,
        mask=mask,
    )
    gripper = shaped("gripper_open", gripper_open, (steps, hands))
    joints = optional("joint_positions", joint_positions, "joints")
    built_in = {
        "ignore_collisions": None if collisions is None else collisions != 0,
        "finger_positions": optional("finger_positions", finger_positions, "fingers"),
    }
    rate = fps or settings.fps
    if hands:
        checksum = deflate.crc32(poses.tobytes())
        motion = poses = with_unit_quaternions(poses, findings, "poses")
        gripper = as_shares(gripper, settings, "gripper_open")
    else:
        motion = np.concatenate([values[n] for n in vectors if n in values], 1, dtype=np.float64)
        checksum = deflate.crc32(motion.tobytes())
    series = {name: series for name, series in built_in.items() if series is not None}
    return Episode(
        task=task,
        variation=whole_number(variation, "variation"),
        poses=poses,
        gripper_open=gripper,
        cameras=cameras,
        joint_positions=joints,
        joint_velocities=optional("joint_velocities", joint_velocities, "joints"),
        arrivals=None if arrivals is None else tuple(sorted(map(int, arrivals))),
        instructions=tuple(texts),
        checksum=checksum,
        identity=identity_of(checksum, motion),
        findings=findings,
        signals=series | {signal.name: values[signal.name] for signal in declared},
        declared=declared,
        notes=tuple(notes),
        fps=None if rate is None else float(rate),
        command=_command(command, poses, joints, settings, findings),
    )


def _recorded_signals(
    vectors: Mapping[str, Any],
    observed: Mapping[str, Any] | None,
    commanded: Mapping[str, Any] | None,
    columns: Mapping[str, Sequence[str]] | None,
) -> tuple[list[Signal], dict[str, Array]]:
    """With their values in the type in which they were given."""
    for key, table in (
        ("signals", observed),
        ("commanded_signals", commanded),
        ("columns", columns),
    ):
        if not isinstance(table, Mapping | None):
            raise UsageError(f'{key} has to be a dict by name, such as {{"force": ...}}.')
    given = {name: value for name, value in vectors.items() if value is not None}
    for name, value in (*(observed or {}).items(), *(commanded or {}).items()):
        is_whole_command = name == COMMAND and name in (commanded or {})
        is_plain = isinstance(name, str) and (signal_name(name) == name or is_whole_command)
        if not is_plain or name.lower() in map(str.lower, given):
            raise UsageError(
                f"{name!r} is taken, or is no plain name for a signal. Choose another."
            )
        given[name] = value
    for name in columns or ():
        if name not in given:
            raise UsageError(f"In columns: {unknown('signal', name, given)}")
    signals = []
    values = {}
    for name, value in given.items():
        values[name] = own = _series(name, value, name in vectors)
        names = tuple(map(str, (columns or {}).get(name, ()))) or None
        if names and len(names) != own[0].size:
            raise UsageError(f"{name} has {own[0].size} columns, but {len(names)} names.")
        is_commanded = name == COMMAND or name in (commanded or {})
        signals.append(Signal(name, "commanded" if is_commanded else "observed", names))
    return signals, values


def _series(name: str, value: Any, is_vector: bool) -> Array:
    try:
        array = np.array(value)
    except (TypeError, ValueError) as error:
        raise UsageError(f"{name} is not an array of numbers: {error}") from error
    has_steps = array.ndim == 2 if is_vector else array.ndim > 0
    if array.dtype.kind not in "fiub" or not array.size or not has_steps:
        expected = "(steps, columns)" if is_vector else "(steps, ...)"
        raise UsageError(
            f"{name} is {array.shape} {array.dtype}, but has to be {expected} numbers."
        )
    return array


def _check_without_poses(values: Mapping[str, Array], joints: Any, command: Any) -> None:
    if joints is not None or isinstance(command, Mapping):
        raise UsageError("joint_positions, and a command in parts, need poses and gripper_open.")
    for name in (STATE, COMMAND):
        bad = np.flatnonzero(~np.isfinite(values.get(name, np.zeros((0, 0)))).all(axis=1))
        if len(bad):
            raise DataError(f"{name} is NaN or infinite at step {spans(bad.tolist())}. Correct it.")


def _command(
    given: Any,
    poses: Array,
    joints: Array | None,
    settings: Settings,
    findings: Findings,
) -> Command | None:
    """Each part has the shape of what was measured."""
    if not isinstance(given, Mapping):
        return None
    if given.get("gripper_open") is None:
        raise UsageError('command has to be an array, or a dict that has at least "gripper_open".')
    shapes = {"gripper_open": poses.shape[:2], "poses": poses.shape}
    if joints is not None:
        shapes["joint_positions"] = joints.shape
    parts = {}
    for name, values in given.items():
        if values is not None and name not in shapes:
            raise UsageError(f"In command: {unknown('measured array', name, shapes)}")
        if values is not None:
            parts[name] = shaped(f"command[{name!r}]", values, shapes[name])
    parts["gripper_open"] = as_shares(parts["gripper_open"], settings, "commanded gripper_open")
    if "poses" in parts:
        parts["poses"] = with_unit_quaternions(parts["poses"], findings, "the commanded poses")
    return Command(**parts)


def shaped(name: str, value: Any, shape: tuple[int | str, ...]) -> Array:
    """`value` as float64. Axes that `shape` gives by name may have any length."""
    try:
        array = np.asarray(value).astype(np.float64)
    except (TypeError, ValueError) as error:
        raise UsageError(f"{name} is not an array of numbers: {error}") from error
    pairs = zip(shape, array.shape, strict=False)
    lengths_fit = all(wanted == length for wanted, length in pairs if isinstance(wanted, int))
    if array.ndim != len(shape) or not lengths_fit:
        expected = ", ".join(map(str, shape))
        raise UsageError(f"{name} has the shape {array.shape}, but has to be ({expected}).")
    return array

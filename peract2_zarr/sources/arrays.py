"""Make an `Episode` from a user's plain arrays."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import deflate
import numpy as np

from peract2_zarr.config import Settings
from peract2_zarr.episode import Episode, Findings
from peract2_zarr.messages.errors import DataError, UsageError
from peract2_zarr.messages.text import spans
from peract2_zarr.schema import Array
from peract2_zarr.sources.frames import as_frame, scaled_depth
from peract2_zarr.sources.pickles.inert import to_texts, whole_number

ByCamera = Mapping[str, Any] | None


@dataclass(frozen=True)
class ArrayCameras:
    """Implements `Cameras`. A frame is fetched only when it is used, so a video may lie on disk."""

    extrinsics: Mapping[str, Array]  # (steps, 4, 4) by camera
    intrinsics: Mapping[str, Array]
    videos: Mapping[tuple[str, str], Any]  # By camera and kind.
    settings: Settings
    findings: Findings = field(default_factory=Findings)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.extrinsics)

    def calibration(self, camera: str, step: int) -> tuple[Array, Array]:
        matrices = self.extrinsics[camera][step], self.intrinsics[camera][step]
        if not all(np.isfinite(matrix).all() for matrix in matrices):
            raise DataError(
                f"{camera}'s calibration is NaN or infinite at step {step}. Correct it."
            )
        return matrices

    def has_frames(self, camera: str, kind: str) -> bool:
        return (camera, kind) in self.videos

    def describe_missing(self, camera: str, kind: str, steps: Sequence[int]) -> str | None:
        video = self.videos.get((camera, kind))
        if video is None:
            return f"no {kind} is given for {camera}"
        gaps = [step for step in steps if isinstance(video, list | tuple) and video[step] is None]
        return f"{kind}[{camera!r}] is None at step {spans(gaps)}" if gaps else None

    def _given(self, camera: str, kind: str, step: int) -> Array:
        if missing := self.describe_missing(camera, kind, [step]):
            raise DataError(f"{missing}. Give it, or leave it out with `images=`.")
        array = np.asarray(self.videos[camera, kind][step])
        if array.dtype.kind not in "fiub":
            raise DataError(f"{kind}[{camera!r}] is not an array of numbers. Correct it.")
        return array

    def frame(self, camera: str, kind: str, step: int, half: bool = False) -> Array:
        what = f"{kind}[{camera!r}] at step {step}"
        frame = as_frame(self._given(camera, kind, step), kind, what)
        if kind != "depth":
            return frame
        if frame.dtype.kind != "f" or self.settings.depth_unit(camera) == "scaled":
            return scaled_depth(frame, self.settings.depth_scale, what)
        return frame.astype(np.float64)

    def expect(self, cameras: Sequence[str], kind: str, steps: Sequence[int]) -> None:
        pass

    def checksum(self, camera: str, kind: str, step: int) -> int:
        return deflate.adler32(self._given(camera, kind, step).tobytes())


def array_cameras(
    steps: int,
    settings: Settings,
    extrinsics: ByCamera = None,
    intrinsics: ByCamera = None,
    **videos: ByCamera,
) -> ArrayCameras:
    """`videos` are `rgb`, `depth` and `mask`. Shapes are given in `StoreWriter.add_arrays`."""
    for name, given in {"extrinsics": extrinsics, "intrinsics": intrinsics, **videos}.items():
        if given is not None and not isinstance(given, Mapping):
            raise UsageError(f'{name} has to be a dict by camera name, such as {{"front": ...}}.')
    if set(extrinsics or ()) - set(intrinsics or ()):
        raise UsageError("Every camera in extrinsics needs intrinsics under the same name.")

    def each_step(name: str, matrices: ByCamera, side: int) -> dict[str, Array]:
        return {
            camera: shaped(
                f"{name}[{camera!r}]",
                np.repeat([value], steps, axis=0) if np.ndim(value) == 2 else value,
                (steps, side, side),
            )
            for camera, value in (matrices or {}).items()
        }

    by_name = {(c, kind): v for kind, given in videos.items() for c, v in (given or {}).items()}
    for (camera, kind), frames in by_name.items():
        if camera not in (extrinsics or {}) or len(frames) != steps:
            raise UsageError(
                f"{kind}[{camera!r}] needs {steps} frames (it has {len(frames)}), and "
                "extrinsics and intrinsics under the same name."
            )
    poses, matrices = each_step("extrinsics", extrinsics, 4), each_step("intrinsics", intrinsics, 3)
    return ArrayCameras(poses, matrices, by_name, settings)


def episode_from_arrays(
    settings: Settings,
    *,
    task: str,
    variation: int,
    poses: Any,
    gripper_open: Any,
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
) -> Episode:
    """Shapes are given in `StoreWriter.add_arrays`."""
    poses = shaped("poses", poses, ("steps", "hands", 7))
    steps, hands, _ = poses.shape
    if hands not in (1, 2) or not steps:
        raise UsageError(f"poses has the shape {poses.shape}, but needs steps and 1 or 2 hands.")
    if fps is not None and not 0 < fps < math.inf:
        raise UsageError(f"`fps` is {fps}, but has to be above 0.")
    try:
        texts = to_texts(instructions)
    except ValueError as error:
        raise UsageError(f"instructions cannot be used: {error}.") from error

    def optional(name: str, value: Any, *last: str) -> Array | None:
        return None if value is None else shaped(name, value, (steps, hands, *last))

    collisions = optional("ignore_collisions", ignore_collisions)
    cameras = array_cameras(
        steps, settings, extrinsics, intrinsics, rgb=rgb, depth=depth, mask=mask
    )
    return Episode(
        task=task,
        variation=whole_number(variation, "variation"),
        poses=poses,
        gripper_open=shaped("gripper_open", gripper_open, (steps, hands)),
        cameras=cameras,
        joint_positions=optional("joint_positions", joint_positions, "joints"),
        joint_velocities=optional("joint_velocities", joint_velocities, "joints"),
        ignore_collisions=None if collisions is None else collisions != 0,
        arrivals=None if arrivals is None else tuple(sorted(map(int, arrivals))),
        instructions=tuple(texts),
        checksum=deflate.crc32(poses.tobytes()),
        finger_positions=optional("finger_positions", finger_positions, "fingers"),
        fps=float(fps or settings.fps),
    )


def shaped(name: str, value: Any, shape: tuple[int | str, ...]) -> Array:
    """`value` as float64. Axes that `shape` gives by name may have any length."""
    try:
        array = np.asarray(value).astype(np.float64)
    except (TypeError, ValueError) as error:
        raise UsageError(f"{name} is not an array of numbers: {error}") from error
    if array.ndim != len(shape) or any(
        isinstance(want, int) and want != have
        for want, have in zip(shape, array.shape, strict=True)
    ):
        expected = ", ".join(map(str, shape))
        raise UsageError(f"{name} has the shape {array.shape}, but has to be ({expected}).")
    return array

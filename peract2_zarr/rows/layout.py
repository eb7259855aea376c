"""The shapes and types of a dataset, as the settings and a first look at the data decide them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np

from peract2_zarr.config import Settings
from peract2_zarr.geometry.poses import QUATERNION
from peract2_zarr.keyframes import find_keyframes
from peract2_zarr.messages.errors import DataError
from peract2_zarr.model.episode import Episode
from peract2_zarr.rows.targets import commanded_parts
from peract2_zarr.schema import (
    CALIBRATION,
    FIELDS,
    IMAGE_ARRAYS,
    IMAGE_SIZE,
    JOINT_ARRAYS,
    Array,
    ArraySpec,
)

NO_FRAMES = "the source has no camera frames"
NOT_RECORDED = "not recorded"


@dataclass(frozen=True)
class Layout:
    hands: int
    cameras: tuple[str, ...]
    kinds: tuple[str, ...]  # The image arrays that hold frames.
    blank: tuple[str, ...]  # Those that hold zeros.
    size: tuple[int, int]  # Height and width in the store.
    joints: int  # In each arm, or 0 if none were recorded.
    fingers: int = 2
    commanded: tuple[str, ...] = ()  # The parts of the targets that are commands.
    without_depth: tuple[str, ...] = ()  # Cameras that record none, although depth is wanted.
    uncalibrated: tuple[str, ...] = ()
    # (hands, 4) near which each episode's quaternions start, if they are continuous.
    first_side: tuple[tuple[float, ...], ...] | None = field(default=None, compare=False)

    @classmethod
    def from_json(cls, document: Mapping[str, Any]) -> "Layout":
        return msgspec.convert(document, cls)

    @property
    def calibrated(self) -> tuple[str, ...]:
        return tuple(camera for camera in self.cameras if camera not in self.uncalibrated)

    def cameras_with(self, kind: str) -> tuple[str, ...]:
        lacking = self.without_depth if kind == "depth" else ()
        return tuple(camera for camera in self.cameras if camera not in lacking)

    def lacking(self) -> dict[str, list[str]]:
        """By array that the store has, the cameras for which it holds nothing."""
        found = {}
        if self.without_depth and "depth" in self.kinds:
            found["depth"] = list(self.without_depth)
        if self.uncalibrated and self.calibrated:
            found |= {name: list(self.uncalibrated) for name in CALIBRATION}
        return found

    def specs(self, settings: Settings) -> dict[str, ArraySpec]:
        """The store's arrays."""
        lengths = {
            "camera": len(self.cameras),
            "height": self.size[0],
            "width": self.size[1],
            "hand": self.hands,
            "joint": self.joints + 1,
            "finger": self.fingers,
            "history": settings.history,
            "horizon": settings.horizon,
        }
        dtypes: dict[str, str] = {"depth": settings.depth_dtype}
        dtypes |= dict.fromkeys(("extrinsics", "intrinsics"), settings.calibration_dtype)
        dtypes |= dict.fromkeys(("task_id", "variation"), settings.id_dtype)
        wanted = {name: name in (*self.kinds, *self.blank) for name in IMAGE_ARRAYS}
        wanted |= dict.fromkeys(CALIBRATION, bool(self.calibrated))
        wanted |= dict.fromkeys(JOINT_ARRAYS, settings.joints and self.joints > 0)
        wanted["action_mask"] = settings.action == "rows"
        wanted["ignore_collisions"] = settings.ignore_collisions
        wanted["observed_ignore_collisions"] = settings.observed_ignore_collisions
        wanted["finger_positions"] = settings.fingers
        wanted["repeats"] = settings.observe_every is not None
        specs = {}
        for name, kind in FIELDS.items():
            if wanted.get(name, True):
                shape = [lengths[axis] if isinstance(axis, str) else axis for axis in kind.axes]
                specs[name] = ArraySpec(tuple(shape), np.dtype(dtypes.get(name, kind.dtypes[0])))
        return specs

    def absent(self, settings: Settings) -> dict[str, str]:
        """Each documented array that the store lacks, and why."""
        no_frames = NOT_RECORDED if self.kinds else NO_FRAMES
        if settings.images != "auto":
            no_frames = f"images is {settings.images}"
        reasons = dict.fromkeys(("rgb", "depth"), no_frames if self.cameras else "no cameras")
        reasons |= dict.fromkeys(CALIBRATION, NOT_RECORDED if self.cameras else "no cameras")
        reasons |= dict.fromkeys(JOINT_ARRAYS, NOT_RECORDED if settings.joints else "joints is off")
        specs = self.specs(settings)
        return {name: reason for name, reason in reasons.items() if name not in specs}


def nominal_size(intrinsics: Array) -> tuple[int, int]:
    """The frame size that the principal point implies, for a camera that has no frames."""
    height = 2 * intrinsics[1, 2]
    width = 2 * intrinsics[0, 2]
    plausible = all(side.is_integer() and 1 <= side <= 8192 for side in (height, width))
    if plausible:
        return int(height), int(width)
    return IMAGE_SIZE


def choose_layout(
    episode: Episode,
    settings: Settings,
    listed: Sequence[int] | None = None,
    source_has_frames: bool = False,
    guess_size: bool = True,
) -> Layout:
    """The layout that `episode` suggests. Whether it then fits is `check_episode`'s question.

    Unless `guess_size`, it is an error if the frame that shows the size cannot be read.
    """
    recorded = episode.cameras
    if settings.cameras is None:
        cameras = episode.usual_cameras
    else:
        cameras = settings.cameras
    uncalibrated = tuple(
        c for c in cameras if c in recorded.names and not recorded.is_calibrated(c)
    )
    if settings.images == "none" and not settings.blank_images:  # They have nothing left.
        cameras = tuple(camera for camera in cameras if camera not in uncalibrated)
        uncalibrated = ()
    kinds = _kinds(episode, cameras, settings, source_has_frames)
    blank: tuple[str, ...] = ()
    if settings.blank_images and not kinds:
        blank = ("rgb", "depth")
    without_depth = tuple[str, ...]()
    if "rgb" in kinds and settings.images == "auto":
        known = [camera for camera in cameras if camera in recorded.names]
        without_depth = tuple(name for name in known if (name, "depth") not in recorded.sources)
    if settings.masks:
        kinds += ("mask",)
    size = settings.image_size or IMAGE_SIZE
    try:
        if settings.image_size is None and cameras and recorded.is_calibrated(cameras[0]):
            size = nominal_size(recorded.calibration(cameras[0], 0)[1])
        if settings.image_size is None and cameras and kinds:
            first = 0
            if listed:
                first = find_keyframes(episode, steps=listed)[0].step
            size = recorded.frame(cameras[0], kinds[0], first).shape[:2]
    except DataError:
        if not guess_size:
            raise
    joints = episode.joint_positions
    return Layout(
        hands=episode.hands,
        cameras=cameras,
        kinds=kinds if cameras else (),
        blank=blank if cameras else (),
        size=size,
        joints=0 if joints is None else joints.shape[2],
        fingers=2 if episode.finger_positions is None else episode.finger_positions.shape[2],
        commanded=commanded_parts(episode, settings),
        without_depth=without_depth,
        uncalibrated=uncalibrated,
        first_side=side_of(episode.poses[0]) if settings.continuous_quaternions else None,
    )


def side_of(poses: Array) -> tuple[tuple[float, ...], ...]:
    """A `first_side`, from (hands, 7 or more)."""
    return tuple(map(tuple, poses[:, QUATERNION].astype(np.float32).tolist()))


def _kinds(
    episode: Episode, cameras: Sequence[str], settings: Settings, source_has_frames: bool
) -> tuple[str, ...]:
    if settings.images != "auto":
        if settings.images == "none":
            return ()
        return (settings.images,)
    recorded = episode.cameras
    is_filmed = bool(recorded.filmed) or source_has_frames  # Then absent frames were lost.
    kinds = {kind for camera, kind in recorded.sources if camera in cameras and is_filmed}
    return tuple(kind for kind in ("rgb", "depth") if kind in kinds)


def narrowed(values: Array, dtype: np.dtype[Any], what: str, option: str | None = None) -> Array:
    """Float64 `values`, rounded once and never to infinity. `option` can widen the type."""
    low = values.min()
    high = values.max()
    most = float(np.finfo(dtype).max)
    if not (np.isfinite(low) and np.isfinite(high)):
        raise DataError(f"{what} is NaN or infinite. Correct the recording, or remove it.")
    if max(-low, high) > most:
        wider = option and dtype == np.float16
        remedy = "Correct the recording"
        if wider:
            remedy = f"Pass `{option}='float32'`"
        raise DataError(
            f"{what} reaches {max(low, high, key=abs):g}, which is beyond {dtype} ({most:g}). "
            f"{remedy}."
        )
    return values.astype(dtype)

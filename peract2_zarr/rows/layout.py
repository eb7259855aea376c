"""The shapes and types of a dataset, as the settings and a first look at the data decide them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np

from peract2_zarr.config import Settings
from peract2_zarr.episode import Episode
from peract2_zarr.geometry.poses import QUATERNION
from peract2_zarr.keyframes import find_keyframes
from peract2_zarr.messages.errors import DataError
from peract2_zarr.rows.targets import commanded_parts
from peract2_zarr.schema import (
    BIMANUAL_CAMERAS,
    CALIBRATION,
    FIELDS,
    IMAGE_ARRAYS,
    IMAGE_SIZE,
    JOINT_ARRAYS,
    SINGLE_ARM_CAMERAS,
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


def filmed_cameras(episode: Episode) -> tuple[str, ...]:
    cameras = episode.cameras
    filmed = []
    for camera in cameras.names:
        if cameras.has_frames(camera, "rgb") or cameras.has_frames(camera, "depth"):
            filmed.append(camera)
    return tuple(filmed)


def usual_cameras(episode: Episode) -> tuple[str, ...]:
    """PerAct2's three if its two arms have them, and otherwise those that were recorded."""
    has_the_three = set(BIMANUAL_CAMERAS) <= set(episode.cameras.names)
    if episode.hands == 2 and has_the_three and not episode.cameras.may_lack:
        return BIMANUAL_CAMERAS
    return in_usual_order(episode, filmed_cameras(episode) or episode.cameras.names)


def in_usual_order(episode: Episode, own: Sequence[str]) -> tuple[str, ...]:
    usual = BIMANUAL_CAMERAS if episode.hands == 2 else SINGLE_ARM_CAMERAS
    known = [camera for camera in usual if camera in own]
    return tuple(dict.fromkeys([*known, *own]))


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
        cameras = usual_cameras(episode)
    else:
        cameras = settings.cameras
    if recorded.may_lack and settings.images == "none" and not settings.blank_images:
        cameras = tuple(filter(recorded.is_calibrated, cameras))  # The others have nothing left.
    kinds = _kinds(episode, cameras, settings, source_has_frames)
    blank: tuple[str, ...] = ()
    if settings.blank_images and not kinds:
        blank = ("rgb", "depth")
    without_depth = uncalibrated = tuple[str, ...]()
    if recorded.may_lack:
        uncalibrated = tuple(name for name in cameras if not recorded.is_calibrated(name))
    if recorded.may_lack and "rgb" in kinds and settings.images == "auto":
        without_depth = tuple(name for name in cameras if not recorded.has_frames(name, "depth"))
    if settings.masks:
        kinds += ("mask",)
    size = settings.image_size or IMAGE_SIZE
    try:
        if settings.image_size is None and cameras and cameras[0] not in uncalibrated:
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
    both = ("rgb", "depth")
    recorded = episode.cameras
    if recorded.may_lack:
        kinds = []
        for kind in both:
            if any(recorded.has_frames(camera, kind) for camera in cameras):
                kinds.append(kind)
        return tuple(kinds)
    if filmed_cameras(episode) or source_has_frames:
        return both
    return ()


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

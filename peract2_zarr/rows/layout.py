"""The shapes and types of a dataset, as the settings and a first look at the data decide them."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from peract2_zarr.config import Settings
from peract2_zarr.episode import Episode
from peract2_zarr.keyframes import find_keyframes
from peract2_zarr.messages.errors import DataError
from peract2_zarr.schema import (
    BIMANUAL_CAMERAS,
    FIELDS,
    IMAGE_ARRAYS,
    IMAGE_SIZE,
    SINGLE_ARM_CAMERAS,
    Array,
    ArraySpec,
)

NO_FRAMES = "the source has no camera frames"


@dataclass(frozen=True)
class Layout:
    hands: int
    cameras: tuple[str, ...]
    kinds: tuple[str, ...]  # The image arrays that hold frames.
    blank: tuple[str, ...]  # Those that hold zeros.
    size: tuple[int, int]  # Height and width in the store.
    joints: int  # In each arm.
    fingers: int = 2

    @classmethod
    def from_json(cls, document: Mapping[str, Any]) -> "Layout":
        return msgspec.convert(document, cls)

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
        wanted |= dict.fromkeys(("extrinsics", "intrinsics"), bool(self.cameras))
        wanted |= dict.fromkeys(("proprioception_joints", "action_joints"), settings.joints)
        wanted["action_mask"] = settings.action == "rows"
        wanted["ignore_collisions"] = settings.ignore_collisions
        wanted["observed_ignore_collisions"] = settings.observed_ignore_collisions
        wanted["finger_positions"] = settings.fingers
        wanted["repeats"] = settings.observe_every is not None
        return {
            name: ArraySpec(
                tuple(lengths[axis] if isinstance(axis, str) else axis for axis in field.axes),
                np.dtype(dtypes.get(name, field.dtypes[0])),
            )
            for name, field in FIELDS.items()
            if wanted.get(name, True)
        }

    def absent(self, settings: Settings) -> dict[str, str]:
        """Each documented array that the store lacks, and why."""
        no_frames = NO_FRAMES if settings.images == "auto" else f"images is {settings.images}"
        reasons = dict.fromkeys(("rgb", "depth"), no_frames if self.cameras else "no cameras")
        reasons |= dict.fromkeys(("extrinsics", "intrinsics"), "no cameras")
        reasons |= dict.fromkeys(("proprioception_joints", "action_joints"), "joints is off")
        specs = self.specs(settings)
        return {name: reason for name, reason in reasons.items() if name not in specs}


def filmed_cameras(episode: Episode) -> tuple[str, ...]:
    cameras = episode.cameras
    return tuple(
        c for c in cameras.names if any(cameras.has_frames(c, k) for k in IMAGE_ARRAYS[:2])
    )


def usual_cameras(episode: Episode) -> tuple[str, ...]:
    """The documented three if two arms have them, and otherwise those that were recorded."""
    if episode.hands == 2 and set(BIMANUAL_CAMERAS) <= set(episode.cameras.names):
        return BIMANUAL_CAMERAS
    own = filmed_cameras(episode) or episode.cameras.names
    known = [
        camera
        for camera in (BIMANUAL_CAMERAS if episode.hands == 2 else SINGLE_ARM_CAMERAS)
        if camera in own
    ]
    return tuple(dict.fromkeys([*known, *own]))


def nominal_size(intrinsics: Array) -> tuple[int, int]:
    """The frame size that the principal point implies, for a camera that has no frames."""
    height, width = 2 * intrinsics[1, 2], 2 * intrinsics[0, 2]
    plausible = all(side.is_integer() and 1 <= side <= 8192 for side in (height, width))
    return (int(height), int(width)) if plausible else IMAGE_SIZE


def choose_layout(
    episode: Episode,
    settings: Settings,
    listed: Sequence[int] | None = None,
    source_has_frames: bool = False,
) -> Layout:
    """The layout that `episode` suggests. Whether it then fits is `check_episode`'s question."""
    filmed = filmed_cameras(episode)
    cameras = usual_cameras(episode) if settings.cameras is None else settings.cameras
    both = ("rgb", "depth") if filmed or source_has_frames else ()
    kinds: tuple[str, ...] = {"auto": both, "none": ()}.get(settings.images, (settings.images,))
    blank = ("rgb", "depth") if settings.blank_images and not kinds else ()
    kinds += ("mask",) if settings.masks else ()
    size = settings.image_size or IMAGE_SIZE
    if settings.image_size is None and cameras:
        with contextlib.suppress(DataError):
            size = nominal_size(episode.cameras.calibration(cameras[0], 0)[1])
            if kinds:
                first = find_keyframes(episode, steps=listed)[0].step if listed else 0
                size = episode.cameras.frame(cameras[0], kinds[0], first).shape[:2]
    joints = episode.joint_positions
    return Layout(
        hands=episode.hands,
        cameras=cameras,
        kinds=kinds if cameras else (),
        blank=blank if cameras else (),
        size=size,
        joints=7 if joints is None else joints.shape[2],
        fingers=2 if episode.finger_positions is None else episode.finger_positions.shape[2],
    )


def narrowed(values: Array, dtype: np.dtype[Any], what: str, option: str | None = None) -> Array:
    """Float64 `values`, rounded once and never to infinity. `option` can widen the type."""
    low, high, most = values.min(), values.max(), float(np.finfo(dtype).max)
    if not (np.isfinite(low) and np.isfinite(high)):
        raise DataError(f"{what} is NaN or infinite. Correct the recording, or remove it.")
    if max(-low, high) > most:
        wider = option and dtype == np.float16
        remedy = f"Pass `{option}='float32'`" if wider else "Correct the recording"
        raise DataError(
            f"{what} reaches {max(low, high, key=abs):g}, which is beyond {dtype} ({most:g}). "
            f"{remedy}."
        )
    return values.astype(dtype)

"""The rows that the settings and one episode suggest."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from peract2_zarr.geometry.poses import QUATERNION
from peract2_zarr.keyframes import find_keyframes
from peract2_zarr.keyframes.detect import rule_names
from peract2_zarr.messages.errors import DataError
from peract2_zarr.model.episode import Episode
from peract2_zarr.model.fields import CALIBRATION, FIELDS
from peract2_zarr.model.row_spec import RowSpec, Spacing
from peract2_zarr.model.signals import BUILT_IN, JOINT_ARRAYS, POSE_ARRAYS, Signal
from peract2_zarr.rows.targets import commanded_parts
from peract2_zarr.schema import IMAGE_SIZE, Array, ArraySpec
from peract2_zarr.settings import Settings

NO_FRAMES = "the source has no camera frames"
NOT_RECORDED = "not recorded"
NO_POSES = "no robot file says what the columns mean"


def choose_rows(
    episode: Episode,
    settings: Settings,
    listed: Sequence[int] | None = None,
    source_has_frames: bool = False,
    guess_size: bool = True,
    has_own_rule: bool = False,
) -> RowSpec:
    """Whether `episode` then fits them is `check_episode`'s question.

    Unless `guess_size`, it is an error if the frame that shows the size cannot be read.
    """
    recorded = episode.cameras
    cameras = episode.usual_cameras if settings.cameras is None else settings.cameras
    known = [camera for camera in cameras if camera in recorded.names]
    uncalibrated = tuple(camera for camera in known if not recorded.is_calibrated(camera))
    if settings.images == "none" and not settings.blank_images:  # They have nothing left.
        cameras = tuple(camera for camera in cameras if camera not in uncalibrated)
        uncalibrated = ()
    kinds = _kinds(episode, cameras, settings, source_has_frames)
    blank = ("rgb", "depth") if settings.blank_images and cameras and not kinds else ()
    lacking = {}
    if kinds == ("rgb", "depth"):
        lacking["depth"] = tuple(name for name in known if (name, "depth") not in recorded.sources)
    if settings.masks:
        kinds += ("mask",)
    camera_wise = [*kinds, *blank] if cameras else []
    if len(uncalibrated) < len(cameras):
        camera_wise += CALIBRATION
        lacking |= dict.fromkeys(CALIBRATION, uncalibrated)
    size = settings.image_size or _recorded_size(episode, cameras, kinds, listed, guess_size)
    arrays = _documented_arrays(camera_wise, len(cameras), size, settings)
    for signal in wanted_signals(episode, settings):
        values = episode.series(signal)
        if values is not None:
            arrays[signal.name] = array_of(signal, values, settings)
    reference_quaternion = None
    if settings.continuous_quaternions and episode.hands:
        reference_quaternion = side_of(episode.poses[0])
    return RowSpec(
        arrays={name: arrays[name] for name in (*FIELDS, *arrays) if name in arrays},
        hands=episode.hands,
        own_signals=episode.declared,
        cameras=cameras,
        size=size,
        blank=blank,
        lacking={name: without for name, without in lacking.items() if without},
        action=settings.action,
        commanded=commanded_parts(episode, settings),
        spacing="keyframes" if has_own_rule else spacing_of(episode, settings),
        reference_quaternion=reference_quaternion,
        robot=episode.robot,
        jpeg=(settings.jpeg_quality,) if settings.frames == "jpeg" and "rgb" in arrays else (),
    )


def wanted_signals(episode: Episode, settings: Settings) -> list[Signal]:
    asked_for = [
        signal for signal in BUILT_IN if signal.setting is None or getattr(settings, signal.setting)
    ]
    return [*asked_for, *episode.declared]


def array_of(signal: Signal, values: Array, settings: Settings) -> ArraySpec:
    lengths = {"history": settings.history, "now": 1, "horizon": settings.horizon}
    time_axis = (lengths[signal.time_axis],) if signal.time_axis else ()
    return ArraySpec((*time_axis, *values.shape[1:]), np.dtype(signal.dtype or values.dtype))


def spacing_of(episode: Episode, settings: Settings) -> Spacing:
    if rule_names("", settings, None) != ("stride",) or episode.keyposes is not None:
        return "keyframes"
    if episode.fps is None:
        return "steps"
    return settings.keyframes.stride / episode.fps


def _documented_arrays(
    camera_wise: list[str], cameras: int, size: tuple[int, int], settings: Settings
) -> dict[str, ArraySpec]:
    """Those that are no signals."""
    names = [*camera_wise, "task_id", "variation", "episode_id", "frame_id"]
    if settings.action == "rows":
        names.append("action_mask")
    if settings.observe_every is not None:
        names.append("repeats")
    lengths = {"camera": cameras, "height": size[0], "width": size[1], "horizon": settings.horizon}
    dtypes: dict[str, str] = {"depth": settings.depth_dtype}
    dtypes |= dict.fromkeys(CALIBRATION, settings.calibration_dtype)
    dtypes |= dict.fromkeys(("task_id", "variation"), settings.id_dtype)
    arrays = {}
    for name in names:
        shape = [lengths[axis] if isinstance(axis, str) else axis for axis in FIELDS[name].axes]
        arrays[name] = ArraySpec(tuple(shape), np.dtype(dtypes.get(name, FIELDS[name].dtypes[0])))
    return arrays


def _recorded_size(
    episode: Episode,
    cameras: Sequence[str],
    kinds: Sequence[str],
    listed: Sequence[int] | None,
    guess: bool,
) -> tuple[int, int]:
    size = IMAGE_SIZE
    try:
        if cameras and episode.cameras.is_calibrated(cameras[0]):
            size = nominal_size(episode.cameras.calibration(cameras[0], 0)[1])
        if cameras and kinds:
            first = find_keyframes(episode, steps=listed)[0].step if listed else 0
            size = episode.cameras.frame(cameras[0], kinds[0], first).shape[:2]
    except DataError:
        if not guess:
            raise
    return size


def absent_arrays(spec: RowSpec, settings: Settings) -> dict[str, str]:
    """Each documented array that the rows lack, and why."""
    no_frames = NOT_RECORDED if spec.kinds else NO_FRAMES
    if settings.images != "auto":
        no_frames = f"images is {settings.images}"
    reasons = dict.fromkeys(("rgb", "depth"), no_frames if spec.cameras else "no cameras")
    reasons |= dict.fromkeys(CALIBRATION, NOT_RECORDED if spec.cameras else "no cameras")
    reasons |= dict.fromkeys(JOINT_ARRAYS, NOT_RECORDED if settings.joints else "joints is off")
    if not spec.hands:
        reasons |= dict.fromkeys((*POSE_ARRAYS, *JOINT_ARRAYS), NO_POSES)
    return {name: reason for name, reason in reasons.items() if name not in spec.arrays}


def nominal_size(intrinsics: Array) -> tuple[int, int]:
    """The frame size that the principal point implies, for a camera that has no frames."""
    height = 2 * intrinsics[1, 2]
    width = 2 * intrinsics[0, 2]
    plausible = all(side.is_integer() and 1 <= side <= 8192 for side in (height, width))
    if plausible:
        return int(height), int(width)
    return IMAGE_SIZE


def side_of(poses: Array) -> tuple[tuple[float, ...], ...]:
    """A `reference_quaternion`, from (hands, 7 or more)."""
    return tuple(map(tuple, poses[:, QUATERNION].astype(np.float32).tolist()))


def _kinds(
    episode: Episode, cameras: Sequence[str], settings: Settings, source_has_frames: bool
) -> tuple[str, ...]:
    if settings.images != "auto":
        if settings.images == "none":
            return ()
        return (settings.images,)
    recorded = episode.cameras
    has_frames = bool(recorded.with_frames) or source_has_frames  # Then absent frames were lost.
    kinds = {kind for camera, kind in recorded.sources if camera in cameras and has_frames}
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

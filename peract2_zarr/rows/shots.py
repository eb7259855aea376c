"""What each camera has at one moment of an episode."""

from dataclasses import dataclass

import numpy as np

from peract2_zarr.messages.errors import DataError
from peract2_zarr.rows.choose_spec import nominal_size
from peract2_zarr.rows.intrinsics import fitted_intrinsics
from peract2_zarr.rows.view import EpisodeRows
from peract2_zarr.schema import Array

_NO_CALIBRATION = np.full((4, 4), np.nan), np.full((3, 3), np.nan)


@dataclass(frozen=True, eq=False)
class Shot:
    camera: str
    camera_to_world: Array  # NaN for a camera without calibration, as are the intrinsics.
    intrinsics: Array
    size: tuple[int, int]
    rgb: Array | None = None  # (H, W, 3)
    depth: Array | None = None  # (H, W) in metres
    absence: str = ""  # Why a frame is None.

    @property
    def is_calibrated(self) -> bool:
        return not np.isnan(self.camera_to_world).all()


def shots_at(rows: EpisodeRows, step: int, for_audit: bool = False) -> list[Shot]:
    """The audit needs only cameras with frames, and finds wrong intrinsics by itself."""
    is_stored = rows.numbers is not None
    if is_stored and step == len(rows.observed):
        return []
    cameras = list(rows.cameras)
    with_frames = rows.episode.cameras.with_frames
    if for_audit:
        cameras = [camera for camera in cameras if camera in with_frames]
    if is_stored and not with_frames:
        cameras = list(filter(rows.episode.cameras.is_calibrated, cameras))
    try:
        return [_shot(rows, camera, step, for_audit) for camera in cameras]
    except DataError as error:
        if is_stored:
            raise
        raise DataError(f"{rows.location}: {error}") from error


def _shot(rows: EpisodeRows, camera: str, step: int, for_audit: bool) -> Shot:
    cameras = rows.episode.cameras
    frames = {}
    absence = ""
    for kind in ("depth", "rgb"):
        missing = _describe_missing(rows, camera, kind, step)
        if missing:
            absence = missing
        else:
            frames[kind] = cameras.frame(camera, kind, step)
    sizes = {frame.shape[:2] for frame in frames.values()}
    if len(sizes) > 1:
        raise DataError(f"{camera}'s rgb and depth differ in size at step {step}. Unpack it again.")

    pose, intrinsics = _NO_CALIBRATION
    if cameras.is_calibrated(camera):
        pose, intrinsics = cameras.calibration(camera, step)
    size = sizes.pop() if sizes else nominal_size(intrinsics)
    settings = rows.settings
    if np.isnan(intrinsics).all():
        pose, intrinsics = _NO_CALIBRATION
    elif frames and settings is not None:
        try:
            intrinsics = fitted_intrinsics(intrinsics, size, camera, settings)
        except DataError:
            if not for_audit:
                raise
    return Shot(camera, pose, intrinsics, size, frames.get("rgb"), frames.get("depth"), absence)


def _describe_missing(rows: EpisodeRows, camera: str, kind: str, step: int) -> str | None:
    is_from_a_source = rows.numbers is None
    if is_from_a_source and not rows.episode.cameras.has_frames(camera, kind):
        return "no frames were recorded"
    return rows.episode.cameras.describe_missing(camera, kind, [step])

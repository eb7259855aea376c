"""The cameras of an episode, in our colours, units and axes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from peract2_zarr.episode import Findings
from peract2_zarr.geometry import pose_to_matrix
from peract2_zarr.geometry.cameras import is_rigid
from peract2_zarr.messages.errors import DataError
from peract2_zarr.messages.text import unknown
from peract2_zarr.schema import Array
from peract2_zarr.sources import pictures
from peract2_zarr.sources.cameras import Calibration, Film, RigCameras
from peract2_zarr.sources.frames import as_frame, describe_odd_metres, with_holes
from peract2_zarr.sources.robot.form import Camera, Matrix
from peract2_zarr.sources.robot.signals import named_numbers
from peract2_zarr.sources.robot.table import Frames, MisfitError, Table

_OPENGL_TO_OPENCV = np.array([1, -1, -1, 1])


@dataclass(frozen=True)
class _Film:
    """Implements `Film`."""

    frames: Frames
    array: str
    kind: str
    camera: Camera
    steps: int
    ignore_extra: bool

    def describe_missing(self, steps: Sequence[int]) -> str | None:
        return self.frames.describe_missing()

    def _check_count(self) -> None:
        count = self.frames.count()
        if count == self.steps or (count > self.steps and self.ignore_extra):
            return
        remedy = "Leave the camera out with `cameras=`"
        if count > self.steps:
            remedy = "Pass `ignore_extra_frames=True` if the last ones are left-overs"
        raise DataError(
            f"{self.array} has {count} frames for {self.steps} steps, so it is not known which "
            f"frame belongs to which step. {remedy}."
        )

    def checksum(self, step: int) -> int:
        self._check_count()
        return self.frames.checksum(step)

    def frame(self, step: int) -> Array:
        self._check_count()
        what = f"{self.array} at step {step}"
        recorded = self.frames.read(step)
        if isinstance(recorded, bytes):
            picture = pictures.decode(recorded, self.kind, what)
        else:
            picture = pictures.Picture(recorded)
        frame = as_frame(picture.pixels, self.kind, what)
        if self.kind == "depth":
            return self._metres(frame, what)
        mark = self.camera.rgb_if_comment
        is_marked = bool(mark and mark in picture.comment)
        if self.camera.colour_order == "bgr" and not is_marked:
            return frame[..., ::-1]
        return frame

    def _metres(self, depth: Array, what: str) -> Array:
        metres = with_holes(depth) * self.camera.depth_scale
        odd = describe_odd_metres(metres)
        if odd:
            raise DataError(f"{what} {odd}. Correct the camera's depth_scale.")
        return metres


def read_cameras(
    table: Table,
    described: Mapping[str, Camera],
    hands: Mapping[str, Array],
    ignore_extra_frames: bool,
    findings: Findings,
) -> RigCameras:
    """`hands` are the poses (steps, 7) by arm."""
    steps = len(next(iter(hands.values())))
    films: dict[tuple[str, str], Film] = {}
    calibrations = {}
    for name, camera in described.items():
        try:
            for kind, array in (("rgb", camera.rgb), ("depth", camera.depth)):
                if array is not None:
                    frames = _frames(table, array, kind, camera)
                    film = _Film(frames, array, kind, camera, steps, ignore_extra_frames)
                    films[name, kind] = film
            if camera.extrinsics is not None:
                calibrations[name] = _calibration(table, camera, hands, steps)
        except MisfitError as error:
            raise MisfitError(f"The camera {name}: {error}") from error
    return RigCameras(tuple(described), calibrations, films, table.how_to_restore, findings)


def _frames(table: Table, array: str, kind: str, camera: Camera) -> Frames:
    if array not in table.picture_arrays:
        raise MisfitError(unknown("array of frames", array, table.picture_arrays))
    if kind == "rgb" and camera.colour_order is None and table.hides_colour_order(array):
        raise MisfitError(
            f"{array} holds JPEG or PNG files, in which many recorders swap red and blue. Name "
            f'the camera under [cameras] with rgb = "{array}", and with colour_order = "bgr" if '
            'it was written as ACT, ALOHA and RoboTwin do, or else "rgb". The viewer shows which '
            "is right."
        )
    return table.frames(array, kind)


def _calibration(
    table: Table, camera: Camera, hands: Mapping[str, Array], steps: int
) -> Calibration:
    assert camera.extrinsics is not None and camera.intrinsics is not None
    intrinsics = _matrices(table, camera.intrinsics, [(3, 3)], steps)
    given = _matrices(table, camera.extrinsics, [(4, 4), (3, 4)], steps)
    transforms: Array = np.tile(np.eye(4), (steps, 1, 1))
    transforms[:, : given.shape[1]] = given
    if not (np.isfinite(transforms).all() and is_rigid(transforms).all()):
        raise MisfitError(
            "Its extrinsics are no rigid transform: a rotation, a translation and 0 0 0 1 below. "
            "Correct them, or leave the calibration out."
        )
    if camera.direction == "world_to_camera":
        transforms = np.linalg.inv(transforms)
    if camera.axes == "opengl":
        transforms = transforms * _OPENGL_TO_OPENCV
    if camera.mounted_on is not None:
        transforms = pose_to_matrix(hands[camera.mounted_on]) @ transforms
    return Calibration(transforms, intrinsics)


def _matrices(
    table: Table, given: str | Matrix, shapes: list[tuple[int, int]], steps: int
) -> Array:
    """(steps, rows, columns), from one matrix or one for each step. An array's may be flat."""
    if isinstance(given, str):
        values = named_numbers(table, given)
    else:
        values = np.array(given)
    for shape in shapes:
        flat = (shape[0] * shape[1],)
        if values.shape in (shape, flat, (steps, *shape), (steps, *flat)):
            return np.broadcast_to(values.reshape(-1, *shape), (steps, *shape))
    raise MisfitError(
        f"{given} has the shape {values.shape}, but has to be {shapes[0]}, or that for each of the "
        f"{steps} steps."
    )

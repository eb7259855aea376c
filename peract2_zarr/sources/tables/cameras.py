"""The cameras of an episode, in our colours, units and axes."""

from collections.abc import Mapping

import numpy as np

from peract2_zarr.geometry import pose_to_matrix
from peract2_zarr.geometry.cameras import is_rigid
from peract2_zarr.messages.text import unknown
from peract2_zarr.model.frames import Cameras, FrameSource, calibration_by_step
from peract2_zarr.schema import Array
from peract2_zarr.sources.robot_file.keys import CameraKeys, Matrix
from peract2_zarr.sources.robot_file.load import FARTHEST_METRES
from peract2_zarr.sources.tables.frames import WantedFrames
from peract2_zarr.sources.tables.signals import named_numbers
from peract2_zarr.sources.tables.table import MisfitError, Table

_OPENGL_TO_OPENCV = np.array([1, -1, -1, 1])


def read_cameras(
    table: Table,
    described: Mapping[str, CameraKeys],
    hands: Mapping[str, Array],
    steps: int,
    ignore_extra: bool,
) -> Cameras:
    """`hands` are the poses (steps, 7) by arm."""
    sources = {}
    calibrations = {}
    for name, camera in described.items():
        try:
            for kind, array in (("rgb", camera.rgb), ("depth", camera.depth)):
                if array is not None:
                    wanted = WantedFrames(array, kind, camera, steps, ignore_extra)
                    sources[name, kind] = _frames(table, wanted)
            if camera.extrinsics is not None:
                calibrations[name] = calibration_by_step(
                    name, *_calibration(table, camera, hands, steps)
                )
        except MisfitError as error:
            raise MisfitError(f"The camera {name}: {error}") from error
    return Cameras(tuple(described), sources, calibrations, table.how_to_restore)


def _frames(table: Table, wanted: WantedFrames) -> FrameSource:
    array = wanted.array
    if array not in table.picture_arrays:
        raise MisfitError(unknown("array of frames", array, table.picture_arrays))
    if wanted.kind == "rgb" and not wanted.camera.colour_order and table.hides_colour_order(array):
        raise MisfitError(
            f"{array} holds JPEG or PNG files, in which many recorders swap red and blue. In a "
            "robot file, of which `peract2-zarr robot` writes a draft, name "
            f'the camera under [cameras] with rgb = "{array}", and with colour_order = "bgr" if '
            'it was written as ACT, ALOHA and RoboTwin do, or else "rgb". The viewer shows which '
            "is right."
        )
    return table.frames(wanted)


def _calibration(
    table: Table, camera: CameraKeys, hands: Mapping[str, Array], steps: int
) -> tuple[Array, Array]:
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
    _check_near(transforms[:, :3, 3], hands)
    return transforms, intrinsics


def _check_near(places: Array, hands: Mapping[str, Array]) -> None:
    hand = next(iter(hands.values()))[:, :3] if hands else np.zeros(3)
    distance = np.linalg.norm(places - hand, axis=1).min()
    if distance > (2 if hands else 10) * FARTHEST_METRES:
        raise MisfitError(
            f"Its extrinsics put it {distance:.4g} m from the robot. Give their translation in "
            "metres."
        )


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

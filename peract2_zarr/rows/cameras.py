"""The rows of the arrays that have a camera axis."""

from collections.abc import Iterator, Sequence

import deflate
import numpy as np

from peract2_zarr.geometry.cameras import is_camera_matrix, is_rigid
from peract2_zarr.messages.errors import DataError
from peract2_zarr.messages.text import spans
from peract2_zarr.model.episode import Episode
from peract2_zarr.model.row_spec import RowSpec
from peract2_zarr.rows import resize
from peract2_zarr.rows.choose_spec import narrowed, nominal_size
from peract2_zarr.rows.intrinsics import fitted_intrinsics
from peract2_zarr.schema import Array, Mend
from peract2_zarr.settings import Settings

_CALIBRATION_RULES = {
    "extrinsics": (is_rigid, "are no rigid transform: a rotation, a translation and 0 0 0 1 below"),
    "intrinsics": (is_camera_matrix, "are no camera matrix: two focal lengths and 0 0 1 below"),
}


def announced(episode: Episode, spec: RowSpec, kind: str, steps: Sequence[int]) -> Iterator[int]:
    """The steps, of whose frames the source is told some rows ahead."""
    for run in (steps[at : at + 16] for at in range(0, len(steps), 16)):
        episode.cameras.expect(spec.cameras_with(kind), kind, run)
        yield from run


def frame_rows(
    episode: Episode,
    steps: Sequence[int],
    spec: RowSpec,
    settings: Settings,
    kind: str,
    sizes: dict[str, resize.Size],
) -> Iterator[tuple[str, Array]]:
    """Also notes in `sizes` each camera's recorded size, which its intrinsics refer to."""
    array = spec.arrays[kind]
    row = np.zeros((1, *array.shape), array.dtype)  # A camera without depth keeps these holes.
    if kind == "rgb" and spec.jpeg:  # The channels stay last in memory, where JPEG wants them.
        row = np.moveaxis(np.zeros((1, len(spec.cameras), *spec.size, 3), np.uint8), -1, 2)
    for step in announced(episode, spec, kind, steps):
        for camera in spec.cameras_with(kind):
            out = row[0, spec.cameras.index(camera)]
            frame = episode.cameras.frame(camera, kind, step, rough=array.dtype == np.float16)
            what = f"{camera}_{kind} at step {step}"
            size = frame.shape[:2]
            if sizes.setdefault(camera, size) != size:
                raise DataError(
                    f"{what} is {_pixels(size)}, but the camera's other frames are "
                    f"{_pixels(sizes[camera])}, and one calibration cannot fit mixed sizes. "
                    "Bring the frames to one size, or pass `images='none'`."
                )
            if size != spec.size:
                if settings.size is None:
                    raise DataError(
                        f"{what} is {_pixels(size)}, but other frames are {_pixels(spec.size)}. "
                        f"Pass `size={min(*size, *spec.size)}` to bring mixed sizes to one."
                    )
                if kind == "rgb":
                    method = resize.resize_colour
                else:
                    method = resize.resize_nearest
                frame = method(frame, spec.size)
            if frame.dtype == np.float64:
                frame = narrowed(frame, array.dtype, what, "depth_dtype")
            out[...] = frame.transpose(2, 0, 1) if kind == "rgb" else frame
        yield kind, row


def _pixels(size: resize.Size) -> str:
    return f"{size[1]}x{size[0]}"


def calibration_rows(
    episode: Episode,
    steps: Sequence[int],
    spec: RowSpec,
    settings: Settings,
    sizes: dict[str, resize.Size],
) -> Iterator[tuple[str, Array]]:
    """A camera that has no calibration gets NaN."""
    cameras = spec.calibrated
    extrinsics = np.empty((len(steps), len(cameras), 4, 4))
    intrinsics = np.empty((len(steps), len(cameras), 3, 3))
    for at, camera in enumerate(cameras):
        for row, step in enumerate(steps):
            extrinsics[row, at], intrinsics[row, at] = episode.cameras.calibration(camera, step)
        _check_calibration("intrinsics", intrinsics[:, at], camera, steps)
        size = sizes.get(camera)
        if size:
            recorded = intrinsics[:, at].copy()
            for matrix in np.unique(recorded, axis=0):
                fitted = fitted_intrinsics(matrix, size, camera, settings)
                if fitted is not matrix:
                    intrinsics[(recorded == matrix).all(axis=(1, 2)), at] = fitted
                    episode.findings.mended.add(Mend.INTRINSICS)
        if settings.size is not None:
            old = sizes.get(camera) or nominal_size(intrinsics[0, at])
            intrinsics[:, at] = resize.scale_intrinsics(intrinsics[:, at], old, spec.size)
    for name, values in (("extrinsics", extrinsics), ("intrinsics", intrinsics)):
        if name not in spec.arrays:
            continue
        stored = narrowed(
            values, spec.arrays[name].dtype, f"a camera's {name}", "calibration_dtype"
        )
        is_sound = _CALIBRATION_RULES[name][0](stored).all(axis=0)
        for at in np.flatnonzero(~is_sound).tolist():
            _check_calibration(name, stored[:, at], cameras[at], steps)
        rows = np.full((len(steps), *spec.arrays[name].shape), np.nan, stored.dtype)
        rows[:, list(map(spec.cameras.index, cameras))] = stored
        yield name, rows


def _check_calibration(name: str, matrices: Array, camera: str, steps: Sequence[int]) -> None:
    is_sound, problem = _CALIBRATION_RULES[name]
    bad = np.array(steps)[~is_sound(matrices)].tolist()
    if bad:
        raise DataError(
            f"{camera}'s {name} at step {spans(bad)} {problem}. Correct them, which may only take "
            "transposing them, or leave the camera out with `cameras=`."
        )


def frames_checksum(episode: Episode, steps: Sequence[int], spec: RowSpec) -> int:
    """One checksum over the recorded frames that the rows are made of."""
    checksums = list[int]()
    for kind in spec.kinds:
        by_camera: dict[str, list[int]] = {camera: [] for camera in spec.cameras_with(kind)}
        for step in announced(episode, spec, kind, steps):
            for camera, found in by_camera.items():
                found.append(episode.cameras.source(camera, kind).checksum(step))
        for found in by_camera.values():
            checksums += found
    return deflate.crc32(np.array(checksums, "<u4").tobytes())

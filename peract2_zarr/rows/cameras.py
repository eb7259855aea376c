"""The rows of the arrays that have a camera axis."""

from collections.abc import Iterator, Sequence

import deflate
import numpy as np

from peract2_zarr.config import Settings
from peract2_zarr.episode import Episode
from peract2_zarr.messages.errors import DataError
from peract2_zarr.rows import resize
from peract2_zarr.rows.intrinsics import describe_misfit, fitted_intrinsics, intrinsics_fit
from peract2_zarr.rows.layout import Layout, narrowed, nominal_size
from peract2_zarr.schema import Array, ArraySpec

_FARTHEST_METRES = 50
_NOT_METRES = (
    f"most of a depth frame is beyond {_FARTHEST_METRES} m, so it is hardly in metres. For "
    "millimetres, pass `embedded_depth='scaled'` and `depth_scale=0.001`"
)


def announced(episode: Episode, layout: Layout, kind: str, steps: Sequence[int]) -> Iterator[int]:
    """The steps, of whose frames the source is told some rows ahead."""
    for run in (steps[at : at + 16] for at in range(0, len(steps), 16)):
        episode.cameras.expect(layout.cameras, kind, run)
        yield from run


def frame_rows(
    episode: Episode,
    steps: Sequence[int],
    layout: Layout,
    settings: Settings,
    kind: str,
    spec: ArraySpec,
    sizes: dict[str, resize.Size],
) -> Iterator[tuple[str, Array]]:
    """Also notes in `sizes` each camera's recorded size, which its intrinsics refer to."""
    row = np.empty((1, *spec.shape), spec.dtype)
    for step in announced(episode, layout, kind, steps):
        for out, camera in zip(row[0], layout.cameras, strict=True):
            frame = episode.cameras.frame(camera, kind, step, half=spec.dtype == np.float16)
            what, size = f"{camera}_{kind} at step {step}", frame.shape[:2]
            if sizes.setdefault(camera, size) != size:
                raise DataError(
                    f"{what} is {_pixels(size)}, but the camera's other frames are "
                    f"{_pixels(sizes[camera])}, and one calibration cannot fit mixed sizes. "
                    "Bring the frames to one size, or pass `images='none'`."
                )
            if size != layout.size:
                if settings.size is None:
                    raise DataError(
                        f"{what} is {_pixels(size)}, but other frames are {_pixels(layout.size)}. "
                        f"Pass `size={min(*size, *layout.size)}` to bring mixed sizes to one."
                    )
                method = resize.resize_colour if kind == "rgb" else resize.resize_nearest
                frame = method(frame, layout.size)
            if frame.dtype == np.float64:
                if np.median(frame[::8, ::8]) > _FARTHEST_METRES:
                    episode.cameras.findings.warnings["far"] = _NOT_METRES
                frame = narrowed(frame, spec.dtype, what, "depth_dtype")
            out[...] = frame.transpose(2, 0, 1) if kind == "rgb" else frame
        yield kind, row


def _pixels(size: resize.Size) -> str:
    return f"{size[1]}x{size[0]}"


def calibration_rows(
    episode: Episode,
    steps: Sequence[int],
    layout: Layout,
    settings: Settings,
    specs: dict[str, ArraySpec],
    sizes: dict[str, resize.Size],
) -> Iterator[tuple[str, Array]]:
    extrinsics = np.empty((len(steps), len(layout.cameras), 4, 4))
    intrinsics = np.empty((len(steps), len(layout.cameras), 3, 3))
    for at, camera in enumerate(layout.cameras):
        for row, step in enumerate(steps):
            extrinsics[row, at], intrinsics[row, at] = episode.cameras.calibration(camera, step)
        if (size := sizes.get(camera)) and not intrinsics_fit(intrinsics[0, at], size):
            if settings.rescale_intrinsics:
                intrinsics[:, at] = [fitted_intrinsics(m, size, camera) for m in intrinsics[:, at]]
            else:
                episode.cameras.findings.warnings.setdefault(
                    "intrinsics",
                    f"{camera}'s {describe_misfit(intrinsics[0, at], size)}, so points will be "
                    "misplaced. If the frames were resized, pass `rescale_intrinsics=True`",
                )
        if settings.size is not None:
            old = sizes.get(camera) or nominal_size(intrinsics[0, at])
            intrinsics[:, at] = resize.scale_intrinsics(intrinsics[:, at], old, layout.size)
    for name, values in (("extrinsics", extrinsics), ("intrinsics", intrinsics)):
        yield name, narrowed(values, specs[name].dtype, f"a camera's {name}", "calibration_dtype")


def frames_checksum(episode: Episode, steps: Sequence[int], layout: Layout) -> int:
    """One checksum over the recorded frames that the rows are made of."""
    checksums = list[int]()
    for kind in layout.kinds:
        by_step = [
            [episode.cameras.checksum(camera, kind, step) for camera in layout.cameras]
            for step in announced(episode, layout, kind, steps)
        ]
        checksums += [value for camera in zip(*by_step, strict=True) for value in camera]
    return deflate.crc32(np.array(checksums, "<u4").tobytes())

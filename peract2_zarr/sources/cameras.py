"""The cameras of an RLBench recording: calibration from `misc`, frames from files or steps."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import deflate
import numpy as np

from peract2_zarr.errors import DataError
from peract2_zarr.schema import Array
from peract2_zarr.sources.frame_files import FrameFiles
from peract2_zarr.sources.inert import to_array, to_floats
from peract2_zarr.sources.pixels import pixels_to_handles, pixels_to_metres
from peract2_zarr.text import spans

_EXTRINSICS = "_camera_extrinsics"


def mapping_of(step: Any, name: str) -> Mapping[Any, Any]:
    """A step's `misc` or `perception_data`, which may be absent."""
    value = getattr(step, name, None)
    return value if isinstance(value, dict) else {}


class RecordedCameras:
    """Implements `Cameras`. A frame folder is preferred to frames inside the observations."""

    def __init__(self, steps: Sequence[Any], files: FrameFiles | None, depth_unit: str) -> None:
        self._miscs = [mapping_of(step, "misc") for step in steps]
        self._files, self._depth_unit = files, depth_unit
        self._steps = steps
        self.names = tuple(
            key.removesuffix(_EXTRINSICS)
            for key, value in self._miscs[0].items()
            if isinstance(key, str) and key.endswith(_EXTRINSICS) and value is not None
        )

    def _misc(self, camera: str, what: str, step: int, shape: tuple[int, ...]) -> Array:
        key = f"{camera}_camera_{what}"
        try:
            if (value := self._miscs[step].get(key)) is None:
                raise ValueError("it is absent")
            array = to_floats(value)
            if array.shape != shape:
                raise ValueError(f"its shape is {array.shape}, not {shape}")
            if not np.isfinite(array).all():
                raise ValueError("it is NaN or infinite")
        except ValueError as error:
            raise DataError(
                f"misc[{key!r}] at step {step} cannot be used: {error}. Leave the camera out "
                "with --cameras."
            ) from error
        return array

    def calibration(self, camera: str, step: int) -> tuple[Array, Array]:
        return (
            self._misc(camera, "extrinsics", step, (4, 4)),
            self._misc(camera, "intrinsics", step, (3, 3)),
        )

    def _planes(self, camera: str, step: int) -> tuple[float, float]:
        near, far = (float(self._misc(camera, what, step, ())) for what in ("near", "far"))
        if not -1e9 < near < far < 1e9:
            raise DataError(
                f"the {camera} camera's clipping planes at step {step} are {near} and {far}, "
                "which cannot be. Leave the camera out with --cameras."
            )
        return near, far

    def _embedded(self, name: str, step: int) -> Any:
        value = mapping_of(self._steps[step], "perception_data").get(name)
        return getattr(self._steps[step], name, None) if value is None else value

    def _files_of(self, name: str) -> FrameFiles | None:
        """The files, unless the frames called `name` are to be found in the observations."""
        if self._files is None or (name not in self._files.folders and self._is_embedded(name)):
            return None
        return self._files

    def _is_embedded(self, name: str) -> bool:
        return any(self._embedded(name, step) is not None for step in (0, -1))

    def has_frames(self, camera: str, kind: str) -> bool:
        name = f"{camera}_{kind}"
        return (self._files is not None and name in self._files.folders) or self._is_embedded(name)

    def describe_missing(self, camera: str, kind: str, steps: Sequence[int]) -> str | None:
        name = f"{camera}_{kind}"
        if files := self._files_of(name):
            return files.describe_missing(name, steps)
        absent = [step for step in steps if self._embedded(name, step) is None]
        return f"the observations have no {name} at step {spans(absent)}" if absent else None

    def checksum(self, camera: str, kind: str, step: int) -> int:
        name = f"{camera}_{kind}"
        if files := self._files_of(name):
            return files.checksum(name, step)
        return deflate.adler32(self._embedded_array(name, step).tobytes())

    def frame(self, camera: str, kind: str, step: int, half: bool = False) -> Array:
        name = f"{camera}_{kind}"
        files = self._files_of(name)
        if files is None:
            return self._embedded_frame(camera, kind, step)
        pixels = files.pixels(name, step)
        if kind == "depth":
            return pixels_to_metres(pixels, *self._planes(camera, step), half)
        return pixels if kind == "rgb" else pixels_to_handles(pixels)

    def _embedded_array(self, name: str, step: int) -> Array:
        try:
            return to_array(self._embedded(name, step))
        except ValueError as error:
            raise DataError(
                f"{name} at step {step} cannot be used: {error}. Pass --images none to convert "
                "the rest."
            ) from error

    def _embedded_frame(self, camera: str, kind: str, step: int) -> Array:
        array = self._embedded_array(f"{camera}_{kind}", step)
        coloured = array.ndim == 3 and array.shape[2] in (3, 4) and array.size > 0
        plain = array.ndim == 2 and array.size > 0
        if kind != "depth" and coloured and (pixels := _as_bytes(array[..., :3])) is not None:
            return pixels if kind == "rgb" else pixels_to_handles(pixels)
        if kind == "mask" and plain and (array == np.rint(array)).all():
            return array.astype(np.int32)
        if kind == "depth" and plain and array.dtype.kind == "f":
            if not self.embedded_depth_is_unit:
                return to_floats(array)
            near, far = self._planes(camera, step)
            return near + to_floats(array) * (far - near)
        expected = {"rgb": "(H, W, 3) bytes", "depth": "(H, W) floats", "mask": "(H, W) handles"}
        raise DataError(
            f"{camera}_{kind} at step {step} is {array.dtype} {array.shape}, where "
            f"{expected[kind]} are expected. Correct it, or pass --images none."
        )

    @functools.cached_property
    def embedded_depth_is_unit(self) -> bool:
        """RLBench does not record the unit. One value above 1 in the episode proves metres."""
        if self._depth_unit != "auto":
            return self._depth_unit == "unit"
        cameras = [camera for camera in self.names if self._is_embedded(f"{camera}_depth")]
        return any(f"{camera}_camera_far" in self._miscs[0] for camera in cameras) and not any(
            (self._embedded_array(f"{camera}_depth", step) > 1).any()
            for step in range(len(self._steps))
            for camera in cameras
            if self._embedded(f"{camera}_depth", step) is not None
        )


def _as_bytes(array: Array) -> Array | None:
    """Colours as uint8, from whole numbers up to 255 or floats up to 1."""
    if array.dtype == np.uint8:
        return array
    top = 1 if array.dtype.kind == "f" else 255
    if not ((array >= 0) & (array <= top)).all():
        return None
    return np.rint(array * (255 / top)).astype(np.uint8)

"""The cameras of an RLBench recording: calibration from `misc`, frames from files or steps."""

from collections.abc import Sequence
from typing import Any

import deflate
import numpy as np

from peract2_zarr.config import Settings
from peract2_zarr.episode import Findings
from peract2_zarr.messages.errors import DataError
from peract2_zarr.messages.text import spans
from peract2_zarr.schema import Array
from peract2_zarr.sources.frames import as_frame, scaled_depth
from peract2_zarr.sources.pickles.inert import to_array, to_floats
from peract2_zarr.sources.rlbench.depth import (
    could_be_modulo,
    levels_to_metres,
    looks_modulo,
    pixels_to_metres,
    recovered_levels,
)
from peract2_zarr.sources.rlbench.frame_files import FrameFiles
from peract2_zarr.sources.rlbench.observations import mapping_of

_EXTRINSICS = "_camera_extrinsics"
_FILES_TO_JUDGE = 12  # Of a camera's depth files, so many are read to tell their unit.


class RecordedCameras:
    """Implements `Cameras`. A frame folder is preferred to frames inside the observations."""

    def __init__(self, steps: Sequence[Any], files: FrameFiles | None, settings: Settings) -> None:
        self.miscs = [mapping_of(step, "misc") for step in steps]
        self._files, self._settings, self.findings = files, settings, Findings()
        self._examined: set[str] = set()
        self._steps = steps
        self.names = tuple(
            key.removesuffix(_EXTRINSICS)
            for key, value in self.miscs[0].items()
            if isinstance(key, str) and key.endswith(_EXTRINSICS) and value is not None
        )

    @property
    def uncalibrated(self) -> list[str]:
        """Cameras that have a folder of frames, but are not among `names`."""
        folders = self._files.folders if self._files else ()
        filmed = {name.removesuffix("_rgb") for name in folders if name.endswith("_rgb")}
        return sorted(filmed - set(self.names))

    def _misc(self, camera: str, what: str, step: int, shape: tuple[int, ...]) -> Array:
        key = f"{camera}_camera_{what}"
        try:
            if (value := self.miscs[step].get(key)) is None:
                raise ValueError("it is absent")
            array = to_floats(value)
            if array.shape != shape:
                raise ValueError(f"its shape is {array.shape}, not {shape}")
            if not np.isfinite(array).all():
                raise ValueError("it is NaN or infinite")
        except ValueError as error:
            raise DataError(
                f"misc[{key!r}] at step {step} cannot be used: {error}. Leave the camera out "
                "with `cameras=`."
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
                "which cannot be. Leave the camera out with `cameras=`."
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

    def expect(self, cameras: Sequence[str], kind: str, steps: Sequence[int]) -> None:
        if self._files is not None:
            self._files.expect([f"{camera}_{kind}" for camera in cameras], steps)

    def checksum(self, camera: str, kind: str, step: int) -> int:
        name = f"{camera}_{kind}"
        if files := self._files_of(name):
            return files.checksum(name, step)
        return deflate.adler32(self._embedded_array(name, step).tobytes())

    def frame(self, camera: str, kind: str, step: int, half: bool = False) -> Array:
        array, is_png = self._values(f"{camera}_{kind}", step)
        what = f"{camera}_{kind} at step {step}"
        if kind != "depth":
            return as_frame(array, kind, what)
        if is_png:
            return self._packed_depth(array, camera, step, half)
        depth = as_frame(array, kind, what)
        unit = self._depth_unit(camera) if depth.dtype.kind == "f" else "scaled"
        if unit == "scaled":
            return scaled_depth(depth, self._settings.depth_scale, what)
        if unit == "metres":
            return to_floats(depth)
        if (depth > 1.001).any():
            raise DataError(
                f"{what} reaches {np.nanmax(depth):g}, so it is not 0..1 between the clipping "
                f"planes. Pass `depth_units={ {camera: 'metres'} }`."
            )
        near, far = self._planes(camera, step)
        return near + to_floats(depth) * (far - near)

    def _values(self, name: str, step: int) -> tuple[Array, bool]:
        files = self._files_of(name)
        return files.values(name, step) if files else (self._embedded_array(name, step), False)

    def _embedded_array(self, name: str, step: int) -> Array:
        try:
            return to_array(self._embedded(name, step))
        except ValueError as error:
            raise DataError(
                f"{name} at step {step} cannot be used: {error}. Pass `images='none'` to convert "
                "the rest."
            ) from error

    def _packed_depth(self, pixels: Array, camera: str, step: int, half: bool) -> Array:
        planes = self._planes(camera, step)
        if self._settings.depth_encoding == "mod255":
            if not could_be_modulo(pixels):
                raise DataError(
                    f"{camera}_depth at step {step} has a green or blue of 255, so it was not "
                    "written modulo 255. Convert such episodes apart, without `depth_encoding=`."
                )
            return levels_to_metres(recovered_levels(pixels), *planes)
        if camera not in self._examined:  # One generator wrote all of a camera's frames.
            self._examined.add(camera)
            if looks_modulo(pixels):
                self.findings.warnings["modulo"] = (
                    "the depth was written modulo 255, as by PerAct2's earlier generator, so it is "
                    "off by up to some centimetres. Pass `depth_encoding='mod255'` to recover it"
                )
        return pixels_to_metres(pixels, *planes, half)

    def _depth_unit(self, camera: str) -> str:
        """RLBench sets the unit for each camera, and records it nowhere."""
        if (given := self._settings.depth_unit(camera)) != "auto":
            return given
        if camera not in self.findings.depth_units:
            has_planes = f"{camera}_camera_far" in self.miscs[0]
            unit = "unit" if has_planes and not self._exceeds_one(camera) else "metres"
            self.findings.depth_units[camera] = unit
        return self.findings.depth_units[camera]

    def _exceeds_one(self, camera: str) -> bool:
        """One value above 1 proves metres."""
        name = f"{camera}_depth"
        if files := self._files_of(name):
            steps = sorted(files.listing(name))
            steps = steps[:: len(steps) // _FILES_TO_JUDGE + 1]
        else:
            steps = [at for at in range(len(self._steps)) if self._embedded(name, at) is not None]
        return any((self._values(name, step)[0] > 1).any() for step in steps)

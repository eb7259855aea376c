"""The cameras of an RLBench recording: calibration from `misc`, frames from files or steps."""

import contextlib
import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import deflate
import numpy as np

from peract2_zarr.messages.errors import DataError
from peract2_zarr.messages.text import spans
from peract2_zarr.model.episode import Findings
from peract2_zarr.model.fields import IMAGE_ARRAYS
from peract2_zarr.model.frames import Cameras
from peract2_zarr.schema import BIMANUAL_CAMERAS, Array, Flaw, Mend
from peract2_zarr.settings import Settings
from peract2_zarr.sources.frames import as_frame, describe_open_unit, metric_depth, scaled_depth
from peract2_zarr.sources.rlbench.depth import (
    could_be_modulo,
    levels_to_metres,
    looks_modulo,
    metric_levels_to_metres,
    pixels_to_levels,
    pixels_to_metres,
    recovered_levels,
)
from peract2_zarr.sources.rlbench.frame_files import FrameFiles
from peract2_zarr.sources.rlbench.observations import mapping_of
from peract2_zarr.sources.rlbench.pickles.inert import to_array, to_floats

_EXTRINSICS = "_camera_extrinsics"
_FILES_TO_JUDGE = 12  # Of a camera's depth files, so many are read to tell how they were written.
_ABOVE_ONE = 1.001
_LEFT_MODULO = (
    "the depth was written modulo 255, as by PerAct2's earlier generator, so it is off by up to "
    "some centimetres. Pass `depth_encoding='mod255'` to recover it"
)


class RecordedCameras:
    """A frame folder is preferred to frames inside the observations."""

    def __init__(self, steps: Sequence[Any], files: FrameFiles | None, settings: Settings) -> None:
        self.miscs = [mapping_of(step, "misc") for step in steps]
        self._files = files
        self._settings = settings
        self.findings = Findings()
        self._modulo: dict[str, bool] = {}  # By camera, once its PNGs have been judged.
        self._steps = steps
        names = []
        for key, value in self.miscs[0].items():
            if isinstance(key, str) and key.endswith(_EXTRINSICS) and value is not None:
                names.append(key.removesuffix(_EXTRINSICS))
        self.names = tuple(names)

    @property
    def uncalibrated(self) -> list[str]:
        """Cameras that have a folder of frames, but are not among `names`."""
        folders = self._files.folders if self._files else ()
        with_colour = {name.removesuffix("_rgb") for name in folders if name.endswith("_rgb")}
        return sorted(with_colour - set(self.names))

    def _misc(self, camera: str, what: str, step: int, shape: tuple[int, ...]) -> Array:
        key = f"{camera}_camera_{what}"
        try:
            value = self.miscs[step].get(key)
            if value is None:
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

    def cameras(self, hands: int) -> Cameras:
        """Each of RLBench's has colour, depth and masks, so any that are absent were lost."""
        sources = {}
        for camera, kind in itertools.product(self.names, IMAGE_ARRAYS):
            sources[camera, kind] = RecordedFrames(self, camera, kind)
        has_the_three = hands == 2 and set(BIMANUAL_CAMERAS) <= set(self.names)
        return Cameras(
            names=self.names,
            sources=sources,
            calibrations={name: functools.partial(self.calibration, name) for name in self.names},
            how_to_restore="Unpack the task again",
            preferred=BIMANUAL_CAMERAS if has_the_three else (),
            expect=self._expect,
        )

    def calibration(self, camera: str, step: int) -> tuple[Array, Array]:
        return (
            self._misc(camera, "extrinsics", step, (4, 4)),
            self._misc(camera, "intrinsics", step, (3, 3)),
        )

    def _planes(self, camera: str, step: int) -> tuple[float, float]:
        near = float(self._misc(camera, "near", step, ()))
        far = float(self._misc(camera, "far", step, ()))
        if not -1e9 < near < far < 1e9:
            raise DataError(
                f"the {camera} camera's clipping planes at step {step} are {near} and {far}, "
                "which cannot be. Leave the camera out with `cameras=`."
            )
        return near, far

    def embedded(self, name: str, step: int) -> Any:
        value = mapping_of(self._steps[step], "perception_data").get(name)
        if value is None:
            return getattr(self._steps[step], name, None)
        return value

    def _files_of(self, name: str) -> FrameFiles | None:
        """The files, unless the frames called `name` are to be found in the observations."""
        if self._files is None or (name not in self._files.folders and self._is_embedded(name)):
            return None
        return self._files

    def _is_embedded(self, name: str) -> bool:
        return any(self.embedded(name, step) is not None for step in (0, -1))

    def has_frames(self, camera: str, kind: str) -> bool:
        name = f"{camera}_{kind}"
        return (self._files is not None and name in self._files.folders) or self._is_embedded(name)

    def describe_missing(self, camera: str, kind: str, steps: Sequence[int]) -> str | None:
        name = f"{camera}_{kind}"
        files = self._files_of(name)
        if files:
            return files.describe_missing(name, steps)
        absent = [step for step in steps if self.embedded(name, step) is None]
        if absent:
            return f"the observations have no {name} at step {spans(absent)}"
        return None

    def _expect(self, cameras: Sequence[str], kind: str, steps: Sequence[int]) -> None:
        if self._files is not None:
            self._files.expect([f"{camera}_{kind}" for camera in cameras], steps)

    def checksum(self, camera: str, kind: str, step: int) -> int:
        name = f"{camera}_{kind}"
        files = self._files_of(name)
        if files:
            return files.checksum(name, step)
        return deflate.adler32(self._embedded_array(name, step).tobytes())

    def frame(self, camera: str, kind: str, step: int, rough: bool = False) -> Array:
        array, is_png = self._values(f"{camera}_{kind}", step)
        what = f"{camera}_{kind} at step {step}"
        if kind != "depth":
            return as_frame(array, kind, what)
        if is_png:
            return self._packed_depth(array, camera, step, half=rough)
        depth = as_frame(array, kind, what)
        unit = "scaled"
        if depth.dtype.kind == "f":
            unit = self._float_unit(camera)
        if unit == "scaled":
            return scaled_depth(depth, self._settings.depth_scale_of(camera), what)
        if unit == "metres":
            is_stated = self._settings.depth_unit(camera) == "metres"
            if is_stated or not self._has_planes(camera):
                return metric_depth(depth, is_stated, what)
            return metric_depth(depth, is_stated, what, self._planes(camera, step)[1])
        if (depth > _ABOVE_ONE).any():
            raise DataError(
                f"{what} reaches {np.nanmax(depth):g}, so it is not 0..1 between the clipping "
                f"planes. Pass `depth_units={ {camera: 'metres'} }`."
            )
        near, far = self._planes(camera, step)
        return near + to_floats(depth) * (far - near)

    def _values(self, name: str, step: int) -> tuple[Array, bool]:
        files = self._files_of(name)
        if files:
            return files.values(name, step)
        return self._embedded_array(name, step), False

    def _embedded_array(self, name: str, step: int) -> Array:
        try:
            return to_array(self.embedded(name, step))
        except ValueError as error:
            raise DataError(
                f"{name} at step {step} cannot be used: {error}. Pass `images='none'` to convert "
                "the rest."
            ) from error

    def _packed_depth(self, pixels: Array, camera: str, step: int, half: bool) -> Array:
        what = f"{camera}_depth at step {step}"
        unit = self._settings.depth_unit(camera)
        if unit == "scaled":
            raise DataError(
                f"{what} is a colour PNG, which holds no numbers for `depth_scale=`. Pass "
                f"`depth_units={ {camera: 'unit'} }` if RLBench wrote it."
            )
        recovering = self._needs_recovery(camera, pixels)
        if not recovering and unit != "metres":
            return pixels_to_metres(pixels, *self._planes(camera, step), half)
        if recovering and not could_be_modulo(pixels):
            raise DataError(
                f"{what} has a green or blue of 255, so it was not written modulo 255 like the "
                "rest. Record it again, or leave out `depth_encoding=` if you passed it."
            )
        if recovering:
            self.findings.mended.add(Mend.MODULO_DEPTH)
            levels = recovered_levels(pixels)
        else:
            levels = pixels_to_levels(pixels)
        if unit != "metres":
            return levels_to_metres(levels, *self._planes(camera, step))
        self.findings.mended.add(Mend.METRIC_PNG)
        return metric_levels_to_metres(levels)

    def _needs_recovery(self, camera: str, pixels: Array) -> bool:
        """One generator wrote all of a camera's frames, so it is judged once."""
        encoding = self._settings.depth_encoding
        if encoding == "mod255":
            return True
        if camera not in self._modulo:
            self._modulo[camera] = could_be_modulo(pixels) and self._is_modulo(camera)
        if self._modulo[camera] and (encoding == "standard" or self._settings.preset == "3dfa"):
            self.findings.warnings[Flaw.MODULO_DEPTH] = _LEFT_MODULO
            return False
        return self._modulo[camera]

    def _is_modulo(self, camera: str) -> bool:
        """A camera that sees too little to tell, such as a bare wall, goes with the others."""
        for name in dict.fromkeys([camera, *self.names]):
            verdict = self._verdict_on_modulo(name)
            if verdict is not None:
                return verdict
        return False

    def _verdict_on_modulo(self, camera: str) -> bool | None:
        frames = []
        for values, is_png in self._samples(camera):
            if not is_png:
                return None
            if not could_be_modulo(values):
                return False
            frames.append(values)
        if any(map(looks_modulo, frames)):
            return True
        alike = len({frame.shape for frame in frames}) == 1
        if alike and looks_modulo(np.concatenate(frames)):
            return True
        return None

    def _samples(self, camera: str) -> Iterator[tuple[Array, bool]]:
        """Depth frames from all over the episode, as `_values` gives them."""
        name = f"{camera}_depth"
        files = self._files_of(name)
        if files:
            steps = sorted(step for step in files.listing(name) if step < len(self._steps))
            steps = steps[:: len(steps) // _FILES_TO_JUDGE + 1]
        else:
            steps = [at for at in range(len(self._steps)) if self.embedded(name, at) is not None]
        for step in steps:
            with contextlib.suppress(DataError):  # It counts only if a row needs that frame.
                yield self._values(name, step)

    def _has_planes(self, camera: str) -> bool:
        return self.miscs[0].get(f"{camera}_camera_far") is not None

    def proves_metres(self, camera: str) -> bool | None:
        """Whether its depth exceeds 1. None unless it comes in floats whose unit is open."""
        name = f"{camera}_depth"
        files = self._files_of(name)
        if self._settings.depth_unit(camera) != "auto" or not self._has_planes(camera):
            return None
        if files and not files.holds_arrays(name):
            return None
        proven = None
        for values, _ in self._samples(camera):
            if values.dtype.kind != "f":
                return None
            proven = bool((values[np.isfinite(values)] > _ABOVE_ONE).any())
            if proven:
                break
        return proven

    def _float_unit(self, camera: str) -> str:
        """RLBench sets the unit for each camera, and records it nowhere."""
        known = self.findings.depth_units
        unit = self._settings.depth_unit(camera)
        if unit != "auto":
            known[camera] = unit
        elif camera not in known:
            if self.proves_metres(camera) is False:
                raise DataError(describe_open_unit([camera], self._settings))
            known[camera] = "metres"
        return known[camera]


@dataclass(frozen=True)
class RecordedFrames:
    """Implements `FrameSource`."""

    recorded: RecordedCameras
    camera: str
    kind: str

    @property
    def exists(self) -> bool:
        return self.recorded.has_frames(self.camera, self.kind)

    def describe_missing(self, steps: Sequence[int]) -> str | None:
        return self.recorded.describe_missing(self.camera, self.kind, steps)

    def frame(self, step: int, rough: bool = False) -> Array:
        return self.recorded.frame(self.camera, self.kind, step, rough)

    def checksum(self, step: int) -> int:
        return self.recorded.checksum(self.camera, self.kind, step)

"""An episode's cameras. Each may or may not have colour, depth and calibration."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from peract2_zarr.messages.errors import DataError
from peract2_zarr.schema import Array

Calibration = Callable[[int], tuple[Array, Array]]
"""From a step to camera to world (4, 4) and the camera matrix (3, 3)."""


def thinning_stride(height: int, width: int) -> int:
    """For a frame of about 128 pixels a side, which shows whether a camera runs."""
    return max(max(height, width) // 128, 1)


class FrameSource(Protocol):
    """One camera's frames of one kind: rgb, depth or mask. Each is read only when it is used."""

    @property
    def exists(self) -> bool:
        """False if the format has such frames, but this recording has none of them."""

    def describe_missing(self, steps: Sequence[int]) -> str | None:
        """Name the frames among `steps` that are absent, if any are."""

    def frame(self, step: int, rough: bool = False) -> Array:
        """rgb (H, W, 3) uint8, depth (H, W) float64 in metres, or mask (H, W) handles.

        With `rough`, depth may come rounded to float16 and colour thinned, where that is faster.
        """

    def checksum(self, step: int) -> int:
        """Of the frame as recorded, found without decoding it."""


@dataclass(frozen=True)
class Cameras:
    names: tuple[str, ...] = ()
    sources: Mapping[tuple[str, str], FrameSource] = field(default_factory=dict)  # By camera, kind.
    calibrations: Mapping[str, Calibration] = field(default_factory=dict)
    how_to_restore: str = ""  # What to do about a missing frame, as the start of a sentence.
    preferred: tuple[str, ...] = ()  # Those that are taken unless others are chosen, if not all.
    # Told the cameras, kind and steps that are read next, so that a server is asked all at once.
    expect: Callable[[Sequence[str], str, Sequence[int]], None] = lambda *_: None

    @property
    def with_frames(self) -> tuple[str, ...]:
        """Those that have colour or depth."""
        kinds = ("rgb", "depth")
        return tuple(name for name in self.names if any(self.has_frames(name, k) for k in kinds))

    def is_calibrated(self, camera: str) -> bool:
        return camera in self.calibrations

    def calibration(self, camera: str, step: int) -> tuple[Array, Array]:
        return self.calibrations[camera](step)

    def has_frames(self, camera: str, kind: str) -> bool:
        return (camera, kind) in self.sources and self.sources[camera, kind].exists

    def describe_missing(self, camera: str, kind: str, steps: Sequence[int]) -> str | None:
        if (camera, kind) not in self.sources:
            return f"no {kind} is given for {camera}"
        return self.sources[camera, kind].describe_missing(steps)

    def source(self, camera: str, kind: str) -> FrameSource:
        if (camera, kind) not in self.sources:
            raise DataError(
                f"no {kind} is given for {camera}. {self.how_to_restore}, or leave it out with "
                "`images=`."
            )
        return self.sources[camera, kind]

    def frame(self, camera: str, kind: str, step: int, rough: bool = False) -> Array:
        return self.source(camera, kind).frame(step, rough)


def calibration_by_step(camera: str, camera_to_world: Array, intrinsics: Array) -> Calibration:
    """From (steps, 4, 4) and (steps, 3, 3)."""

    def at(step: int) -> tuple[Array, Array]:
        if not (np.isfinite(camera_to_world[step]).all() and np.isfinite(intrinsics[step]).all()):
            raise DataError(
                f"{camera}'s calibration is NaN or infinite at step {step}. Correct it."
            )
        return camera_to_world[step], intrinsics[step]

    return at

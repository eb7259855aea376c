"""Cameras as rigs have them: each may or may not have colour, depth and calibration."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from peract2_zarr.episode import Findings
from peract2_zarr.messages.errors import DataError
from peract2_zarr.schema import Array


class Film(Protocol):
    """One camera's frames of one kind. A frame is fetched only when it is used."""

    def describe_missing(self, steps: Sequence[int]) -> str | None:
        """Name the frames among `steps` that are absent, if any are."""

    def frame(self, step: int) -> Array:
        """As `Cameras.frame` gives it."""

    def checksum(self, step: int) -> int:
        """Of the frame as recorded, found without decoding it."""


class Calibration(NamedTuple):
    camera_to_world: Array  # (steps, 4, 4)
    intrinsics: Array  # (steps, 3, 3)


@dataclass(frozen=True)
class RigCameras:
    """Implements `Cameras`."""

    names: tuple[str, ...]
    calibrations: Mapping[str, Calibration]
    films: Mapping[tuple[str, str], Film]  # By camera and kind.
    how_to_restore: str
    findings: Findings = field(default_factory=Findings)
    may_lack: bool = True

    def is_calibrated(self, camera: str) -> bool:
        return camera in self.calibrations

    def calibration(self, camera: str, step: int) -> tuple[Array, Array]:
        camera_to_world, intrinsics = (matrices[step] for matrices in self.calibrations[camera])
        if not (np.isfinite(camera_to_world).all() and np.isfinite(intrinsics).all()):
            raise DataError(
                f"{camera}'s calibration is NaN or infinite at step {step}. Correct it."
            )
        return camera_to_world, intrinsics

    def has_frames(self, camera: str, kind: str) -> bool:
        return (camera, kind) in self.films

    def proves_metres(self, camera: str) -> bool | None:
        return None

    def describe_missing(self, camera: str, kind: str, steps: Sequence[int]) -> str | None:
        if not self.has_frames(camera, kind):
            return f"no {kind} is given for {camera}"
        return self.films[camera, kind].describe_missing(steps)

    def _film(self, camera: str, kind: str, step: int) -> Film:
        missing = self.describe_missing(camera, kind, [step])
        if missing:
            raise DataError(f"{missing}. {self.how_to_restore}, or leave it out with `images=`.")
        return self.films[camera, kind]

    def frame(self, camera: str, kind: str, step: int, half: bool = False) -> Array:
        return self._film(camera, kind, step).frame(step)

    def expect(self, cameras: Sequence[str], kind: str, steps: Sequence[int]) -> None:
        pass

    def checksum(self, camera: str, kind: str, step: int) -> int:
        return self._film(camera, kind, step).checksum(step)

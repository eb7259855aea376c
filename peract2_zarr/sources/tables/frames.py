"""An array of pictures as a camera's frames, in our colours and units."""

import abc
from collections.abc import Sequence
from typing import NamedTuple

import deflate

from peract2_zarr.messages.errors import DataError
from peract2_zarr.schema import Array
from peract2_zarr.sources import pictures
from peract2_zarr.sources.frames import as_frame, describe_odd_metres, with_holes
from peract2_zarr.sources.robot_file.keys import CameraKeys

LEAST_SIDE = 8  # Below this an array is a matrix, not a picture.


class WantedFrames(NamedTuple):
    array: str
    kind: str
    camera: CameraKeys
    steps: int
    ignore_extra: bool = False


class ArrayFrames(abc.ABC):
    """Implements `FrameSource`. A format only has to count its pictures, and read one."""

    exists = True

    def __init__(self, wanted: WantedFrames) -> None:
        self.wanted = wanted
        self._checksums: dict[int, int] = {}

    @abc.abstractmethod
    def count(self) -> int: ...

    @abc.abstractmethod
    def read(self, step: int) -> Array | bytes:
        """Pixels, or the bytes of a picture's file."""

    def describe_absent_file(self) -> str | None:
        return None

    def describe_missing(self, steps: Sequence[int]) -> str | None:
        if max(steps, default=0) >= self.wanted.steps:  # As the last one of our own export is.
            return "it is only a target"
        return self.describe_absent_file()

    def check_count(self) -> None:
        count = self.count()
        steps = self.wanted.steps
        if count == steps or (count > steps and self.wanted.ignore_extra):
            return
        remedy = "Leave the camera out with `cameras=`"
        if count > steps:
            remedy = "Pass `ignore_extra_frames=True` if the last ones are left-overs"
        raise DataError(
            f"{self.wanted.array} has {count} frames for {steps} steps, so it is not known which "
            f"frame belongs to which step. {remedy}."
        )

    def recorded(self, step: int) -> Array | bytes:
        """As `read`, which `checksum` then need not do again."""
        recorded = self.read(step)
        data = recorded if isinstance(recorded, bytes) else recorded.tobytes()
        self._checksums[step] = deflate.adler32(data)
        return recorded

    def thinned(self, step: int) -> Array | bytes:
        """As `recorded`, but a format may leave out pixels."""
        return self.recorded(step)

    def checksum(self, step: int) -> int:
        self.check_count()
        if step not in self._checksums:
            self.recorded(step)
        return self._checksums[step]

    def frame(self, step: int, rough: bool = False) -> Array:
        self.check_count()
        array, kind, camera, *_ = self.wanted
        what = f"{array} at step {step}"
        recorded = self.thinned(step) if rough and kind == "rgb" else self.recorded(step)
        if isinstance(recorded, bytes):
            picture = pictures.decode(recorded, kind, what)
        elif recorded.ndim == 3 and recorded.shape[0] < LEAST_SIDE <= recorded.shape[2]:
            picture = pictures.Picture(recorded.transpose(1, 2, 0))
        else:
            picture = pictures.Picture(recorded)
        frame = camera.turn.upright(as_frame(picture.pixels, kind, what))
        if kind == "depth":
            return _metres(frame, camera, what)
        is_marked = bool(camera.rgb_if_comment and camera.rgb_if_comment in picture.comment)
        if camera.colour_order == "bgr" and not is_marked:
            return frame[..., ::-1]
        return frame


def _metres(depth: Array, camera: CameraKeys, what: str) -> Array:
    metres = with_holes(depth) * camera.depth_scale
    odd = describe_odd_metres(metres)
    if odd:
        raise DataError(f"{what} {odd}. Correct the camera's depth_scale.")
    return metres

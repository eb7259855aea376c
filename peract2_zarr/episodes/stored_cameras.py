"""The cameras of a store's episode."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field

import deflate
import numpy as np

from peract2_zarr.episode import Findings
from peract2_zarr.schema import Array
from peract2_zarr.store.reading.store import Store


@dataclass(eq=False)
class StoredCameras:
    """Implements `Cameras`. A step is a position among `rows`."""

    store: Store
    rows: Array
    names: tuple[str, ...]
    findings: Findings
    may_lack: bool = True
    how_to_restore: str = "Convert it again"
    # By kind, the step that was read last. A chunk holds all cameras, so it is decoded once.
    _last: dict[str, tuple[int, Array]] = field(default_factory=dict)

    def _has(self, camera: str, name: str) -> bool:
        is_held = name in self.store and not self.store._is_blank(name)
        return is_held and camera not in self.store._cameras_without(name)

    @functools.cached_property
    def _matrices(self) -> tuple[Array, Array]:
        """Other code may have stored extrinsics alone, which still show how a camera moves."""
        extrinsics = self.store.read("extrinsics", self.rows).astype(np.float64)
        if "intrinsics" not in self.store:
            return extrinsics, np.full((*extrinsics.shape[:2], 3, 3), np.nan)
        return extrinsics, self.store.read("intrinsics", self.rows).astype(np.float64)

    def is_calibrated(self, camera: str) -> bool:
        return self._has(camera, "extrinsics")

    def calibration(self, camera: str, step: int) -> tuple[Array, Array]:
        extrinsics, intrinsics = self._matrices
        at = self.names.index(camera)
        return extrinsics[step, at], intrinsics[step, at]

    def has_frames(self, camera: str, kind: str) -> bool:
        return self._has(camera, kind)

    def proves_metres(self, camera: str) -> bool | None:
        return None

    def describe_missing(self, camera: str, kind: str, steps: Sequence[int]) -> str | None:
        if self.has_frames(camera, kind):
            return None
        if self.store.metadata.blank:
            return "the store's frames are blank"
        return "not in the store"

    def frame(self, camera: str, kind: str, step: int, half: bool = False) -> Array:
        if kind not in self._last or self._last[kind][0] != step:
            self._last[kind] = step, self.store.read(kind, [self.rows[step]])[0]
        frame = self._last[kind][1][self.names.index(camera)]
        if kind == "rgb":
            return frame.transpose(1, 2, 0)
        return frame

    def expect(self, cameras: Sequence[str], kind: str, steps: Sequence[int]) -> None:
        pass

    def checksum(self, camera: str, kind: str, step: int) -> int:
        return deflate.adler32(self.frame(camera, kind, step).tobytes())

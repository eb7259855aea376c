"""Make the row of one live observation, by the code that made the store's."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from peract2_zarr.config import Settings
from peract2_zarr.config.groups.readers import DepthUnit
from peract2_zarr.geometry.backend import to_numpy
from peract2_zarr.messages.errors import DataError, UsageError
from peract2_zarr.messages.text import counted, listing
from peract2_zarr.model.episode import Episode
from peract2_zarr.rows.build import observed_rows
from peract2_zarr.rows.layout import Layout, narrowed
from peract2_zarr.schema import Array
from peract2_zarr.sources.arrays import episode_from_arrays
from peract2_zarr.sources.rlbench.live import episode_from_observation

_ANY_POSE = [0, 0, 0, 0, 0, 0, 1]


class Observer:
    def __init__(self, layout: Layout, settings: Settings, needs_poses: bool) -> None:
        self._layout = layout
        self._settings = settings
        self._needs_poses = needs_poses
        # Only RLBench's observations have clipping planes, so in arrays such a camera is metric.
        units: dict[str, DepthUnit] = {}
        for camera in layout.cameras:
            unit = settings.depth_unit(camera)
            units[camera] = "auto" if unit == "unit" else unit
        self._for_arrays = dataclasses.replace(settings, depth_units=units)
        self._units: dict[str, str] = {}  # By camera, once an observation has proved it.

    def row(self, observation: Any, arrays: Mapping[str, Any], filmed: bool) -> dict[str, Array]:
        """Each array has one row, and `proprioception` only the current state."""
        if filmed:
            layout = self._layout
        else:
            layout = dataclasses.replace(self._layout, cameras=())
        try:
            episode = self._episode(observation, arrays, layout)
            episode.findings.depth_units |= self._units
            self._check(episode, layout)
            blocks = observed_rows(episode, [0], layout, self._settings)
            row = {name: block.copy() for name, block in blocks}
            states = narrowed(episode.states, np.dtype(np.float32), "the gripper's state")
        except DataError as error:
            raise DataError(f"The observation cannot be encoded: {error}") from error
        self._units = episode.findings.depth_units
        return row | {"proprioception": states[None]}

    def _episode(self, observation: Any, arrays: Mapping[str, Any], layout: Layout) -> Episode:
        if isinstance(observation, Mapping) and "poses" in observation:
            observation, arrays = None, observation
        if (observation is None) == (not arrays):
            raise UsageError("encode takes either an observation, or poses and the other arrays.")
        if observation is not None:
            with_depth = bool(layout.cameras) and "depth" in layout.kinds
            return episode_from_observation(observation, self._settings, with_depth)
        if arrays.get("poses") is None and not self._needs_poses:  # No item shows these.
            arrays = {**arrays, "poses": [_ANY_POSE] * layout.hands}
        return episode_from_arrays(self._for_arrays, task="", variation=0, **_one_step(arrays))

    def _check(self, episode: Episode, layout: Layout) -> None:
        if episode.hands != layout.hands:
            raise DataError(f"it has {counted(episode.hands, 'arm')}, not {layout.hands}.")
        cameras = episode.cameras
        lacking = [f"calibration of {c}" for c in layout.calibrated if not cameras.is_calibrated(c)]
        for kind in layout.kinds:
            blind = [c for c in layout.cameras_with(kind) if not cameras.has_frames(c, kind)]
            lacking += [f"{camera}_{kind}" for camera in blind]
        fields = {
            "joint_positions": self._settings.joints,
            "finger_positions": self._settings.fingers,
            "ignore_collisions": self._settings.observed_ignore_collisions,
        }
        lacking += [name for name, on in fields.items() if on and getattr(episode, name) is None]
        if lacking:
            raise DataError(
                f"it lacks {listing(lacking)}. Have them recorded, or if the model does not use "
                "them, leave them out with `cameras=` and `arrays=`."
            )
        joints = episode.joint_positions
        if self._settings.joints and joints is not None and joints.shape[2] != layout.joints:
            raise DataError(f"an arm has {joints.shape[2]} joints, not {layout.joints}.")


def _one_step(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _one_step(item) for name, item in value.items()}
    if value is None:
        return None
    return to_numpy(value)[None]

"""Build the row of each live observation in turn, keeping the history between them."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from peract2_zarr.config import Settings
from peract2_zarr.episode import Episode
from peract2_zarr.geometry.backend import to_numpy
from peract2_zarr.messages.errors import DataError, UsageError
from peract2_zarr.messages.text import counted, listing
from peract2_zarr.rows.build import observed_rows, pose_rows
from peract2_zarr.rows.layout import Layout
from peract2_zarr.rows.states import on_the_side_of
from peract2_zarr.schema import Array
from peract2_zarr.sources.arrays import episode_from_arrays
from peract2_zarr.sources.rlbench.live import episode_from_observation


class Observer:
    def __init__(self, layout: Layout, settings: Settings, first_side: Any = None) -> None:
        self._layout, self.settings, self._first_side = layout, settings, first_side
        # Only RLBench's observations have clipping planes, so in arrays such a camera is metric.
        units = {camera: settings.depth_unit(camera) for camera in layout.cameras}
        units = {camera: "auto" if unit == "unit" else unit for camera, unit in units.items()}
        self._for_arrays = dataclasses.replace(settings, depth_units=units)
        self._units: dict[str, str] = {}  # By camera, once an observation has proved it.
        self._history: Array | None = None

    def reset(self) -> None:
        self._history = None

    def current(self) -> Array:
        """(hands, 8) the state that was observed last."""
        if self._history is None:
            raise UsageError("Nothing has been observed since the reset. Call encode first.")
        return self._history[-1]

    def observe(self, observation: Any, arrays: Mapping[str, Any]) -> dict[str, Array]:
        """A batch of one row. An observation that is refused leaves the history as it was."""
        layout, settings = self._layout, self.settings
        try:
            episode = self._episode(observation, arrays)
            episode.cameras.findings.depth_units |= self._units
            self._check(episode)
            rows = {n: block.copy() for n, block in observed_rows(episode, [0], layout, settings)}
            # The row before a target, which for want of one is the current state again.
            earlier = [] if self._history is None else [self._history]
            states = episode.states
            if self._first_side is not None and not earlier:
                states = on_the_side_of(states, np.array(self._first_side))
            track = np.concatenate([*earlier, states, states])
            rows["proprioception"] = pose_rows(track, settings)[0][-1:]
        except DataError as error:
            raise DataError(f"The observation cannot be encoded: {error}") from error
        self._units = episode.cameras.findings.depth_units
        self._history = rows["proprioception"][0].copy()
        return rows

    def _episode(self, observation: Any, arrays: Mapping[str, Any]) -> Episode:
        if isinstance(observation, Mapping) and "poses" in observation:
            observation, arrays = None, observation
        if (observation is None) == (not arrays):
            raise UsageError("encode takes either an observation, or poses and the other arrays.")
        if observation is not None:
            return episode_from_observation(observation, self.settings)

        def one_step(value: Any) -> Any:
            if isinstance(value, Mapping):
                return {camera: one_step(item) for camera, item in value.items()}
            return None if value is None else to_numpy(value)[None]

        return episode_from_arrays(self._for_arrays, task="", variation=0, **one_step(arrays))

    def _check(self, episode: Episode) -> None:
        layout, settings, cameras = self._layout, self.settings, episode.cameras
        if episode.hands != layout.hands:
            raise DataError(f"it has {counted(episode.hands, 'arm')}, not {layout.hands}.")
        lacking = [f"calibration of {c}" for c in layout.calibrated if not cameras.is_calibrated(c)]
        lacking += [
            f"{camera}_{kind}"
            for kind in layout.kinds
            for camera in layout.cameras_with(kind)
            if not cameras.has_frames(camera, kind)
        ]
        fields = {
            "joint_positions": settings.joints,
            "finger_positions": settings.fingers,
            "ignore_collisions": settings.observed_ignore_collisions,
        }
        lacking += [name for name, on in fields.items() if on and getattr(episode, name) is None]
        if lacking:
            raise DataError(
                f"it lacks {listing(lacking)}. Have them recorded, or if the model does not use "
                "them, leave them out with the adapter's cameras= and arrays=."
            )

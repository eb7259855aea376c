"""Build the row of each live observation in turn, keeping the history between them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from peract2_zarr.config import Settings
from peract2_zarr.episode import Episode
from peract2_zarr.geometry.backend import to_numpy
from peract2_zarr.messages.errors import DataError, UsageError
from peract2_zarr.messages.progress import notice
from peract2_zarr.messages.text import counted, listing
from peract2_zarr.rows.build import observed_rows, pose_rows
from peract2_zarr.rows.layout import Layout
from peract2_zarr.schema import Array
from peract2_zarr.sources.arrays import episode_from_arrays
from peract2_zarr.sources.rlbench.live import episode_from_observation


class Observer:
    def __init__(self, layout: Layout, settings: Settings) -> None:
        self._layout, self._settings = layout, settings
        self._units: dict[str, str] = {}
        self._told: set[str] = set()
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
        layout, settings = self._layout, self._settings
        try:
            episode = self._episode(observation, arrays)
            self._check(episode)
            rows = {n: block.copy() for n, block in observed_rows(episode, [0], layout, settings)}
            # The row before a target, which for want of one is the current state again.
            earlier = [] if self._history is None else [self._history]
            track = np.concatenate([*earlier, episode.states, episode.states])
            rows["proprioception"] = pose_rows(track, settings)[0][-1:]
        except DataError as error:
            raise DataError(f"The observation cannot be encoded: {error}") from error
        self._review(episode)
        self._history = rows["proprioception"][0].copy()
        return rows

    def _episode(self, observation: Any, arrays: Mapping[str, Any]) -> Episode:
        if isinstance(observation, Mapping) and "poses" in observation:
            observation, arrays = None, observation
        if (observation is None) == (not arrays):
            raise UsageError("encode takes either an observation, or poses and the other arrays.")
        if observation is not None:
            return episode_from_observation(observation, self._settings)

        def one_step(value: Any) -> Any:
            if isinstance(value, Mapping):
                return {camera: one_step(item) for camera, item in value.items()}
            return None if value is None else to_numpy(value)[None]

        return episode_from_arrays(self._settings, task="", variation=0, **one_step(arrays))

    def _check(self, episode: Episode) -> None:
        layout, settings, cameras = self._layout, self._settings, episode.cameras
        if episode.hands != layout.hands:
            raise DataError(f"it has {counted(episode.hands, 'arm')}, not {layout.hands}.")
        lacking = [f"calibration of {name}" for name in layout.cameras if name not in cameras.names]
        lacking += [
            f"{camera}_{kind}"
            for camera in layout.cameras
            for kind in layout.kinds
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

    def _review(self, episode: Episode) -> None:
        """One frame says less about the unit of depth than an episode, so a guess is told."""
        findings = episode.cameras.findings
        messages = list(findings.warnings.values())
        for camera, unit in findings.depth_units.items():
            if self._units.setdefault(camera, unit) != unit:
                raise DataError(
                    f"{camera}'s depth exceeds 1 in some observations only, so it is in metres and "
                    'the others are misread. Make the adapter with embedded_depth="metres".'
                )
            if unit == "unit":
                messages.append(
                    "depth that does not exceed 1 is read as 0..1 between the clipping planes. "
                    "Settle its unit with the adapter's embedded_depth= or depth_units="
                )
        for message in set(messages) - self._told:
            notice(f"In an observation: {message}.")
        self._told.update(messages)

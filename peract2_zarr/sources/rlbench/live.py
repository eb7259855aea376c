"""One observation from a running simulator, and the action that goes back to it."""

import copy
import dataclasses
from typing import Any

import numpy as np

from peract2_zarr.geometry.backend import unit
from peract2_zarr.geometry.poses import POSITION, QUATERNION
from peract2_zarr.messages.errors import DataError, UsageError
from peract2_zarr.model.episode import Episode
from peract2_zarr.schema import Array
from peract2_zarr.settings import Settings
from peract2_zarr.sources.rlbench.cameras import RecordedCameras
from peract2_zarr.sources.rlbench.demo import episode_from_demo
from peract2_zarr.sources.rlbench.observations import mapping_of, with_attributes


def episode_from_observation(observation: object, settings: Settings, with_depth: bool) -> Episode:
    """`with_depth` finds the depth of those cameras that have only a point cloud."""
    step = with_attributes(observation)
    depths = _depths_from_clouds(step, settings) if with_depth else {}
    if depths:
        frames = {f"{camera}_depth": depth for camera, depth in depths.items()}
        step = copy.copy(step)
        step.perception_data = {**mapping_of(step, "perception_data"), **frames}
        units = settings.depth_units | dict.fromkeys(depths, "metres")
        settings = dataclasses.replace(settings, depth_units=units)  # type: ignore[arg-type]
    return episode_from_demo([step], "", settings, variation=0)


def _depths_from_clouds(step: Any, settings: Settings) -> dict[str, Array]:
    cameras = RecordedCameras([step], None, settings)
    depths = {}
    for camera in cameras.names:
        name = f"{camera}_point_cloud"
        cloud = cameras.embedded(name, 0)
        if cloud is None or cameras.has_frames(camera, "depth"):
            continue
        cloud = np.asarray(cloud, np.float64)
        if cloud.ndim != 3 or cloud.shape[2] != 3:
            raise DataError(f"{name} has the shape {cloud.shape}, not (H, W, 3). Give the depth.")
        camera_to_world = cameras.calibration(camera, 0)[0]
        optical_axis = camera_to_world[:3, 2]
        origin = camera_to_world[:3, 3]
        depths[camera] = (cloud - origin) @ optical_axis
    return depths


def simulator_command(poses: Array, is_open: Array, ignore_collisions: Array | None) -> Array:
    """From (hands, 7), (hands,) and flags, the left hand first. The simulator has it last.

    Two arms need the flags. Without the freedom to collide, an arm that has no free path stands.
    """
    if not (np.isfinite(poses).all() and poses[:, QUATERNION].any(axis=1).all()):
        raise UsageError("The pose holds NaN, infinity or a zero quaternion. Check the model.")
    columns = [poses[:, POSITION], unit(poses[:, QUATERNION]), is_open[:, None]]
    if ignore_collisions is not None or len(poses) == 2:
        flags = np.reshape(1 if ignore_collisions is None else ignore_collisions, (-1, 1)) > 0.5
        if len(flags) not in (1, len(poses)):
            raise UsageError(f"ignore_collisions has {len(flags)} flags for {len(poses)} hands.")
        columns.append(np.broadcast_to(flags, (len(poses), 1)))
    return np.concatenate(columns, axis=1)[::-1].reshape(-1)

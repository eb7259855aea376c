"""One observation from a running simulator, and the action that goes back to it."""

import numpy as np

from peract2_zarr.config import Settings
from peract2_zarr.episode import Episode
from peract2_zarr.geometry.backend import unit
from peract2_zarr.messages.errors import UsageError
from peract2_zarr.schema import Array
from peract2_zarr.sources.rlbench.demo import episode_from_demo


def episode_from_observation(observation: object, settings: Settings) -> Episode:
    return episode_from_demo([observation], "", settings, variation=0)


def simulator_command(poses: Array, is_open: Array, ignore_collisions: Array | None) -> Array:
    """From (hands, 7), (hands,) and flags, the left hand first. The simulator has it last."""
    if not (np.isfinite(poses).all() and poses[:, 3:].any(axis=1).all()):
        raise UsageError("The pose holds NaN, infinity or a zero quaternion. Check the model.")
    columns = [poses[:, :3], unit(poses[:, 3:]), is_open[:, None]]
    if ignore_collisions is not None or len(poses) == 2:
        flags = np.reshape(0 if ignore_collisions is None else ignore_collisions, (-1, 1)) > 0.5
        if len(flags) not in (1, len(poses)):
            raise UsageError(f"ignore_collisions has {len(flags)} flags for {len(poses)} hands.")
        columns.append(np.broadcast_to(flags, (len(poses), 1)))
    return np.concatenate(columns, axis=1)[::-1].reshape(-1)

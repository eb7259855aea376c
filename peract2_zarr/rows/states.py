"""Histories and actions, for poses and for joints."""

import numpy as np

from peract2_zarr.geometry.poses import interpolate_pose
from peract2_zarr.schema import Array


def history_indices(rows: int, history: int) -> Array:
    """(rows, history) keyframes up to each row's own, padded with the first."""
    return np.maximum(np.arange(rows)[:, None] + np.arange(1 - history, 1), 0)


def target_indices(rows: int, horizon: int) -> tuple[Array, Array]:
    """(rows, horizon) keyframes after each row's own, padded with the last; and which are real."""
    ahead = np.arange(rows)[:, None] + np.arange(1, horizon + 1)
    return np.minimum(ahead, rows), ahead <= rows


def path_times(steps: Array, horizon: int) -> Array:
    """The keyframes' steps with `horizon - 2` evenly spaced times between each pair."""
    offsets = np.diff(steps)[:, None] * np.arange(horizon - 1) / (horizon - 1)
    return np.append(steps[:-1, None] + offsets, steps[-1])


def sample_at(states: Array, times: Array, poses: bool) -> Array:
    """`states` (steps, hands, n) at fractional steps. Whole steps are copied as they are."""
    before = np.floor(times).astype(int)
    sampled = states[before]
    between = times > before
    a, b = sampled[between], states[before[between] + 1]
    fraction = (times - before)[between, None]
    if poses:
        sampled[between] = interpolate_pose(a, b, fraction)
    else:
        sampled[between, :, :-1] = (a + fraction[..., None] * (b - a))[..., :-1]
    return sampled


def make_continuous(states: Array) -> Array:
    """`states` (n, hands, 8) with each quaternion on the side of the one before it."""
    quats = states[..., 3:7]
    flips = np.where((quats[1:] * quats[:-1]).sum(axis=-1) < 0, -1, 1)
    result = states.copy()
    result[1:, :, 3:7] *= np.cumprod(flips, axis=0)[..., None]
    return result


def chain(track: Array, history: int, horizon: int, path: bool = False) -> tuple[Array, Array]:
    """Histories and actions from an episode's keyframes, or from its states at `path_times`."""
    keyframes = track[:: horizon - 1] if path else track
    rows = len(keyframes) - 1
    if path:
        targets = np.arange(rows)[:, None] * (horizon - 1) + np.arange(horizon)
    else:
        targets = target_indices(rows, horizon)[0]
    return keyframes[history_indices(rows, history)], track[targets]

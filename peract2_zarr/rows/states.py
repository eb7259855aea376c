"""Histories and actions, for poses and for joints."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from peract2_zarr.geometry.poses import QUATERNION, interpolate_pose
from peract2_zarr.model.kinematics import across_seams
from peract2_zarr.schema import Array


class Timeline(NamedTuple):
    """The steps that an episode's rows observe, and then its last keyframe."""

    steps: Array
    is_key: Array

    @classmethod
    def of(cls, keyframes: Sequence[int], observe_every: int | None = None) -> "Timeline":
        between = np.arange(0, keyframes[-1], observe_every or keyframes[-1])
        steps = np.union1d(keyframes, between[between > keyframes[0]]).astype(int)
        return cls(steps, np.isin(steps, keyframes))

    @property
    def seen(self) -> list[int]:
        return self.steps[:-1].tolist()

    def repeats(self, observe_every: int) -> Array:
        """(rows,) PerAct starts at every n-th step, and goes on through all later keyframes."""
        starts = self.steps[:-1] % observe_every == 0
        earlier = np.cumsum(starts) - starts
        return np.maximum(starts + self.is_key[:-1] * earlier, 1).astype(np.int32)


def history_indices(is_key: Array, history: int) -> Array:
    """(rows, history) the keyframes before each row, padded with the first, and then the row."""
    rows = np.arange(len(is_key) - 1)
    keys = np.flatnonzero(is_key)
    before = np.searchsorted(keys, rows)[:, None] + np.arange(1 - history, 0)
    return np.column_stack([keys[np.maximum(before, 0)], rows])


def target_indices(is_key: Array, horizon: int) -> tuple[Array, Array]:
    """(rows, horizon) keyframes after each row's own, padded with the last; and which are real."""
    keys = np.flatnonzero(is_key)
    ahead = np.searchsorted(keys, np.arange(len(is_key) - 1), "right")[:, None] + np.arange(horizon)
    return keys[np.minimum(ahead, len(keys) - 1)], ahead < len(keys)


def path_times(steps: Array, horizon: int) -> Array:
    """The keyframes' steps with `horizon - 2` evenly spaced times between each pair."""
    offsets = np.diff(steps)[:, None] * np.arange(horizon - 1) / (horizon - 1)
    return np.append(steps[:-1, None] + offsets, steps[-1])


def sample_at(states: Array, times: Array, poses: bool) -> Array:
    """`states` (steps, hands, n) at fractional steps. Whole steps are copied as they are."""
    before = np.floor(times).astype(int)
    sampled = states[before]
    between = times > before
    a = sampled[between]
    b = states[before[between] + 1]
    fraction = (times - before)[between, None]
    if poses:
        sampled[between] = interpolate_pose(a, b, fraction)
    else:
        with np.errstate(invalid="ignore", over="ignore"):  # Such joints are refused afterwards.
            sampled[between, :, :-1] = (a + fraction[..., None] * across_seams(b - a))[..., :-1]
    return sampled


def make_continuous(states: Array, is_key: Array | None = None) -> Array:
    """`states` (n, hands, 8) with each quaternion on the side of the keyframe's before it."""
    is_key = np.ones(len(states), bool) if is_key is None else is_key
    before = np.flatnonzero(is_key)[np.cumsum(is_key)[:-1] - 1]
    quats = states[..., QUATERNION]
    flips = np.where((quats[1:] * quats[before]).sum(axis=-1) < 0, -1, 1)
    signs = np.cumprod(np.where(is_key[1:, None], flips, 1), axis=0)
    result = states.copy()
    result[1:, :, QUATERNION] *= np.where(is_key[1:, None], signs, signs * flips)[..., None]
    return result


def on_the_side_of(states: Array, quats: Array) -> Array:
    """`states` (..., 8) with each quaternion's sign such that it is near that in `quats`."""
    result = states.copy()
    are_opposite = (states[..., QUATERNION] * quats).sum(axis=-1) < 0
    result[are_opposite, QUATERNION] *= -1
    return result


def chain(
    track: Array, history: int, horizon: int, is_key: Array | None = None
) -> tuple[Array, Array]:
    """Histories and actions from the states on a timeline. By default all are keyframes."""
    is_key = np.ones(len(track), bool) if is_key is None else is_key
    return track[history_indices(is_key, history)], track[target_indices(is_key, horizon)[0]]


def chain_paths(track: Array, history: int, horizon: int) -> tuple[Array, Array]:
    """Histories and actions from the states at `path_times`."""
    keyframes = track[:: horizon - 1]
    targets = np.arange(len(keyframes) - 1)[:, None] * (horizon - 1) + np.arange(horizon)
    return chain(keyframes, history, 1)[0], track[targets]

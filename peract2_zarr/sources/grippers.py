"""Bring a gripper's readings to a share of fully open, or refuse those that cannot be one."""

import numpy as np

from peract2_zarr.keyframes.gripper import (
    LEAST_METRES,
    WIDEST_METRES,
    looks_like_a_width,
)
from peract2_zarr.messages.errors import DataError
from peract2_zarr.schema import Array, hand_names
from peract2_zarr.settings import Settings

# How far readings may pass the ends. A range that was stated is known to be about right.
_OVERSHOOT = 0.1
STATED_OVERSHOOT = 0.25


def as_shares(readings: Array, settings: Settings, name: str) -> Array:
    """(steps, hands) from 0 to 1. What is not finite is left for `Episode` to refuse."""
    if not np.isfinite(readings).all():
        return readings
    ranges = settings.gripper_ranges(readings.shape[1])
    shares = readings
    if ranges is not None:
        closed, opened = np.array(ranges).T
        with np.errstate(over="ignore"):
            shares = (readings - closed) / (opened - closed)
    for hand, side in enumerate(hand_names(readings.shape[1])):
        own = shares[:, hand]
        stated = ranges and ranges[hand]
        allowed = STATED_OVERSHOOT if stated else _OVERSHOOT
        is_outside = own.min() < -allowed or own.max() > 1 + allowed
        is_narrow = looks_like_a_width(own) if stated is None else False
        if stated not in (None, (0, 1)):
            is_narrow = barely_opening(shares) == hand
        if is_outside or is_narrow:
            if side == "arm":
                whose = name
            else:
                whose = f"the {side} hand's {name}"
            raise DataError(_describe(whose, readings[:, hand], stated))
    return np.clip(shares, 0, 1)


def barely_opening(shares: Array) -> int | None:
    """The hand of (steps, hands) whose stated range must be too wide, so that grasps go unseen.

    While another hand uses its range, one that stirs near its closed end is only idle.
    """
    if shares.max() >= WIDEST_METRES:
        return None
    for hand, readings in enumerate(shares.T):
        if np.ptp(readings) >= 2 * LEAST_METRES and looks_like_a_width(readings):
            return hand
    return None


def _describe(name: str, readings: Array, stated: object) -> str:
    low = float(f"{readings.min():.4g}")
    high = float(f"{readings.max():.4g}")
    found = f"{name} runs from {low:g} to {high:g}"
    if stated:
        return f"{found}, which does not fit the range {stated}. Correct `gripper_range=`."
    return (
        f"{found}, so it is no share of fully open. Say what it reads when closed and when open: "
        f"pass `gripper_range={[low, high]}` if those are its ends, in that order."
    )

"""Bring values to about -1..1, without blowing up those that hardly vary."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from peract2_zarr.geometry.backend import Tensor, floating, like
from peract2_zarr.geometry.poses import GRIPPER, POSITION
from peract2_zarr.messages.errors import UsageError
from peract2_zarr.messages.text import counted, unknown
from peract2_zarr.model.signals import Kind
from peract2_zarr.schema import Array

Mode = Literal["standard", "range", "quantile"]
MODES = ("standard", "range", "quantile")

FARTHEST = 8.0  # No value of the statistics is scaled to more than this.
_LEAST_METRES = 0.01
_LEAST_TURN = 0.02  # Of a rotation's component, or of a joint in radians.
_LEAST_GRIPPER = 0.05  # One that varies by less is scaled as if it went from closed to open.
_SHARE_OF_LARGEST = 0.05
_SHARE_OF_USUAL = 0.01
_QUANTILES = {"min": 0, "q01": 0.01, "q50": 0.5, "q99": 0.99, "max": 1}


@dataclass(frozen=True)
class Scaling:
    """A value is normalised as `(value - centre) / scale`. Both are shaped like one step."""

    centre: list[Any] | float
    scale: list[Any] | float

    def __call__(self, values: Tensor) -> Tensor:
        values = floating(values)
        return (values - like(self.centre, values)) / like(self.scale, values)

    def inverse(self, values: Tensor) -> Tensor:
        values = floating(values)
        check_shape(values, np.shape(self.centre))
        return values * like(self.scale, values) + like(self.centre, values)

    def is_close_to(self, other: "Scaling") -> bool:
        """Whether the two differ by no more than another machine's rounding."""
        own = np.array([self.centre, self.scale])
        theirs = np.array([other.centre, other.scale])
        return own.shape == theirs.shape and bool((abs(own - theirs) <= 1e-3 * own[1]).all())


def check_shape(values: Tensor, statistics: tuple[int, ...]) -> None:
    """Broadcasting would turn one arm's values into two, or scale two arms by one's statistics."""
    if len(statistics) != 2:
        if tuple(values.shape[values.ndim - len(statistics) :]) != statistics:
            raise UsageError(
                f"The values are {tuple(values.shape)}, but have to end in {statistics}."
            )
        return
    hands, width = statistics
    is_one_hand_alone = hands == 1 and values.ndim <= 2
    if values.shape[-1] != width:
        remedy = "Use the loader's rotation="
    elif tuple(values.shape[-2:]) != (hands, width) and not is_one_hand_alone:
        remedy = f"Give (..., {hands}, {width}), or use the statistics of this robot's own store"
    else:
        return
    raise UsageError(
        f"The values are {tuple(values.shape)}, but the statistics are for "
        f"{counted(hands, 'hand')} of {width} values. {remedy}."
    )


def check_mode(mode: object) -> None:
    if mode not in MODES:
        raise UsageError(unknown("mode of normalising", mode, MODES))


def distribution(values: Array) -> dict[str, Any]:
    """Of (n, ...), as `stats` gives it. What is not finite counts as its column's median."""
    values = values.astype(np.float64)
    is_finite = np.isfinite(values)
    if not is_finite.all():
        medians = np.ma.median(np.ma.masked_array(values, ~is_finite), axis=0)
        values = np.where(is_finite, values, np.ma.filled(medians, 0))
    quantiles = np.quantile(values, list(_QUANTILES.values()), axis=0).tolist()
    moments = {"mean": values.mean(axis=0).tolist(), "std": values.std(axis=0).tolist()}
    return moments | dict(zip(_QUANTILES, quantiles, strict=True))


def scaling_of(found: Mapping[str, Any], mode: Mode, kind: Kind, are_motions: bool) -> Scaling:
    """From what `distribution` gives."""
    found = {key: np.array(values, np.float64) for key, values in found.items()}
    if mode == "standard":
        centre = found["mean"]
        spread = found["std"]
    else:
        if mode == "range":
            low = "min"
            high = "max"
        else:
            low = "q01"
            high = "q99"
        centre = (found[high] + found[low]) / 2
        spread = (found[high] - found[low]) / 2
    reach = np.maximum(found["max"] - centre, centre - found["min"])
    scale = np.maximum(spread, reach / FARTHEST)

    if kind == "values":  # Their units are unknown, so each is held against the others.
        varying = scale[scale > 0]
        least = _SHARE_OF_USUAL * np.median(varying) if varying.size else 1
        scale = np.where(scale > 0, np.maximum(scale, least), 1)
        return Scaling(centre.astype(np.float32).tolist(), scale.astype(np.float32).tolist())
    are_poses = kind == "pose"
    turn = slice(POSITION.stop if are_poses else 0, GRIPPER)
    scale[:, turn] = _not_below(scale[:, turn], _LEAST_TURN, are_motions)
    if are_poses:
        scale[:, POSITION] = _not_below(scale[:, POSITION], _LEAST_METRES, are_motions)
    scale[spread[:, GRIPPER] < _LEAST_GRIPPER, GRIPPER] = np.maximum(0.5, scale[:, GRIPPER].max())
    return Scaling(centre.astype(np.float32).tolist(), scale.astype(np.float32).tolist())


def _not_below(scales: Array, least: float, are_motions: bool) -> Array:
    """A step of a dense store is a few millimetres, so a motion is held against the largest."""
    if are_motions:
        least = float(np.clip(_SHARE_OF_LARGEST * scales.max(initial=0), least / 10, least))
    return np.maximum(scales, least)

"""What a robot needs of a store besides its rows' form, so that the store need not be there."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from peract2_zarr.geometry.poses import GRIPPER
from peract2_zarr.messages.errors import UsageError
from peract2_zarr.model.fields import FIELDS, ID_ARRAYS
from peract2_zarr.model.row_spec import RowSpec
from peract2_zarr.model.signals import STATE
from peract2_zarr.rows.choose_spec import nominal_size, side_of
from peract2_zarr.rows.stored_grips import stored_grips, stored_limits
from peract2_zarr.schema import GRIPPER_SWING, GRIPPER_THRESHOLD, Array, Mend
from peract2_zarr.settings import Settings
from peract2_zarr.settings.marks import Use, marked
from peract2_zarr.settings.settings import for_live_depth
from peract2_zarr.store.reading.store import Store

_PLAINLY = 5  # Times larger or smaller than anything in the store.


class GripperKind(NamedTuple):
    threshold: float
    swing: float | None  # None if the targets have only two values.


@dataclass(frozen=True)
class StateSizes:
    """How large the numbers of `state` are, by which one in another unit is known."""

    usual: list[float]  # By column, the root of the mean square.
    largest: list[float]
    least_size: float  # Of a whole vector, as `size_of` gives it.
    most_size: float

    @classmethod
    def of(cls, states: Array) -> "StateSizes":
        states = np.nan_to_num(np.abs(states, dtype=np.float64), posinf=0)
        usual = np.sqrt((states**2).mean(axis=0))
        sizes = _size_of(states, usual)
        return cls(
            usual.tolist(), states.max(axis=0).tolist(), float(sizes.min()), float(sizes.max())
        )

    def describe_misfit(self, state: Array) -> str | None:
        usual = np.array(self.usual)
        state = np.nan_to_num(np.abs(state, dtype=np.float64))
        size = float(_size_of(state[None], usual)[0])
        if not self.least_size / _PLAINLY <= size <= self.most_size * _PLAINLY:
            return f"its numbers are about {size:.2g} times as large as those of the training data"
        limits = 2 * _PLAINLY * np.maximum(self.largest, np.median(self.largest))
        if ((state > limits) & (limits > 0)).any():
            at = int((state - limits).argmax())
            return (
                f"its column {at} is {state[at]:.4g} in size, where the training data stays "
                f"within {self.largest[at]:.4g}"
            )
        return None


def _size_of(states: Array, usual: Array) -> Array:
    """For each of (n, columns), the median of its columns as multiples of their usual size."""
    if not usual.any():
        return np.zeros(len(states))
    return np.median(states[:, usual > 0] / usual[usual > 0], axis=1)


@dataclass(frozen=True)
class Live:
    """How an observation is read, and how a target is executed."""

    settings: dict[str, Any]  # Fields of `Settings`.
    gripper: GripperKind
    gripper_ranges_differ: bool = False  # Between the parts of the store.
    task_grippers: dict[str, GripperKind] = field(default_factory=dict)  # Where they differ.
    closed_below: tuple[float, ...] = ()  # By hand, what its grasps reach, if it is continuous.
    id_dtype: str = "int64"
    state_sizes: StateSizes | None = None


def rows_for(store: Store, names: Sequence[str]) -> RowSpec:
    """Of these arrays, and of those from which any target starts."""
    required = [name for name in store.metadata.required_arrays if name not in ID_ARRAYS]
    rows = store.row_spec(dict.fromkeys([*names, *required]))
    size = rows.size
    if rows.calibrated and not (rows.kinds or rows.blank) and store.holds("intrinsics"):
        intrinsics = np.nan_to_num(store.read("intrinsics", [0])[0, 0])
        size = nominal_size(intrinsics.astype(float)) if intrinsics.shape == (3, 3) else size
    return dataclasses.replace(rows, size=size, reference_quaternion=reference_quaternion_of(store))


def live_of(store: Store, rows: RowSpec) -> Live:
    """Raises if no observation could be made one of these rows."""
    store.check_axes(*(name for name in rows.arrays if name in FIELDS and name not in ID_ARRAYS))
    grippers = _grippers(store) if store.hands else {"": GripperKind(GRIPPER_THRESHOLD, None)}
    ranges = {str(settings["gripper_range"]) for settings in store.metadata.known_settings()}
    sizes = None
    if any(signal.name == STATE for signal in store.metadata.signals) and store.holds(STATE):
        sizes = StateSizes.of(store.read(STATE))
    return Live(
        settings=_recorded_settings(store),
        gripper=next(iter(grippers.values())),
        gripper_ranges_differ=len(ranges) > 1,
        task_grippers=grippers if len(set(grippers.values())) > 1 else {},
        id_dtype=store.spec("task_id").dtype.name,
        state_sizes=sizes,
        closed_below=_closed_below(store)
        if any(gripper.swing for gripper in grippers.values())
        else (),
    )


def _grippers(store: Store) -> dict[str, GripperKind]:
    """By task."""
    values = store.next_targets()[..., GRIPPER]
    flips = bool(np.isin(values, (0, 1)).all())
    kinds = {}
    for row in np.unique(store.read("task_id"), return_index=True)[1].tolist():
        task = store.task_name(row)
        record = store.backend.record_at(int(store.row_numbers[row]))
        limits = stored_limits(store, task, record)
        is_in_other_units = limits.gripper_threshold < limits.gripper_swing
        if flips or is_in_other_units:
            swing = None
        else:
            swing = limits.gripper_swing
        kinds[task] = GripperKind(limits.gripper_threshold, swing)
    return kinds


def _closed_below(store: Store) -> tuple[float, ...]:
    """A third of the way from each hand's widest grasp to where it usually is when open."""
    if not store.has_episodes:
        return ()
    targets = store.next_targets()[..., GRIPPER]
    are_open = np.zeros(targets.shape, bool)
    closes = np.zeros(targets.shape, bool)
    for episode in store.episodes:
        is_open = stored_grips(store, episode.rows, store.record(episode.id)).is_open
        are_open[episode.rows] = is_open[1:]
        closes[episode.rows] = is_open[:-1] & ~is_open[1:]
    levels = []
    for values, is_open, is_grasp in zip(targets.T, are_open.T, closes.T, strict=True):
        widest = values[is_grasp].max() if is_grasp.any() else 1
        usual = np.median(values[is_open]) if is_open.any() else 1
        levels.append(float(widest + max((usual - widest) / 3, GRIPPER_SWING / 2)))
    return tuple(levels)


def _recorded_settings(store: Store) -> dict[str, Any]:
    """Those that decide an observation's values. An edit that drops them keeps its inputs'."""
    known = store.metadata.known_settings()
    found = {}
    if known:
        for name in marked(Settings, Use.LIVE):
            values = [settings[name] for settings in known]
            if values.count(values[0]) == len(values):
                found[name] = values[0]
            elif name == "continuous_quaternions":
                raise UsageError(
                    f"Only part of {store.path} has continuous quaternions, so no observation can "
                    "be encoded like all of it. Convert its parts alike."
                )
    # One observation cannot show that its gripper_pose is frozen.
    if any(Mend.MATRIX_POSE in (record.mended or ()) for record in store.metadata.episodes):
        found["pose_from"] = "matrix"
    return for_live_depth(found)


def reference_quaternion_of(store: Store) -> tuple[tuple[float, ...], ...] | None:
    """(hands, 4) near which each episode's quaternions start, if the store's are continuous."""
    known = store.metadata.known_settings()
    if not (
        store.hands and known and all(recorded["continuous_quaternions"] for recorded in known)
    ):
        return None
    return side_of(store.whole().read("proprioception", [0])[0, 0])

"""What a store's rows look like, in a form that can be saved and used without the store."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from peract2_zarr.config import Settings
from peract2_zarr.config.marks import Use, marked
from peract2_zarr.geometry.poses import GRIPPER, QUATERNION
from peract2_zarr.messages.errors import UsageError
from peract2_zarr.rows.layout import Layout, nominal_size
from peract2_zarr.rows.stored import stored_limits
from peract2_zarr.schema import CALIBRATION, FIELDS, IMAGE_ARRAYS, POSE_ARRAYS, ArraySpec, Mend
from peract2_zarr.store.reading.checks import check_axes
from peract2_zarr.store.reading.store import Store

# The arrays that are known at the moment of observing, and the setting that turns each on.
_OPTIONAL = {
    "proprioception_joints": "joints",
    "finger_positions": "fingers",
    "observed_ignore_collisions": "observed_ignore_collisions",
}
_DTYPE_SETTINGS = {"depth": "depth_dtype"} | dict.fromkeys(CALIBRATION, "calibration_dtype")
OBSERVED = (*IMAGE_ARRAYS, *CALIBRATION, "proprioception", *_OPTIONAL)


class GripperKind(NamedTuple):
    threshold: float
    swing: float | None  # None if the targets have only two values.


@dataclass(frozen=True)
class RowForm:
    """All that is needed to make a row of a live observation, and to execute a target."""

    layout: Layout
    settings: dict[str, Any]  # Fields of `Settings`.
    horizon: int
    gripper: GripperKind
    action: str  # As in the store's metadata, or "unknown".
    gripper_ranges_differ: bool = False  # Between the parts of the store.
    task_grippers: dict[str, GripperKind] = field(default_factory=dict)  # Where they differ.
    id_dtype: str = "int64"


def row_form_of(store: Store, names: Sequence[str]) -> RowForm:
    """Shapes and types come from the arrays, so edited stores and other people's work too."""
    specs = {name: store.spec(name) for name in (*names, *POSE_ARRAYS) if name in FIELDS}
    check_axes(store, *(name for name in specs if name in (*OBSERVED, "action", "action_joints")))
    layout = _layout(store, specs)
    settings = _recorded_settings(store)
    settings["history"] = specs["proprioception"].shape[0]
    for name, option in _OPTIONAL.items():
        settings[option] = name in specs
    if layout.kinds or layout.blank or settings.get("size"):
        settings["size"] = list(layout.size)
    for name, option in _DTYPE_SETTINGS.items():
        if name in specs:
            settings[option] = "float16" if specs[name].dtype.itemsize == 2 else "float32"
    grippers = _grippers(store)
    ranges = {str(own["gripper_range"]) for own in store.metadata.known_settings()}
    return RowForm(
        layout=layout,
        settings=settings,
        horizon=specs["action"].shape[0],
        gripper=next(iter(grippers.values())),
        action=store.metadata.action,
        gripper_ranges_differ=len(ranges) > 1,
        task_grippers=grippers if len(set(grippers.values())) > 1 else {},
        id_dtype=store.spec("task_id").dtype.name,
    )


def _layout(store: Store, specs: dict[str, ArraySpec]) -> Layout:
    frames = [name for name in IMAGE_ARRAYS if name in specs]
    has_calibration = any(name in specs for name in CALIBRATION)
    height = width = 1
    if frames:
        height, width = specs[frames[0]].shape[-2:]
    elif has_calibration and store._holds("intrinsics"):
        intrinsics = np.nan_to_num(store.read("intrinsics", [0])[0, 0])
        height, width = nominal_size(intrinsics.astype(float))
    joints = specs.get("proprioception_joints") or specs.get("action_joints")
    fingers = specs.get("finger_positions")
    blank = tuple(filter(store._is_blank, frames))
    uncalibrated = store.cameras
    if has_calibration:
        uncalibrated = tuple(store._cameras_without("extrinsics"))
    return Layout(
        hands=store.hands,
        cameras=store.cameras if frames or has_calibration else (),
        kinds=tuple(name for name in frames if name not in blank),
        blank=blank,
        size=(height, width),
        joints=joints.shape[-1] - 1 if joints else 7,
        fingers=fingers.shape[-1] if fingers else 2,
        commanded=tuple(store.metadata.commanded or ()),
        without_depth=tuple(store._cameras_without("depth")),
        uncalibrated=uncalibrated,
    )


def _grippers(store: Store) -> dict[str, GripperKind]:
    """By task."""
    values = store._next_keyframes()[..., GRIPPER]
    flips = bool(np.isin(values, (0, 1)).all())
    kinds = {}
    for row in np.unique(store.read("task_id"), return_index=True)[1].tolist():
        task = store.task_name(row)
        record = store._table.record_at(int(store._source_rows[row]))
        limits = stored_limits(store, task, record)
        is_in_other_units = limits.gripper_threshold < limits.gripper_swing
        if flips or is_in_other_units:
            swing = None
        else:
            swing = limits.gripper_swing
        kinds[task] = GripperKind(limits.gripper_threshold, swing)
    return kinds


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


def for_live_depth(settings: dict[str, Any]) -> dict[str, Any]:
    """Live floats are metres, so a source's `depth_scale` is left only for whole numbers."""

    def unscaled(unit: str) -> str:
        if unit == "scaled":
            return "auto"
        return unit

    units = {camera: unscaled(unit) for camera, unit in settings.get("depth_units", {}).items()}
    unit = unscaled(settings.get("embedded_depth", "auto"))
    return settings | {"embedded_depth": unit, "depth_units": units}


def first_side_of(store: Store) -> list[list[float]] | None:
    """(hands, 4) near which each episode's quaternions start, if the store's are continuous."""
    known = store.metadata.known_settings()
    if not known or not all(settings["continuous_quaternions"] for settings in known):
        return None
    return store._whole().read("proprioception", [0])[0, 0, :, QUATERNION].tolist()

"""What a store's rows look like, in a form that can be saved and used without the store."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from peract2_zarr.config import Settings
from peract2_zarr.config.marks import Use, marked
from peract2_zarr.keyframes.stored import stored_limits
from peract2_zarr.messages.errors import UsageError
from peract2_zarr.messages.progress import notice
from peract2_zarr.messages.text import listing
from peract2_zarr.rows.layout import Layout, nominal_size
from peract2_zarr.schema import CALIBRATION, FIELDS, IMAGE_ARRAYS, POSE_ARRAYS, Mend
from peract2_zarr.store.reading.store import Store

# The arrays that are known at the moment of observing, and the setting that turns each on.
_OPTIONAL = {
    "proprioception_joints": "joints",
    "finger_positions": "fingers",
    "observed_ignore_collisions": "observed_ignore_collisions",
}
OBSERVED = (*IMAGE_ARRAYS, "extrinsics", "intrinsics", "proprioception", *_OPTIONAL)


@dataclass(frozen=True)
class Inputs:
    layout: Layout
    settings: dict[str, Any]  # Fields of `Settings`.
    arrays: tuple[str, ...]  # Those that an item has.
    horizon: int
    gripper_threshold: float
    gripper_swing: float | None = None  # If the targets' grippers are continuous.
    first_side: list[list[float]] | None = None  # On whose side an episode's quaternions start.

    def describe_live_cameras(
        self,
        embedded_depth: str | None,
        depth_units: Mapping[str, str] | None,
        calibrated_size: tuple[int, int] | None,
        cropped: bool | None,
    ) -> None:
        """Whatever is given replaces what the store's source was like."""
        if embedded_depth is not None:
            self.settings.update(embedded_depth=embedded_depth, depth_units={})
        if depth_units is not None:
            self.settings.update(depth_units=dict(depth_units))
        if calibrated_size is not None or cropped is not None:
            self.settings.update(
                calibrated_size=calibrated_size, cropped=bool(cropped), rescale_intrinsics=False
            )


def inputs_of(store: Store, needs: list[str]) -> Inputs:
    """Shapes and types come from the arrays, so edited stores and other people's work too."""
    arrays = tuple(name for name in store.arrays if name in OBSERVED)
    if own := [
        n for n in store.arrays if n not in (*FIELDS, "instruction") and store.spec(n).shape
    ]:
        notice(f"{store.path} has {listing(own)}, which cannot be made from an observation.")
    specs = {name: store.spec(name) for name in (*arrays, *needs, *POSE_ARRAYS)}
    store.check_axes(*(name for name in specs if name in FIELDS))
    blank = tuple(name for name in store.metadata.blank if name in specs)
    frames = [name for name in IMAGE_ARRAYS if name in specs]
    filmed = bool(frames) or not specs.keys().isdisjoint(("extrinsics", "intrinsics"))
    if frames:
        height, width = specs[frames[0]].shape[-2:]
    elif store.holds("intrinsics"):
        height, width = nominal_size(
            np.nan_to_num(store.read("intrinsics", [0])[0, 0]).astype(float)
        )
    else:
        height = width = 1
    uncalibrated = store.cameras_without("extrinsics")
    if specs.keys().isdisjoint(CALIBRATION):
        uncalibrated = list(store.cameras)
    layout = Layout(
        without_depth=tuple(store.cameras_without("depth")),
        uncalibrated=tuple(uncalibrated),
        hands=store.hands,
        cameras=store.cameras if filmed else (),
        kinds=tuple(name for name in frames if name not in blank),
        blank=blank,
        size=(height, width),
        joints=specs["proprioception_joints"].shape[-1] - 1
        if "proprioception_joints" in specs
        else 7,
        fingers=specs["finger_positions"].shape[-1] if "finger_positions" in specs else 2,
    )
    settings = _recorded_settings(store) | {
        option: name in specs for name, option in _OPTIONAL.items()
    }
    settings |= {"history": specs["proprioception"].shape[0]}
    if frames or settings.get("size"):
        settings["size"] = [height, width]
    for name, option in (
        ("depth", "depth"),
        ("intrinsics", "calibration"),
        ("extrinsics", "calibration"),
    ):
        if name in specs:
            settings[f"{option}_dtype"] = (
                "float16" if specs[name].dtype.itemsize == 2 else "float32"
            )
    record = store.record(int(store.episode_ids()[0])) if store.record(0) else None
    limits = stored_limits(store, store.task_name(0), record)
    flips = np.isin(store.next_keyframes()[..., -1], (0, 1)).all()
    in_other_units = limits.gripper_threshold < limits.gripper_swing
    swing = None if flips or in_other_units else limits.gripper_swing
    return Inputs(
        layout, settings, arrays, specs["action"].shape[0], limits.gripper_threshold, swing
    )


def _recorded_settings(store: Store) -> dict[str, Any]:
    """Those that decide an observation's values. An edit that drops them keeps its inputs'."""
    known, found = store.metadata.known_settings(), {}
    for name in marked(Settings, Use.LIVE):
        values = [settings[name] for settings in known]
        if values and values.count(values[0]) == len(values):
            found[name] = values[0]
        elif name == "gripper_range" and values:
            notice(f"The parts of {store.path} differ in `gripper_range`, so give shares of open.")
        elif name == "continuous_quaternions" and values:
            raise UsageError(
                f"Only part of {store.path} has continuous quaternions, so no observation can be "
                "encoded like all of it. Convert its parts alike."
            )
    # One observation cannot show that its gripper_pose is frozen.
    if any(Mend.MATRIX_POSE in (record.mended or ()) for record in store.metadata.episodes):
        found["pose_from"] = "matrix"
    return found

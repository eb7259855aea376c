"""What a store's rows look like, in a form that can be saved and used without the store."""

from dataclasses import dataclass
from typing import Any

from peract2_zarr.config import Settings
from peract2_zarr.config.marks import Use, marked
from peract2_zarr.messages.errors import UsageError
from peract2_zarr.messages.progress import notice
from peract2_zarr.messages.text import listing
from peract2_zarr.rows.layout import Layout, nominal_size
from peract2_zarr.schema import FIELDS, IMAGE_ARRAYS, POSE_ARRAYS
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
        height, width = nominal_size(store.read("intrinsics", [0])[0, 0].astype(float))
    else:
        height = width = 1
    layout = Layout(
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
    threshold = float(min(store.gripper_thresholds()))
    return Inputs(layout, settings, arrays, specs["action"].shape[0], threshold)


def _recorded_settings(store: Store) -> dict[str, Any]:
    """Those that decide an observation's values. An edit that drops them keeps its inputs'."""
    metadata = store.metadata
    earlier = [i.get("settings") for edit in metadata.edits for i in edit.get("inputs", ())]
    known = [metadata.settings] if metadata.settings else list(filter(None, earlier))
    defaults, found = vars(Settings()), {}
    for name in marked(Settings, Use.LIVE):
        values = [settings.get(name, defaults[name]) for settings in known]
        if values and values.count(values[0]) == len(values):
            found[name] = values[0]
        elif name == "continuous_quaternions" and values:
            raise UsageError(
                f"Only part of {store.path} has continuous quaternions, so no observation can be "
                "encoded like all of it. Convert its parts alike."
            )
    return found

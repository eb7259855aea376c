"""The documented arrays of a store: their names, axes, types and meaning."""

from dataclasses import dataclass

from peract2_zarr.model.signals import BUILT_IN, COMMAND, STATE, Signal
from peract2_zarr.schema import POSE_NAMES, ArraySpec

_FIXED_LENGTHS = {
    "channel": 3,
    "pose": len(POSE_NAMES),
    "now": 1,
    "world_axis": 4,
    "camera_axis": 4,
    "pixel_axis": 3,
    "ray_axis": 3,
}


@dataclass(frozen=True)
class Field:
    """What one row of an array holds."""

    dimensions: tuple[str, ...]
    dtypes: tuple[str, ...]  # The first is the default.
    meaning: str

    @property
    def axes(self) -> tuple[str | int, ...]:
        """The dimensions, with their length in place of those that always have the same."""
        return tuple(_FIXED_LENGTHS.get(name, name) for name in self.dimensions)

    def fits(self, shape: tuple[int, ...]) -> bool:
        """Whether one row of this shape has the documented axes."""
        if len(shape) != len(self.axes) or 0 in shape:
            return False
        pairs = zip(self.axes, shape, strict=True)
        return all(size == axis for axis, size in pairs if isinstance(axis, int))


def _field_of(signal: Signal) -> Field:
    time_axis = (signal.time_axis,) if signal.time_axis else ()
    return Field((*time_axis, *signal.dimensions), (signal.dtype or "float32",), signal.meaning)


_HALF = ("float16", "float32")
ID_DTYPES = ("uint8", "uint16", "int32")

FIELDS = {
    "rgb": Field(("camera", "channel", "height", "width"), ("uint8",), "colour"),
    "depth": Field(("camera", "height", "width"), _HALF, "metres along the optical axis"),
    "mask": Field(("camera", "height", "width"), ("int32",), "simulator object handles"),
    "extrinsics": Field(("camera", "world_axis", "camera_axis"), _HALF, "camera to world"),
    "intrinsics": Field(("camera", "pixel_axis", "ray_axis"), _HALF, "camera matrix (px)"),
    **{signal.name: _field_of(signal) for signal in BUILT_IN},
    "action_mask": Field(("horizon",), ("bool",), "false where the action is padding"),
    "repeats": Field((), ("int32",), "how often PerAct's demo augmentation gives the row"),
    "task_id": Field((), ID_DTYPES, "index into the task list"),
    "variation": Field((), ID_DTYPES, "variation of the task"),
    "episode_id": Field((), ("int32",), "index into the episode list"),
    "frame_id": Field((), ("int32",), "step in the recording"),
}
IMAGE_ARRAYS = ("rgb", "depth", "mask")
ID_ARRAYS = ("task_id", "variation", "episode_id", "frame_id")
CAMERA_ARRAYS = tuple(name for name, field in FIELDS.items() if "camera" in field.axes)
CALIBRATION = ("extrinsics", "intrinsics")
CALIBRATED_DEPTH = ("depth", "intrinsics", "extrinsics")  # In the order that `unproject` takes.
LABEL_ARRAYS = ("task_id", "variation")
LIVE_ARRAYS = ("poses", "gripper_open", "joint_positions", "joint_velocities")
"""What an observation may have besides the documented arrays."""
RESERVED_NAMES = (
    *FIELDS,
    *LIVE_ARRAYS,
    STATE,
    COMMAND,
    "task",
    "instruction",
    "point_cloud",
    "points",
    "zarr.json",
)
"""No recorded series gets one of these, since a store, a batch or an observation has them."""


def dimension_names(name: str, spec: ArraySpec) -> tuple[str, ...]:
    """For an array's metadata. xarray opens a store only if every array has them."""
    if name in FIELDS and FIELDS[name].fits(spec.shape):
        return "row", *FIELDS[name].dimensions
    return "row", *(f"{name}_{axis}" for axis in range(1, len(spec.shape) + 1))


def is_small(name: str, spec: ArraySpec) -> bool:
    """Whether the array is cheap enough to be held in memory whole."""
    return name not in IMAGE_ARRAYS and spec.row_bytes <= 16384

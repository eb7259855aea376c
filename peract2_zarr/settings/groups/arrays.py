"""Settings that only a command which writes a store follows."""

from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta

from peract2_zarr.schema import JPEG_QUALITY
from peract2_zarr.settings.marks import Count, Size, Use

Codec = Literal["lz4", "zstd"]
Frames = Literal["blosc", "jpeg"]
Quality = Annotated[int, Meta(ge=1, le=100, description="a whole number from 1 to 100")]


@dataclass(frozen=True, kw_only=True)
class ArraySettings:
    """What a row holds."""

    images: Annotated[Literal["auto", "rgb", "depth", "none"], Use.UNRECORDED] = "auto"
    """Which frames to store. auto means rgb and depth, unless the source has no frames at all."""
    blank_images: Annotated[bool, Use.UNRECORDED] = False
    """If there are no frames to store, add rgb and depth that are all zeros and marked as blank."""
    size: Annotated[Count | Size | None, Use.LIVE] = None
    """Resize the frames to a square of this side, or to a height and a width. The intrinsics are
    scaled to match."""
    masks: bool = False
    """Store the segmentation masks."""
    history: Count = 3
    """How many keyframes proprioception holds, the current one included."""
    action: Literal["keyframe", "rows", "path"] = "keyframe"
    """What an action is: the next keyframe, the next `horizon` keyframes (rows), or the recorded
    path to the next keyframe, resampled to `horizon` poses."""
    horizon: Count = 1
    """How many poses an action holds."""
    signals: Annotated[tuple[str, ...] | None, Use.CHANGEABLE] = None
    """Store only these of the recorded series, or none. The default is all. Without poses, state
    and command are always stored."""
    joints: bool = True
    """Store the joint angles, if they were recorded."""
    fingers: bool = False
    """Store the finger positions."""
    ignore_collisions: bool = False
    """Store the planner's ignore_collisions flag at the next keyframe."""
    observed_ignore_collisions: bool = False
    """Store the planner's ignore_collisions flag at the observed step, which PerAct2 reads."""
    continuous_quaternions: Annotated[bool, Use.LIVE] = False
    """Choose each quaternion's sign so that it is close to the one before it, and an episode's
    first so that it is close to the store's first."""

    @property
    def image_size(self) -> tuple[int, int] | None:
        if isinstance(self.size, int):
            return self.size, self.size
        return self.size


@dataclass(frozen=True, kw_only=True)
class StorageSettings:
    """How the rows are stored."""

    depth_dtype: Literal["float16", "float32"] = "float16"
    """The type in which depth is stored."""
    calibration_dtype: Literal["float16", "float32"] = "float16"
    """The type in which extrinsics and intrinsics are stored."""
    id_dtype: Annotated[Literal["uint8", "uint16", "int32"], Use.CHANGEABLE] = "uint8"
    """The type in which task_id and variation are stored. A source with more tasks or texts than
    that can number gets a wider one."""
    codec: Codec = "lz4"
    """The compressor. lz4 is faster, and zstd gives smaller files."""
    frames: Frames = "blosc"
    """How colour frames are stored. jpeg is lossy, and some fifteen times smaller for a camera's.
    Depth and masks stay exact."""
    jpeg_quality: Quality = JPEG_QUALITY
    """The quality of JPEG frames, from 1 to 100."""
    compact: bool = False
    """Keep the small arrays in a few large chunks, rather than in one file for each row."""
    task_list: Annotated[tuple[str, ...], Use.UNRECORDED] = ()
    """Give the tasks their ids in this order. With two arms they follow the 13 of PerAct2."""
    mix_splits: Annotated[bool, Use.UNRECORDED] = False
    """Put all splits into one store."""

"""Which features a dataset has, and the values of those that are numbers.

Policies take every `observation*` key as an input and every `action*` key as a target, so
nothing else may begin with those words.
"""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from peract2_zarr.export.table import ExportTable
from peract2_zarr.schema import Array
from peract2_zarr.sources.lerobot.exported import camera_keys, text_for

Frames = Literal["video", "lossless"]

_EXTRAS = {
    "frame_id": "step",
    "variation": "variation",
    "repeats": "repeats",
    "ignore_collisions": "ignore_collisions",
    "finger_positions": "finger_positions",
}


@dataclass(frozen=True)
class Picture:
    """One camera's colour or depth."""

    key: str
    array: Literal["rgb", "depth"]
    camera: int
    size: tuple[int, int]
    is_video: bool

    @property
    def pixel_format(self) -> str:
        """Halving the colour's resolution, as browsers expect, needs even sides."""
        if self.size[0] % 2 or self.size[1] % 2:
            return "yuv444p"
        return "yuv420p"

    def describe(self, fps: int) -> dict[str, Any]:
        is_depth = self.array == "depth"
        info: dict[str, Any] = {"is_depth_map": is_depth}
        if is_depth:
            info["depth_unit"] = "m"
        if self.is_video:
            video = {"height": self.size[0], "width": self.size[1], "channels": 3, "fps": fps}
            video_format = {"codec": "h264", "pix_fmt": self.pixel_format}
            info |= {f"video.{k}": v for k, v in (video | video_format).items()}
            info["has_audio"] = False
        return {
            "dtype": "video" if self.is_video else "image",
            "shape": [*self.size, 1 if is_depth else 3],
            "names": ["height", "width", "channels"],
            "info": info,
        }


def choose_pictures(rows: ExportTable, frames: Frames, depth: bool) -> list[Picture]:
    arrays: list[Literal["rgb", "depth"]] = []
    if rows.has("rgb"):
        arrays.append("rgb")
    if depth:
        arrays.append("depth")
    pictures = []
    for array in arrays:
        height, width = rows.store.spec(array).shape[-2:]
        is_video = frames == "video" and array == "rgb"
        word = "images" if array == "rgb" else "depth"
        for at, key in enumerate(camera_keys(rows.cameras)):
            if rows.cameras[at] not in rows.store._cameras_without(array):
                name = f"observation.{word}.{key}"
                pictures.append(Picture(name, array, at, (height, width), is_video))
    return pictures


def label_rows(rows: ExportTable) -> tuple[list[str], Array]:
    """The distinct instructions, and for each row the index of its own."""
    store = rows.store
    texts = dict[str, int]()
    indices = np.empty(len(store), np.int64)
    for row in range(len(store)):
        text = text_for(store.instructions(row), store.task_name(row))
        indices[row] = texts.setdefault(text, len(texts))
    return list(texts), indices


def number_columns(
    rows: ExportTable, labels: Array, fps: int, calibration: bool
) -> dict[str, Array]:
    """Each is (rows,) or (rows, width). LeRobot's tools fail on a feature with more axes."""
    store = rows.store
    total = len(rows.store)
    columns = {"observation.state": rows.state, "action": rows.action}
    for name in filter(store.__contains__, _EXTRAS):
        if name == "frame_id" and not rows.knows_steps:
            continue
        values = store.read(name).reshape(total, -1)
        values = values.astype({"b": bool, "f": np.float32}.get(values.dtype.kind, np.int64))
        columns[_EXTRAS[name]] = values[:, 0] if values.shape[1] == 1 else values
    if calibration:
        for name in ("extrinsics", "intrinsics"):
            matrices = store.read(name).astype(np.float32).swapaxes(0, 1)
            for camera, key, own in zip(
                rows.cameras, camera_keys(rows.cameras), matrices, strict=True
            ):
                if camera not in store._cameras_without(name):
                    columns[f"{name}.{key}"] = own.reshape(total, -1)
    index = np.arange(total, dtype=np.int64)
    episodes = np.searchsorted(rows.ends, index, "right").astype(np.int64)
    within = index - np.append(0, rows.ends)[episodes]
    return columns | {
        "timestamp": (within / fps).astype(np.float32),
        "frame_index": within,
        "episode_index": episodes,
        "index": index,
        "task_index": labels,
    }


def describe_features(
    columns: dict[str, Array], names: list[str], pictures: list[Picture], fps: int
) -> dict[str, Any]:
    numbers = {}
    for key, values in columns.items():
        numbers[key] = {
            "dtype": values.dtype.name,
            "shape": list(values.shape[1:]) or [1],
            "names": names if key in ("observation.state", "action") else None,
        }
    return numbers | {picture.key: picture.describe(fps) for picture in pictures}

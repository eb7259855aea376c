"""Which features a dataset has, and the values of those that are numbers.

Policies take every `observation*` key as an input and every `action*` key as a target, so
nothing else may begin with those words.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from peract2_zarr.export.table import ExportTable
from peract2_zarr.model.episode import Dataset
from peract2_zarr.model.fields import CALIBRATION
from peract2_zarr.model.signals import COMMAND, STATE
from peract2_zarr.schema import Array
from peract2_zarr.sources.lerobot.exported import camera_keys, text_for

Frames = Literal["video", "lossless"]

_EXTRAS = {
    "frame_id": "step",
    "variation": "variation",
    "repeats": "repeats",
}
_OWN = ("timestamp", "frame_index", "episode_index", "index", "task_index")  # LeRobot's.
_MAIN = {STATE: "observation.state", COMMAND: "action"}
_SAME_SECONDS = 1e-4  # LeRobot's tolerance between a timestamp and its frame.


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


def source_of(rows: ExportTable) -> Dataset:
    """What the export takes over from the dataset that was converted. Nothing for one of poses."""
    dataset = rows.store.metadata.dataset
    return dataset if dataset is not None and rows.space == "recorded" else Dataset()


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
        names = source_of(rows).pictures if array == "rgb" else source_of(rows).depths
        for at, key in enumerate(camera_keys(rows.cameras)):
            if rows.cameras[at] not in rows.store.cameras_without(array):
                name = names.get(rows.cameras[at], f"observation.{word}.{key}")
                pictures.append(Picture(name, array, at, (height, width), is_video))
    return pictures


def label_rows(rows: ExportTable) -> tuple[list[str], Array]:
    """The distinct instructions, and for each row the index of its own."""
    store = rows.store
    labelled = [
        signal.labels for signal in store.metadata.signals if signal.labels and signal.name in store
    ]
    table = list(labelled[0] if labelled and rows.space == "recorded" else source_of(rows).tasks)
    texts = {text: at for at, text in reversed(list(enumerate(table)))}
    indices = np.empty(len(store), np.int64)
    for row in range(len(store)):
        text = text_for(store.instructions(row), store.task_name(row))
        if text not in texts:
            texts[text] = len(table)
            table.append(text)
        indices[row] = texts[text]
    return table, indices


def number_features(
    rows: ExportTable, labels: Array, fps: int, calibration: bool
) -> tuple[dict[str, Array], dict[str, Any]]:
    """By feature, its values (rows, ...) and its entry in info.json."""
    numbers = dict(_as_recorded(rows) if rows.space == "recorded" else _with_poses(rows))
    if calibration:
        numbers |= _calibration(rows)
    index = np.arange(len(rows.store), dtype=np.int64)
    episodes = np.searchsorted(rows.ends, index, "right").astype(np.int64)
    within = index - np.append(0, rows.ends)[episodes]
    times = _Numbers((within / fps).astype(np.float32))
    recorded = numbers.pop("timestamp", None)
    if recorded is not None and recorded.values.shape == within.shape:
        offsets = recorded.values - within / fps
        if np.abs(offsets).max() <= _SAME_SECONDS:
            times = recorded
        elif np.abs(offsets - offsets[index - within]).max() > _SAME_SECONDS:
            numbers["recorded.timestamp"] = recorded  # LeRobot would find no frames at these.
    own = (times, *map(_Numbers, (within, episodes, index, labels)))
    numbers |= zip(_OWN, own, strict=True)
    described = {}
    for key, (values, names) in numbers.items():
        shape = list(values.shape[1:]) or [1]
        described[key] = {"dtype": values.dtype.name, "shape": shape, "names": names}
    return {key: values for key, (values, _) in numbers.items()}, described


class _Numbers(NamedTuple):
    values: Array
    names: Any = None


def _flat(values: Array) -> Array:
    """(rows,) or (rows, width). Some of LeRobot's tools fail on a feature with more axes."""
    values = values.reshape(len(values), -1)
    return values[:, 0] if values.shape[1] == 1 else values


def _with_poses(rows: ExportTable) -> Iterator[tuple[str, _Numbers]]:
    store = rows.store
    yield "observation.state", _Numbers(rows.state, rows.names)
    yield "action", _Numbers(rows.action, rows.names)
    for name, key in _EXTRAS.items():
        if name in store and (name != "frame_id" or rows.knows_steps):
            yield key, _Numbers(store.read(name).astype(np.int64))
    for signal in store.row_spec().signals:
        key = signal.name
        if key.startswith(("observation", "action", *_MAIN, *_OWN, *_EXTRAS.values())):
            key = f"recorded.{key}"
        if signal.kind == "values":
            yield key, _Numbers(_flat(store.read(signal.name)), signal.columns)


def _as_recorded(rows: ExportTable) -> Iterator[tuple[str, _Numbers]]:
    """A LeRobot dataset gets its own features back. Other sources get LeRobot's two main names."""
    store = rows.store
    signals = [
        signal for signal in store.metadata.signals if signal.name in (*store.arrays, *_MAIN)
    ]
    keys = {
        signal.recorded_as[0]
        for signal in signals
        if signal.feature and len(signal.recorded_as) == 1
    }
    for signal in signals:
        values = store.read(signal.name)
        if signal.feature is not None and signal.recorded_as:
            shape = signal.feature["shape"] or [0]
            is_shaped = len(shape) > 1 and None not in shape and math.prod(shape) == values[0].size
            values = values.reshape(-1, *shape) if is_shaped else _flat(values)
            yield signal.recorded_as[0], _Numbers(values, signal.feature["names"])
        elif not (signal.recorded_as and keys >= set(signal.recorded_as)):  # Its parts have it.
            key = _MAIN.get(signal.name, signal.name)
            if key in _OWN[1:] or (signal.name not in _MAIN and key in _MAIN.values()):
                key = f"recorded.{key}"
            yield key, _Numbers(_flat(values), signal.columns)


def _calibration(rows: ExportTable) -> Iterator[tuple[str, _Numbers]]:
    store = rows.store
    for name in CALIBRATION:
        matrices = store.read(name).astype(np.float32).swapaxes(0, 1)
        for camera, key, matrix in zip(
            rows.cameras, camera_keys(rows.cameras), matrices, strict=True
        ):
            if camera not in store.cameras_without(name):
                yield f"{name}.{key}", _Numbers(_flat(matrix))

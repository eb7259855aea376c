"""One episode's features in a LeRobot dataset."""

import dataclasses
from pathlib import Path

import numpy as np

from peract2_zarr.messages.errors import DataError
from peract2_zarr.schema import Array
from peract2_zarr.sources import limits
from peract2_zarr.sources.lerobot.metadata import Entry, Info
from peract2_zarr.sources.lerobot.parquet import EpisodeRows, TablePictures
from peract2_zarr.sources.lerobot.video import Video
from peract2_zarr.sources.robot.form import Camera, Instructions
from peract2_zarr.sources.robot.table import Frames, MisfitError

_PREFIXES = ("observation.images.", "observation.")
_SAME_RATE = 0.02


@dataclasses.dataclass(frozen=True)
class Dataset:
    root: Path
    info: Info
    has_videos: bool  # False if it was downloaded without any.

    @property
    def picture_arrays(self) -> list[str]:
        kinds = ("image", "video") if self.has_videos else ("image",)
        return [name for name, feature in self.info.features.items() if feature.dtype in kinds]


class LeRobotTable:
    """Implements `Table`."""

    how_to_restore = "Download the dataset again"

    def __init__(self, dataset: Dataset, entry: Entry) -> None:
        self._dataset = dataset
        self._entry = entry
        self._features = dataset.info.features
        self._rows = EpisodeRows(dataset.root, entry.table, entry.index, dataset.info.shares_files)
        count = len(self._rows)
        if entry.length not in (None, count) or not count:
            raise DataError(
                f"{entry.table} has {count} rows of it, but the list of episodes gives it "
                f"{entry.length}. {self.how_to_restore}."
            )
        if count > limits.STEPS:
            raise DataError(f"it has {count:,} steps, over the limit of {limits.STEPS:,}. Cut it.")
        pictures = [name for name, feature in self._features.items() if feature.is_picture]
        self.number_arrays = [name for name in self._rows.columns if name not in pictures]
        self.picture_arrays = dataset.picture_arrays

    @property
    def usual_cameras(self) -> dict[str, Camera]:
        colour = []
        for name in self.picture_arrays:
            if not self._features[name].is_depth and "depth" not in name.lower():
                colour.append(name)
        short = list(map(_without_prefix, colour))
        names = short if len(set(short)) == len(short) else colour
        return {name: Camera(rgb=array) for name, array in zip(names, colour, strict=True)}

    def numbers(self, name: str) -> Array:
        return self._rows.numbers(name)

    def column_names(self, name: str) -> list[str] | None:
        feature = self._features.get(name)
        if feature is None:
            return None
        return feature.column_names

    def frames(self, name: str) -> Frames:
        feature = self._features[name]
        if feature.dtype == "image":
            return TablePictures(self._rows, name, self._dataset.root)
        if feature.is_depth:
            raise MisfitError(f"{name} is depth in a video, which is not read. Leave it out.")
        return Video(self._dataset.root, self._entry.clips[name], self._dataset.info.fps)

    def hides_colour_order(self, name: str) -> bool:
        return False

    def fps(self) -> float:
        """What the timestamps show, where a recorder could not keep up with its stated rate."""
        stated = self._dataset.info.fps
        if "timestamp" not in self.number_arrays or len(self._rows) < 2:
            return stated
        usual_gap = np.median(np.diff(self.numbers("timestamp").ravel()))
        share = usual_gap * stated
        are_seconds = 0.1 < share < 10
        if not are_seconds or abs(share - 1) < _SAME_RATE:
            return stated
        return float(f"{1 / usual_gap:.3g}")

    def texts(self, where: Instructions | None) -> tuple[str, ...]:
        if where is not None:
            raise MisfitError("A LeRobot dataset has its own instructions. Leave that key out.")
        return self._entry.texts


def _without_prefix(name: str) -> str:
    for prefix in _PREFIXES:
        name = name.removeprefix(prefix)
    return name

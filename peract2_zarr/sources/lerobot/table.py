"""One episode's features in a LeRobot dataset."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from peract2_zarr.messages.errors import DataError
from peract2_zarr.messages.text import listing
from peract2_zarr.model.episode import Dataset
from peract2_zarr.schema import Array, Mend
from peract2_zarr.sources import limits
from peract2_zarr.sources.lerobot.entries import Entry
from peract2_zarr.sources.lerobot.metadata import MODALITY, Info, read_document, read_tasks
from peract2_zarr.sources.lerobot.parquet import EpisodeSteps, TablePictures
from peract2_zarr.sources.lerobot.video import Video
from peract2_zarr.sources.robot_file.keys import CameraKeys, Instructions
from peract2_zarr.sources.tables.frames import ArrayFrames, WantedFrames
from peract2_zarr.sources.tables.signals import by_step
from peract2_zarr.sources.tables.table import MisfitError, Texts

_PREFIXES = ("observation.images.", "observation.")
_SAME_RATE = 0.02


@dataclasses.dataclass(frozen=True)
class DatasetFolder:
    root: Path
    info: Info
    has_videos: bool  # False if it was downloaded without any.

    @property
    def all_pictures(self) -> list[str]:
        pictures = []
        for name, feature in self.info.features.items():
            if feature.dtype in ("image", "video") or feature.is_depth(name):
                pictures.append(name)
        return pictures

    @property
    def picture_arrays(self) -> list[str]:
        absent = () if self.has_videos else self.info.videos
        return [name for name in self.all_pictures if name not in absent]


class LeRobotTable:
    """Implements `Table`."""

    how_to_restore = "Fetch or restore that file"
    mended: frozenset[Mend] = frozenset()

    def __init__(self, dataset: DatasetFolder, entry: Entry) -> None:
        if entry.fault is not None:
            raise DataError(entry.fault)
        self._dataset = dataset
        self._entry = entry
        self._features = dataset.info.features
        self._rows = EpisodeSteps(
            dataset.root, entry.tables, entry.index, dataset.info.shares_files
        )
        count = len(self._rows)
        if entry.length not in (None, count) or not count:
            raise DataError(
                f"{listing(entry.tables)} has {count} rows of it, but the list of episodes gives "
                f"it {entry.length}. Restore any file of data that is missing, or correct the list."
            )
        if count > limits.STEPS:
            raise DataError(f"it has {count:,} steps, over the limit of {limits.STEPS:,}. Cut it.")
        pictures = dataset.all_pictures
        self.number_arrays = [name for name in self._rows.columns if name not in pictures]
        self.picture_arrays = dataset.picture_arrays
        self.depth_arrays = {}
        for name in self.picture_arrays:
            if self._features[name].is_depth(name):
                self.depth_arrays[name] = self._features[name].depth_scale
        self._numbers: dict[str, Array] = {}

    @property
    def colour_arrays(self) -> list[str]:
        others = [name for name in self.picture_arrays if name not in self.depth_arrays]
        return [name for name in others if not self._features[name].is_grey]

    @property
    def usual_cameras(self) -> dict[str, CameraKeys]:
        colour = self.colour_arrays
        short = list(map(_without_prefix, colour))
        names = short if len(set(short)) == len(short) else colour
        return {name: CameraKeys(rgb=array) for name, array in zip(names, colour, strict=True)}

    def numbers(self, name: str) -> Array:
        if name not in self._numbers:
            values = self._rows.numbers(name)
            stated = self._features[name].dtype if name in self._features else ""
            if stated in ("float32", "float64") and values.dtype.kind != "f":  # All were whole.
                values = values.astype(stated)
            self._numbers[name] = values
        return self._numbers[name]

    def feature(self, name: str) -> dict[str, Any] | None:
        if name not in self._features:
            return None
        feature = self._features[name]
        return {"dtype": feature.dtype, "shape": feature.shape, "names": feature.names}

    def labels(self, name: str) -> tuple[str, ...] | None:
        """GR00T's annotations are indices into the table of tasks."""
        if name.startswith("annotation.") and self.numbers(name).dtype.kind in "iu":
            return self._tasks() or None
        return None

    def _tasks(self) -> tuple[str, ...]:
        tasks = read_tasks(self._dataset.root, self._dataset.info)
        if sorted(tasks) != list(range(len(tasks))):
            return ()
        return tuple(tasks[index] for index in range(len(tasks)))

    def dataset(self, cameras: Mapping[str, CameraKeys]) -> Dataset:
        root = self._dataset.root
        return Dataset(
            robot_type=self._dataset.info.robot_type
            if isinstance(self._dataset.info.robot_type, str)
            else None,
            tasks=self._tasks(),
            pictures={name: camera.rgb for name, camera in cameras.items() if camera.rgb},
            depths={name: camera.depth for name, camera in cameras.items() if camera.depth},
            modality=read_document(root, MODALITY, dict) if (root / MODALITY).is_file() else None,
        )

    def column_names(self, name: str) -> list[str] | None:
        """Columns beyond the names are called by their numbers, if the names are the first ones."""
        feature = self._features.get(name)
        names = None if feature is None else feature.column_names
        if not names:
            return None
        values = by_step(self.numbers(name))
        if len(names) == values.shape[1]:
            return names
        if len(names) < values.shape[1] and self._are_first(names, values):
            return [*names, *map(str, range(len(names), values.shape[1]))]
        return None

    def _are_first(self, names: list[str], values: Array) -> bool:
        """Another feature with just these names shows it, if each column is nearest to its own."""
        for other, feature in self._features.items():
            if other in self.number_arrays and feature.column_names == names:
                theirs = by_step(self.numbers(other))
                if theirs.shape[1] == len(names):
                    return all(
                        _is_nearest(values, at, column) for at, column in enumerate(theirs.T)
                    )
        return False

    def frames(self, wanted: WantedFrames) -> ArrayFrames:
        name, kind, *_ = wanted
        feature = self._features[name]
        if feature.dtype != "video":
            return TablePictures(wanted, self._rows, self._dataset.root)
        coding = feature.depth_coding if kind == "depth" else None
        if kind == "depth" and coding is None:
            raise MisfitError(
                f"{name} is a video for which info.json has no depth_min, depth_max, shift and "
                "use_log, so it gives no metres. Pass `images='rgb'` to convert without depth."
            )
        clip = self._entry.clips[name]
        return Video(wanted, self._dataset.root, clip, self._dataset.info.fps, coding)

    def hides_colour_order(self, name: str) -> bool:
        return False

    def fps(self) -> float:
        """What the timestamps show, where a recorder could not keep up with its stated rate."""
        stated = self._dataset.info.fps
        if "timestamp" not in self.number_arrays or len(self._rows) < 2:
            return stated
        usual_gap = np.median(np.diff(self.numbers("timestamp").astype(float).ravel()))
        share = usual_gap * stated
        are_seconds = 0.1 < share < 10
        if not are_seconds or abs(share - 1) < _SAME_RATE:
            return stated
        return float(f"{1 / usual_gap:.3g}")

    def texts(self, where: Instructions | None = None) -> Texts:
        """As in LeRobot, a step's text is its `task_index` in the table of tasks."""
        if where is not None:
            raise MisfitError("A LeRobot dataset has its own instructions. Leave that key out.")
        tasks = read_tasks(self._dataset.root, self._dataset.info)
        if not tasks or "task_index" not in self._rows.columns:
            listed = [tasks.get(at, "") if isinstance(at, int) else at for at in self._entry.tasks]
            return Texts(tuple(text for text in listed if text.strip()))
        indices = self._rows.whole_numbers("task_index").tolist()
        for step, index in enumerate(indices):
            if index not in tasks:
                raise DataError(
                    f"step {step} has the task_index {index:g}, which the table of tasks in meta "
                    "lacks. Add it there, or give the texts with `instructions=`."
                )
        return Texts.of_steps([tasks[index] for index in indices])


def _is_nearest(values: Array, at: int, column: Array) -> bool:
    distances = np.abs(values - column[:, None].astype(float)).mean(axis=0)
    return bool(distances[at] <= distances.min())


def _without_prefix(name: str) -> str:
    for prefix in _PREFIXES:
        name = name.removeprefix(prefix)
    return name

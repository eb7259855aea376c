"""One episode's datasets in an HDF5 file."""

import contextlib
import functools
import itertools
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from peract2_zarr.filetree.user_files import read_json_file
from peract2_zarr.messages.errors import DataError, UsageError
from peract2_zarr.messages.extras import require
from peract2_zarr.messages.text import byte_size, one_line, unknown
from peract2_zarr.schema import Array, Mend
from peract2_zarr.sources import limits, pictures
from peract2_zarr.sources.folders import describe_unreadable
from peract2_zarr.sources.hdf5.storage import Storage, check_written
from peract2_zarr.sources.robot_file.keys import CameraKeys, Instructions
from peract2_zarr.sources.tables.frames import LEAST_SIDE, ArrayFrames, WantedFrames
from peract2_zarr.sources.tables.signals import steps_before_zeros
from peract2_zarr.sources.tables.table import MisfitError, Texts
from peract2_zarr.sources.values import as_texts

# Where ALOHA, LeRobot, RoboTwin, its later layout, and robomimic keep a camera's colour.
_USUAL_COLOUR = re.compile(
    r"observations?[./]images[./]([^/]+)|observation/([^/]+)/rgb|vision/([^/]+)/colors"
    r"|obs/([^/]+)_image"
)
_LEAST_FILE_BYTES = 64


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """h5py reports a damaged file in all of these ways."""
    try:
        yield
    except (OSError, KeyError, RuntimeError, TypeError, UnicodeError) as error:
        raise DataError(describe_unreadable(path, path.name, one_line(error))) from error


def open_file(path: Path) -> Any:
    h5py = require("h5py")
    with reading(path):
        return h5py.File(path, "r")


def _holds_files(dataset: Any) -> bool:
    """Whether each step has the bytes of a picture's file."""
    if dataset.ndim == 2:
        return dataset.dtype == np.uint8 and dataset.shape[1] >= _LEAST_FILE_BYTES
    if dataset.ndim != 1 or dataset.dtype.kind not in "SVO" or not len(dataset):
        return False
    return pictures.starts_as_picture(dataset[0])


def _holds_pixels(dataset: Any) -> bool:
    large = [side for side in dataset.shape[1:] if side >= LEAST_SIDE]
    return dataset.ndim in (3, 4) and len(large) == 2 and dataset.dtype.kind in "fiu"


def _is_blank(dataset: Any, step: int) -> bool:
    """Whether a step has nothing but what HDF5 gives where nothing was written."""
    value = dataset[step]
    if dataset.dtype.kind in "SVO":
        return not (pictures.as_bytes(value) or b"").strip(b"\0")
    fill = dataset.fillvalue
    return bool(((value == fill) | ((value != value) & (fill != fill))).all())


def _size_of_a_step(dataset: Any) -> int:
    return math.prod(dataset.shape[1:]) * dataset.dtype.itemsize


class Hdf5Frames(ArrayFrames):
    def __init__(self, wanted: WantedFrames, dataset: Any, path: Path, steps: int) -> None:
        super().__init__(wanted)
        self._dataset = dataset
        self._steps = steps
        self._name = wanted.array
        self._path = path

    @functools.cached_property
    def _count(self) -> int:
        shape = self._dataset.shape
        size = _size_of_a_step(self._dataset)
        if size > limits.ARRAY_BYTES or (len(shape) > 2 and max(shape[1:]) > limits.FRAME_SIDE):
            raise DataError(
                f"{self._name} has the shape {shape}, which is over the limit of "
                f"{limits.FRAME_SIDE} pixels a side or {byte_size(limits.ARRAY_BYTES)} a frame. "
                "Leave the camera out with `cameras=`."
            )
        with reading(self._path):
            check_written(self._dataset, self._name, self._steps)
            ends_blank = self._steps > 1 and _is_blank(self._dataset, self._steps - 1)
            if ends_blank and not _is_blank(self._dataset, 0):
                raise DataError(
                    f"{self._name} was not written to its end: its last frame is all zeros. "
                    "Record the episode again, or leave the camera out with `cameras=`."
                )
        return self._steps

    def count(self) -> int:
        return self._count

    def read(self, step: int) -> Array | bytes:
        with reading(self._path):
            value = self._dataset[step]
        data = pictures.as_bytes(value)
        return value if data is None else data


class Hdf5Table:
    """Implements `Table`. `group` is the episode within the file, or empty for the whole.

    Any other file that it refers to has to lie within `folder`.
    """

    how_to_restore = "Record or copy the episode again"

    def __init__(self, path: Path, group: str, folder: Path) -> None:
        self._path = path
        self._name = group.rpartition("/")[2] or path.stem
        file = open_file(path)
        with reading(path):
            storage = Storage(path, folder)
            self._group = storage.member(file, group, group) if group else file["/"]
            self._datasets = storage.datasets_in(self._group)
            self._files = [
                name for name, dataset in self._datasets.items() if _holds_files(dataset)
            ]
        self._numbers: dict[str, Array] = {}
        self.picture_arrays = []
        self.number_arrays = []
        for name, dataset in self._datasets.items():
            if name in self._files or _holds_pixels(dataset):
                self.picture_arrays.append(name)
            elif dataset.dtype.kind in "fiub":
                self.number_arrays.append(name)
        self.depth_arrays = dict.fromkeys(n for n in self.picture_arrays if "depth" in n.lower())
        with reading(path):
            self._written = self._written_steps()
        self.mended = {Mend.UNWRITTEN_STEPS} if self._written else set()

    def _written_steps(self) -> dict[int, int]:
        """By the steps that a recorder reserved, those that it wrote, if all its arrays agree."""
        series = defaultdict(list)
        for name in self.number_arrays:
            dataset = self._datasets[name]
            is_vector = dataset.ndim == 2 and 1 < dataset.shape[1] <= limits.VECTOR_LENGTH
            if is_vector and 2 < len(dataset) <= limits.ARRAY_BYTES // 8 // dataset.shape[1]:
                series[len(dataset)].append(dataset)
        found = {}
        for reserved, datasets in series.items():
            if not all(_is_blank(dataset, reserved - 1) for dataset in datasets):
                continue
            columns = np.concatenate([dataset[()] for dataset in datasets], axis=1, dtype=float)
            written = steps_before_zeros(np.nan_to_num(columns))
            pictures = [self._datasets[name] for name in self.picture_arrays]
            pictures = [
                dataset for dataset in pictures if _size_of_a_step(dataset) <= limits.ARRAY_BYTES
            ]
            if written and all(
                _is_blank(dataset, written) for dataset in pictures if len(dataset) == reserved
            ):
                found[reserved] = written
        return found

    def _steps_of(self, dataset: Any) -> int:
        return self._written.get(len(dataset), len(dataset))

    @property
    def usual_cameras(self) -> dict[str, CameraKeys]:
        cameras = {}
        for array in self.picture_arrays:
            match = _USUAL_COLOUR.fullmatch(array)
            if match and "depth" not in array.lower():
                cameras[match[match.lastindex or 0]] = CameraKeys(rgb=array)
        return cameras

    @property
    def colour_arrays(self) -> list[str]:
        colour = [name for name in self.picture_arrays if name not in self.depth_arrays]
        return [
            name for name in colour if name in self._files or 3 in self._datasets[name].shape[1:]
        ]

    def numbers(self, name: str) -> Array:
        if name not in self._numbers:
            self._numbers[name] = self._read_numbers(name)
        return self._numbers[name]

    def _read_numbers(self, name: str) -> Array:
        dataset = self._datasets[name]
        if 8 * dataset.size > limits.ARRAY_BYTES:
            raise DataError(
                f"{name} has the shape {dataset.shape}, which is over the limit of "
                f"{byte_size(limits.ARRAY_BYTES)}. Cut the episode into shorter ones."
            )
        with reading(self._path), np.errstate(invalid="ignore"):
            steps = self._steps_of(dataset) if dataset.ndim else None
            check_written(dataset, name, steps)
            values = np.asarray(dataset[:steps] if dataset.ndim else dataset[()])
        if values.dtype.itemsize > 8:
            return values.astype(np.float64)
        return values.astype(values.dtype.name, copy=False)  # In this machine's order of bytes.

    def feature(self, name: str) -> None:
        return None

    def labels(self, name: str) -> None:
        return None

    def dataset(self, cameras: Mapping[str, CameraKeys]) -> None:
        return None

    def column_names(self, name: str) -> None:
        return None

    def frames(self, wanted: WantedFrames) -> Hdf5Frames:
        dataset = self._datasets[wanted.array]
        return Hdf5Frames(wanted, dataset, self._path, self._steps_of(dataset))

    def hides_colour_order(self, name: str) -> bool:
        return name in self._files

    def fps(self) -> None:
        return None

    def texts(self, where: Instructions | None) -> Texts:
        if where is None or where.key is None:
            return Texts()
        if where.file is not None:
            value = self._from_file(where.file.replace("{episode}", self._name), where.key)
        else:
            value = self._from_episode(where.key)
        try:
            texts = as_texts(value)
        except ValueError as error:
            raise MisfitError(f"The instructions in {where.key} are unusable: {error}.") from error
        lengths = {self._datasets[name].shape[:1] for name in self.number_arrays}
        runs = list(itertools.groupby(texts))
        # Wordings differ from one entry to the next, while the texts of steps come in runs.
        if where.file is None and (len(texts),) in lengths and 2 * len(runs) <= len(texts):
            return Texts.of_steps(texts[: self._written.get(len(texts))])
        return Texts(tuple(dict.fromkeys(texts)))

    def _from_file(self, name: str, key: str) -> Any:
        try:
            document = read_json_file(self._path.parent / name, f'{{"{key}": ["a text"]}}')
        except UsageError as error:
            raise MisfitError(f"{error} Or leave instructions out of the robot file.") from error
        if key not in document:
            raise MisfitError(f"In {name}: {unknown('key', key, document)}")
        return document[key]

    def _from_episode(self, key: str) -> list[Any]:
        with reading(self._path):
            places = {**self._group.attrs, **self._datasets}
            if key not in places:
                raise MisfitError(f"For instructions: {unknown('array or attribute', key, places)}")
            if np.size(places[key]) > limits.STEPS:
                raise MisfitError(f"{key} is too large to hold instructions. Name another.")
            values = np.ravel(places[key]).tolist()
            return [value.decode() if isinstance(value, bytes) else value for value in values]

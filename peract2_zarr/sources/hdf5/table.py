"""One episode's datasets in an HDF5 file."""

import contextlib
import functools
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import deflate
import numpy as np

from peract2_zarr.config.files import read_json_file
from peract2_zarr.messages.errors import DataError, UsageError
from peract2_zarr.messages.extras import require
from peract2_zarr.messages.text import byte_size, one_line, unknown
from peract2_zarr.schema import Array
from peract2_zarr.sources import limits, pictures
from peract2_zarr.sources.folders import describe_unreadable
from peract2_zarr.sources.robot.form import Camera, Instructions
from peract2_zarr.sources.robot.table import MisfitError
from peract2_zarr.sources.values import as_texts

# Where ALOHA, RoboTwin, its later layout, and robomimic keep a camera's colour.
_USUAL_COLOUR = re.compile(
    r"observations/images/([^/]+)|observation/([^/]+)/rgb|vision/([^/]+)/colors|obs/([^/]+)_image"
)
_LEAST_SIDE = 8  # Below this a dataset is a matrix, not a picture.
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
    large = [side for side in dataset.shape[1:] if side >= _LEAST_SIDE]
    return dataset.ndim in (3, 4) and len(large) == 2 and dataset.dtype.kind in "fiu"


def _check_written(dataset: Any, name: str) -> None:
    """HDF5 gives zeros for what a recorder never wrote."""
    if dataset.is_virtual or not dataset.size:
        return
    if dataset.chunks is None:
        is_whole = dataset.id.get_storage_size() > 0
    else:
        pairs = zip(dataset.shape, dataset.chunks, strict=True)
        is_whole = dataset.id.get_num_chunks() >= math.prod(-(-n // size) for n, size in pairs)
    if not is_whole:
        raise DataError(f"{name} was not written to its end. Record the episode again.")


class Hdf5Frames:
    """Implements `Frames`."""

    def __init__(self, dataset: Any, name: str, path: Path) -> None:
        self._dataset = dataset
        self._name = name
        self._path = path
        self._checksums: dict[int, int] = {}

    def describe_missing(self) -> str | None:
        return None

    @functools.cached_property
    def _count(self) -> int:
        shape = self._dataset.shape
        size = math.prod(shape[1:]) * self._dataset.dtype.itemsize
        if size > limits.ARRAY_BYTES or (len(shape) > 2 and max(shape[1:]) > limits.FRAME_SIDE):
            raise DataError(
                f"{self._name} has the shape {shape}, which is over the limit of "
                f"{limits.FRAME_SIDE} pixels a side or {byte_size(limits.ARRAY_BYTES)} a frame. "
                "Leave the camera out with `cameras=`."
            )
        with reading(self._path):
            _check_written(self._dataset, self._name)
        return shape[0]

    def count(self) -> int:
        return self._count

    def read(self, step: int) -> Array | bytes:
        with reading(self._path):
            value = self._dataset[step]
        data = pictures.as_bytes(value)
        self._checksums[step] = deflate.adler32(value.tobytes() if data is None else data)
        if data is not None:
            return data
        has_channels_first = value.ndim == 3 and value.shape[0] < _LEAST_SIDE
        if has_channels_first:
            return value.transpose(1, 2, 0)
        return value

    def checksum(self, step: int) -> int:
        if step not in self._checksums:
            self.read(step)
        return self._checksums[step]


class Hdf5Table:
    """Implements `Table`. `group` is the episode within the file, or empty for the whole."""

    how_to_restore = "Record or copy the episode again"

    def __init__(self, path: Path, group: str) -> None:
        self._path = path
        self._name = group.rpartition("/")[2] or path.stem
        file = open_file(path)
        with reading(path):
            self._group = file[group or "/"]
            self._datasets = _datasets_in(self._group)
            self._files = [name for name, own in self._datasets.items() if _holds_files(own)]
        self.picture_arrays = []
        self.number_arrays = []
        for name, dataset in self._datasets.items():
            if name in self._files or _holds_pixels(dataset):
                self.picture_arrays.append(name)
            elif dataset.dtype.kind in "fiub":
                self.number_arrays.append(name)

    @property
    def usual_cameras(self) -> dict[str, Camera]:
        cameras = {}
        for array in self.picture_arrays:
            match = _USUAL_COLOUR.fullmatch(array)
            if match and "depth" not in array.lower():
                cameras[match[match.lastindex or 0]] = Camera(rgb=array)
        return cameras

    def numbers(self, name: str) -> Array:
        dataset = self._datasets[name]
        if 8 * dataset.size > limits.ARRAY_BYTES:
            raise DataError(
                f"{name} has the shape {dataset.shape}, which is over the limit of "
                f"{byte_size(limits.ARRAY_BYTES)}. Cut the episode into shorter ones."
            )
        with reading(self._path), np.errstate(invalid="ignore"):
            _check_written(dataset, name)
            return np.asarray(dataset[()], np.float64)

    def column_names(self, name: str) -> None:
        return None

    def frames(self, name: str) -> Hdf5Frames:
        return Hdf5Frames(self._datasets[name], name, self._path)

    def hides_colour_order(self, name: str) -> bool:
        return name in self._files

    def fps(self) -> None:
        return None

    def texts(self, where: Instructions | None) -> tuple[str, ...]:
        if where is None or where.key is None:
            return ()
        if where.file is not None:
            value = self._from_file(where.file.replace("{episode}", self._name), where.key)
        else:
            value = self._from_episode(where.key)
        try:
            return tuple(dict.fromkeys(as_texts(value)))
        except ValueError as error:
            raise MisfitError(f"The instructions in {where.key} are unusable: {error}.") from error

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


def _datasets_in(group: Any, prefix: str = "", depth: int = 6) -> dict[str, Any]:
    """By their paths. Unlike h5py's own visitor, this follows links."""
    h5py = require("h5py")
    found = {}
    for name in group:
        item = group.get(name)
        if isinstance(item, h5py.Dataset) and item.shape is not None:
            found[prefix + name] = item
        elif isinstance(item, h5py.Group) and depth:
            found |= _datasets_in(item, f"{prefix}{name}/", depth - 1)
    return found

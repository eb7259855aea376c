"""Read one episode's rows of a Parquet file, which may hold many."""

import contextlib
import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import deflate
import numpy as np

from peract2_zarr.messages.errors import DataError
from peract2_zarr.messages.extras import require
from peract2_zarr.messages.text import byte_size, one_line
from peract2_zarr.schema import Array
from peract2_zarr.sources import limits
from peract2_zarr.sources.folders import describe_unreadable

_PICTURES_AT_ONCE = 8


@contextlib.contextmanager
def reading(root: Path, member: str) -> Iterator[Any]:
    """The open file."""
    arrow = require("pyarrow")
    parquet = require("pyarrow.parquet")
    try:
        with parquet.ParquetFile(root / member, buffer_size=1 << 20, pre_buffer=False) as file:
            yield file
    except (OSError, arrow.ArrowException, UnicodeError) as error:
        raise DataError(describe_unreadable(root / member, member, one_line(error))) from error


class _Version(NamedTuple):
    root: Path
    member: str
    changed: int


@functools.lru_cache(8)
def _group_column(file: _Version, group: int, name: str) -> Any:
    """Kept, since the episodes that follow are usually in the same row group."""
    with reading(file.root, file.member) as opened:
        listed = opened.metadata.row_group(group)
        parts = [listed.column(at) for at in range(listed.num_columns)]
        values = sum(p.num_values for p in parts if _is_part_of(p.path_in_schema, name))
        if 8 * values > limits.TABLE_BYTES:
            raise DataError(
                f"{name} in {file.member} is over the limit of {byte_size(limits.TABLE_BYTES)}. "
                "Write the dataset in smaller files."
            )
        return opened.read_row_group(group, [name], use_threads=False).column(name)


def _is_part_of(path: str, name: str) -> bool:
    return path == name or path.startswith(f"{name}.list.")


@functools.lru_cache(2)
def _layout(file: _Version) -> tuple[list[str], Array]:
    """The columns, and the first row of each row group followed by the number of rows."""
    with reading(file.root, file.member) as opened:
        counts = [opened.metadata.row_group(at).num_rows for at in range(opened.num_row_groups)]
        return opened.schema_arrow.names, np.cumsum([0, *counts])


@functools.lru_cache(4)
def _whole_column(file: _Version, name: str) -> Array:
    groups = range(len(_layout(file)[1]) - 1)
    parts = [_as_numbers(_group_column(file, group, name), name).ravel() for group in groups]
    return np.concatenate([np.zeros(0), *parts])


def _as_numbers(column: Any, name: str) -> Array:
    """(rows, ...) float64. A value that is null becomes NaN."""
    arrow = require("pyarrow")
    values = column.combine_chunks()
    shape = [len(column)]
    while True:
        values = getattr(values, "storage", values)
        if not hasattr(values.type, "value_type"):
            break
        lengths = set(values.value_lengths().unique().to_pylist())
        if len(lengths) > 1 or None in lengths:
            raise DataError(f"The rows of {name} differ in length. Record the episode again.")
        shape.append(lengths.pop() if lengths else 0)
        values = values.flatten()
    try:
        values = values.cast(arrow.float64(), safe=False)
    except arrow.ArrowException as error:
        raise DataError(f"{name} holds {values.type}, not numbers. Name another array.") from error
    if values.null_count or not len(values):
        return values.to_numpy(zero_copy_only=False).reshape(shape)
    # `to_numpy` imports pandas, which takes as long as converting ten episodes.
    return np.frombuffer(values.buffers()[1], np.float64, len(values), 8 * values.offset).reshape(
        shape
    )


class EpisodeRows:
    """The rows of one episode, in the order of its steps."""

    def __init__(self, root: Path, member: str, episode: int, is_shared: bool) -> None:
        try:
            self._file = _Version(root, member, (root / member).stat().st_mtime_ns)
        except OSError as error:
            raise DataError(describe_unreadable(root / member, member, error.strerror)) from error
        self.columns, self._starts = _layout(self._file)
        if self._starts[-1] > limits.TABLE_BYTES // 8:
            raise DataError(f"{member} has {self._starts[-1]:,} rows. Write smaller files.")
        self._rows = self._rows_of(episode, is_shared)
        if "frame_index" in self.columns:
            steps = _whole_column(self._file, "frame_index")[self._rows]
            if not np.array_equal(np.sort(steps), np.arange(len(steps))):
                raise DataError(
                    f"frame_index in {member} does not count this episode's {len(steps)} rows from "
                    "0, so steps are missing or repeated. Download or record it again."
                )
            self._rows = self._rows[np.argsort(steps)]

    def _rows_of(self, episode: int, is_shared: bool) -> Array:
        member = self._file.member
        if "episode_index" not in self.columns:
            if is_shared:
                raise DataError(f"{member} has no episode_index. Download the dataset again.")
            return np.arange(self._starts[-1])
        numbers = _whole_column(self._file, "episode_index")
        others = numbers[numbers != episode]
        if len(others) and not is_shared:
            raise DataError(
                f"{member} has rows of episode {others[0]:g}, so its frames may be another's too. "
                "Correct its episode_index, or download it again."
            )
        return np.flatnonzero(numbers == episode)

    def __len__(self) -> int:
        return len(self._rows)

    def _group_of(self, rows: Any) -> Any:
        return np.searchsorted(self._starts, rows, "right") - 1

    def numbers(self, name: str) -> Array:
        arrow = require("pyarrow")
        first, last = self._group_of([self._rows.min(), self._rows.max()]).tolist()
        columns = [_group_column(self._file, group, name) for group in range(first, last + 1)]
        joined = arrow.chunked_array([chunk for column in columns for chunk in column.chunks])
        low = int(self._rows.min())
        high = int(self._rows.max())
        stretch = joined.slice(low - int(self._starts[first]), high - low + 1)
        return _as_numbers(stretch, name)[self._rows - low]

    def cells(self, name: str, step: int) -> Iterator[tuple[int, Any]]:
        """The rows of the file from about this step's on, each with its cell. Few are in memory."""
        group = int(self._group_of(self._rows[step]))
        row = int(self._starts[group])
        groups = list(range(group, len(self._starts) - 1))
        with reading(self._file.root, self._file.member) as opened:
            for own in groups:
                for batch in opened.iter_batches(_PICTURES_AT_ONCE, [own], [name], False):
                    yield from enumerate(batch.column(name), row)
                    row += len(batch)

    def row_of(self, step: int) -> int:
        return int(self._rows[step])


class TablePictures:
    """Implements `Frames` for pictures that lie in the table, or that it names."""

    def __init__(self, rows: EpisodeRows, name: str, root: Path) -> None:
        self._rows = rows
        self._name = name
        self._root = root
        self._cells: Iterator[tuple[int, Any]] = iter(())
        self._last_row = np.inf
        self._checksums: dict[int, int] = {}

    def describe_missing(self) -> str | None:
        if self._name in self._rows.columns:
            return None
        return f"the table has no {self._name}"

    def count(self) -> int:
        return len(self._rows)

    def read(self, step: int) -> bytes:
        wanted = self._rows.row_of(step)
        if wanted <= self._last_row:
            self._cells = self._rows.cells(self._name, step)
        self._last_row = np.inf  # Until the cell has been found.
        cell = next(cell for row, cell in self._cells if row == wanted).as_py()
        self._last_row = wanted
        data = self._bytes_of(cell, step)
        self._checksums[step] = deflate.adler32(data)
        return data

    def _bytes_of(self, cell: Any, step: int) -> bytes:
        if isinstance(cell, dict):
            cell = cell.get("bytes") or cell.get("path")
        if isinstance(cell, bytes):
            return cell
        if isinstance(cell, str) and is_inside(cell):
            with contextlib.suppress(OSError, ValueError), open(self._root / cell, "rb") as file:
                return file.read(limits.ARRAY_BYTES)
        raise DataError(
            f"{self._name} has no picture at step {step}. Download the dataset again, or leave the "
            "camera out with `cameras=`."
        )

    def checksum(self, step: int) -> int:
        if step not in self._checksums:
            self.read(step)
        return self._checksums[step]


def is_inside(member: str) -> bool:
    """Whether a path that a dataset gives stays within it."""
    return not (member.startswith("/") or ".." in member.split("/") or "\0" in member)

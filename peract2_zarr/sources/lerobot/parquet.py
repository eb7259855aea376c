"""Read one episode's rows of a Parquet file, which may hold many."""

import contextlib
import functools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from peract2_zarr.messages.errors import DataError
from peract2_zarr.messages.extras import require
from peract2_zarr.messages.text import byte_size, one_line
from peract2_zarr.schema import Array
from peract2_zarr.sources import limits
from peract2_zarr.sources.folders import describe_unreadable
from peract2_zarr.sources.lerobot.open_files import kept_open
from peract2_zarr.sources.tables.frames import ArrayFrames, WantedFrames

_PICTURES_AT_ONCE = 8
_FOOTER = b"PAR1"
_DTYPES = {"halffloat": "float16", "float": "float32"}  # Where Arrow's name is not NumPy's.


def _open(root: Path, member: str, footer: Any) -> Any:
    """A file's `footer` grows with its row groups, so it is given if it has been read before."""
    options = {"metadata": footer, "buffer_size": 1 << 20, "pre_buffer": False}
    return require("pyarrow.parquet").ParquetFile(root / member, **options)


@contextlib.contextmanager
def reading(root: Path, member: str, footer: Any = None) -> Iterator[Any]:
    """The open file."""
    with _worded_errors(root, member), _open(root, member, footer) as file:
        yield file


@contextlib.contextmanager
def _worded_errors(root: Path, member: str) -> Iterator[None]:
    arrow = require("pyarrow")
    try:
        yield
    except (OSError, arrow.ArrowException, UnicodeError) as error:
        if _was_never_closed(root / member):
            raise DataError(
                f"{member} has no end, so a recorder was killed or a copy was cut short. If you "
                "have a whole copy, put that in its place."
            ) from error
        raise DataError(describe_unreadable(root / member, member, one_line(error))) from error


def _was_never_closed(path: Path) -> bool:
    with contextlib.suppress(OSError), open(path, "rb") as file:
        start = file.read(len(_FOOTER))
        file.seek(-len(_FOOTER), os.SEEK_END)
        return start == _FOOTER and (file.read() != _FOOTER or file.tell() == len(_FOOTER))
    return False


class DataFile:
    """A table of steps. What its episodes share is read once."""

    def __init__(self, root: Path, member: str) -> None:
        self.root = root
        self.member = member
        with reading(root, member) as opened:
            self._footer = opened.metadata
            self.columns: list[str] = opened.schema_arrow.names
        groups = map(self._footer.row_group, range(self._footer.num_row_groups))
        # The first row of each row group, followed by the number of rows.
        self._starts = np.cumsum([0, *(group.num_rows for group in groups)])
        if len(self) > limits.TABLE_BYTES // 8:
            raise DataError(f"{member} has {len(self):,} rows. Write smaller files.")
        self._whole_columns: dict[str, Array] = {}
        self._last_groups: dict[str, tuple[int, Any]] = {}
        self._batches: dict[str, tuple[int, Any, Iterator[Any]]] = {}

    @classmethod
    def of(cls, root: Path, member: str, is_shared: bool) -> "DataFile":
        if not is_shared:
            return cls(root, member)
        try:
            status = (root / member).stat()
        except OSError as error:
            raise DataError(describe_unreadable(root / member, member, error.strerror)) from error
        key = (root.absolute(), member, status.st_mtime_ns, status.st_size)
        return kept_open(key, functools.partial(cls, root.absolute(), member))

    def __len__(self) -> int:
        return int(self._starts[-1])

    @functools.cached_property
    def rows_by_episode(self) -> dict[float, Array]:
        if "episode_index" not in self.columns:
            raise DataError(f"{self.member} has no episode_index. Add that column.")
        episodes = self.whole_column("episode_index")
        order = np.argsort(episodes, kind="stable")
        numbers, firsts = np.unique(episodes[order], return_index=True)
        return dict(zip(numbers.tolist(), np.split(order, firsts[1:]), strict=False))

    def whole_column(self, name: str) -> Array:
        """(rows,) of a column that has one number for each."""
        if name not in self._whole_columns:
            values = self.numbers(name, np.arange(len(self))) if len(self) else np.zeros(0)
            if values.size != len(self):
                raise DataError(f"{name} in {self.member} is not one number a row. Correct it.")
            self._whole_columns[name] = values.ravel().astype(np.float64)
        return self._whole_columns[name]

    def _group_of(self, row: int) -> int:
        return int(self._starts.searchsorted(row, "right")) - 1

    def numbers(self, name: str, rows: Array) -> Array:
        low = int(rows.min())
        high = int(rows.max())
        groups = range(self._group_of(low), self._group_of(high) + 1)
        chunks = []
        for group in groups:
            chunks += self._group_column(group, name).chunks
        joined = require("pyarrow").chunked_array(chunks)
        stretch = joined.slice(low - int(self._starts[groups[0]]), high - low + 1)
        return _as_numbers(stretch, name)[rows - low]

    def _group_column(self, group: int, name: str) -> Any:
        """Kept, since the episodes that follow are often in the same row group."""
        if self._last_groups.get(name, (None,))[0] != group:
            listed = self._footer.row_group(group)
            parts = [listed.column(at) for at in range(listed.num_columns)]
            values = sum(p.num_values for p in parts if _is_part_of(p.path_in_schema, name))
            if 8 * values > limits.TABLE_BYTES:
                raise DataError(
                    f"{name} in {self.member} is over the limit of "
                    f"{byte_size(limits.TABLE_BYTES)}. Write the dataset in smaller files."
                )
            with reading(self.root, self.member, self._footer) as opened:
                column = opened.read_row_group(group, [name], use_threads=False).column(name)
            self._last_groups[name] = group, column
        return self._last_groups[name][1]

    def cell(self, name: str, row: int) -> Any:
        """Few are in memory, and a row group can only be read onwards, so the place is kept."""
        group = self._group_of(row)
        start = int(self._starts[group])
        first, batch, later = self._batches.pop(name, (-1, (), iter(())))
        if not start <= first <= row:
            first = start
            batch = ()
            later = _batches_of(self.root, self.member, self._footer, group, name)
        while row >= first + len(batch):
            first += len(batch)
            with _worded_errors(self.root, self.member):
                batch = next(later)
        self._batches[name] = first, batch, later
        return batch[row - first]


def _batches_of(root: Path, member: str, footer: Any, group: int, name: str) -> Iterator[Any]:
    for batch in _open(root, member, footer).iter_batches(
        _PICTURES_AT_ONCE, [group], [name], False
    ):
        yield batch.column(name)


def _is_part_of(path: str, name: str) -> bool:
    return path == name or path.startswith(f"{name}.list.")


def _as_numbers(column: Any, name: str) -> Array:
    """(rows, ...) in the recorded type. A value that is null becomes NaN."""
    arrow = require("pyarrow")
    values = column
    if isinstance(column, arrow.ChunkedArray):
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
    kinds = arrow.types
    is_flag = kinds.is_boolean(values.type)
    if not (is_flag or kinds.is_integer(values.type) or kinds.is_floating(values.type)):
        raise DataError(f"{name} holds {values.type}, not numbers. Name another array.")
    if is_flag:
        values = values.cast(arrow.uint8())
    if values.null_count or not len(values):
        return values.to_numpy(zero_copy_only=False).reshape(shape)
    # `to_numpy` imports pandas, which takes as long as converting ten episodes.
    dtype = np.dtype(bool if is_flag else _DTYPES.get(str(values.type), str(values.type)))
    numbers = np.frombuffer(values.buffers()[1], dtype, len(values), dtype.itemsize * values.offset)
    return numbers.reshape(shape)


class EpisodeSteps:
    """The rows of one episode, in the order of its steps. They may lie in several files."""

    def __init__(self, root: Path, members: Sequence[str], episode: int, is_shared: bool) -> None:
        files = [DataFile.of(root, member, is_shared) for member in members]
        self._pieces = [(file, _rows_of(file, episode, is_shared)) for file in files]
        self.columns = [name for name in files[0].columns if all(name in f.columns for f in files)]
        self._order = np.arange(sum(len(rows) for _, rows in self._pieces))
        if "frame_index" in self.columns:
            steps = self.whole_numbers("frame_index")
            if not np.array_equal(np.sort(steps), self._order):
                raise DataError(
                    f"frame_index in {members[0]} does not count this episode's {len(steps)} rows "
                    "from 0, so steps are missing or repeated. Number them anew if none is."
                )
            self._order = np.argsort(steps)

    def __len__(self) -> int:
        return len(self._order)

    def whole_numbers(self, name: str) -> Array:
        """(steps,) of a column that is read for all episodes of a file at once."""
        parts = [file.whole_column(name)[rows] for file, rows in self._pieces]
        return np.concatenate(parts)[self._order]

    def numbers(self, name: str) -> Array:
        parts = [file.numbers(name, rows) for file, rows in self._pieces]
        if len({part.shape[1:] for part in parts}) > 1:
            raise DataError(f"The rows of {name} differ in length. Record the episode again.")
        return np.concatenate(parts)[self._order]

    def cell(self, name: str, step: int) -> Any:
        at = int(self._order[step])
        for file, rows in self._pieces:
            if at < len(rows):
                return file.cell(name, int(rows[at]))
            at -= len(rows)


def _rows_of(file: DataFile, episode: int, is_shared: bool) -> Array:
    if not is_shared and "episode_index" not in file.columns:
        return np.arange(len(file))
    if not is_shared and file.rows_by_episode.keys() - {episode}:
        other = min(file.rows_by_episode.keys() - {episode})
        raise DataError(
            f"{file.member} has rows of episode {other:g}, so its frames may be another's too. "
            "Correct its episode_index."
        )
    return file.rows_by_episode.get(episode, np.zeros(0, int))


class TablePictures(ArrayFrames):
    """Pictures that lie in the table, or that it names."""

    def __init__(self, wanted: WantedFrames, rows: EpisodeSteps, root: Path) -> None:
        super().__init__(wanted)
        self._rows = rows
        self._name = wanted.array
        self._root = root

    def describe_absent_file(self) -> str | None:
        if self._name in self._rows.columns:
            return None
        return f"the table has no {self._name}"

    def count(self) -> int:
        if self._name not in self._rows.columns:
            raise DataError(f"The table has no {self._name}. Leave it out with `cameras=`.")
        return len(self._rows)

    def read(self, step: int) -> Array | bytes:
        cell = self._rows.cell(self._name, step)
        cell = getattr(cell, "value", cell)  # Within one of the array types of `datasets`.
        if getattr(cell, "values", None) is not None and hasattr(cell.type, "value_type"):
            return _as_numbers(cell.values, self._name).astype(np.float64)
        return self._bytes_of(None if cell is None else cell.as_py(), step)

    def _bytes_of(self, cell: Any, step: int) -> bytes:
        if isinstance(cell, dict):
            cell = cell.get("bytes") or cell.get("path")
        if isinstance(cell, bytes):
            return cell
        if isinstance(cell, str) and is_inside(cell):
            with contextlib.suppress(OSError, ValueError), open(self._root / cell, "rb") as file:
                return file.read(limits.ARRAY_BYTES)
        raise DataError(
            f"{self._name} has no picture at step {step}. Restore it, or leave the camera out "
            "with `cameras=`."
        )


def is_inside(member: str) -> bool:
    """Whether a path that a dataset gives stays within it."""
    return not (member.startswith("/") or ".." in member.split("/") or "\0" in member)

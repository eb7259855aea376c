"""A selection of a store's rows, arrays and cameras, and how it is read."""

import functools
import operator
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import deflate
import numpy as np

from peract2_zarr.config.instructions import Supplied
from peract2_zarr.config.names import EpisodeNames, Episodes, FilePath, Named
from peract2_zarr.config.selection import Candidates, Choice, Labels, Names, Numbers, several
from peract2_zarr.filetree.places import Place, Url
from peract2_zarr.messages.errors import EpisodesUnknownError, UsageError
from peract2_zarr.messages.text import listing, unknown
from peract2_zarr.model.episode import identity_of
from peract2_zarr.schema import Array, ArraySpec
from peract2_zarr.store.format.metadata import EpisodeRecord, StoreMetadata, usual_alias
from peract2_zarr.store.reading.checks import check_axes
from peract2_zarr.store.reading.episodes import StoredEpisode, group_rows
from peract2_zarr.store.reading.family import episodes_beside
from peract2_zarr.store.reading.table import Table

if TYPE_CHECKING:
    from peract2_zarr.store.reading.joined import JoinedTable

Rows = slice | Sequence[int] | Array


class Store:
    """A read-only store, a selection from one, or several read as one. Use `open_store`.

    `store[7]` is a row and `store[[7, 2]]` a batch, each a dict of arrays by name.
    `store["rgb"]` is one array, read when it is indexed.

    It is a snapshot: it serves the rows that were there when it was opened, also after an append.
    If the store has been replaced, a read that needs its files raises `DataError`.

    Attributes:
        path: Where it is. Of several stores, the first.
        arrays: The names of the selected arrays.
        cameras: The names of the selected cameras, in the order of their axis.
        hands: How many arms the robot has.
        metadata: What the store says about itself, with the keys of the format as attributes.
    """

    # Names with an underscore serve the rest of the package too, but are no promise to users.

    def __init__(
        self,
        table: "Table | JoinedTable",
        rows: Array | None = None,
        arrays: Sequence[str] | None = None,
        cameras: Sequence[str] | None = None,
        supplied: Supplied | None = None,
    ) -> None:
        self.path: Place = table.path
        self.metadata: StoreMetadata = table.metadata
        self.hands: int = table.hands
        self.arrays: tuple[str, ...] = tuple(table.names if arrays is None else arrays)
        self.cameras: tuple[str, ...] = tuple(self.metadata.cameras if cameras is None else cameras)
        self._table = table
        self._source_rows: Array = np.arange(table.rows) if rows is None else rows  # In the table.
        self._supplied = supplied  # The instructions that were given to `open_store`.

    def _with(self, **changes: Any) -> "Store":
        """A store like this one, but for these arguments of the constructor."""
        own: dict[str, Any] = {
            "table": self._table,
            "rows": self._source_rows,
            "arrays": self.arrays,
            "cameras": self.cameras,
            "supplied": self._supplied,
        }
        return Store(**own | changes)

    def __len__(self) -> int:
        return len(self._source_rows)

    def __repr__(self) -> str:
        return f"Store({listing(self._table.paths)!r}, rows={len(self)}, arrays={self.arrays})"

    def __contains__(self, name: object) -> bool:
        return name in self.arrays

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return (self.row(index) for index in range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            return StoreArray(self, key)
        if isinstance(key, slice) or np.ndim(key):
            return self.batch(key)
        return self.row(key)

    def row(self, index: int) -> dict[str, Any]:
        """Read one row, as a dict of arrays by name that have no row axis."""
        batch = self.batch([operator.index(index)])
        return {name: rows[0] for name, rows in batch.items()}

    def batch(self, rows: Rows) -> dict[str, Array]:
        """Read some rows, as a dict of arrays by name, each of the shape (rows, ...)."""
        return {name: self.read(name, rows) for name in self.arrays}

    def episode(self, index: int) -> dict[str, Array]:
        """Read one whole episode.

        Args:
            index: Its position in `episodes`.

        Returns:
            Arrays by name, each of the shape (rows, ...), in the order of time.
        """
        return self.batch(self.episodes[index].rows)

    def read(self, name: str, rows: Rows = slice(None), out: Array | None = None) -> Array:
        """Read some rows of one array.

        Args:
            name: The array's name.
            rows: A slice, row numbers or a mask.
            out: A contiguous array of the result's shape and type, into which to decompress.

        Returns:
            An array of the shape (rows, ...).
        """
        spec = self.spec(name)
        wanted = self._resolve(rows)
        shape = (len(wanted), *spec.shape)
        if out is None:
            out = np.empty(shape, spec.dtype)
        elif (out.shape, out.dtype) != (shape, spec.dtype) or not out.flags.c_contiguous:
            raise UsageError(f"out has to be a contiguous {spec.dtype} array of shape {shape}.")
        self._table.read_into(name, wanted, self.cameras, out)
        return out

    def spec(self, name: str) -> ArraySpec:
        """The shape and type of one row of an array."""
        self._among("array", [name], self._table.names)
        spec = self._table.spec(name)
        if self._is_as_stored(name):
            return spec
        return ArraySpec((len(self.cameras), *spec.shape[1:]), spec.dtype)

    @property
    def tasks(self) -> tuple[str, ...]:
        """Task names by `task_id`. An id that the store does not name is called `task_N`."""
        return self._table.tasks

    def task_name(self, row: int) -> str:
        """The name of the task to which a row belongs."""
        return self._table.task_of(self._source_rows[row])

    def instructions(self, row: int) -> tuple[str, ...]:
        """Every instruction for a row; empty if it has none.

        The first of these counts: those given to `open_store`, the store's array `instruction`,
        the episode's own, and those of its task and variation.
        """
        number = int(self._source_rows[row])
        if self._supplied is None:
            return self._table.instructions(number)
        variation = self._table.id_of("variation", number)
        record = self._table.record_at(number)
        name = record.name if record else None
        texts = self._supplied.texts(self.task_name(row), variation, name)
        if texts is None:
            return self._table.instructions(number, looks_beside=False)
        return texts

    @property
    def has_episodes(self) -> bool:
        """Whether episode ids are stored or can be recovered."""
        try:
            self._table.episode_ids()
        except EpisodesUnknownError:
            return False
        return True

    def episode_ids(self) -> Array:
        """(rows,) as stored, or recovered. Raises `EpisodesUnknownError` unless `has_episodes`."""
        return self._table.episode_ids()[self._source_rows]

    @functools.cached_property
    def episodes(self) -> list[StoredEpisode]:
        """The episodes by ascending id. Raises `EpisodesUnknownError` unless `has_episodes`."""
        check_axes(self, "frame_id")
        ids = self.episode_ids()
        steps = None
        if self._holds("frame_id"):
            steps = self.read("frame_id")
        variations = self._table.ids("variation")[self._source_rows]
        episodes = []
        for rows in group_rows(ids, steps):
            number = int(ids[rows[0]])
            task = self.task_name(rows[0])
            record = self.record(number)
            episode = StoredEpisode(
                id=number,
                task=task,
                variation=int(variations[rows[0]]),
                rows=rows,
                origin=record.origin if record else None,
                path=(record and record.name) or usual_alias(task, number),
                _identity=functools.partial(self._identity_of, number),
            )
            episodes.append(episode)
        return episodes

    def _identity_of(self, episode_id: int) -> str:
        """Without a record of it, that of the poses in all the episode's rows."""
        record = self.record(episode_id)
        if record is not None and record.identity:
            return record.identity
        whole, rows = self._episodes_of_the_whole[episode_id]
        poses = whole.read("proprioception", rows)[:, -1]
        motion = np.concatenate([poses, whole.take(rows[-1:])._next_keyframes()])
        return identity_of(deflate.crc32(motion.astype("<f4").tobytes()), motion)

    @functools.cached_property
    def _episodes_of_the_whole(self) -> dict[int, tuple["Store", Array]]:
        whole = self._whole()
        return {episode.id: (whole, episode.rows) for episode in whole.episodes}

    def record(self, episode_id: int) -> EpisodeRecord | None:
        """An episode's entry in the metadata, if it has one, with its keys as attributes."""
        return self._table.record(episode_id)

    def is_keyframe(self, episode: StoredEpisode) -> Array:
        """Flags for an episode's rows and its last target. With `observe_every`, not all are."""
        record = self.record(episode.id)
        if record is None or record.keyframes is None:
            return np.ones(len(episode.rows) + 1, bool)
        steps = self.read("frame_id", episode.rows)
        return np.append(np.isin(steps, record.keyframes), True)

    def select(
        self,
        *,
        tasks: Names = None,
        variations: Numbers = None,
        episodes: Episodes = None,
        arrays: Names = None,
        cameras: Names = None,
        exclude: Episodes = None,
        exclude_file: FilePath = None,
    ) -> "Store":
        """Make a view of the rows that match every filter. Nothing is copied.

        Args:
            tasks: Take only these tasks.
            variations: Take only these variations.
            episodes: Take only the episodes with these paths or ids.
            arrays: Take only these arrays.
            cameras: Take only these cameras, in this order.
            exclude: Leave out the episodes with these paths or ids.
            exclude_file: Leave out the episodes that this file lists, one path a line.

        Returns:
            A `Store` with those rows, arrays and cameras.
        """
        choice = Choice(self._candidates())
        choice.tasks(tasks)
        choice.variations(variations)
        choice.episodes(episodes)
        choice.exclude(exclude, exclude_file)
        changes: dict[str, Any] = {"rows": self._resolve(choice.kept[0])}
        if arrays is not None:
            changes["arrays"] = self._among("array", several(arrays), self.arrays)
        if cameras is not None:
            changes["cameras"] = self._among("camera", several(cameras), self.cameras)
        return self._with(**changes)

    def take(self, rows: Rows) -> "Store":
        """A view of these rows, in this order."""
        return self._with(rows=self._resolve(rows))

    def _whole(self) -> "Store":
        """The same snapshot with nothing selected."""
        return Store(self._table)

    @property
    def _files(self) -> Table:
        """The one store's own files. Raises for several stores."""
        return self._table.files

    def _holds(self, name: str) -> bool:
        """Whether the array can be read, even if it is not among those selected."""
        return name in self._table.names

    def _is_blank(self, name: str) -> bool:
        return name in self.metadata.blank

    def _is_as_stored(self, name: str) -> bool:
        """Whether a row of the array is read whole, with no camera left out or moved."""
        return name not in self._table.camera_wise or list(self.cameras) == self.metadata.cameras

    def _cameras_without(self, name: str) -> list[str]:
        """Those of the chosen cameras for which an array holds nothing, although others have it."""
        lacking = (self.metadata.lacking or {}).get(name, ())
        return [camera for camera in self.cameras if camera in lacking]

    def _lacking(self) -> dict[str, list[str]]:
        """`_cameras_without` for each of the chosen arrays that has any."""
        found = {name: self._cameras_without(name) for name in self.arrays}
        return {name: cameras for name, cameras in found.items() if cameras}

    def _next_keyframes(self, name: str = "action") -> Array:
        """(rows, hands, ...) the next keyframe within `action` or `action_joints`."""
        return self._table.next_keyframes(name)[self._source_rows]

    def _candidates(self) -> Candidates:
        def labels(kind: str) -> Labels:
            if kind == "task":
                return Labels(self._table.ids("task_id")[self._source_rows], self.tasks)
            if kind == "episode":
                numbers = self.episode_ids()
            else:
                numbers = self.read("variation")
            values, indices = np.unique(numbers, return_inverse=True)
            return Labels(indices, values.tolist())

        return Candidates(listing(self._table.paths, 3), len(self), labels, self._names)

    def _names(self) -> EpisodeNames:
        """Of the whole store's episodes, and of those that it is known to have left out."""
        episodes = []
        for episode in self._whole().episodes:
            record = self.record(episode.id)
            suffix = (record and record.suffix) or ""
            path = episode.path.removesuffix(suffix)
            episodes.append(Named(path, episode.id, suffix, episode._identity))
        episodes += self.metadata.absent_episodes()
        beside = functools.partial(episodes_beside, self.path)
        return EpisodeNames(episodes, listing(self._table.paths, 3), beside=beside)

    def _resolve(self, rows: Rows) -> Array:
        if not isinstance(rows, slice):
            rows = np.asarray(rows) if len(rows) else np.zeros(0, int)
        try:
            return self._source_rows[rows]
        except IndexError as error:
            raise IndexError(f"{self.path} has {len(self):,} rows here: {error}") from None

    def _among(self, kind: str, wanted: list[str], known: Iterable[str]) -> tuple[str, ...]:
        if not wanted:
            raise UsageError(f"No {kind} is chosen. Those in {self.path}: {listing(known)}.")
        for name in wanted:
            if name not in known:
                reason = None
                if kind == "array":
                    reason = self.metadata.absent.get(name)
                why = f" It is absent: {reason}." if reason else ""
                raise UsageError(f"{self.path}: {unknown(kind, name, known)}{why}")
        return tuple(dict.fromkeys(wanted))


class StoreArray:
    """One array of a store, indexed like a NumPy array."""

    def __init__(self, store: Store, name: str) -> None:
        spec = store.spec(name)
        self._store = store
        self.name = name
        self.shape = (len(store), *spec.shape)
        self.dtype = spec.dtype

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> Any:
        rows, *rest = key if isinstance(key, tuple) else (key,)
        if rows is ...:
            return self._store.read(self.name)[key]
        if isinstance(rows, slice) or np.ndim(rows):
            return self._store.read(self.name, rows)[(slice(None), *rest)]
        return self._store.read(self.name, [rows])[(0, *rest)]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self._store.read(self.name), dtype)


StoreLike = Store | str | os.PathLike[str] | Url
StoresLike = StoreLike | Sequence[StoreLike]

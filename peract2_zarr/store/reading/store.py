"""A selection of a store's rows, arrays and cameras, and how it is read."""

import dataclasses
import functools
import operator
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import deflate
import numpy as np

from peract2_zarr.filetree.places import Place, Url
from peract2_zarr.messages.errors import DataError, EpisodesUnknownError, UsageError
from peract2_zarr.messages.text import listing, unknown
from peract2_zarr.model.episode import identity_of
from peract2_zarr.model.row_spec import RowSpec
from peract2_zarr.model.signals import HOW_TO_GET_POSES, STATE
from peract2_zarr.schema import Array, ArraySpec, Flaw
from peract2_zarr.selection.filters import Candidates, Choice, Labels, Names, Numbers, several
from peract2_zarr.selection.instructions import SuppliedInstructions
from peract2_zarr.selection.names import EpisodeNames, Episodes, FilePath, Named
from peract2_zarr.store.format.metadata import EpisodeRecord, StoreMetadata, usual_alias
from peract2_zarr.store.reading.backend import Backend, array_spec, instructions_of, row_spec_of
from peract2_zarr.store.reading.episodes import StoredEpisode, group_rows
from peract2_zarr.store.reading.sibling_splits import episodes_beside
from peract2_zarr.store.reading.single import SingleStore
from peract2_zarr.store.reading.structure import misshapen_arrays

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
        hands: How many arms the robot has, or 0 if the store has no poses.
        metadata: What the store says about itself, with the keys of the format as attributes.
    """

    # The members that the manual does not list serve the rest of the package.

    def __init__(
        self,
        backend: Backend,
        rows: Array | None = None,
        arrays: Sequence[str] | None = None,
        cameras: Sequence[str] | None = None,
        supplied: SuppliedInstructions | None = None,
    ) -> None:
        self.path: Place = backend.path
        self.metadata: StoreMetadata = backend.metadata
        self.hands: int = backend.hands
        self.arrays: tuple[str, ...] = tuple(backend.names if arrays is None else arrays)
        self.cameras: tuple[str, ...] = tuple(self.metadata.cameras if cameras is None else cameras)
        self.backend = backend
        self.row_numbers: Array = np.arange(backend.rows) if rows is None else rows
        self.supplied = supplied  # The instructions that were given to `open_store`.

    def replaced(self, **changes: Any) -> "Store":
        """A store like this one, but for these arguments of the constructor."""
        own: dict[str, Any] = {
            "backend": self.backend,
            "rows": self.row_numbers,
            "arrays": self.arrays,
            "cameras": self.cameras,
            "supplied": self.supplied,
        }
        return Store(**own | changes)

    def __len__(self) -> int:
        return len(self.row_numbers)

    def __repr__(self) -> str:
        return f"Store({listing(self.backend.paths)!r}, rows={len(self)}, arrays={self.arrays})"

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
        wanted = self.resolve(rows)
        shape = (len(wanted), *spec.shape)
        if out is None:
            out = np.empty(shape, spec.dtype)
        elif (out.shape, out.dtype) != (shape, spec.dtype) or not out.flags.c_contiguous:
            raise UsageError(f"out has to be a contiguous {spec.dtype} array of shape {shape}.")
        self.backend.read_into(name, wanted, self.cameras, out)
        return out

    def spec(self, name: str) -> ArraySpec:
        """The shape and type of one row of an array."""
        self._among("array", [name], self.backend.names)
        return array_spec(self.backend, name, self.cameras)

    def row_spec(self, names: Iterable[str] | None = None, checked: bool = False) -> RowSpec:
        """Of these arrays, or of the selected ones. If `checked`, it has their flaws too."""
        names = self.arrays if names is None else list(names)
        self._among("array", list(names), self.backend.names)
        spec = row_spec_of(self.backend, names, self.cameras)
        if not checked:
            return spec
        flaws = [
            flaw
            for flaw, ids in self.backend.flaws.items()
            if np.isin(self.episode_ids(), ids).any()
        ]
        if "depth" not in names and Flaw.HOLES_AS_DISTANCES in flaws:
            flaws.remove(Flaw.HOLES_AS_DISTANCES)
        return dataclasses.replace(spec, flaws=tuple(flaws))

    def check_axes(self, *names: str) -> None:
        """Raise unless those of the arrays that exist have the documented axes, and agree."""
        specs = {name: self.backend.spec(name) for name in names if self.holds(name)}
        known = {"camera": len(self.metadata.cameras), "hand": self.hands}
        for fault in misshapen_arrays(specs, known):
            raise DataError(
                f"{self.path}: {fault.place} does not fit the format or the other arrays: "
                f"{fault.message}. Correct it with zarr, or leave it out with `arrays=`."
            )

    def check_has_poses(self, what: str) -> None:
        if not self.hands:
            raise UsageError(f"{what} needs poses, and {self.path} has none. {HOW_TO_GET_POSES}")

    @property
    def tasks(self) -> tuple[str, ...]:
        """Task names by `task_id`. An id that the store does not name is called `task_N`."""
        return self.backend.tasks

    def task_name(self, row: int) -> str:
        """The name of the task to which a row belongs."""
        return self.backend.task_of(self.row_numbers[row])

    def instructions(self, row: int) -> tuple[str, ...]:
        """Every instruction for a row; empty if it has none.

        The first of these counts: those given to `open_store`, the store's array `instruction`,
        the episode's own, and those of its task and variation.
        """
        return instructions_of(self.backend, self.supplied, int(self.row_numbers[row]))

    @property
    def has_episodes(self) -> bool:
        """Whether episode ids are stored or can be recovered."""
        try:
            self.backend.episode_ids()
        except EpisodesUnknownError:
            return False
        return True

    def episode_ids(self) -> Array:
        """(rows,) as stored, or recovered. Raises `EpisodesUnknownError` unless `has_episodes`."""
        return self.backend.episode_ids()[self.row_numbers]

    @functools.cached_property
    def episodes(self) -> list[StoredEpisode]:
        """The episodes by ascending id. Raises `EpisodesUnknownError` unless `has_episodes`."""
        self.check_axes("frame_id")
        ids = self.episode_ids()
        steps = None
        if self.holds("frame_id"):
            steps = self.read("frame_id")
        variations = self.backend.ids("variation")[self.row_numbers]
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
                read_identity=functools.partial(self._identity_of, number),
            )
            episodes.append(episode)
        return episodes

    def _identity_of(self, episode_id: int) -> str:
        """Without a record of it, that of the poses in all the episode's rows."""
        record = self.record(episode_id)
        if record is not None and record.identity:
            return record.identity
        whole, rows = self._episodes_of_the_whole[episode_id]
        motion = whole.track(rows)
        return identity_of(deflate.crc32(motion.astype("<f4").tobytes()), motion)

    @functools.cached_property
    def _episodes_of_the_whole(self) -> dict[int, tuple["Store", Array]]:
        whole = self.whole()
        return {episode.id: (whole, episode.rows) for episode in whole.episodes}

    def record(self, episode_id: int) -> EpisodeRecord | None:
        """An episode's entry in the metadata, if it has one, with its keys as attributes."""
        return self.backend.record(episode_id)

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
        choice = Choice(self.candidates())
        choice.tasks(tasks)
        choice.variations(variations)
        choice.episodes(episodes)
        choice.exclude(exclude, exclude_file)
        changes: dict[str, Any] = {"rows": self.resolve(choice.kept[0])}
        if arrays is not None:
            changes["arrays"] = self._among("array", several(arrays), self.arrays)
        if cameras is not None:
            changes["cameras"] = self._among("camera", several(cameras), self.cameras)
        return self.replaced(**changes)

    def take(self, rows: Rows) -> "Store":
        """A view of these rows, in this order."""
        return self.replaced(rows=self.resolve(rows))

    def whole(self) -> "Store":
        """The same snapshot with nothing selected."""
        return Store(self.backend)

    @property
    def files(self) -> SingleStore:
        """The one store's own files. Raises for several stores."""
        return self.backend.files

    def holds(self, name: str) -> bool:
        """Whether the array can be read, even if it is not among those selected."""
        return name in self.backend.names

    def is_blank(self, name: str) -> bool:
        return name in self.metadata.blank

    def is_as_stored(self, name: str) -> bool:
        """Whether a row of the array is read whole, with no camera left out or moved."""
        return name not in self.backend.camera_wise or list(self.cameras) == self.metadata.cameras

    def cameras_without(self, name: str) -> list[str]:
        """Those of the chosen cameras for which an array holds nothing, although others have it."""
        lacking = (self.metadata.lacking or {}).get(name, ())
        return [camera for camera in self.cameras if camera in lacking]

    def lacking(self) -> dict[str, list[str]]:
        """`cameras_without` for each of the chosen arrays that has any."""
        found = {name: self.cameras_without(name) for name in self.arrays}
        return {name: cameras for name, cameras in found.items() if cameras}

    def next_targets(self, name: str = "action") -> Array:
        """(rows, hands, ...) the next keyframe within `action` or `action_joints`."""
        return self.backend.next_keyframes(name)[self.row_numbers]

    def track(self, rows: Array) -> Array:
        """The state at each of an episode's rows, and with poses then its last target."""
        if not self.hands:
            return self.read(STATE, rows)
        current = self.read("proprioception", rows)[:, -1]
        return np.concatenate([current, self.take(rows[-1:]).next_targets()])

    def candidates(self) -> Candidates:
        def labels(kind: str) -> Labels:
            if kind == "task":
                return Labels(self.backend.ids("task_id")[self.row_numbers], self.tasks)
            if kind == "episode":
                numbers = self.episode_ids()
            else:
                numbers = self.read("variation")
            values, indices = np.unique(numbers, return_inverse=True)
            return Labels(indices, values.tolist())

        return Candidates(listing(self.backend.paths, 3), len(self), labels, self.episode_names)

    def episode_names(self) -> EpisodeNames:
        """Of the whole store's episodes, and of those that it is known to have left out."""
        episodes = []
        for episode in self.whole().episodes:
            record = self.record(episode.id)
            suffix = (record and record.suffix) or ""
            path = episode.path.removesuffix(suffix)
            named = record.named(episode.id) if record else Named(path, episode.id)
            episodes.append(dataclasses.replace(named, path=path, identity=episode.read_identity))
        episodes += self.metadata.absent_episodes()
        beside = functools.partial(episodes_beside, self.path)
        return EpisodeNames(episodes, listing(self.backend.paths, 3), beside=beside)

    def resolve(self, rows: Rows) -> Array:
        if not isinstance(rows, slice):
            rows = np.asarray(rows) if len(rows) else np.zeros(0, int)
        try:
            return self.row_numbers[rows]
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

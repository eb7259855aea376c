"""Tracks, and a collection of them that loads each on demand."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from peract2_zarr.config.names import EpisodeNames, Episodes, Named
from peract2_zarr.config.selection import Candidates, Choice, first_of_each_task
from peract2_zarr.filetree.places import Place
from peract2_zarr.keyframes.gripper import GripStates
from peract2_zarr.keyframes.quality import is_idle
from peract2_zarr.messages.errors import DataError
from peract2_zarr.messages.progress import notice
from peract2_zarr.messages.text import listing
from peract2_zarr.schema import Array


class TooShortError(DataError):
    """The episode is sound, but has no row to give."""


@dataclass(frozen=True, eq=False)
class Shot:
    """What one camera has at one moment."""

    camera: str
    camera_to_world: Array  # NaN for a camera without calibration, as are the intrinsics.
    intrinsics: Array
    size: tuple[int, int]
    rgb: Array | None = None  # (H, W, 3)
    depth: Array | None = None  # (H, W) in metres
    absence: str = ""  # Why a frame is None.

    @property
    def is_calibrated(self) -> bool:
        return not np.isnan(self.camera_to_world).all()


NO_CALIBRATION = np.full((4, 4), np.nan), np.full((3, 3), np.nan)


@dataclass(frozen=True, eq=False)
class Track:
    """From a source, every step. From a store, the keyframes, the final target included."""

    name: str
    task: str
    variation: int
    instructions: tuple[str, ...]
    states: Array  # (n, hands, 8)
    steps: Array | None  # (n,) in the recording; None if the store does not know them.
    keyframes: dict[int, tuple[str, ...]]  # Index into `states`, and the reasons where known.
    shots: Callable[[int], list[Shot]]  # By index into `states`.
    grips: GripStates  # At each of `states`.
    fps: float | None
    # By indices into `states` and a test of the camera's name: camera to world, without any frame.
    camera_poses: Callable[[Array, Callable[[str], bool]], dict[str, Array]]
    warnings: Callable[[], dict[str, str]]  # By kind, from what has been read so far.
    cropped: bool = False  # Whether the user has said so of the frames.
    identity: str | None = None  # None for a row that stands alone.
    length: int | None = None  # The steps of the recording.
    stops: Callable[[], list[int]] | None = None  # Where the task itself stops, in a source.
    fingers: Array | None = None  # (n or n - 1, hands, fingers)
    joints: Array | None = None  # (n, hands, joints)
    rows: Array | None = None  # (n - 1,) in the store.
    observed: Array | None = None  # Indices into `states` of the rows, if not only keyframes are.
    commands: Array | None = None  # (rows, hands, 8) the targets, if they are not simply reached.

    @property
    def pairs(self) -> tuple[Array, Array]:
        """For each row, the indices into `states` of what it observes and of its target."""
        keys = np.array(list(self.keyframes))
        seen = keys[:-1] if self.observed is None else self.observed
        return seen, keys[np.searchsorted(keys, seen, "right")]

    @property
    def is_open(self) -> Array:
        """(n, hands)."""
        return self.grips.is_open

    @property
    def targets(self) -> Array:
        """(rows, hands, 8)."""
        return self.states[self.pairs[1]] if self.commands is None else self.commands

    @property
    def idle(self) -> Array:
        """(rows,) whether no hand moves and no gripper does."""
        seen, ahead = self.pairs
        grips_move = self.grips.progress[seen] != self.grips.progress[ahead]
        return is_idle(self.states[seen], self.targets, grips_move)


@dataclass(frozen=True)
class TrackRef:
    """A track that is not loaded yet."""

    task: str
    number: int  # The episode id, or the position in the source.
    named: Named
    split: str | None
    rows: int | None
    load: Callable[[], Track]

    @property
    def name(self) -> str:
        return self.named.name


@dataclass(frozen=True)
class Tracks:
    paths: list[Place]
    refs: list[TrackRef]
    is_store: bool
    has_episodes: bool  # If not, each row stands for itself.
    skip_bad: bool

    @property
    def title(self) -> str:
        return listing((path.name for path in self.paths), 3)

    def choose(self, episodes: Episodes, per_task: int | None) -> list[TrackRef]:
        names = EpisodeNames([ref.named for ref in self.refs], self.title)
        among = Candidates.of(names, {ref.number: ref for ref in self.refs})
        (kept,) = Choice(among).episodes(episodes, in_that_order=True).kept
        return first_of_each_task([self.refs[at] for at in kept], per_task)

    def load(self, refs: Iterable[TrackRef]) -> Iterator[tuple[TrackRef, Track]]:
        loaded = 0
        for ref in refs:
            try:
                track = ref.load()
            except DataError as error:
                if not self.skip_bad:
                    raise
                notice(f"Skipped {error}")
                continue
            loaded += 1
            yield ref, track
        if not loaded:
            raise DataError(f"No episode of {listing(self.paths)} could be read, as told above.")

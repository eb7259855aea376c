"""What a kind of source has to offer. `registry` lists those that there are."""

import dataclasses
import functools
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Protocol

from peract2_zarr.filetree.places import Place, PlaceLike, Url, place_of
from peract2_zarr.messages.errors import DataError, UsageError
from peract2_zarr.model.episode import Episode
from peract2_zarr.selection.instructions import SuppliedInstructions
from peract2_zarr.selection.names import Named
from peract2_zarr.settings import Settings

Source = PlaceLike | Iterable[PlaceLike]
"""One or more folders, archives or URLs of archives, as a user gives them."""


OwnTexts = Callable[[int], tuple[str, ...] | None]
"""From an episode's variation to the instructions that the user gives it, if there are any."""


class Recording(Protocol):
    """One episode in a source or a store, not yet read. Workers get it, so it can be pickled."""

    @property
    def location(self) -> str:
        """Where it is, for messages."""

    @property
    def needs(self) -> Place:
        """The file or folder that a worker has to see in order to load it."""

    @property
    def size(self) -> int:
        """Its bytes without frames, or else its steps or rows. It changes when they do."""

    @property
    def packed_bytes(self) -> int | None:
        """Its share of its files, if its frames may be compressed far better than by Blosc."""

    @property
    def has_frames(self) -> bool:
        """Whether frames are known to exist, without loading it."""

    def stated_variation(self) -> int | None:
        """Its variation, if that can be told without loading it."""

    def load(self, task: str, settings: Settings, own_texts: OwnTexts) -> Episode:
        """Errors name files relative to the episode; the caller adds `location`."""


@dataclass(frozen=True)
class EpisodeRef:
    """A recording, and what its place in the source says about it."""

    recording: Recording
    task: str
    origin: str  # Its path from the task's folder down.
    split: str | None = None
    split_is_inside: bool = False  # The split is named within the source, not on the way to it.
    steps: tuple[int, ...] | None = None  # Keyframes that the user has listed.
    supplied: SuppliedInstructions | None = None  # Instructions that the user has given.
    source: str = ""  # The folder or archive, as the user gave it, in which it was found.
    suffix: str = ""  # What tells its name from others with that path.
    number: int = 0  # Its position among those that were chosen, or its id in a store.
    known_as: Named | None = None  # In a store, which has settled its name and its identity.
    text: str | None = None  # What its variation stands for, if its source only numbers texts.
    variation: int | None = None  # The number that this text has in all splits.

    @property
    def location(self) -> str:
        return self.recording.location

    @property
    def path(self) -> str:
        """With the split in front if it has one."""
        if self.known_as is not None:
            return self.known_as.path
        if self.split:
            return f"{self.split}/{self.origin}"
        return self.origin

    @property
    def name(self) -> str:
        """What it is called in stores and reports."""
        return self.path + self.suffix

    def named(self, settings: Settings, number: int | None = None) -> Named:
        if self.known_as is not None:
            return self.known_as

        @functools.cache
        def identities() -> tuple[str | None, tuple[str, ...] | None]:
            try:
                episode = self.recording.load(self.task, settings, lambda variation: ())
            except DataError:  # Reported when its turn comes.
                return None, None
            return episode.identity, episode.former_identities

        return Named(
            self.path, number, self.suffix, lambda: identities()[0], 0, lambda: identities()[1]
        )

    def load(self, settings: Settings) -> Episode:
        episode = self.recording.load(self.task, settings, self._own_texts)
        if self.variation not in (None, episode.variation):
            return dataclasses.replace(episode, variation=self.variation or 0)
        return episode

    def _own_texts(self, variation: int) -> tuple[str, ...] | None:
        if self.supplied:
            variation = variation if self.variation is None else self.variation
            return self.supplied.texts(self.task, variation, self.name)
        return None


class Reader(Protocol):
    """It gives our units or refuses: metres, radians, xyzw, RGB, and a gripper from 0 to 1."""

    format: str  # What it reads, for messages.
    options: type  # The group of settings that is its own.

    def recognises(self, path: Place) -> bool:
        """Whether a folder or file holds its format. It reads no recording."""

    def episodes(self, paths: list[Place], settings: Settings) -> list[EpisodeRef]:
        """Each recording once, however many paths lead to it, in no particular order."""


def source_paths(source: Source) -> list[Place]:
    if isinstance(source, str | os.PathLike | Url):
        given = [source]
    else:
        given = list(source)
    if not given:
        raise UsageError("No source is given. Name a folder of demonstrations, or an archive.")
    return list(map(place_of, given))

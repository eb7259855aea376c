"""The one test of whether two episodes are the same motion, and whether the same recording."""

import functools
import hashlib
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from peract2_zarr.geometry.poses import POSE
from peract2_zarr.schema import Array
from peract2_zarr.selection.names import MARK_LENGTH
from peract2_zarr.store.format.metadata import EpisodeRecord

Contents = Mapping[Hashable, object]
"""Digests of frames and grippers. Two can be compared if their keys are equal."""


@dataclass(frozen=True, eq=False)
class Traits:
    """What is known of one episode. Older stores, and other people's, know less."""

    identity: str | None
    steps: int | None = None  # Of the recording.
    keyframes: bytes | None = None  # See `keyframes_digest`.
    read_contents: Callable[[], Contents] = dict  # Called only if another has its motion.
    former_identities: Sequence[str] | None = None

    @classmethod
    def of_record(cls, record: EpisodeRecord) -> "Traits":
        read, _, checksum = (record.content or "").partition(":")
        contents: Contents = {read: checksum} if read else {}
        return cls(record.identity, record.steps, None, lambda: contents, record.former_identities)

    @property
    def identities(self) -> list[str]:
        return list(filter(None, (self.identity, *(self.former_identities or ()))))

    @property
    def motions(self) -> set[str]:
        """Digests of how it moves at every step, if any are known."""
        digests = {identity[MARK_LENGTH:] for identity in self.identities if self.steps}
        return digests - {""}

    @property
    def clues(self) -> list[Hashable]:
        """Keys by which to find episodes with the same motion."""
        checksums = [(identity[:MARK_LENGTH], self.steps) for identity in self.identities]
        return list(filter(None, (*self.motions, *checksums, self.keyframes)))

    @functools.cached_property
    def contents(self) -> Contents:
        return self.read_contents()


def keyframes_digest(states: Array, last_step: int | None) -> bytes:
    """Many episodes begin and end at one pose, so two keyframes alone tell nothing."""
    poses = np.ascontiguousarray(states[..., POSE], "<f4")
    length = b"" if len(states) > 2 else str(last_step).encode()
    return hashlib.blake2b(poses.tobytes() + length, digest_size=16).digest()


def digest_of(values: Array) -> tuple[Hashable, bytes]:
    """What another array needs in order to be compared with it, and a digest of its values."""
    if values.dtype.kind in "OU":
        data = ascii(values.tolist()).encode()
    else:
        data = values.tobytes()
    return (values.shape, values.dtype.str), hashlib.blake2b(data, digest_size=16).digest()


def is_same_recording(one: Traits, other: Traits) -> bool:
    """Of two with the same motion: whether nothing that can be compared differs."""
    comparable = one.contents.keys() & other.contents.keys()
    return all(one.contents[key] == other.contents[key] for key in comparable)


def same_motions(episodes: Sequence[Traits]) -> Iterator[tuple[int, list[int]]]:
    """The position of each that has an earlier one's motion, and the positions of those."""
    by_clue: defaultdict[Hashable, list[int]] = defaultdict(list)
    for at, episode in enumerate(episodes):
        sharing = set()
        for clue in episode.clues:
            sharing.update(by_clue[clue])
        candidates = sorted(sharing)
        earlier = [other for other in candidates if not _differ(episode, episodes[other])]
        for clue in episode.clues:
            by_clue[clue].append(at)
        if earlier:
            yield at, earlier


def _differ(one: Traits, other: Traits) -> bool:
    return bool(one.motions and other.motions and one.motions.isdisjoint(other.motions))


def repeats(
    episodes: Sequence[Traits], counts: Callable[[int, int], bool] = lambda earlier, later: True
) -> dict[int, int]:
    """By the position of each that repeats a recording, that of the first one that `counts`."""
    found = {}
    for at, earlier in same_motions(episodes):
        for other in earlier:
            if counts(other, at) and is_same_recording(episodes[other], episodes[at]):
                found[at] = other
                break
    return found


def motion_groups(episodes: Sequence[Traits]) -> list[list[int]]:
    """The positions of all that have one motion, for each motion."""
    first = list(range(len(episodes)))

    def root(at: int) -> int:
        while first[at] != at:
            at = first[at]
        return at

    for at, earlier in same_motions(episodes):
        roots = {root(other) for other in (at, *earlier)}
        for other in roots:
            first[other] = min(roots)
    groups = defaultdict(list)
    for at in range(len(episodes)):
        groups[root(at)].append(at)
    return list(groups.values())

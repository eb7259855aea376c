"""The one way to choose episodes, whether from sources, from a store or from several stores."""

import dataclasses
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from peract2_zarr.messages.errors import UsageError
from peract2_zarr.messages.text import listing, spans, unknown
from peract2_zarr.schema import Array
from peract2_zarr.selection.names import EpisodeNames, Episodes, FilePath, Named, given_names
from peract2_zarr.selection.tasks import current_name

Names = str | Iterable[str] | None
Numbers = int | Iterable[int] | None
T = TypeVar("T")


def several(value: Any) -> list[Any]:
    if isinstance(value, str | int | np.integer):
        return [value]
    return list(value)


class Labels(NamedTuple):
    """Each candidate's task, split, variation or episode, as an index into `values`."""

    indices: Array
    values: Sequence[Any]

    @classmethod
    def of(cls, labels: Sequence[Any]) -> "Labels":
        index = {label: at for at, label in enumerate(dict.fromkeys(labels))}
        return cls(np.array([index[label] for label in labels], int), list(index))

    def held(self, kept: Array) -> set[Any]:
        return {self.values[at] for at in np.unique(self.indices[kept]).tolist()}

    def match(self, wanted: Iterable[Any]) -> Array:
        wanted = set(wanted)
        return np.array([value in wanted for value in self.values], bool)[self.indices]


@dataclass(frozen=True)
class Candidates:
    """What is chosen from: a store's rows, or a source's episodes. Labels are read on demand."""

    where: object
    count: int
    labels: Callable[[str], Labels]
    names: Callable[[], EpisodeNames]  # Of every episode, chosen or not.

    @classmethod
    def of(cls, names: EpisodeNames, episodes: Mapping[int, Any]) -> "Candidates":
        """From objects that have a `task` and a `split`, by their numbers."""

        def labels(kind: str) -> Labels:
            if kind == "episode":
                return Labels.of(list(episodes))
            return Labels.of([getattr(episode, kind) for episode in episodes.values()])

        return cls(names.where, len(episodes), labels, lambda: names)


class Choice:
    """Narrows down some lists of candidates. A name has to fit in at least one of them.

    Each method does nothing if it is given None, and returns the choice.
    """

    def __init__(self, *among: Candidates) -> None:
        self._among = among
        self._where = listing((candidates.where for candidates in among), 3)
        self.kept = [
            np.arange(candidates.count) for candidates in among
        ]  # Positions within each list.
        self.excluded: list[list[int]] = [[] for _ in among]  # The numbers that `exclude` found.

    def _narrow(self, kind: str, check: Callable[[set[Any]], Iterable[Any]]) -> "Choice":
        """`check` gets the labels that are left, and gives those to keep."""
        pairs = [
            (candidates.labels(kind), kept)
            for candidates, kept in zip(self._among, self.kept, strict=True)
        ]
        wanted = list(check(set().union(*(pair.held(kept) for pair, kept in pairs)) - {None}))
        if not wanted:
            raise UsageError(f"`{kind}s` is empty. Name at least one, or leave it out.")
        self.kept = [kept[pair.match(wanted)[kept]] for pair, kept in pairs]
        return self

    def splits(self, names: Names) -> "Choice":
        def check(held: set[str]) -> list[str]:
            wanted = several(names)
            for name in wanted:
                if name not in held:
                    raise UsageError(f"{self._where}: {unknown('split', name, sorted(held))}")
            return wanted

        if names is None:
            return self
        return self._narrow("split", check)

    def tasks(self, names: Names) -> "Choice":
        def check(held: set[str]) -> list[str]:
            wanted = []
            for name in several(names):
                wanted.append(name if name in held else current_name(name))
            absent = [name for name in wanted if name not in held]
            if absent:
                raise UsageError(f"{self._where}: {unknown('task', absent[0], sorted(held))}")
            return wanted

        if names is None:
            return self
        return self._narrow("task", check)

    def numbers(self, kind: str, wanted: list[int]) -> "Choice":
        def check(held: set[int]) -> list[int]:
            absent = sorted(set(wanted) - held)
            if absent:
                raise UsageError(
                    f"{self._where}: the selection has no {kind} {listing(absent)}. "
                    f"Those that exist: {spans(held, 30)}."
                )
            return wanted

        return self._narrow(kind, check)

    def variations(self, numbers: Numbers) -> "Choice":
        if numbers is None:
            return self
        return self.numbers("variation", several(numbers))

    def episodes(self, names: Episodes, in_that_order: bool = False) -> "Choice":
        if names is None:
            return self
        (only,) = self._among
        wanted = [episode.number or 0 for episode in only.names().chosen(given_names(names))]
        (kept,) = self.numbers("episode", wanted).kept
        if in_that_order:
            indices, values = only.labels("episode")
            ranks = {n: r for r, n in enumerate(wanted)}
            self.kept = [np.array(sorted(kept, key=lambda at: ranks[values[indices.item(at)]]))]
        return self

    def exclude(self, names: Episodes, file: FilePath) -> "Choice":
        given = given_names(names, file)
        if not given:
            return self
        unwanted = self._all_names().unwanted(given)
        for at, candidates in enumerate(self._among):
            self.excluded[at] = [e.number or 0 for e in unwanted if e.collection == at]
            gone = candidates.labels("episode").match(self.excluded[at])
            self.kept[at] = self.kept[at][~gone[self.kept[at]]]
        if not any(map(len, self.kept)):
            raise UsageError(f"Every chosen episode of {self._where} is excluded. Keep one.")
        return self

    def _all_names(self) -> EpisodeNames:
        lists = [candidates.names() for candidates in self._among]
        if len(lists) == 1:
            return lists[0]
        episodes: list[Named] = []
        for at, listed in enumerate(lists):
            episodes += [dataclasses.replace(episode, collection=at) for episode in listed.episodes]
        return EpisodeNames(episodes, self._where, has_numbers=False, beside=lists[0].beside)


class _HasTask(Protocol):
    @property
    def task(self) -> str: ...


OfTask = TypeVar("OfTask", bound=_HasTask)


def by_task(episodes: Iterable[OfTask], seed: int | None = None) -> dict[str, list[OfTask]]:
    """With a seed, each task's episodes are shuffled, in a way that other tasks do not affect."""
    groups = defaultdict(list)
    for episode in episodes:
        groups[episode.task].append(episode)
    if seed is None:
        return groups
    if seed < 0:
        raise UsageError(f"`seed` is {seed}, but has to be 0 or more.")
    for task, group in groups.items():
        random = np.random.default_rng([seed, zlib.crc32(task.encode(errors="surrogatepass"))])
        groups[task] = [group[at] for at in random.permutation(len(group))]
    return groups


def ranks_in_task(episodes: Sequence[OfTask], seed: int | None = None) -> list[int]:
    """For each episode, how many of its task come before it in `by_task`."""
    groups = by_task(episodes, seed).values()
    ranks = {}
    for group in groups:
        for rank, episode in enumerate(group):
            ranks[id(episode)] = rank
    return [ranks[id(episode)] for episode in episodes]


def first_of_each_task(
    episodes: Sequence[OfTask], count: int | None, seed: int | None = None
) -> list[OfTask]:
    """At most `count` of each task, which with a seed are drawn at random. The order stays."""
    if count is not None and count < 1:
        raise UsageError(f"`per_task` is {count}, but has to be 1 or more.")
    ranked = zip(episodes, ranks_in_task(episodes, seed), strict=True)
    return [episode for episode, rank in ranked if count is None or rank < count]


def spread(items: Sequence[T], count: int) -> list[T]:
    """So many of them, evenly from the first to the last."""
    places = np.linspace(0, len(items) - 1, min(count, len(items)))
    return [items[round(at)] for at in places]

"""The one way to name episodes, and to find them by a name or a number.

An episode's name is its path. Where several have one path, each gets its mark behind it, as in
`lift/take3@1a2b3c4d`, and copies of one recording a number too, as in `lift/take3@1a2b3c4d.2`.
The mark is the start of the episode's identity.
"""

import functools
import itertools
import numbers
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from peract2_zarr.messages.errors import UsageError
from peract2_zarr.messages.progress import notice
from peract2_zarr.messages.text import counted, listing, one_line, spans, unknown
from peract2_zarr.selection.exclude_file import Line, read_lines
from peract2_zarr.selection.splits import is_split_name

Episodes = int | str | os.PathLike[str] | Iterable[int | str | os.PathLike[str]] | None
FilePath = str | os.PathLike[str] | None
Name = int | Line
Parts = tuple[str, ...]

MARK_LENGTH = 8
TABLE_MARK = "7a"  # How the identities of LeRobot's and HDF5 episodes begin.
_UNREADABLE = "0" * MARK_LENGTH
_SUFFIX = re.compile(rf"(.*)@([0-9a-f]{{{MARK_LENGTH}}})(?:\.(\d+))?", re.DOTALL)
_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,17}")


@dataclass(frozen=True, eq=False)
class Named:
    """An episode of a store or a source, or one that is known to have been left out of it."""

    path: str
    number: int | None = None  # None if it was left out.
    suffix: str = ""
    identity: Callable[[], str | None] = lambda: None  # In a source, it takes a read.
    collection: int = 0  # Which of several stores has it.
    # Those that it got while they followed from a robot file. None for other kinds of episodes.
    former_identities: Callable[[], Sequence[str] | None] = lambda: None

    @classmethod
    def left_out(cls, name: str) -> "Named":
        written = _SUFFIX.fullmatch(name)
        path = written[1] if written else name
        return cls(path, suffix=name[len(path) :])

    @property
    def name(self) -> str:
        return self.path + self.suffix

    @functools.cached_property
    def mark(self) -> str | None:
        written = _SUFFIX.fullmatch(self.suffix)
        if written:
            return written[2]
        identity = self.identity()
        return identity and identity[:MARK_LENGTH]

    def has_mark(self, mark: str) -> bool | None:
        """None if that cannot be told, since no mark of that kind is known for it."""
        former = None if mark == self.mark else self.former_identities()
        marks = [known[:MARK_LENGTH] for known in (self.mark, *(former or ())) if known]
        if former is not None and mark not in marks:
            marks = [known for known in marks if _is_of_a_table(known) == _is_of_a_table(mark)]
        return mark in marks if marks else None

    @property
    def copy(self) -> str | None:
        return self.suffix.partition(".")[2] or None


def _is_of_a_table(mark: str) -> bool:
    return mark.startswith(TABLE_MARK)


def parts_of(path: str) -> Parts:
    """Control characters count as the escapes that every command shows for them."""
    parts = re.split(r"[/\\]", one_line(path).strip())
    return tuple(part for part in parts if part not in ("", "."))


def unique_suffixes(episodes: Sequence[Named]) -> list[str]:
    """For each, what its name needs behind its path. One that it has stays, where it can."""
    by_path = defaultdict(list)
    for episode in episodes:
        by_path[parts_of(episode.path)].append(episode)
    suffixes = {}
    for same_path in by_path.values():
        if len(same_path) == 1:
            continue
        by_mark = defaultdict(list)
        for episode in same_path:
            by_mark[episode.mark or _UNREADABLE].append(episode)
        for mark, copies in by_mark.items():
            if len(copies) == 1:
                suffixes[copies[0]] = copies[0].suffix or f"@{mark}"
                continue
            for episode, number in zip(copies, _copy_numbers(copies), strict=True):
                suffixes[episode] = f"@{mark}.{number}"
    return [suffixes.get(episode, episode.suffix) for episode in episodes]


def _copy_numbers(copies: Sequence[Named]) -> list[str]:
    owners = {episode.copy: episode for episode in reversed(copies) if episode.copy}
    free = (number for number in map(str, itertools.count(1)) if number not in owners)
    numbers = []
    for episode in copies:
        if episode.copy and owners[episode.copy] is episode:
            numbers.append(episode.copy)
        else:
            numbers.append(next(free))
    return numbers


def given_names(value: Episodes, file: FilePath = None) -> list[Name]:
    """Those that a caller has passed, and those in a file."""
    items: Any = () if value is None else value
    if isinstance(items, str | os.PathLike | numbers.Integral):
        items = [items]
    names: list[Name] = []
    for item in items:
        if isinstance(item, numbers.Integral):
            names.append(int(item))
        else:
            names.append(Line((str(item),)))
    if file is not None:
        names += read_lines(file)
    return names


@dataclass
class EpisodeNames:
    """Finds episodes by number, by name, or by any end of a path that only one of them has."""

    episodes: Sequence[Named]
    where: object
    has_numbers: bool = True  # Whether users know them.
    # Those of the other splits that lie beside a store, and the splits of which they are all.
    beside: Callable[[], tuple[Sequence[Named], set[str]]] = lambda: ((), set())
    _whole: dict[Parts, list[Named]] = field(default_factory=lambda: defaultdict(list))
    _ends: dict[Parts, list[Named]] = field(default_factory=lambda: defaultdict(list))

    def __post_init__(self) -> None:
        for episode in self.episodes:
            parts = parts_of(episode.path)
            self._whole[parts].append(episode)
            for at in range(1, len(parts)):
                self._ends[parts[at:]].append(episode)
        self._held = [episode for episode in self.episodes if episode.number is not None]

    def chosen(self, names: Iterable[Name]) -> list[Named]:
        """In order and once each. Every name has to mean an episode that is here."""
        found = []
        for name in names:
            own = self.find(name)
            if not own:
                raise UsageError(f"{self.where} does not have {_text(name)}. Choose another.")
            found += own
        return list(dict.fromkeys(found))

    def unwanted(self, names: Iterable[Name]) -> list[Named]:
        """One list serves every part of a dataset, so a name may mean an episode of another."""
        found = []
        elsewhere = []
        for name in names:
            own = self.find(name)
            found += own
            if not own and not (isinstance(name, Line) and name.is_comment):
                elsewhere.append(_text(name))
        if elsewhere:
            notice(
                f"{self.where} does not have {counted(len(elsewhere), 'listed episode')}, such as "
                f"{elsewhere[0]}: left out before, of another split, or recorded anew."
            )
        return list(dict.fromkeys(found))

    def find(self, name: Name, noun: str = "episode", hints: Iterable[str] = ()) -> list[Named]:
        """Empty if it means an episode that is not here. Raises if it means none, or several.

        It gives several only if each of several stores has the one recording.
        """
        if isinstance(name, int):
            return self._by_number(name)
        for text in name.readings:
            found = self._fitting(text, name)
            if found is not None:
                return self._one_of(found, text)
        text = _text(name)
        if name.is_comment or self._is_of_another_split(name):
            return []
        if _NUMBER.fullmatch(text.strip()) and not self._has_digits_as_names():
            return self._by_number(int(text))
        known = [*hints, *(episode.name for episode in self._held)]
        raise UsageError(f"{self.where}: {unknown(noun, text, known, 4)}")

    def _by_number(self, number: int) -> list[Named]:
        if not self.has_numbers:
            raise UsageError("Episodes have numbers only within one store. Give their paths.")
        found = [episode for episode in self._held if episode.number == number]
        if not found:
            there = spans((episode.number or 0 for episode in self._held), 30)
            raise UsageError(f"{self.where} has no episode {number}. Those that exist: {there}.")
        return found

    def _has_digits_as_names(self) -> bool:
        return any(len(parts) == 1 and parts[0].isdecimal() for parts in self._whole)

    def _fitting(self, text: str, line: Line) -> list[Named] | None:
        """None if no episode has this path. Empty if only other recordings do."""
        # A comment that ends in a path, or a number that ends one, does not mean that episode.
        is_exact = line.is_comment or text != line.readings[-1] or _NUMBER.fullmatch(text.strip())
        mark = line.mark
        copy = None
        found = self._by_path(text, bool(is_exact))
        written = _SUFFIX.fullmatch(text.strip())
        if written and not found:
            text, mark, copy = written.groups()
            found = self._by_path(text, bool(is_exact))
        if not found and mark is not None and not is_exact:  # Its task may have been renamed.
            found = [
                episode
                for episode in self._by_path(parts_of(text)[-1], False)
                if episode.has_mark(mark)
            ]
        if not found or mark is None:
            return found or None
        marked = _fitting_or_unknown(found, lambda own: own.has_mark(mark))
        if copy is not None:
            marked = _fitting_or_unknown(marked, lambda own: own.copy and own.copy == copy)
        if not marked:
            self._check_recorded_anew(text, mark, is_typed=mark != line.mark)
        return marked

    def _by_path(self, text: str, is_exact: bool) -> list[Named]:
        parts = parts_of(text)
        if parts in self._whole or is_exact:
            return self._whole.get(parts, [])
        ending = self._ends.get(parts, [])
        if ending:
            held = [episode for episode in ending if episode.number is not None]
            paths = dict.fromkeys(parts_of(episode.path) for episode in held or ending)
            found = []
            for path in paths:
                found += self._whole[path]
            return found
        for at in range(1, len(parts)):  # It may be a longer path, to the episode's folder.
            if parts[at:] in self._whole:
                return self._whole[parts[at:]]
        return []

    def _check_recorded_anew(self, path: str, mark: str, is_typed: bool) -> None:
        """A path whose episode has another mark is harmless only if it has been recorded again."""
        same_path = [f"{episode.path}@{episode.mark}" for episode in self._by_path(path, False)]
        owner = next((episode for episode in self._held if episode.has_mark(mark)), None)
        if owner is not None and not is_typed:
            raise UsageError(
                f"{self.where}: the line for {path} has the mark [@{mark}], which is that of "
                f"{owner.name}. Correct the name, or delete the mark."
            )
        if is_typed and not self._is_beside(Line((f"{path}@{mark}",))):
            raise UsageError(f"{self.where}: {unknown('episode', f'{path}@{mark}', same_path, 4)}")

    def _one_of(self, found: list[Named], text: str) -> list[Named]:
        held = [episode for episode in found if episode.number is not None]
        names = list(dict.fromkeys(episode.name for episode in found))
        is_in_several = len({episode.collection for episode in held}) > 1
        if is_in_several and len({episode.mark for episode in held}) > 1:
            names = []
            for own in held:
                names.append(own.name if own.suffix else f"{own.path}@{own.mark}")
        if held and len(names) > 1:
            raise UsageError(
                f"{self.where}: {text} fits {listing(sorted(names), 6)}. "
                "Give the whole path, as written here."
            )
        return held

    @functools.cached_property
    def _others(self) -> tuple["EpisodeNames", set[str]]:
        episodes, splits = self.beside()
        return EpisodeNames(episodes, self.where, has_numbers=False), splits

    def _is_beside(self, line: Line) -> bool:
        others = self._others[0]
        for text in line.readings:
            written = _SUFFIX.fullmatch(text.strip())
            fitting = others._by_path(written[1] if written else text, is_exact=False)
            if any(not written or episode.has_mark(written[2]) for episode in fitting):
                return True
        return False

    def _is_of_another_split(self, line: Line) -> bool:
        """Its spelling can be checked only if that split's store lies beside this one."""
        if self._is_beside(line):
            return True
        own = {parts[0] for parts in self._whole if parts}
        split = next(iter(parts_of(_text(line))), "")
        is_unknown_here = split not in own and split not in self._others[1]
        return is_unknown_here and is_split_name(split) and any(map(is_split_name, own))


def _fitting_or_unknown(episodes: list[Named], fits: Callable[[Named], object]) -> list[Named]:
    """Those that fit, or else those for which `fits` gives None."""
    exact = [episode for episode in episodes if fits(episode)]
    return exact or [episode for episode in episodes if fits(episode) is None]


def _text(name: Name) -> str:
    if isinstance(name, int):
        return str(name)
    return next(reversed(name.readings), "")


def names_by_key(
    file: object, keys: Iterable[str], episodes: Sequence[Named], hints: Iterable[str] = ()
) -> dict[str, str]:
    """For the keys of a user's file, the name of the episode that each means, if that is here."""
    names = EpisodeNames(episodes, file, has_numbers=False)
    keys_by_name: dict[str, str] = {}
    for key in keys:
        try:
            found = names.find(Line((key,)), "key", hints)
        except UsageError as error:
            raise UsageError(f"{error} Correct the key, or delete its entry.") from error
        for episode in found:
            other = keys_by_name.setdefault(episode.name, key)
            if other != key:
                raise UsageError(f"{file}: {other} and {key} are one episode. Keep one.")
    return {key: name for name, key in keys_by_name.items()}

"""The one way to name episodes: by their paths, or by their numbers."""

import numbers
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from peract2_zarr.config.files import local_path, read_text
from peract2_zarr.messages.errors import UsageError
from peract2_zarr.messages.progress import notice
from peract2_zarr.messages.text import counted, listing, one_line, spans, unknown

Episodes = int | str | os.PathLike[str] | Iterable[int | str | os.PathLike[str]] | None
FilePath = str | os.PathLike[str] | None

_LIST_BYTES = 64_000_000
_COMMENT = re.compile(r"(^|\s)#.*")
_SPLITS = ("train", "val", "test")


def episode_names(value: Episodes) -> list[int | str]:
    """A number that was typed counts as a number."""
    items = [value] if isinstance(value, str | os.PathLike | numbers.Integral) else value or ()
    texts = [item if isinstance(item, numbers.Integral) else str(item).strip() for item in items]  # type: ignore[union-attr]
    return [int(text) if str(text).lstrip("-").isdecimal() else str(text) for text in texts]


def exclusions(exclude: Episodes, file: FilePath) -> list[int | str]:
    """Those given, and those in a file with one path a line and `#` before comments."""
    lines = [] if file is None else read_text(local_path(file), _LIST_BYTES).splitlines()
    names = (_COMMENT.sub("", line).strip().rstrip(",;").strip("\"'") for line in lines)
    return [*episode_names(exclude), *episode_names(list(filter(None, names)))]


def _parts(path: str) -> tuple[str, ...]:
    """Control characters count as the escapes that every command shows for them."""
    return tuple(part for part in re.split(r"[/\\]", one_line(path)) if part not in ("", "."))


class EpisodePaths:
    """Finds episodes by number, by path, or by any end of a path that only one of them has."""

    def __init__(self, paths: Mapping[int, str], where: object) -> None:
        """`paths` has each episode's split in front, if it has one."""
        self._paths, self._where = paths, where
        self._by_end: defaultdict[tuple[str, ...], list[int]] = defaultdict(list)
        self._whole: defaultdict[tuple[str, ...], list[int]] = defaultdict(list)
        for number, parts in ((n, _parts(path)) for n, path in paths.items()):
            self._whole[parts].append(number)
            for at in range(len(parts)):
                self._by_end[parts[at:]].append(number)

    def matches(self, name: int | str) -> list[int]:
        if isinstance(name, int):
            return [name] if name in self._paths else []
        parts = _parts(name)
        if parts not in self._whole and (found := self._by_end.get(parts)):
            if len(paths := {self._paths[number] for number in found}) > 1:
                raise UsageError(
                    f"{self._where}: {name} fits {listing(sorted(paths), 4)}. Give the whole path."
                )
            return found
        ends = (parts[at:] for at in range(len(parts)))  # It may be a longer path, to the folder.
        return next((self._whole[end] for end in ends if end in self._whole), [])

    def is_whole(self, name: str) -> bool:
        return _parts(name) in self._whole

    def has_end(self, name: str) -> bool:
        """Whether a name fits any episode, or several."""
        return _parts(name) in self._by_end or bool(self.matches(name))

    def find(self, names: Iterable[int | str], other_splits_pass: bool = False) -> list[int]:
        """The episodes' numbers, in order and once each. A name that matches none is an error.

        One list can serve train and val: `other_splits_pass` lets through the other's names.
        """
        found, passed = list[int](), list[str]()
        for name in names:
            if matches := self.matches(name):
                found += matches
            elif isinstance(name, int):
                raise UsageError(
                    f"{self._where} has no episode {name}. Those that exist: "
                    f"{spans(self._paths, 30)}."
                )
            elif other_splits_pass and self.is_of_another_split(name):
                passed.append(name)
            else:
                raise UsageError(
                    f"{self._where}: {unknown('episode', name, self._paths.values(), 3)}"
                )
        if passed:
            notice(
                f"{counted(len(passed), 'name')} of another split, such as {passed[0]}: not here."
            )
        return list(dict.fromkeys(found))

    def is_of_another_split(self, name: str) -> bool:
        own = {parts[0] for parts in self._whole}
        return bool(own) and own <= {*_SPLITS} and _parts(name)[:1] in _other_splits(own)


def _other_splits(own: set[str]) -> list[tuple[str]]:
    return [(split,) for split in _SPLITS if split not in own]


def paths_by_key(
    file: object,
    keys: Iterable[str],
    chosen: Sequence[str],
    others: Sequence[str],
    tasks: Iterable[str] = (),
) -> dict[str, str]:
    """For the keys of a user's file, the whole path of the chosen episode that each means.

    A key may also mean an episode that is not chosen, or one of another split. Any other is an
    error, whose message suggests `tasks` too.
    """
    among, beyond = (EpisodePaths(dict(enumerate(paths)), file) for paths in (chosen, others))
    keys_by_path: dict[str, str] = {}
    for key in keys:
        if beyond.is_whole(key) and not among.is_whole(key):
            continue
        if found := among.matches(key):
            path = chosen[found[0]]
            if keys_by_path.setdefault(path, key) != key:
                raise UsageError(
                    f"{file}: {keys_by_path[path]} and {key} are one episode. Keep one."
                )
        elif not (beyond.has_end(key) or among.is_of_another_split(key)):
            problem = unknown("key", key, [*sorted(tasks), *chosen], 4)
            raise UsageError(f"{file}: {problem} Correct the key, or delete its entry.")
    return {key: path for path, key in keys_by_path.items()}

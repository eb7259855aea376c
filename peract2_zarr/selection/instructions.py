"""Instructions that a user supplies, for recordings that have none or the wrong ones."""

import dataclasses
import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from peract2_zarr.filetree.user_files import read_json_file
from peract2_zarr.messages.errors import UsageError
from peract2_zarr.messages.progress import notice
from peract2_zarr.messages.text import listing
from peract2_zarr.selection.names import Named, names_by_key
from peract2_zarr.selection.tasks import TASKS, current_name

InstructionsLike = Mapping[str, Any] | str | os.PathLike[str]
_EXAMPLE = '{"TASK": {"0": ["a text", "another"]}} by variation, or {"TASK": ["a text"]}'


class Label(NamedTuple):
    """An episode that an entry could mean. In a source, its variation takes a read to find."""

    task: str
    named: Named | None
    variation: Callable[[], int | None]

    @property
    def path(self) -> str | None:
        if self.named is None:
            return None
        return self.named.name


@dataclass(frozen=True, eq=False)
class SuppliedInstructions:
    """Texts by task or episode path, and by variation. The variation None stands for all."""

    name: str
    table: dict[tuple[str, int | None], tuple[str, ...]]

    @classmethod
    def read(cls, given: InstructionsLike) -> "SuppliedInstructions":
        name = "instructions"
        if not isinstance(given, Mapping):
            name = str(given)
            given = read_json_file(given, _EXAMPLE)
        supplied = cls(name, {})
        for key, entry in given.items():
            if isinstance(entry, Mapping):
                by_variation = entry
            else:
                by_variation = {None: entry}
            for variation, texts in by_variation.items():
                supplied._add(str(key), variation, texts)
        return supplied

    def _add(self, key: str, variation: Any, texts: Any) -> None:
        texts = [texts] if isinstance(texts, str) else texts
        number = str(variation).strip().removeprefix("variation")
        are_texts = isinstance(texts, list | tuple) and all(isinstance(t, str) for t in texts)
        is_number = number.isdecimal() and len(number) < 11
        if not are_texts or not (variation is None or is_number):
            raise UsageError(f"{self.name}: the entry {key} is not usable. Write it as {_EXAMPLE}.")
        name = current_name(key.strip().replace("\\", "/").strip("/"))
        place = (name, None if variation is None else int(number))
        if place in self.table:
            which = ""
            if variation is not None:
                which = f", variation {number},"
            raise UsageError(f"{self.name}: {name}{which} comes twice. Join the two entries.")
        self.table[place] = tuple(texts)

    def texts(self, task: str, variation: int, path: str | None) -> tuple[str, ...] | None:
        """The most particular entry for an episode, if it has one."""
        for name in (path, current_name(task)):
            for place in ((name, variation), (name, None)):
                if place in self.table:
                    return self.table[place]
        return None

    def matched(
        self, chosen: Sequence[Label], others: Sequence[Label], tasks: Collection[str]
    ) -> "SuppliedInstructions":
        """The same with whole paths as keys. Raises for an entry that means nothing.

        One file may serve a whole dataset, so it may also speak of `others`, and of `tasks`.
        """
        everything = [*chosen, *others]
        known = {*TASKS, *map(current_name, tasks), *(current_name(e.task) for e in everything)}
        named = dict.fromkeys(name for name, _ in self.table)
        keys = [name for name in named if name not in known]
        episodes = {e.path: dataclasses.replace(e.named, number=None) for e in others if e.named}
        episodes |= {e.path: dataclasses.replace(e.named, number=0) for e in chosen if e.named}
        hints = sorted({label.task for label in chosen})
        paths = names_by_key(self.name, keys, list(episodes.values()), hints)
        table = {(paths.get(name, name), v): texts for (name, v), texts in self.table.items()}
        matched = SuppliedInstructions(self.name, table)
        matched._check_tasks(chosen, others)
        matched._check_variations(everything)
        return matched

    def _check_tasks(self, chosen: Sequence[Label], others: Sequence[Label]) -> None:
        named = {name for name, _ in self.table}
        tasks = sorted({label.task for label in chosen})

        def is_named(label: Label) -> bool:
            return current_name(label.task) in named or label.path in named

        covered = {label.task for label in filter(is_named, chosen)}
        if named and not covered and not any(map(is_named, others)):
            raise UsageError(
                f"{self.name} names {listing(sorted(named), 5)}, but the tasks here are "
                f"{listing(tasks)}. Use those names."
            )
        if named and len(covered) < len(tasks):
            notice(f"{self.name} has no texts for {listing(sorted({*tasks} - covered), 6)}.")

    def _check_variations(self, labels: Iterable[Label]) -> None:
        """A variation that does not occur is a mistake, unless all that do have their texts."""
        unmatched = {place for place in self.table if place[1] is not None}
        named = {name for name, _ in unmatched}
        without_texts = set()
        for label in labels:
            names = named & {current_name(label.task), label.path}
            if not names or not unmatched:
                continue
            variation = label.variation()
            if variation is None:
                continue
            unmatched -= {(name, variation) for name in names}
            if self.texts(label.task, variation, label.path) is None:
                without_texts |= names
        for name, number in sorted(unmatched):
            if name in without_texts:
                raise UsageError(
                    f"{self.name} has texts for variation {number} of {name}, which does not "
                    "occur, and none for one that does. Correct the number, or delete the entry."
                )

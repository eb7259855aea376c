"""Instructions that a user supplies, for recordings that have none or the wrong ones."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from peract2_zarr.config.load import read_json_file
from peract2_zarr.config.tasks import current_name
from peract2_zarr.messages.errors import UsageError
from peract2_zarr.messages.progress import notice
from peract2_zarr.messages.text import listing

InstructionsLike = Mapping[str, Any] | str | os.PathLike[str]
_EXAMPLE = '{"TASK": {"0": ["a text", "another"]}} by variation, or {"TASK": ["a text"]}'


@dataclass(frozen=True, eq=False)
class Supplied:
    """Texts by task or episode path, and by variation. The variation None stands for all."""

    name: str
    table: dict[tuple[str, int | None], tuple[str, ...]]

    @classmethod
    def read(cls, given: InstructionsLike) -> "Supplied":
        name, table = "instructions" if isinstance(given, Mapping) else str(given), {}
        if not isinstance(given, Mapping):
            given = read_json_file(Path(given).expanduser(), _EXAMPLE)
        for key, entry in given.items():
            for variation, texts in (
                entry.items() if isinstance(entry, Mapping) else [(None, entry)]
            ):
                texts = [texts] if isinstance(texts, str) else texts
                number = str(variation).strip().removeprefix("variation")
                sound = isinstance(texts, list | tuple) and all(isinstance(t, str) for t in texts)
                if not sound or not (
                    variation is None or (number.isdecimal() and len(number) < 11)
                ):
                    raise UsageError(
                        f"{name}: the entry {key} is not usable. Write it as {_EXAMPLE}."
                    )
                path = current_name(str(key).strip().replace("\\", "/").strip("/"))
                table[path, None if variation is None else int(number)] = tuple(texts)
        return cls(name, table)

    def texts(self, task: str, variation: int, *paths: str | None) -> tuple[str, ...] | None:
        """The most particular entry for an episode, if it has one."""
        keys = [
            (name, v)
            for name in (*filter(None, paths), current_name(task))
            for v in (variation, None)
        ]
        return next((self.table[key] for key in keys if key in self.table), None)

    def check_names(self, tasks: Iterable[str], paths: Iterable[str | None]) -> None:
        """A misspelt task must not pass for one that simply has no texts."""
        tasks, named = sorted(set(tasks)), {name for name, _ in self.table}
        if named.isdisjoint([*map(current_name, tasks), *paths]):
            raise UsageError(
                f"{self.name} names {listing(sorted(named), 5)}, but the tasks here are "
                f"{listing(tasks)}. Use those names."
            )
        covered = {current_name(part) for name in named for part in name.split("/")}
        if lacking := [task for task in tasks if current_name(task) not in covered]:
            notice(f"{self.name} has no texts for {listing(lacking, 6)}.")

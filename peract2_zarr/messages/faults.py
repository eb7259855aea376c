"""The faults that a validation found."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from peract2_zarr.messages.options import worded
from peract2_zarr.messages.text import counted, printable

_SHOWN_PER_PLACE = 10


@dataclass(frozen=True)
class Fault:
    place: str  # An array, or a replay's file.
    message: str
    row: int | None = None
    episode: int | None = None
    origin: str | None = None  # Of the episode.
    line: int | None = None  # In a replay's file.

    def __str__(self) -> str:
        numbers = {"row": self.row, "episode": self.episode, "line": self.line}
        where = "".join(f", {name} {n}" for name, n in numbers.items() if n is not None)
        return f"{self.place}{where}{f' ({self.origin})' if self.origin else ''}: {self.message}"


@dataclass
class ValidationReport:
    """What a validation found. Printing it lists the faults.

    Attributes:
        path: The store or the replay folder.
        content: What was checked, in words.
        faults: Each has a `place`, a `message`, and where known a `row` and an `episode`.
        notes: What could not be checked.
    """

    path: Any
    content: str = ""
    faults: list[Fault] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        """Whether there is no fault."""
        return not self.faults

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        lines = list(map(worded, self.notes))
        seen = Counter[str]()
        for fault in self.faults:
            seen[fault.place] += 1
            if seen[fault.place] <= _SHOWN_PER_PLACE:
                lines.append(str(fault))
        for place, count in seen.items():
            if count > _SHOWN_PER_PLACE:
                lines.append(f"{place}: {count - _SHOWN_PER_PLACE:,} more.")
        if self.ok:
            return printable("\n".join([*lines, f"{self.path} is valid: {worded(self.content)}."]))
        verdict = f"{self.path} has {counted(len(self.faults), 'fault')}."
        remedy = "Copy it again, or make it again from its source."
        return printable("\n".join([*lines, f"{verdict} {remedy}"]))

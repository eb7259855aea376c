"""What a conversion did, or would do."""

import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from peract2_zarr.messages.options import worded
from peract2_zarr.messages.text import byte_size, counted, one_line, printable, table
from peract2_zarr.rows.choose_spec import NO_FRAMES
from peract2_zarr.store.format.metadata import EpisodeRecord, StoreMetadata


@dataclass(frozen=True)
class StoreReport:
    """What a conversion did to one store.

    Attributes:
        path: The store.
        status: What happened to it.
        metadata: What the store says about itself.
        added: How many episodes this run, and any run that it resumed, added.
        resumed: How many of those an earlier run had committed.
        size: The bytes of the chunks that were added.
        notes: What else there is to know about the source.
    """

    path: Path
    status: Literal["written", "appended", "up to date", "dry run"]
    metadata: StoreMetadata
    added: int = 0
    resumed: int = 0
    size: int = 0
    notes: tuple[str, ...] = ()

    @property
    def episodes(self) -> int:
        return len(self.metadata.episodes)

    @property
    def rows(self) -> int:
        return sum(record.rows for record in self.metadata.episodes)

    @property
    def skipped(self) -> list[str]:
        """Each bad episode with its reason."""
        return [f"{entry['origin']}: {entry['reason']}" for entry in self.metadata.skipped]

    @property
    def warnings(self) -> list[str]:
        """Faults of the recordings that are stored as they are. The store records them too."""
        return self.metadata.describe_warnings()

    def __str__(self) -> str:
        return self.summary()

    def summary(self, warnings: bool = True) -> str:
        """Without `warnings`, those that this run has told already are only counted."""
        content = f"{counted(self.episodes, 'episode')}, {counted(self.rows, 'row')}"
        if self.status == "up to date":
            lines = [f"{self.path} is up to date: {content}."]
        else:
            size = byte_size(self.size)
            head = {
                "written": f"Wrote {self.path}: {content}, {size}.",
                "appended": f"Added {counted(self.added, 'episode')} ({size}) to {self.path}: "
                f"now {content}.",
                "dry run": f"Dry run, nothing written. {self.path} would get {content}, {size}.",
            }
            lines = [task_table(self.metadata.episodes), "", head[self.status]]
        if self.resumed:
            lines.append(f"Resumed after {counted(self.resumed, 'episode')}.")
        messages = [*self.metadata.describe_absences(), *self.metadata.describe_mends()]
        messages += filter(
            None, (self.metadata.describe_signals(), self.metadata.describe_targets())
        )
        if NO_FRAMES in self.metadata.absent.values():
            messages.append("For code that insists on frames, `blank_images=True` adds zeros.")
        messages += self.notes
        if warnings or self.resumed or self.status in ("up to date", "appended"):
            messages += self.warnings
        elif self.warnings:
            recorded = " The store records them for `info`."
            if self.status == "dry run":
                recorded = ""
            messages.append(f"See {counted(len(self.warnings), 'warning')} above.{recorded}")
        lines += map(worded, messages)
        if self.skipped:
            verb = "Skipped"
            if self.status == "dry run":
                verb = "Problems in"
            lines.append(f"{verb} {counted(len(self.skipped), 'episode')}:")
        for entry in self.metadata.skipped:
            reason = worded(entry["reason"]).replace("\n", "\n  ")
            lines.append(f"  {one_line(entry['origin'])}: {reason}")
        return printable("\n".join(lines))


@dataclass(frozen=True)
class ConversionReport:
    """What a conversion did. Printing it gives the summary.

    Attributes:
        stores: A `StoreReport` for each split.
        seconds: How long it took.
        ok: False if a dry run found something that would stop the conversion.
        fetched: How many bytes came from servers.
    """

    stores: list[StoreReport]
    seconds: float
    ok: bool = True
    fetched: int = 0

    @property
    def episodes(self) -> int:
        """How many episodes the stores hold together."""
        return sum(store.episodes for store in self.stores)

    @property
    def rows(self) -> int:
        """How many rows the stores hold together."""
        return sum(store.rows for store in self.stores)

    @property
    def skipped(self) -> list[str]:
        """Each bad episode that was left out, with the reason."""
        return list(itertools.chain.from_iterable(store.skipped for store in self.stores))

    @property
    def warnings(self) -> list[str]:
        """Faults of the recordings that are stored as they are, as under the preset 3dfa."""
        return list(itertools.chain.from_iterable(store.warnings for store in self.stores))

    def __str__(self) -> str:
        return self.summary()

    def summary(self, warnings: bool = True) -> str:
        text = "\n\n".join(store.summary(warnings) for store in self.stores)
        text += f"\nTook {self.seconds:.1f} s"
        if self.fetched:
            text += f", and fetched {byte_size(self.fetched)}"
        return f"{text}."


def task_table(records: Sequence[EpisodeRecord]) -> str:
    episodes = Counter(record.task for record in records)
    rows = Counter[str]()
    for record in records:
        rows[record.task] += record.rows
    return table(["task", "episodes", "rows"], [[t, n, rows[t]] for t, n in episodes.items()])

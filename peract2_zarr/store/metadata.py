"""What a store says about itself, kept under one key of the root group's attributes."""

import dataclasses
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from peract2_zarr.schema import FORMAT_VERSION

ATTRIBUTE = "peract2_zarr"

Instructions = dict[str, dict[str, list[str]]]
"""Task, then variation as text, then the instructions."""


@dataclass(frozen=True)
class EpisodeRecord:
    """An episode's provenance. None stands for what a foreign store did not tell."""

    task: str
    variation: int
    rows: int
    origin: str | None = None  # Its path in the source, from the task's folder down.
    split: str | None = None
    steps: int | None = None  # Length of the recording.
    last_step: int | None = None  # The step of the last keyframe, which is only a target.
    fingerprint: str | None = None  # Of all that was read to make its rows.


@dataclass(frozen=True)
class StoreMetadata:
    tasks: list[str]
    cameras: list[str]
    action: str = "keyframe"  # keyframe, rows or path
    arrays: list[str] = field(default_factory=list)  # As written, so that a lost one is noticed.
    blank: list[str] = field(default_factory=list)  # Arrays of zeros that hold no data.
    absent: dict[str, str] = field(default_factory=dict)  # Usual arrays that are left out, and why.
    settings: dict[str, Any] | None = None  # None if the rows were not all made one known way.
    instructions: Instructions = field(default_factory=dict)
    episodes: list[EpisodeRecord] = field(default_factory=list)  # By episode_id.
    skipped: list[dict[str, Any]] = field(default_factory=list)  # origin, split and reason
    edits: list[dict[str, Any]] = field(default_factory=list)
    format_version: int = FORMAT_VERSION

    def describe_absences(self) -> list[str]:
        """Sentences that say which arrays are absent or blank, and why."""
        by_reason: dict[str, list[str]] = {}
        for name, reason in self.absent.items():
            by_reason.setdefault(reason, []).append(name)
        lines = [f"Absent: {', '.join(names)} ({why})." for why, names in by_reason.items()]
        if self.blank:
            lines.append(f"Blank: {', '.join(self.blank)} (all zeros, holding no data).")
        return lines

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"episodes": [vars(record) for record in self.episodes]}

    @classmethod
    def from_json(cls, document: Mapping[str, Any]) -> "StoreMetadata":
        metadata = cls(**_known(cls, document))
        records = [EpisodeRecord(**_known(EpisodeRecord, e)) for e in document.get("episodes", [])]
        return dataclasses.replace(metadata, episodes=records)


def _known(cls: Any, document: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in document.items() if key in cls.__dataclass_fields__}


def unite_instructions(tables: Iterable[Instructions]) -> Instructions:
    """Every text once, in the order of first appearance."""
    united: Instructions = {}
    for table in tables:
        for task, variations in table.items():
            for variation, texts in variations.items():
                known = united.setdefault(task, {}).setdefault(variation, [])
                known += [text for text in dict.fromkeys(texts) if text not in known]
    return united

"""What a store says about itself, kept under one key of the root group's attributes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec

from peract2_zarr.config.tasks import current_name
from peract2_zarr.messages.text import counted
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
    gripper_threshold: float | None = None  # Only where the store's settings do not tell it.
    fps: float | None = None  # The recording's steps a second. The first release took 20.
    warnings: list[str] | None = None  # Signs, seen while converting, that values are wrong.
    depth_units: dict[str, str] | None = None  # By camera, where the unit was guessed.
    instructions: list[str] | None = None  # Its own. The first release had only its variation's.
    keyframes: list[int] | None = None  # Their steps, if rows lie between them too.
    observe_every: int | None = None  # The steps from one such row to the next.

    @property
    def name(self) -> str | None:
        """Its path, with the split in front if it has one."""
        return f"{self.split}/{self.origin}" if self.split and self.origin else self.origin

    def to_json(self) -> dict[str, Any]:
        return _without_defaults(self, *list(vars(self))[8:])  # Those after the first release's.

    @classmethod
    def from_json(cls, document: Mapping[str, Any]) -> "EpisodeRecord":
        return msgspec.convert(document, cls)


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
    # Episodes that edits left out, which an append must not bring back. None if not recorded.
    removed: list[EpisodeRecord] | None = None

    def describe_absences(self) -> list[str]:
        """Sentences that say which arrays are absent or blank, and why."""
        by_reason: dict[str, list[str]] = {}
        for name, reason in self.absent.items():
            by_reason.setdefault(reason, []).append(name)
        lines = [f"Absent: {', '.join(names)} ({why})." for why, names in by_reason.items()]
        if self.blank:
            lines.append(f"Blank: {', '.join(self.blank)} (all zeros, holding no data).")
        return lines

    def describe_warnings(self) -> list[str]:
        """Each warning once, with the episodes that drew it."""
        names: dict[str, list[str]] = {}
        for number, record in enumerate(self.episodes):
            for warning in record.warnings or ():
                names.setdefault(warning, []).append(record.origin or f"episode {number}")
        return [
            f"Warning, for {counted(len(found), 'episode')} (first {found[0]}): {warning}."
            for warning, found in names.items()
        ]

    def gripper_threshold(self, task: str, record: EpisodeRecord | None = None) -> float | None:
        """Above which value the keyframe rules took a gripper for open, if that is known."""
        if record is not None and record.gripper_threshold is not None:
            return record.gripper_threshold
        settings = self.settings or {}
        own = settings.get("task_keyframes", {}).get(current_name(task), {})
        return (settings.get("keyframes", {}) | own).get("gripper_threshold")

    def to_json(self) -> dict[str, Any]:
        lists = {"episodes": self.episodes, "removed": self.removed}
        return _without_defaults(self, "removed") | {
            key: [record.to_json() for record in records]
            for key, records in lists.items()
            if records is not None
        }

    @classmethod
    def from_json(cls, document: Mapping[str, Any]) -> "StoreMetadata":
        """Raises `msgspec.ValidationError`, which names the first value of a wrong type."""
        msgspec.convert(document, _FreeParts)
        return msgspec.convert(document, cls)


class _Rules(msgspec.Struct):
    gripper_threshold: float | None = None


class _Settings(msgspec.Struct):
    preset: str
    keyframes: _Rules = msgspec.field(default_factory=_Rules)
    task_keyframes: dict[str, _Rules] = {}


class _Skip(msgspec.Struct):
    origin: str
    reason: str


class _Edit(msgspec.Struct):
    command: str


class _FreeParts(msgspec.Struct):
    """The keys that are read from those parts of the metadata that stay plain dicts."""

    settings: _Settings | None = None
    skipped: list[_Skip] = []
    edits: list[_Edit] = []


def _without_defaults(value: Any, *optional: str) -> dict[str, Any]:
    return {k: v for k, v in vars(value).items() if v is not None or k not in optional}


def unite_instructions(tables: Iterable[Instructions]) -> Instructions:
    """Every text once, in the order of first appearance."""
    united: Instructions = {}
    for table in tables:
        for task, variations in table.items():
            for variation, texts in variations.items():
                known = united.setdefault(task, {}).setdefault(variation, [])
                known += [text for text in dict.fromkeys(texts) if text not in known]
    return united

"""What a store says about itself, kept under one key of the root group's attributes."""

import dataclasses
import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec

from peract2_zarr.messages.text import counted, listing, one_line
from peract2_zarr.model.episode import Dataset, Grip
from peract2_zarr.model.fields import IMAGE_ARRAYS, LABEL_ARRAYS
from peract2_zarr.model.robot import Robot
from peract2_zarr.model.row_spec import RowSpec, Spacing
from peract2_zarr.model.signals import POSE_ARRAYS, STATE, Signal
from peract2_zarr.schema import IMAGE_SIZE, MEND_TEXTS, ArraySpec
from peract2_zarr.selection.instructions import Label
from peract2_zarr.selection.names import Named, parts_of, unique_suffixes
from peract2_zarr.selection.tasks import current_name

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
    fps: float | None = None  # The recording's steps a second.
    warnings: list[str] | None = None  # Faults of the recording that were stored as they are.
    flaws: list[str] | None = None  # The kind of each of those: see `Flaw`.
    depth_units: dict[str, str] | None = None  # By camera, for depth that came in floats.
    instructions: list[str] | None = None  # Its own. Without them, those of its variation count.
    text_changes: list[tuple[int, str]] | None = None  # Each step at which another text begins.
    keyframes: list[int] | None = None  # Their steps, if rows lie between them too.
    observe_every: int | None = None  # The steps from one such row to the next.
    mended: list[str] | None = None  # Faults of the recording that were put right: see `Mend`.
    seams: list[tuple[int, int, float]] | None = None  # As `seams_of` gives them.
    glitches: list[int] | None = None  # The steps whose readings were interpolated.
    grips: list[Grip] | None = None  # By hand, if a gripper is continuous or was commanded.

    identity: str | None = None  # As `Episode.identity`.
    former_identities: list[str] | None = None  # As `Named.former_identities`.
    whole_checksum: int | None = None  # Of all its numbers, also of those that no row has.
    content: str | None = None  # Two checksums: of which frames were read, and of their bytes.
    alias: str | None = None  # Its path, if it has no origin.
    suffix: str | None = None  # What tells its name from others with that path.
    reasons: dict[str, list[int]] | None = None  # By rule other than stride, the steps it chose.

    @property
    def path(self) -> str | None:
        """With the split in front if it has one."""
        if self.alias or not self.origin:
            return self.alias
        if self.split:
            return f"{self.split}/{self.origin}"
        return self.origin

    @property
    def name(self) -> str | None:
        return self.path and self.path + (self.suffix or "")

    def named(self, number: int | None = None) -> Named:
        return Named(
            self.path or "",
            number,
            self.suffix or "",
            lambda: self.identity,
            0,
            lambda: self.former_identities,
        )

    def to_json(self) -> dict[str, Any]:
        always = ("origin", "split", "steps", "last_step", "fingerprint")
        return _without_defaults(self, *(name for name in vars(self) if name not in always))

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
    # Episodes that edits left out, which an append must not bring back. None if not recorded.
    removed: list[EpisodeRecord] | None = None
    # The parts of the targets that are what was commanded, and not what was reached.
    commanded: list[str] | None = None
    # By array, the cameras that do not record it. Their depth is holes, and their calibration NaN.
    lacking: dict[str, list[str]] | None = None
    # The names of the source's episodes that were not chosen. None if that was not recorded.
    left_out: list[str] | None = None
    # Those of them that were excluded by name, and so stay out.
    excluded: list[EpisodeRecord] = field(default_factory=list)
    signals: list[Signal] = field(default_factory=list)  # Those that are not built in.
    spacing: Spacing = None
    robot: Robot | None = None
    dataset: Dataset | None = None
    jpeg: list[int] = field(default_factory=list)  # As in `RowSpec`.

    @property
    def format_version(self) -> int:
        """Readers of version 1 need poses and Blosc, and give all rows their episode's text."""
        has_text_changes = any(record.text_changes for record in self.episodes)
        if "action" in self.absent or self.jpeg or has_text_changes:
            return 2
        return 1

    def with_names(self) -> "StoreMetadata":
        """With a name of its own for each episode."""
        held = _with_aliases(self.episodes, self.removed or ())
        records = [*held, *(self.removed or ())]
        places = [at for at, record in enumerate(records) if record.path]
        suffixes = unique_suffixes([records[at].named() for at in places])
        for at, suffix in zip(places, suffixes, strict=True):
            if suffix:
                records[at] = dataclasses.replace(records[at], suffix=suffix)
        removed = None if self.removed is None else records[len(held) :]
        return dataclasses.replace(self, episodes=records[: len(held)], removed=removed)

    def absent_episodes(self) -> list[Named]:
        """Those of its source that it does not have, as far as their names are known."""
        removed = [record.named() for record in self.removed or () if record.path]
        skipped = ["/".join(filter(None, (e.get("split"), e["origin"]))) for e in self.skipped]
        known = {record.path for record in (*self.episodes, *(self.removed or ()))}
        known |= {record.name for record in (*self.episodes, *(self.removed or ()))}
        others = [name for name in (*skipped, *(self.left_out or ())) if name not in known]
        return [*removed, *map(Named.left_out, dict.fromkeys(others))]

    def earlier_frames(self) -> list[tuple[list[str] | None, list[str] | None]]:
        """The cameras and the arrays of frames that it had before edits. None for the usual."""
        found = []
        for edit in self.edits:
            cut = [entry for entry in edit.get("inputs", ()) if "cameras" in entry]
            found += [(entry["cameras"], entry.get("frames")) for entry in cut]
        return found

    def row_spec(self, arrays: dict[str, ArraySpec], hands: int, cameras: Sequence[str]) -> RowSpec:
        """Of some of its arrays and cameras."""
        lacking = {}
        for name in arrays:
            without = tuple(c for c in cameras if c in (self.lacking or {}).get(name, ()))
            if without:
                lacking[name] = without
        frames = [arrays[name].shape[-2:] for name in IMAGE_ARRAYS if name in arrays]
        height, width = next((size for size in frames if len(size) == 2), IMAGE_SIZE)
        return RowSpec(
            arrays=arrays,
            hands=hands,
            own_signals=tuple(signal for signal in self.signals if signal.name in arrays),
            cameras=tuple(cameras),
            size=(height, width),
            blank=tuple(name for name in self.blank if name in arrays),
            lacking=lacking,
            action=self.action,
            commanded=tuple(self.commanded or ()),
            spacing=self.spacing,
            robot=self.robot,
            jpeg=tuple(self.jpeg) if "rgb" in arrays else (),
        )

    def with_rows(self, spec: RowSpec) -> "StoreMetadata":
        """With all of `spec` that the arrays do not show by themselves."""
        return dataclasses.replace(
            self,
            cameras=list(spec.cameras),
            signals=list(spec.own_signals),
            blank=list(spec.blank),
            lacking={name: list(cameras) for name, cameras in spec.lacking.items()} or None,
            action=spec.action,
            commanded=list(spec.commanded) or None,
            spacing=spec.spacing,
            robot=spec.robot,
            jpeg=list(spec.jpeg),
        )

    @property
    def required_arrays(self) -> tuple[str, ...]:
        if "action" in self.absent:
            return STATE, *LABEL_ARRAYS
        return *POSE_ARRAYS, *LABEL_ARRAYS

    def describe_targets(self) -> str | None:
        """A sentence, unless the targets are simply the states that were reached."""
        if not self.commanded:
            return None
        if self.commanded == ["gripper_open"]:
            return "Targets: the pose that was reached, with the gripper as it was commanded."
        return f"Targets: what was commanded at each row, as {', '.join(self.commanded)}."

    def describe_signals(self) -> str | None:
        if not self.signals:
            return None
        return f"Recorded signals: {listing([signal.name for signal in self.signals], 12)}."

    def describe_absences(self) -> list[str]:
        """Sentences that say which arrays are absent, lossy or blank, and why."""
        by_reason: dict[str, list[str]] = {}
        for name, reason in self.absent.items():
            by_reason.setdefault(reason, []).append(name)
        lines = [f"Absent: {', '.join(names)} ({why})." for why, names in by_reason.items()]
        by_cameras: dict[str, list[str]] = {}
        for name, cameras in (self.lacking or {}).items():
            by_cameras.setdefault(", ".join(cameras), []).append(name)
        lines += [f"Not recorded for {c}: {', '.join(names)}." for c, names in by_cameras.items()]
        if self.jpeg:
            qualities = ", then ".join(map(str, self.jpeg))
            lines.append(f"Lossy: rgb (compressed as JPEG of quality {qualities}).")
        if self.blank:
            lines.append(f"Blank: {', '.join(self.blank)} (all zeros, holding no data).")
        return lines

    def describe_warnings(self) -> list[str]:
        """Each warning once, with the episodes that drew it."""
        return self._grouped("Warning, for", [record.warnings or [] for record in self.episodes])

    def describe_mends(self) -> list[str]:
        found = []
        for record in self.episodes:
            found.append([MEND_TEXTS.get(m, m) for m in record.mended or ()])
        return self._grouped("In", found)

    def _grouped(self, opening: str, by_episode: list[list[str]]) -> list[str]:
        names: dict[str, list[str]] = {}
        for number, texts in enumerate(by_episode):
            for text in texts:
                names.setdefault(text, []).append(self.episodes[number].name or f"episode {number}")
        return [
            f"{opening} {counted(len(found), 'episode')} (first {one_line(found[0])}): {text}."
            for text, found in names.items()
        ]

    def known_settings(self) -> list[dict[str, Any]]:
        """The store's settings. If an edit has dropped them, those of its inputs."""
        if self.settings:
            return [self.settings]
        inputs = []
        for edit in self.edits:
            inputs.extend(edit.get("inputs", ()))
        return [entry["settings"] for entry in inputs if entry.get("settings")]

    def gripper_limits(self, task: str, record: EpisodeRecord | None = None) -> dict[str, Any]:
        """The keyframe settings about grippers with which it was converted, as far as known."""
        settings = self.settings or {}
        own = settings.get("task_keyframes", {}).get(current_name(task), {})
        rules = settings.get("keyframes", {}) | own
        if record is not None and record.gripper_threshold is not None:
            rules["gripper_threshold"] = record.gripper_threshold
        return {
            name: rules[name] for name in ("gripper_threshold", "gripper_swing") if name in rules
        }

    def to_json(self) -> dict[str, Any]:
        document = _without_defaults(
            self, "removed", "commanded", "lacking", "left_out", "robot", "dataset"
        )
        document["signals"] = [_stated(signal) for signal in self.signals]
        if self.robot is not None:
            document["robot"] = msgspec.to_builtins(self.robot)
        document["format_version"] = self.format_version
        document["episodes"] = [record.to_json() for record in self.episodes]
        if self.dataset is not None:
            document["dataset"] = msgspec.to_builtins(self.dataset)
        for name in ("removed", "excluded"):
            if name in document:
                document[name] = [record.to_json() for record in document[name]]
        return document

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


class _Input(msgspec.Struct):
    settings: _Settings | None = None
    cameras: list[str] | None = None
    frames: list[str] = []


class _Edit(msgspec.Struct):
    command: str
    inputs: list[_Input] = []


class _FreeParts(msgspec.Struct):
    """The keys that are read from those parts of the metadata that stay plain dicts."""

    settings: _Settings | None = None
    skipped: list[_Skip] = []
    edits: list[_Edit] = []


def _without_defaults(value: Any, *optional: str) -> dict[str, Any]:
    return {k: v for k, v in vars(value).items() if v is not None or k not in optional}


def _stated(signal: Signal) -> dict[str, Any]:
    plain = Signal("")
    return {key: value for key, value in vars(signal).items() if value != getattr(plain, key)}


def _with_aliases(
    held: Sequence[EpisodeRecord], removed: Sequence[EpisodeRecord]
) -> list[EpisodeRecord]:
    """An episode without an origin is named for its id, or for the next number that is free."""
    taken = {record.path for record in (*held, *removed)}
    records = list(held)
    for at, record in enumerate(held):
        if not parts_of(record.path or ""):
            paths = (usual_alias(record.task, number) for number in itertools.count(at))
            alias = next(path for path in paths if path not in taken)
            taken.add(alias)
            records[at] = dataclasses.replace(record, alias=alias)
    return records


def usual_alias(task: str, number: int) -> str:
    return f"{task}/episode{number}"


def label_of(record: EpisodeRecord) -> Label:
    return Label(record.task, record.named() if record.path else None, lambda: record.variation)


def unite_instructions(tables: Iterable[Instructions]) -> Instructions:
    """Every text once, in the order of first appearance."""
    united: dict[str, dict[str, dict[str, None]]] = {}
    for table in tables:
        for task, variations in table.items():
            for variation, texts in variations.items():
                united.setdefault(task, {}).setdefault(variation, {}).update(dict.fromkeys(texts))
    result: Instructions = {}
    for task, known in united.items():
        result[task] = {variation: list(texts) for variation, texts in known.items()}
    return result

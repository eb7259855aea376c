"""What an audit finds, and its report."""

import dataclasses
import os
import typing
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

from peract2_zarr.messages.errors import UsageError
from peract2_zarr.messages.options import as_flags, worded
from peract2_zarr.messages.text import (
    bullets,
    counted,
    listing,
    one_line,
    printable,
    table,
    unknown,
)
from peract2_zarr.selection.exclude_file import line_for
from peract2_zarr.selection.filters import several
from peract2_zarr.selection.names import MARK_LENGTH
from peract2_zarr.settings.settings import SETTING_FLAGS
from peract2_zarr.store.publishing import publishing
from peract2_zarr.store.publishing.kinds import signed_file

FaultKind = Literal[
    "wrist_camera",
    "cameras_disagree",
    "camera_direction",
    "camera_black",
    "camera_frozen",
    "no_depth",
    "depth_buffer",
    "intrinsics",
    "depth_encoding",
    "gripper_labels",
    "state_frozen",
    "glitch",
    "zero_row",
    "dead_sensor",
    "missing_steps",
    "still",
    "duplicate",
    "unreadable",
]
UnusualKind = Literal[
    "keyframes",
    "gripper_pattern",
    "length",
    "path_length",
    "detour",
    "jump",
    "same_motion",
    "repeated_frames",
    "lag",
    "pause",
]
FAULT_KINDS = typing.get_args(FaultKind)
KINDS = (*FAULT_KINDS, *typing.get_args(UnusualKind))

_HEADING = "# Suspects from peract2-zarr audit. Delete the lines of episodes that you want to keep."
_UNUSUAL_HEADING = "# These are only unusual, and may be sound. To leave one out, remove its `# `."
_SUSPECTS = signed_file("a list of suspects", b"peract2-zarr audit.", ".txt", "")
_FAULTS_SHOWN = 12
_UNUSUAL_SHOWN = 200


class Problem(NamedTuple):
    """What a check has found, before it is known of which episode."""

    kind: FaultKind | UnusualKind
    message: str
    values: Mapping[str, float] = {}
    cameras: Sequence[str] = ()
    cause: str | None = None
    columns: Sequence[str] = ()
    steps: Sequence[tuple[int, int]] = ()


def joined(problems: Iterable[Problem]) -> list[Problem]:
    """One for each kind and cause, with the greatest of each value."""
    found: dict[tuple[str, str | None], Problem] = {}
    for problem in problems:
        earlier = found.setdefault((problem.kind, problem.cause), problem)
        if earlier is not problem:
            values = {**earlier.values, **problem.values}
            values |= {name: max(values[name], value) for name, value in earlier.values.items()}
            found[problem.kind, problem.cause] = problem._replace(
                message=f"{earlier.message} {problem.message}",
                values=values,
                cameras=[*earlier.cameras, *problem.cameras],
                columns=[*earlier.columns, *problem.columns],
                steps=sorted({*earlier.steps, *problem.steps}),
            )
    return list(found.values())


@dataclass(frozen=True)
class Finding:
    """One thing that is wrong or unusual in one episode.

    Attributes:
        episode: The episode's name.
        kind: Such as `camera_black` or `detour`.
        severity: `fault` or `unusual`.
        message: What was measured, and what it may mean.
        task: The episode's task.
        values: The numbers that were measured, by name. Of several cameras, the greatest.
        cameras: The cameras that it concerns.
        cause: The mistake whose undoing makes the data fit, if one was found.
        identity: The episode's identity, if it could be read.
        columns: The columns that it concerns, such as `state[left_elbow]`.
        steps: The first and the last step of each stretch that it concerns.
    """

    episode: str
    kind: str
    severity: Literal["fault", "unusual"]
    message: str
    task: str
    values: dict[str, float] = field(default_factory=dict)
    cameras: tuple[str, ...] = ()
    cause: str | None = None
    identity: str | None = None
    columns: tuple[str, ...] = ()
    steps: tuple[tuple[int, int], ...] = ()

    @classmethod
    def of(cls, problem: Problem, episode: str, task: str, identity: str | None) -> "Finding":
        return cls(
            episode=episode,
            kind=problem.kind,
            severity="fault" if problem.kind in FAULT_KINDS else "unusual",
            message=problem.message,
            task=task,
            values={name: float(f"{value:.6g}") for name, value in problem.values.items()},
            cameras=tuple(problem.cameras),
            cause=problem.cause,
            identity=identity,
            columns=tuple(problem.columns),
            steps=tuple(problem.steps),
        )


def checked_kinds(kinds: str | Iterable[str]) -> list[str]:
    """Each is a kind of finding, or a severity."""
    known = ("fault", "unusual", *KINDS)
    wanted = several(kinds)
    for kind in wanted:
        if kind not in known:
            raise UsageError(unknown("kind of finding", kind, known))
    if not wanted:
        raise UsageError("`kinds` is empty. Name at least one, or leave it out.")
    return wanted


@dataclass(frozen=True)
class AuditReport:
    """What an audit found. Printing it lists the findings.

    Attributes:
        episodes: How many episodes were examined.
        findings: Every `Finding`, the faults first.
        notes: What could not be checked, or is not listed.
        overview: The dataset's `steps`, `hours`, lowest and highest `fps`, `lag_seconds` and
            `lag_steps`, `idle_share` and `constant_columns`. What is not known is None.
    """

    episodes: int
    findings: list[Finding]
    notes: list[str]
    overview: dict[str, Any] = field(default_factory=dict)

    @property
    def ok(self) -> bool:
        """Whether there is no fault."""
        return not self.faults

    @property
    def faults(self) -> list[Finding]:
        """The findings whose severity is `fault`."""
        return [finding for finding in self.findings if finding.severity == "fault"]

    @property
    def suspects(self) -> list[str]:
        """The names of the episodes with a fault, as `exclude` takes them."""
        return list(dict.fromkeys(finding.episode for finding in self.faults))

    @property
    def unusual(self) -> list[str]:
        """The names of the other episodes with a finding."""
        faulty = set(self.suspects)
        return list(dict.fromkeys(f.episode for f in self.findings if f.episode not in faulty))

    @property
    def by_task(self) -> dict[str, dict[str, int]]:
        """By task and kind, how many episodes have such a finding."""
        counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for task, kind, _ in dict.fromkeys((f.task, f.kind, f.episode) for f in self.findings):
            counts[task][kind] += 1
        return {task: dict(counts[task]) for task in sorted(counts)}

    def only(self, kinds: str | Iterable[str]) -> "AuditReport":
        """The report with only the findings of these kinds, or of these severities."""
        wanted = checked_kinds(kinds)
        kept = [f for f in self.findings if f.kind in wanted or f.severity in wanted]
        notes = list(self.notes)
        if len(kept) < len(self.findings):
            others = counted(len(self.findings) - len(kept), "finding")
            notes.append(f"Not listed, being of other kinds: {others}.")
        return AuditReport(self.episodes, kept, notes, self.overview)

    def to_json(self) -> dict[str, Any]:
        """The report as `audit --json` prints it."""
        findings = []
        for finding in self.findings:
            changes: dict[str, Any] = {
                "message": worded(finding.message),
                "cameras": list(finding.cameras),
            }
            changes |= {"columns": list(finding.columns), "steps": list(map(list, finding.steps))}
            findings.append(dataclasses.asdict(finding) | changes)
        return {
            "overview": self.overview,
            "findings": findings,
            "by_task": self.by_task,
            "episodes": self.episodes,
            "notes": list(map(worded, self.notes)),
        }

    def write_suspects(self, path: str | os.PathLike[str]) -> Path:
        """Write a file for `exclude_file`. The unusual episodes in it are commented out."""
        by_episode = defaultdict(list)
        for finding in self.findings:
            by_episode[finding.episode].append(finding)
        written = {
            name: exclude_line(name, found[0].identity, found) for name, found in by_episode.items()
        }
        lines = [_HEADING, *(written[episode] for episode in self.suspects)]
        if self.unusual:
            lines += ["", _UNUSUAL_HEADING]
            lines += [f"# {written[episode]}" for episode in self.unusual]
        with publishing([path], _SUSPECTS) as (staging,):
            staging.new.write_text("\n".join([*lines, ""]), "utf-8")
        return staging.out

    def __str__(self) -> str:
        groups = defaultdict(list)
        for finding in self.findings:
            title = "Unusual for their task"
            if finding.severity == "fault":
                title = f"Fault, {finding.kind.replace('_', ' ')}"
            groups[title].append(one_line(f"{finding.episode}: {worded(finding.message)}"))
        parts = [f"{self.describe_overview()}\n"] if self.overview else []
        for title, lines in groups.items():
            if title.startswith("Fault"):
                most = _FAULTS_SHOWN
            else:
                most = _UNUSUAL_SHOWN
            parts.append(f"{title}:{bullets(lines, most)}")
        if self.findings:
            parts.append(self._counts() + "\n")
        verdict = (
            f"{counted(self.episodes, 'episode')}: {len(self.suspects):,} with a fault, and "
            f"{len(self.unusual):,} more that are unusual."
        )
        return printable("\n".join([*parts, *map(worded, self.notes), verdict]))

    def describe_overview(self) -> str:
        known = {name: value for name, value in self.overview.items() if value not in (None, [])}
        size = [counted(self.episodes, "episode")]
        if "steps" in known:
            size.append(counted(known["steps"], "step"))
        if "hours" in known:
            hours = known["hours"]
            size.append(f"{hours:.1f} hours" if hours >= 1 else f"{60 * hours:.1f} minutes")
        if "fps" in known:
            size.append(f"{' to '.join(f'{fps:g}' for fps in known['fps'])} steps a second")
        lines = [f"{', '.join(size)}."]
        if "lag_steps" in known:
            seconds = f" ({known['lag_seconds']:.2f} s)" if "lag_seconds" in known else ""
            steps = counted(round(known["lag_steps"]), "step")
            lines.append(f"The state lags its command by {steps}{seconds}.")
        if "idle_share" in known:
            lines.append(f"The robot stands still for {known['idle_share']:.0%} of the time.")
        if "constant_columns" in known:
            lines.append(f"Columns that never change: {listing(known['constant_columns'], 6)}.")
        return "\n".join(lines)

    def _counts(self) -> str:
        by_task = self.by_task
        kinds = []
        for kind in KINDS:
            if any(kind in counts for counts in by_task.values()):
                kinds.append(kind)
        rows = []
        for task, own in by_task.items():
            rows.append([task, *(own.get(kind, "-") for kind in kinds)])
        return table(["task", *kinds], rows)


def exclude_line(episode: str, identity: str | None, findings: Sequence[Finding]) -> str:
    """For an exclude file, with the findings as its comment."""
    reasons = [
        f"{finding.severity}: {as_flags(finding.message, SETTING_FLAGS)}" for finding in findings
    ]
    return line_for(episode, identity and identity[:MARK_LENGTH], " ".join(reasons))

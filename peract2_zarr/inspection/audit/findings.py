"""What an audit finds, and its report."""

import os
from collections import defaultdict
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

from peract2_zarr.config.settings import SETTING_FLAGS
from peract2_zarr.messages.options import as_flags, worded
from peract2_zarr.messages.text import bullets, counted, one_line, printable
from peract2_zarr.store.publishing import publishing
from peract2_zarr.store.publishing.kinds import signed_file

_HEADING = "# Suspects from peract2-zarr audit. Delete the lines of episodes that you want to keep."
_SUSPECTS = signed_file("a list of suspects", b"peract2-zarr audit.", ".txt", "")
_SHOWN = 12


@dataclass(frozen=True)
class Finding:
    episode: str  # Its path.
    kind: str
    severity: Literal["fault", "unusual"]
    message: str  # The measured value, and the likely cause.


@dataclass(frozen=True)
class AuditReport:
    """What an audit found. Printing it lists the findings.

    Attributes:
        episodes: How many episodes were examined.
        findings: Each has the `episode`'s path, a `kind`, a `severity` and a `message`.
        notes: What could not be checked.
    """

    episodes: int
    findings: list[Finding]
    notes: list[str]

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
        """The paths of the episodes with any finding, as `exclude` takes them."""
        return list(dict.fromkeys(finding.episode for finding in self.findings))

    def to_json(self) -> dict[str, Any]:
        """The report as `audit --json` prints it."""
        findings = [asdict(found) | {"message": worded(found.message)} for found in self.findings]
        notes = list(map(worded, self.notes))
        return {"findings": findings, "episodes": self.episodes, "notes": notes}

    def write_suspects(self, path: str | os.PathLike[str]) -> Path:
        """Write one path a line, with the reasons as a comment, as `exclude_file` takes it."""
        reasons = defaultdict(list)
        for finding in self.findings:
            message = as_flags(finding.message, SETTING_FLAGS)
            reasons[finding.episode].append(f"{finding.severity}: {message}")
        lines = [one_line(f"{episode}  # {' '.join(why)}") for episode, why in reasons.items()]
        with publishing([path], _SUSPECTS) as (staging,):
            staging.new.write_text("\n".join([_HEADING, *lines, ""]), "utf-8")
        return staging.out

    def __str__(self) -> str:
        groups = defaultdict(list)
        for finding in self.findings:
            title = f"Fault, {finding.kind.replace('_', ' ')}"
            line = one_line(f"{finding.episode}: {worded(finding.message)}")
            groups[title if finding.severity == "fault" else "Unusual for their task"].append(line)
        parts = [
            f"{title}:{bullets(lines, _SHOWN if title.startswith('Fault') else 200)}"
            for title, lines in groups.items()
        ]
        faulty = len({finding.episode for finding in self.faults})
        verdict = (
            f"{counted(self.episodes, 'episode')}: {faulty:,} with a fault, and "
            f"{len(self.suspects) - faulty:,} more that are unusual."
        )
        return printable("\n".join([*parts, *map(worded, self.notes), verdict]))

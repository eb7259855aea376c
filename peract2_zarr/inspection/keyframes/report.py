"""Keyframes as tables and as JSON."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from peract2_zarr.filetree.documents import Json
from peract2_zarr.inspection.audit.unusual import odd_keyframes
from peract2_zarr.messages.options import worded
from peract2_zarr.messages.text import bullets, counted, one_line, printable, table
from peract2_zarr.schema import hand_names


@dataclass(frozen=True)
class KeyframeReport:
    """The keyframes of a source, in metres and degrees. Printing it gives the tables."""

    preset: str
    compare: str | None
    episodes: list[Json]
    skipped: list[str]

    def _by_task(self) -> dict[str, list[Json]]:
        groups = defaultdict(list)
        for episode in self.episodes:
            groups[episode["task"]].append(episode)
        return groups

    def _totals(self, episodes: list[Json]) -> Json:
        compared = {}
        if self.compare:
            compared = {"compared": _sum([e["compared"] for e in episodes])}
        return {"episodes": len(episodes), **_sum(episodes), **compared}

    def to_json(self) -> Json:
        """The totals, and each episode's keyframes, as `keyframes --json` prints them."""
        tasks = {}
        unusual = []
        for task, episodes in self._by_task().items():
            tasks[task] = self._totals(episodes)
            unusual += _unusual(episodes)
        return {
            "preset": self.preset,
            "compare": self.compare,
            "total": self._totals(self.episodes),
            "tasks": tasks,
            "unusual": unusual,
            "skipped": list(map(worded, self.skipped)),
            "episodes": self.episodes,
        }

    def summary(self) -> str:
        """The totals by task, and the unusual episodes."""
        found = self.to_json()
        columns = ["rows", "idle", "moving", "median error", "max error"]
        header = ["task", "episodes", *columns]
        if self.compare:
            header[2] = f"{self.preset}: rows"
            header += [f"{self.compare}: rows", *columns[1:]]
        lines = []
        for task, totals in [*found["tasks"].items(), ("all", found["total"])]:
            lines.append(
                [task, totals["episodes"], *_cells(totals), *_cells(totals.get("compared"))]
            )
        text = table(header, lines)
        text += (
            "\nMoving: the targets that a hand passes through at speed."
            "\nError: the furthest, in metres, that a hand strays from the line between keyframes."
        )
        unusual = [f"{entry['name']}: {entry['reason']}" for entry in found["unusual"]]
        for title, items in (("Unusual for their task", unusual), ("Skipped", found["skipped"])):
            if items:
                text += f"\n\n{title}:{bullets(items, 200).rstrip()}"
        return printable(text)

    def __str__(self) -> str:
        with_poses = [episode for episode in self.episodes if episode["gripper_pattern"]]
        return "\n\n".join([*map(self._episode_table, with_poses), self.summary()])

    def _episode_table(self, episode: Json) -> str:
        hands = hand_names(len(episode["gripper_pattern"]))
        own = {key["step"]: key for key in episode["keyframes"]}
        other = {key["step"]: key for key in episode.get("compared", {}).get("keyframes", [])}
        lines = []
        for step in sorted({*own, *other}):
            line = [step, _reasons(own.get(step))]
            if self.compare:
                line += [_reasons(other.get(step))]
            for h in range(len(hands)):
                key = own.get(step)
                if key:
                    grip = "open" if key["is_open"][h] else "closed"
                    line += [f"{key['distance'][h]:.3f}", f"{key['rotation'][h]:.1f}", grip]
                else:
                    line += ["", "", ""]
            lines.append(line)
        header = ["step", *([self.preset, self.compare] if self.compare else ["reasons"])]
        for hand in hands:
            header += [f"{hand} m", "deg", "gripper"]
        return (
            f"{one_line(episode['name'])}: variation {episode['variation']}, "
            f"{episode['steps']} steps, {counted(episode['rows'], 'row')}\n{table(header, lines)}"
        )


def _reasons(key: Json | None) -> str:
    if key is None:
        return ""
    return ", ".join(key["reasons"]) + (" (idle)" if key["idle"] else "")


def _sum(episodes: list[Json]) -> Json:
    rows = sum(e["rows"] for e in episodes)
    totals = {"rows": rows, "idle_share": sum(e["idle_rows"] for e in episodes) / rows}
    errors = [e["path_error"] for e in episodes]
    if None in errors:  # They have no poses.
        return totals | dict.fromkeys(("moving_share", "median_path_error", "max_path_error"))
    return totals | {
        "moving_share": sum(e["moving_targets"] for e in episodes) / rows,
        "median_path_error": float(np.median(errors)),
        "max_path_error": max(errors),
    }


def _cells(totals: Json | None) -> list[Any]:
    if totals is None:
        return []
    forms = dict.fromkeys(("idle_share", "moving_share"), ".1%")
    forms |= dict.fromkeys(("median_path_error", "max_path_error"), ".3f")
    cells = [
        "-" if totals[key] is None else format(totals[key], form) for key, form in forms.items()
    ]
    return [totals["rows"], *cells]


def _unusual(episodes: list[Json]) -> list[Json]:
    """Episodes of one task whose count is an outlier, or whose gripper pattern is rare."""
    counts = [len(episode["keyframes"]) for episode in episodes]
    reasons = defaultdict(list)
    for odd in odd_keyframes(counts, [tuple(episode["gripper_pattern"]) for episode in episodes]):
        reasons[odd.at].append(odd.message)
    return [{"name": episodes[at]["name"], "reason": "; ".join(why)} for at, why in reasons.items()]

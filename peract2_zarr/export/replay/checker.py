"""Apply the replay format's rules to a folder."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from peract2_zarr.export.replay import format as form
from peract2_zarr.export.replay.format import ReplaySyntaxError, read_manifest, read_records
from peract2_zarr.messages.faults import Fault, ValidationReport
from peract2_zarr.messages.text import counted, listing

_VECTORS = {"p": 3, "q": 4, "v": 3, "w": 3, "u": 6}
_OUTCOMES = ("hit", "miss", "timeout")


def validate_replay(folder: Path) -> ValidationReport:
    report = ValidationReport(folder)
    try:
        manifest = read_manifest(folder)
    except ReplaySyntaxError as error:
        report.faults.append(Fault(form.MANIFEST, error.cause))
        return report
    report.faults += [Fault(form.MANIFEST, message) for message in _check_manifest(manifest)]
    bounds = manifest.get("bounds", form.BOUNDS)
    if not (isinstance(bounds, list) and [_is_vector(side, 3) for side in bounds] == [True, True]):
        report.faults.append(Fault(form.MANIFEST, "bounds is not two corners of 3 numbers"))
        bounds = form.BOUNDS
    for entry in manifest["episodes"]:
        checker = _EpisodeChecker(entry["id"], bounds)
        line = None
        try:
            for line, record in read_records(folder / entry["file"]):
                report.faults += [Fault(entry["file"], m, line=line) for m in checker.check(record)]
            report.faults += [Fault(entry["file"], m, line=line) for m in checker.end()]
        except ReplaySyntaxError as error:
            report.faults.append(Fault(entry["file"], error.cause, line=error.line))
    listed = {entry["file"] for entry in manifest["episodes"]}
    unlisted = sorted({path.name for path in folder.glob("ep_*.jsonl")} - listed)
    if unlisted:
        report.notes.append(f"Not in the manifest, so not checked: {listing(unlisted, 5)}.")
    report.content = f"a replay of {counted(len(manifest['episodes']), 'episode')}"
    return report


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e300


def _is_vector(value: Any, length: int) -> bool:
    return isinstance(value, list) and len(value) == length and all(map(_is_number, value))


def _not_finite(value: Any, name: str = "") -> Iterator[str]:
    if isinstance(value, float) and not math.isfinite(value):
        yield f"{name.lstrip('.')} is NaN or infinite"
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _not_finite(item, f"{name}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield from _not_finite(item, name)


def _check_manifest(manifest: dict[str, Any]) -> Iterator[str]:
    yield from _not_finite(manifest)
    if not str(manifest.get("schema_version")).startswith("1."):
        yield f"schema_version is {manifest.get('schema_version')!r}, not '1.0'"
    if manifest.get("coord_frame") != form.FRAME:
        yield f"coord_frame is {manifest.get('coord_frame')!r}, not {form.FRAME!r}"
    if not (_is_number(manifest.get("dt_nominal")) and manifest["dt_nominal"] > 0):
        yield "dt_nominal is not a positive number"
    if not manifest["episodes"]:
        yield "it lists no episode"
    for key in ("id", "file"):
        if len({entry[key] for entry in manifest["episodes"]}) < len(manifest["episodes"]):
            yield f"two episodes have the same {key}"


class _EpisodeChecker:
    """Checks one file's records in turn."""

    def __init__(self, name: str, bounds: list[list[float]]) -> None:
        self._name = name
        self._bounds = bounds
        self._records = self._steps = 0
        self._time = -math.inf
        self._closed = False
        self._statuses: dict[str, str] = {}

    def check(self, record: dict[str, Any]) -> Iterator[str]:
        self._records += 1
        broken = list(dict.fromkeys(_not_finite(record)))
        if broken:
            yield from broken
        if self._closed:
            yield "a record follows the summary"
        if (self._records == 1) != ("meta" in record):
            yield "the header has to be the first record, and only the first"
        time: Any = record.get("t")
        if not _is_number(time):
            yield from () if broken else ["t is not a number"]
        else:
            # The header and the summary may share the time of the step next to them.
            if time < self._time or (time == self._time and self._steps and "agents" in record):
                yield f"t is {time} after {self._time}, but has to increase"
            self._time = time
        if "meta" in record:
            found = None
            if isinstance(record["meta"], dict):
                found = record["meta"].get("ep_id")
            if found != self._name:
                yield f"meta.ep_id is {found!r}, but the manifest says {self._name!r}"
        elif "summary" in record:
            self._closed = True
            if not isinstance(record["summary"], dict):
                yield "summary is not an object"
            elif record["summary"].get("outcome", _OUTCOMES[0]) not in _OUTCOMES:
                yield f"outcome is not one of {listing(_OUTCOMES)}"
        elif not isinstance(record.get("agents"), dict) or not record["agents"]:
            yield "the record has no agents"
        else:
            self._steps += 1
            if not isinstance(record.get("events", []), list):
                yield "events is not a list"
            if not broken:
                for name, agent in record["agents"].items():
                    yield from (f"{name}: {message}" for message in self._check_agent(name, agent))

    def _check_agent(self, name: str, agent: Any) -> Iterator[str]:
        if not isinstance(agent, dict):
            yield "it is not an object"
            return
        sound = {key for key, length in _VECTORS.items() if _is_vector(agent.get(key), length)}
        for key, length in _VECTORS.items():
            if key not in sound and (key != "u" or key in agent):
                yield f"{key} is not {length} numbers"
        if "q" in sound and abs(math.hypot(*agent["q"]) - 1) > form.UNIT_TOLERANCE:
            yield f"the quaternion's length is {math.hypot(*agent['q']):.4f}, not 1"
        low, high = self._bounds
        if "p" in sound and not all(low[i] <= agent["p"][i] <= high[i] for i in range(3)):
            yield f"the position {agent['p']} is outside the bounds {low} to {high}"
        if "u" in sound and max(map(abs, agent["u"])) > 1:
            yield "u is outside -1 to 1"
        if "fuel_kg" in agent and not (
            _is_number(agent["fuel_kg"]) and 0 <= agent["fuel_kg"] <= 100
        ):
            yield "fuel_kg is outside 0 to 100"
        status = agent.get("status")
        before = self._statuses.get(name, "active")
        if status not in form.STATUSES:
            yield f"status is {status!r}, not one of {listing(form.STATUSES)}"
            return
        if before not in ("active", status):
            yield f"status goes from {before} to {status}"
        self._statuses[name] = status

    def end(self) -> Iterator[str]:
        if not self._steps:
            yield "the file has no time step"
        if not self._closed:
            yield "the file does not end with a summary: it may be truncated"

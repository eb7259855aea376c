"""Choose what fits into the page, and write it."""

import dataclasses
import functools
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Container
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path
from typing import Any, TextIO

from peract2_zarr.inspection.audit.findings import Finding, exclude_line
from peract2_zarr.inspection.audit.run import audit_collections
from peract2_zarr.inspection.viewer.frames import Wish, frames_within, row_bytes, shares_of
from peract2_zarr.inspection.viewer.payload import as_script, episode_payload
from peract2_zarr.keyframes import Rule
from peract2_zarr.keyframes.detect import rule_names
from peract2_zarr.messages.errors import DataError, UsageError
from peract2_zarr.messages.options import as_flags, flags_of, worded
from peract2_zarr.messages.progress import notice, progress_bar, quiet
from peract2_zarr.messages.text import byte_size, counted, listing, one_line, printable
from peract2_zarr.rows.collection import EpisodeCollection
from peract2_zarr.rows.opening import open_collection, open_each
from peract2_zarr.rows.view import EpisodeRows
from peract2_zarr.selection.exclude_file import Line, line_for
from peract2_zarr.selection.filters import first_of_each_task, ranks_in_task
from peract2_zarr.selection.names import Episodes, given_names
from peract2_zarr.settings import KeyframeSettings, Settings
from peract2_zarr.settings.load import Config, GivenSettings
from peract2_zarr.settings.settings import SETTING_FLAGS
from peract2_zarr.sources.protocol import EpisodeRef, Source
from peract2_zarr.store.publishing import publishing
from peract2_zarr.store.publishing.kinds import signed_file
from peract2_zarr.store.publishing.paths import check_free, checked_path
from peract2_zarr.store.reading.store import Store
from peract2_zarr.workers.pool import in_parallel

_SCRIPTS = (
    "dom",
    "packing",
    "geometry",
    "frames",
    "pen",
    "scene",
    "cameras",
    "timeline",
    "curves",
    "panels",
    "address",
    "search",
    "ticks",
    "lists",
    "keys",
    "main",
)
_PAGE = signed_file("a viewer page", b"<title>peract2-zarr</title>\n<style>", ".html", ".htm")
_FLAGS = SETTING_FLAGS | flags_of(["episodes", "per_task", "max_mb"])  # A page speaks in flags.
_ELEMENT = '<script type="application/json" id="{}">{}</script>\n'


@dataclass(frozen=True)
class ViewReport:
    """What `view` wrote.

    Attributes:
        path: The HTML file.
        episodes: How many episodes it shows.
        selection: A sentence on what it shows and leaves out, which the page has too.
    """

    path: Path
    episodes: int
    selection: str

    def __str__(self) -> str:
        size = byte_size(self.path.stat().st_size)
        return f"Wrote {printable(self.path)} ({size}). {worded(self.selection)}"


def view(
    source: Source | Store,
    out: str | os.PathLike[str],
    *,
    episodes: Episodes = None,
    per_task: int | None = None,
    max_mb: float = 50,
    config: Config = None,
    rule: Rule | None = None,
    progress: bool = False,
    audit: bool = True,
    **settings: Any,
) -> ViewReport:
    """Write one HTML file that shows a store or a source offline. Frames need the extra `view`.

    Args:
        source: A store, or folders or archives of demonstrations.
        out: The .html file.
        episodes: Take only these episodes, given by path, by id in a store or by position in a
            source.
        per_task: Take at most this many episodes of each task.
        max_mb: The largest size of the file in megabytes. Frames are thinned to fit, and episodes
            with a finding get more of them.
        audit: Run the audit and mark its findings. For a source, this reads every episode.
        config: A TOML file of settings, or a `Settings` object.
        rule: A keyframe rule of your own, which is a function from an `Episode` to steps.
        progress: Show a progress bar on stderr.
        **settings: The fields of `Settings` that choose episodes, and for a source those that say
            how it is read.

    Returns:
        A `ViewReport` with the file's path and a sentence on what it shows.
    """
    if not max_mb > 0:
        raise UsageError(f"`max_mb` is {max_mb}, but has to be above 0.")
    given = GivenSettings.read(config, settings)
    chosen = given.settings
    collection = open_collection(source, given, rule)
    refs = collection.choose(episodes, None)
    check_free(checked_path(out, _PAGE, collection.paths), _PAGE, overwrite=True)
    findings = defaultdict[int, list[Finding]](list)
    notes = []
    overview = ""
    if audit:
        with quiet():  # What there is to say of the input has been said.
            inputs = open_each(source, given, rule, thorough=True)
        report, places = audit_collections(inputs, chosen.workers, progress)
        for finding, at in zip(report.findings, places, strict=True):
            findings[collection.refs[at].number].append(finding)
        notes = [one_line(as_flags(note, _FLAGS)) for note in report.notes]
        overview = report.describe_overview()
    flagged_first = sorted(refs, key=lambda ref: ref.number not in findings)
    refs = first_of_each_task(flagged_first, per_task)
    head, tail = _template()
    index = _index(collection, chosen, rule)
    index |= {"audited": audit, "notes": notes, "overview": overview}
    fixed = len(head.encode()) + len(tail.encode()) + len(as_script(index)) + 1000
    with (
        publishing([out], _PAGE, collection.paths) as (staging,),
        open(staging.new, "w", encoding="utf-8") as file,
        progress_bar(2 * len(refs), staging.out.name, "part", progress) as bar,
    ):
        file.write(head)
        page = _Page(collection, file, index, int(min(max_mb, 1e6) * 1e6) - fixed)
        for ref in _in_turn(refs, findings):
            if not page.add_numbers(ref, findings.get(ref.number, [])):
                break
            bar.update()
        if not index["episodes"] and not page.is_full:
            raise DataError(
                f"No episode of {listing(collection.paths)} could be read, as told above."
            )
        if not index["episodes"]:
            raise UsageError(f"Not one episode fits into {max_mb:g} MB. Raise `max_mb=`.")
        if not collection.is_store and not page.has_poses:
            index["kind"] = "source, as it was recorded"
        frames = page.add_frames(chosen.workers, bar.update)
        index["episodes"].sort(key=_worst_first)
        selection = _selection(collection, index, len(findings), frames, page.is_full and max_mb)
        index["selection"] = as_flags(selection, _FLAGS)
        file.write(_ELEMENT.format("index", as_script(index)) + tail)
    return ViewReport(staging.out, len(index["episodes"]), selection)


@dataclass
class _Page:
    """Every episode's numbers go in first, and the frames get the room that is left."""

    collection: EpisodeCollection
    file: TextIO
    index: dict[str, Any]
    room: int
    is_full: bool = False
    has_poses: bool = False
    _wishes: dict[int, Wish] = field(default_factory=dict)  # By the episode's number.
    _row_bytes: dict[object, int] = field(default_factory=dict)  # By what the cameras have.

    def add_numbers(self, ref: EpisodeRef, findings: list[Finding]) -> bool:
        """False if there is no room for them."""
        try:
            rows = self.collection.load(ref)
            cameras = rows.cameras, rows.episode.cameras.with_frames, len(rows.observed) // 50 > 0
            if cameras not in self._row_bytes:
                self._row_bytes[cameras] = row_bytes(rows)
        except DataError as error:
            if not self.collection.skips_bad_episodes:
                raise
            self._add_unreadable(ref, str(error))
            return True
        self.has_poses |= bool(rows.episode.hands)
        listed = _listed(ref, rows, findings)
        element = _ELEMENT.format(f"episode-{ref.number}", as_script(episode_payload(rows)))
        size = len(element) + len(as_script(listed)) + 2 * len(_ELEMENT)
        self.is_full = size > self.room
        if not self.is_full:
            self.room -= size
            self.file.write(element)
            self.index["episodes"].append(listed)
        if rows.cameras and not self.is_full:
            wish = Wish(len(rows.observed), self._row_bytes[cameras], bool(findings))
            self._wishes[ref.number] = wish
        return not self.is_full

    def _add_unreadable(self, ref: EpisodeRef, cause: str) -> None:
        notice(f"Skipped {cause}")
        message = one_line(as_flags(cause.removeprefix(f"{ref.location}: "), _FLAGS))[:400]
        entry = {"name": one_line(ref.name), "identity": None, "message": message}
        entry["line"] = line_for(ref.name, None, "unreadable")
        self.room -= len(as_script(entry))
        self.index["unreadable"].append(entry)

    def add_frames(self, workers: int | None, advance: Callable[[], object]) -> Counter[str]:
        """How many episodes have frames for all their rows, for some, and for none."""
        refs = self.collection.refs
        positions = {ref.number: at for at, ref in enumerate(refs)}
        shares = shares_of(list(self._wishes.values()), max(self.room, 0))
        jobs = [
            (positions[n], share) for n, share in zip(self._wishes, shares, strict=True) if share
        ]
        counts = Counter({"none": len(shares) - len(jobs)})
        with in_parallel(functools.partial(frames_within, self.collection), jobs, workers) as found:
            for (at, _), frames in zip(jobs, found, strict=True):
                self.file.write(_ELEMENT.format(f"frames-{refs[at].number}", frames.script))
                if frames.fault is not None:
                    self._add_unreadable(refs[at], frames.fault)
                elif frames.rows < self._wishes[refs[at].number].rows:
                    counts["some" if frames.rows else "none"] += 1
                advance()
        return counts


def _listed(ref: EpisodeRef, rows: EpisodeRows, findings: list[Finding]) -> dict[str, Any]:
    """An episode's entry in the page's list."""
    shown = []
    for finding in findings:
        message = one_line(as_flags(finding.message, _FLAGS))
        where = {"steps": finding.steps[:50], "columns": finding.columns[:50]}
        shown.append(
            {"message": message, "kind": finding.kind, "severity": finding.severity} | where
        )
    return {
        "number": ref.number,
        "name": one_line(ref.name),
        "identity": rows.episode.identity or None,
        "line": exclude_line(ref.name, rows.episode.identity or None, findings),
        "split": ref.split,
        "findings": shown,
        "task": rows.episode.task,
        "variation": rows.episode.variation,
        "rows": len(rows.observed),
        "has_cameras": bool(rows.cameras),
        "text": " ".join([*rows.episode.instructions, *dict(rows.episode.text_changes).values()]),
    }


def _worst_first(listed: dict[str, Any]) -> tuple[bool, bool, int]:
    severities = {finding["severity"] for finding in listed["findings"]}
    return "fault" not in severities, not severities, listed["number"]


def _in_turn(refs: list[EpisodeRef], flagged: Container[int]) -> list[EpisodeRef]:
    """Every task's first episode, then every task's second, and so on. Flagged ones go first."""
    in_turn = []
    for is_flagged in (True, False):
        group = [ref for ref in refs if (ref.number in flagged) == is_flagged]
        ranked = sorted(zip(ranks_in_task(group), group, strict=True), key=lambda pair: pair[0])
        in_turn += [ref for _, ref in ranked]
    return in_turn


def _rules(settings: Settings, rule: Rule | None) -> str:
    names = list(rule_names("", settings, rule))
    if rule is not None:
        names.append("a rule of your own")
    replaced = rule is not None or settings.keyframes.rules is not None
    if replaced:
        text = f"rules {listing(names)}"
    else:
        text = f"preset {settings.preset}"
    limits = dataclasses.replace(settings.keyframes, rules=None)
    changes = []
    if limits != KeyframeSettings():
        changes.append("other thresholds")
    if settings.task_keyframes:
        changes.append("other rules for some tasks")
    if settings.keyframes_file:
        changes.append("listed keyframes")
    if changes:
        text += f" with {' and '.join(changes)}"
    return text


def _template() -> tuple[str, str]:
    """The page before and after its data."""
    assets = resources.files(__package__) / "assets"
    page = (assets / "page.html").read_text("utf-8")
    style = (assets / "style.css").read_text("utf-8")
    scripts = [(assets / f"{name}.js").read_text("utf-8") for name in _SCRIPTS]
    page = page.replace("/* style */", style).replace("/* script */", "\n".join(scripts))
    head, _, tail = page.partition("<!-- data -->")
    return head, tail


def _index(collection: EpisodeCollection, settings: Settings, rule: Rule | None) -> dict[str, Any]:
    counts = Counter(ref.task for ref in collection.refs)
    rows = Counter[str]()
    for ref in collection.refs:
        if collection.is_store:
            rows[ref.task] += ref.recording.size
    return {
        "title": collection.title,
        "kind": "store" if collection.is_store else f"source, {_rules(settings, rule)}",
        "tasks": [{"name": t, "episodes": n, "rows": rows[t] or None} for t, n in counts.items()],
        "episodes": [],
        "unreadable": [],
        "excluded": _excluded_lines(settings),
    }


def _excluded_lines(settings: Settings) -> list[dict[str, str]]:
    """What the page was written without stays out in the file that it saves."""
    lines = [
        given
        for given in given_names(settings.exclude, settings.exclude_file)
        if isinstance(given, Line)
    ]
    kept = [line for line in lines if line.readings and not line.is_comment]
    return [{"name": line.readings[-1], "line": one_line(line.readings[0])} for line in kept]


def _selection(
    collection: EpisodeCollection,
    index: dict[str, Any],
    flagged: int,
    frames: Counter[str],
    limit: float,
) -> str:
    """`limit` is the size in MB if that left episodes out, and otherwise 0."""
    shown = index["episodes"]
    whole = counted(len(collection.refs), "episode" if collection.has_episodes else "row")
    text = f"Shows all of {whole}."
    if len(shown) < len(collection.refs):
        which = "" if index["unreadable"] else ", as chosen"
        if limit:
            which = f": the first of each task that fit into {limit:g} MB"
        text = f"Shows {len(shown):,} of {whole}{which}."
        if flagged:
            here = sum(bool(listed["findings"]) for listed in shown)
            text += f" Flagged ones go first: {here:,} of {flagged:,} are here."
    if index["unreadable"]:
        text += f" Unreadable: {listing([entry['name'] for entry in index['unreadable']], 4)}."
    if not collection.has_episodes:
        text += " The store's episodes are unknown, so each row stands alone."
    if frames["some"]:
        text += f" In {counted(frames['some'], 'episode')}, there are frames for only some rows."
    if frames["none"]:
        text += f" In {counted(frames['none'], 'episode')}, there was room for no frames at all."
    if limit or frames["some"] or frames["none"]:
        text += " Change this with `tasks=`, `episodes=`, `per_task=` or `max_mb=`."
    return text

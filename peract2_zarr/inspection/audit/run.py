"""Examine each episode by itself, and then judge them together."""

import dataclasses
import functools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from peract2_zarr.inspection.audit.dead_cameras import judge_stillness
from peract2_zarr.inspection.audit.episode import Examination, examine, habits_in, read_contents
from peract2_zarr.inspection.audit.findings import (
    FAULT_KINDS,
    AuditReport,
    Finding,
    Problem,
    checked_kinds,
    joined,
)
from peract2_zarr.inspection.audit.grippers import judge_fingers
from peract2_zarr.inspection.audit.mounts import judge_mounts
from peract2_zarr.inspection.audit.pace import judge_paces, overview_of
from peract2_zarr.inspection.audit.readings import judge_sensors
from peract2_zarr.inspection.audit.unusual import judge_shapes
from peract2_zarr.keyframes import Rule
from peract2_zarr.messages.progress import progress_bar
from peract2_zarr.messages.text import counted, listing
from peract2_zarr.model.signals import STATE
from peract2_zarr.rows.collection import EpisodeCollection
from peract2_zarr.rows.opening import StoresOrSources, open_each
from peract2_zarr.selection.names import unique_suffixes
from peract2_zarr.settings.load import Config, GivenSettings
from peract2_zarr.sources.protocol import EpisodeRef
from peract2_zarr.store.duplicates import Contents, Traits, repeats, same_motions
from peract2_zarr.workers.pool import in_parallel

_CHECKS = {
    "steps": "every step (its rows are keyframes)",
    "mounts": "the wrist cameras (it has none with calibration)",
    "fingers": "the gripper labels (it has no finger positions; a store needs `fingers=True`)",
    "signals": "whether the cameras run (it has no frames)",
    "intrinsics": "the intrinsics (it has no frames with calibration)",
    "depth": "the cameras against each other (it has no two with depth)",
}


def audit(
    source: StoresOrSources,
    *,
    out: str | os.PathLike[str] | None = None,
    kinds: str | Iterable[str] | None = None,
    config: Config = None,
    rule: Rule | None = None,
    progress: bool = False,
    **settings: Any,
) -> AuditReport:
    """Check that the data makes sense, and find the episodes that are unusual for their task.

    It needs no images, and uses them where they exist.

    Args:
        source: One or more stores, folders or archives. Give train and val together to find
            episodes that are in both.
        out: Write the suspects to this text file, in the form that `exclude_file` takes.
        kinds: Report only these kinds of finding, such as camera_black, or only fault or unusual.
        config: A TOML file of settings, or a `Settings` object.
        rule: A keyframe rule of your own, which is a function from an `Episode` to steps.
        progress: Show a progress bar on stderr.
        **settings: The fields of `Settings` that choose episodes, and for a source those that say
            how it is read.

    Returns:
        An `AuditReport` with `overview`, `findings`, `suspects` and `ok`.
    """
    wanted = None if kinds is None else checked_kinds(kinds)
    given = GivenSettings.read(config, settings)
    inputs = open_each(source, given, rule, thorough=True)
    report, _ = audit_collections(inputs, given.settings.workers, progress)
    if wanted is not None:
        report = report.only(wanted)
    if out is not None:
        report.write_suspects(out)
    return report


def audit_collections(
    inputs: Sequence[EpisodeCollection], workers: int | None, progress: bool
) -> tuple[AuditReport, list[int]]:
    """The report, and for each finding the position of its episode among all the inputs'."""
    refs = []
    for collection in inputs:
        refs += collection.refs
    examined: list[Examination] = []
    notes: list[str] = []
    with progress_bar(len(refs), "audit", "episode", progress) as bar:
        for collection in inputs:
            own = []
            job = functools.partial(examine, collection, habits_in(collection))
            with in_parallel(job, range(len(collection.refs)), workers) as results:
                for result in results:
                    own.append(result)
                    bar.update()
            notes += _what_is_unchecked(collection, own)
            _judge_together(own, collection.has_episodes)
            examined += own

    names = _names(inputs)
    found: list[tuple[int, Problem]] = []
    for at, examination in enumerate(examined):
        found += [(at, problem) for problem in joined(examination.problems)]
    found += _repeats(inputs, names, _with_contents(inputs, examined, workers))
    found.sort(key=lambda entry: (entry[1].kind not in FAULT_KINDS, entry[0]))
    oddities, milder = judge_shapes([episode.shape for episode in examined])
    found += [
        (oddity.at, oddity.problem)
        for oddity in oddities
        if not _has_wrong_readings(examined[oddity.at])
    ]
    if milder:
        notes.append(f"Not listed, to keep it short: {counted(milder, 'episode')} mildly unusual.")
    findings = []
    for at, problem in found:
        findings.append(Finding.of(problem, names[at], refs[at].task, examined[at].traits.identity))
    paces = [episode.pace for episode in examined if episode.pace]
    lengths = [episode.length for episode in examined if episode.shape]
    overview = overview_of(lengths, paces, [episode.liveliness for episode in examined])
    return AuditReport(len(refs), findings, notes, overview), [at for at, _ in found]


def _what_is_unchecked(
    collection: EpisodeCollection, examined: Sequence[Examination]
) -> Iterator[str]:
    done = set()
    for episode in examined:
        done |= episode.checks
    undone = [text for name, text in _CHECKS.items() if name not in done]
    if all(
        episode.shape and not episode.shape.pattern for episode in examined
    ):  # They have no poses.
        undone = [] if "signals" in done else [_CHECKS["signals"]]
    if not any(episode.shape for episode in examined):
        yield f"Nothing could be checked in {collection.title}, since it gives no row."
    elif undone:
        yield f"Not checked in {collection.title}: {listing(undone)}."
    if not collection.has_episodes:
        yield f"The episodes of {collection.title} are unknown, so each row stands alone."


def _judge_together(examined: Sequence[Examination], are_episodes: bool) -> None:
    """Add the faults that only the other episodes of one input show."""
    found = [
        *judge_mounts([episode.mounts for episode in examined]),
        *judge_fingers([episode.fingers for episode in examined]),
        *judge_stillness([episode.stillness for episode in examined]),
    ]
    spans = [episode.pace.span if episode.pace else (0, 0) for episode in examined]
    for at, problem in judge_sensors([episode.liveliness for episode in examined], spans):
        named = {column for problem in examined[at].problems for column in problem.columns}
        if not (named >= set(problem.columns) or STATE in named):
            found.append((at, problem))
    for at, problem in found:
        if not any(
            (other.kind, other.cameras) == (problem.kind, problem.cameras)
            and other.steps
            and other.cameras
            for other in examined[at].problems
        ):
            examined[at].problems.append(problem)
    for at, problem in judge_paces([episode.pace for episode in examined]):
        if not _has_wrong_readings(examined[at]):
            examined[at].problems.append(problem)
    if are_episodes:
        return
    for row in examined:  # One row may rightly stand still, or repeat.
        row.problems = [problem for problem in row.problems if problem.kind != "still"]
        row.shape = None
        row.traits = Traits(None)


def _has_wrong_readings(examination: Examination) -> bool:
    """Then those account for whatever else is unusual in its motion."""
    return any(problem.kind in FAULT_KINDS and problem.columns for problem in examination.problems)


def _names(inputs: Sequence[EpisodeCollection]) -> list[str]:
    """Two inputs may have different recordings under one name."""
    named = []
    for collection in inputs:
        named += collection.named()
    if len(inputs) > 1:
        suffixes = unique_suffixes(named)
    else:
        suffixes = [entry.suffix for entry in named]
    # A copy's number means something only within one store.
    names = []
    for entry, suffix in zip(named, suffixes, strict=True):
        if entry.suffix or "." in suffix:
            names.append(entry.name)
        else:
            names.append(entry.path + suffix)
    return names


def _with_contents(
    inputs: Sequence[EpisodeCollection], examined: Sequence[Examination], workers: int | None
) -> list[Traits]:
    """Each episode's traits. All its frames are read only if another episode has its motion."""
    traits = [episode.traits for episode in examined]
    contents = [episode.contents for episode in examined]
    twins = set()
    for at, earlier in same_motions(traits):
        twins.update([at, *earlier])
    first = 0
    for collection in inputs:
        places = range(first, first + len(collection.refs))
        unread = [at - first for at in places if at in twins and contents[at] is None]
        with in_parallel(functools.partial(read_contents, collection), unread, workers) as results:
            for position, result in zip(unread, results, strict=True):
                contents[first + position] = result
        first = places.stop
    for at in twins:
        known: Callable[[], Contents] = functools.partial(dict, contents[at] or {})
        traits[at] = dataclasses.replace(traits[at], read_contents=known)
    return traits


def _repeats(
    inputs: Sequence[EpisodeCollection], names: Sequence[str], traits: Sequence[Traits]
) -> Iterator[tuple[int, Problem]]:
    refs: list[tuple[EpisodeRef, EpisodeCollection]] = []
    for collection in inputs:
        refs += [(ref, collection) for ref in collection.refs]
    duplicates = repeats(traits)
    for at, earlier in same_motions(traits):
        twin = duplicates.get(at, earlier[0])
        ref, collection = refs[at]
        other, theirs = refs[twin]
        where = "" if collection is theirs else f" in {theirs.title}"
        found = f"Every pose equals that of {names[twin]}{where}"
        if at not in duplicates:
            yield at, Problem("same_motion", f"{found}, but the pictures or the grippers differ.")
        elif collection is not theirs or ref.split != other.split:
            leak = "Whatever is trained on it is also tested on it."
            yield at, Problem("duplicate", f"{found}. {leak}")
        else:
            yield at, Problem("duplicate", f"{found}. It was copied.")

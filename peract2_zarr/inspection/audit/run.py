"""Examine each episode by itself, and then judge them together."""

import functools
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from peract2_zarr.config.load import Config, Given
from peract2_zarr.config.names import unique_suffixes
from peract2_zarr.inspection.audit.episode import Examination, examine, with_contents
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
from peract2_zarr.inspection.audit.signals import judge_stillness
from peract2_zarr.inspection.audit.unusual import judge_shapes
from peract2_zarr.keyframes import Rule
from peract2_zarr.messages.progress import progress_bar
from peract2_zarr.messages.text import counted, listing
from peract2_zarr.store.sameness import Traits, repeats, same_motions
from peract2_zarr.tracks.opening import StoresOrSources, open_each
from peract2_zarr.tracks.track import TrackRef, Tracks
from peract2_zarr.workers.pool import in_parallel

_CHECKS = {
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
        An `AuditReport` with `findings`, `suspects` and `ok`.
    """
    wanted = None if kinds is None else checked_kinds(kinds)
    given = Given.read(config, settings)
    inputs = open_each(source, given, rule, thorough=True)
    report, _ = audit_tracks(inputs, given.settings.workers, progress)
    if wanted is not None:
        report = report.only(wanted)
    if out is not None:
        report.write_suspects(out)
    return report


def audit_tracks(
    inputs: Sequence[Tracks], workers: int | None, progress: bool
) -> tuple[AuditReport, list[int]]:
    """The report, and for each finding the position of its episode among all the inputs'."""
    refs = [ref for tracks in inputs for ref in tracks.refs]
    examined: list[Examination] = []
    notes: list[str] = []
    with progress_bar(len(refs), "audit", "episode", progress) as bar:
        for tracks in inputs:
            own = []
            job = functools.partial(_examine_at, tracks.refs)
            with in_parallel(job, range(len(tracks.refs)), workers) as results:
                for result in results:
                    own.append(result)
                    bar.update()
            notes += _what_is_unchecked(tracks, own)
            _judge_together(own, tracks.has_episodes)
            examined += own

    names = _names(inputs)
    found = [(at, problem) for at, own in enumerate(examined) for problem in joined(own.problems)]
    found += _repeats(inputs, names, [own.traits for own in examined])
    found.sort(key=lambda entry: (entry[1].kind not in FAULT_KINDS, entry[0]))
    oddities, milder = judge_shapes([own.shape for own in examined])
    found += [(oddity.at, oddity.problem) for oddity in oddities]
    if milder:
        notes.append(f"Not listed, to keep it short: {counted(milder, 'episode')} mildly unusual.")
    findings = []
    for at, problem in found:
        findings.append(Finding.of(problem, names[at], refs[at].task, examined[at].traits.identity))
    return AuditReport(len(refs), findings, notes), [at for at, _ in found]


def _examine_at(refs: Sequence[TrackRef], at: int) -> Examination:
    return examine(refs[at])


def _what_is_unchecked(tracks: Tracks, examined: Sequence[Examination]) -> Iterator[str]:
    done = {name for own in examined for name in own.checks}
    undone = [text for name, text in _CHECKS.items() if name not in done]
    if not any(own.shape for own in examined):
        yield f"Nothing could be checked in {tracks.title}, since it gives no row."
    elif undone:
        yield f"Not checked in {tracks.title}: {listing(undone)}."
    if not tracks.has_episodes:
        yield f"The episodes of {tracks.title} are unknown, so each row stands alone."


def _judge_together(examined: Sequence[Examination], are_episodes: bool) -> None:
    """Add the faults that only the other episodes of one input show."""
    found = [
        *judge_mounts([own.mounts for own in examined]),
        *judge_fingers([own.fingers for own in examined]),
        *judge_stillness([own.stillness for own in examined]),
    ]
    for at, problem in found:
        examined[at].problems.append(problem)
    for row in () if are_episodes else examined:  # One row may rightly stand still, or repeat.
        row.problems = [problem for problem in row.problems if problem.kind != "still"]
        row.shape = None
        row.traits = Traits(None)


def _names(inputs: Sequence[Tracks]) -> list[str]:
    """Two inputs may have different recordings under one name."""
    named = [ref.named for tracks in inputs for ref in tracks.refs]
    suffixes = unique_suffixes(named) if len(inputs) > 1 else [own.suffix for own in named]
    # A copy's number means something only within one store.
    pairs = zip(named, suffixes, strict=True)
    return [own.name if own.suffix or "." in suffix else own.path + suffix for own, suffix in pairs]


def _repeats(
    inputs: Sequence[Tracks], names: Sequence[str], traits: Sequence[Traits]
) -> Iterator[tuple[int, Problem]]:
    refs = [(ref, tracks) for tracks in inputs for ref in tracks.refs]
    traits = [with_contents(own, ref) for own, (ref, _) in zip(traits, refs, strict=True)]
    duplicates = repeats(traits)
    for at, earlier in same_motions(traits):
        twin = duplicates.get(at, earlier[0])
        (ref, tracks), (other, theirs) = refs[at], refs[twin]
        where = "" if tracks is theirs else f" in {theirs.title}"
        found = f"Every pose equals that of {names[twin]}{where}"
        if at not in duplicates:
            yield at, Problem("same_motion", f"{found}, but the pictures or the grippers differ.")
        elif tracks is not theirs or ref.split != other.split:
            yield (
                at,
                Problem("duplicate", f"{found}. Whatever is trained on it is also tested on it."),
            )
        else:
            yield at, Problem("duplicate", f"{found}. It was copied.")

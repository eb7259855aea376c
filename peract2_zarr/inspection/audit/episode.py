"""What can be found and measured in one episode by itself."""

import contextlib
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field

import numpy as np

from peract2_zarr.geometry.poses import POSITION
from peract2_zarr.inspection.audit.dead_cameras import Stillness
from peract2_zarr.inspection.audit.findings import Problem
from peract2_zarr.inspection.audit.frames import check_frames
from peract2_zarr.inspection.audit.grippers import Fingers, measure_fingers
from peract2_zarr.inspection.audit.mounts import Mount, measure_mounts
from peract2_zarr.inspection.audit.pace import Pace, measure_pace
from peract2_zarr.inspection.audit.readings import check_readings, liveliness
from peract2_zarr.inspection.audit.stalls import check_every_frame
from peract2_zarr.inspection.audit.steps import Steps, every_step_of
from peract2_zarr.inspection.audit.unusual import Shape, measure_shape
from peract2_zarr.keyframes.quality import is_still
from peract2_zarr.messages.errors import DataError
from peract2_zarr.model.signals import COMMAND, STATE
from peract2_zarr.rows.collection import EpisodeCollection
from peract2_zarr.rows.from_source import TooShortError
from peract2_zarr.rows.habits import SAMPLES, Habits
from peract2_zarr.rows.shots import shots_at
from peract2_zarr.rows.view import EpisodeRows
from peract2_zarr.schema import Flaw
from peract2_zarr.selection.filters import spread
from peract2_zarr.store.duplicates import Contents, Traits, digest_of, keyframes_digest


@dataclass
class Examination:
    problems: list[Problem]
    checks: set[str] = field(default_factory=set)  # Those that could be made.
    traits: Traits = field(default_factory=lambda: Traits(None))
    contents: Contents | None = None  # Known at once if there are no frames to read for it.
    shape: Shape | None = None
    mounts: dict[str, Mount] = field(default_factory=dict)
    fingers: Fingers | None = None
    stillness: Stillness = field(default_factory=Stillness)
    length: tuple[int | None, float | None] = (None, None)  # Its steps, and how many a second.
    pace: Pace | None = None
    liveliness: dict[str, float] = field(default_factory=dict)


def habits_in(collection: EpisodeCollection) -> Habits | None:
    """From some episodes. None if they have no steps to check."""
    motions = []
    for ref in spread(collection.refs, SAMPLES):
        with contextlib.suppress(DataError):  # Reported when its turn comes.
            rows = collection.load(ref)
            motion = every_step_of(rows)
            if motion is None and rows.numbers is None and len(rows.episode) > 50:
                break
            motions += [] if motion is None else [motion]
    return Habits.of(motions) if motions else None


def _check_every_step(
    rows: EpisodeRows, habits: Habits | None, stillness: Stillness
) -> tuple[list[Problem], Pace | None]:
    motion = every_step_of(rows)
    if motion is None:
        return [], None
    if habits is None or not habits.fits(motion):
        habits = Habits.of([motion])
    problems, steps = check_readings(Steps(rows, motion, habits))
    return [*problems, *check_every_frame(steps, stillness)], measure_pace(steps)


def examine(collection: EpisodeCollection, habits: Habits | None, position: int) -> Examination:
    try:
        rows = collection.load(collection.refs[position])
        problems, stillness, checks = check_frames(rows)
        mounts = measure_mounts(rows)
        of_steps, pace = _check_every_step(rows, habits, stillness)
    except TooShortError:
        return Examination(
            [Problem("length", "It has one step, so it gives no row.", {"value": 1})]
        )
    except DataError as error:
        return Examination([Problem("unreadable", str(error))])
    fingers = measure_fingers(rows)
    if pace is not None:
        checks.add("steps")
        named = {(problem.kind, *problem.cameras) for problem in of_steps}
        if any(kind == "camera_black" for kind, *_ in named):  # A black picture does not change.
            named |= {
                ("camera_frozen", *problem.cameras)
                for problem in of_steps
                if problem.kind == "camera_black"
            }
        problems = [
            problem for problem in problems if (problem.kind, *problem.cameras) not in named
        ] + of_steps
    if mounts:
        checks.add("mounts")
    if fingers is not None:
        checks.add("fingers")
    last_step = None
    if rows.steps is not None:
        last_step = int(rows.steps[max(rows.keyframes)])
    episode = rows.episode
    digest = None
    if episode.hands:
        digest = keyframes_digest(episode.states[list(rows.keyframes)], last_step)
    return Examination(
        problems=[*problems, *_recording_problems(rows)],
        checks=checks,
        traits=Traits(
            episode.identity or None,
            rows.recorded_steps,
            digest,
            former_identities=episode.former_identities,
        ),
        contents=None if rows.episode.cameras.with_frames else _contents_of(rows),
        shape=measure_shape(rows),
        mounts=mounts,
        fingers=fingers,
        stillness=stillness,
        length=(_steps_in(rows), episode.fps),
        pace=pace,
        liveliness={} if pace is None else liveliness(episode),
    )


def _steps_in(rows: EpisodeRows) -> int | None:
    """From its first row's to its last, since a store may have been trimmed."""
    return None if rows.steps is None else int(rows.steps[-1] - rows.steps[0]) + 1


def _recording_problems(rows: EpisodeRows) -> Iterator[Problem]:
    warnings = rows.episode.findings.warnings
    if not rows.episode.hands:
        state = rows.episode.signals[STATE]
        if len(state) > 1 and (state == state[0]).all() and COMMAND not in rows.episode.signals:
            yield Problem("still", "The state never changes. It was probably not recorded.")
    elif Flaw.FROZEN_POSE in warnings or is_still(rows.episode.states).all():
        cause = _sentence(warnings.get(Flaw.FROZEN_POSE, "the poses were probably not recorded"))
        metres = np.ptp(rows.episode.states[..., POSITION], axis=0).max(axis=-1).min()
        yield Problem("still", f"A hand stays within 1 mm throughout. {cause}", {"metres": metres})
    if Flaw.MODULO_DEPTH in warnings:
        yield Problem("depth_encoding", _sentence(warnings[Flaw.MODULO_DEPTH]))


def _sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:]}."


def read_contents(collection: EpisodeCollection, position: int) -> Contents:
    try:
        return _contents_of(collection.load(collection.refs[position]))
    except DataError:
        return {}


def _contents_of(rows: EpisodeRows) -> Contents:
    """The grippers and frames of its rows, as far as those can be read."""
    contents: dict[Hashable, object] = {}
    has_frames = bool(rows.episode.cameras.with_frames)
    with contextlib.suppress(DataError):
        for at in rows.observed.tolist():
            moment = _moment_of(rows, at)
            contents["grippers", moment] = rows.is_open[at].tolist()
            if not has_frames:
                continue
            for shot in shots_at(rows, at, for_audit=True):
                for frame in (shot.rgb, shot.depth):
                    if frame is not None:
                        form, digest = digest_of(frame)
                        contents[shot.camera, moment, form, rows.jpeg] = digest
    return contents


def _moment_of(rows: EpisodeRows, at: int) -> Hashable:
    """Without steps, a row is known by where the hands are."""
    if rows.steps is None:
        return rows.episode.states[at, :, POSITION].astype("f4").tobytes(), at
    return int(rows.steps[at])

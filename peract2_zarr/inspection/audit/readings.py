"""Faults in the numbers, at any step and in any unit."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from peract2_zarr.inspection.audit.findings import FaultKind, Problem
from peract2_zarr.inspection.audit.steps import Run, Steps, runs_of
from peract2_zarr.messages.text import counted, listing
from peract2_zarr.model.episode import Episode
from peract2_zarr.model.signals import COMMAND, STATE
from peract2_zarr.rows.habits import MOST_COLUMNS, namesakes, titles_of
from peract2_zarr.schema import Array

_CLOCKS = ("timestamp", "timestamps", "time")
_TURNS = np.array([2 * np.pi, 360, 4096])  # By which a reading wraps around.
_LONGEST_GLITCH = 3
_FROZEN_SECONDS = 0.4
_LAG_SECONDS = 0.25
_FAR = 10  # Tolerances, and so a tenth of a column's span.


def check_readings(steps: Steps) -> tuple[list[Problem], Steps]:
    """Also the episode with those readings interpolated, so that one fault is not named twice."""
    values = steps.motion.values
    is_wrong = np.zeros(values.shape, bool)
    problems = list(_zero_rows(steps, is_wrong))
    steps = _bridged(steps, is_wrong)
    problems += _glitches(steps, is_wrong)
    steps = _bridged(steps, is_wrong)
    problems += [*_stuck(steps), *_missing_steps(steps)]
    return problems, steps


def _bridged(steps: Steps, is_wrong: Array) -> Steps:
    values = steps.motion.values.copy()
    for column in np.flatnonzero(is_wrong.any(axis=0) & ~is_wrong.all(axis=0)):
        sound = np.flatnonzero(~is_wrong[:, column])
        values[:, column] = np.interp(np.arange(len(values)), sound, values[sound, column])
    return Steps(steps.rows, steps.motion._replace(values=values), steps.habits)


def _problem(
    kind: FaultKind, steps: Steps, columns: Sequence[str], runs: Sequence[Run], text: str
) -> Problem:
    message = text.format(columns=listing(columns, 4), steps=steps.describe(runs))
    count = sum(stop - first for first, stop in runs)
    return Problem(kind, message, {"steps": count}, columns=columns, steps=steps.spans(runs))


def _leaps(steps: Steps) -> Array:
    """(steps - 1, columns) whether a change is more than that column ever makes in one step."""
    habits = steps.habits
    least = np.maximum(5 * habits.tolerance, 3 * habits.fast_step)
    return np.abs(np.diff(steps.motion.values, axis=0)) > least


def _zero_rows(steps: Steps, is_wrong: Array) -> Iterator[Problem]:
    """Zeros that a robot reaches, or that a speed returns to, are none."""
    motion, habits = steps.motion, steps.habits
    for name in (STATE, COMMAND):
        columns = np.flatnonzero([title.startswith(f"{name}[") for title in motion.titles])
        values = motion.values[:, columns]
        is_a_position = np.abs(habits.usual[columns]) > habits.tolerance[columns]
        is_a_position &= ~habits.is_speed[columns]
        if is_a_position.sum() < 2:
            continue
        leaps = np.abs(np.diff(values, axis=0)) > 5 * habits.tolerance[columns]
        is_abrupt = np.concatenate([[False], (leaps & is_a_position).sum(axis=1) > 1, [False]])
        runs = runs_of(np.count_nonzero(values, axis=1) == 0)
        runs = [run for run in runs if is_abrupt[list(run)].any() or run == (0, len(values))]
        for first, stop in runs:
            is_wrong[first:stop, columns] = True
        if runs:
            text = "The {columns} is all zeros at {steps}. A reading was lost, and 0 was written."
            yield _problem("zero_row", steps, [name], runs, text)


def _glitches(steps: Steps, is_wrong: Array) -> Iterator[Problem]:
    """A force or a speed may rightly spike, so it has to go further."""
    habits = steps.habits
    changes = np.diff(steps.motion.values, axis=0)
    sizes = np.abs(changes)
    is_position = habits.shows_motion & ~habits.is_speed & (habits.fast_step < 0.15 * habits.span)
    least = np.where(is_position, _FAR * habits.tolerance, 3 * habits.span)
    wraps = (np.abs(sizes[..., None] / _TURNS - 1) < 0.03).any(axis=-1) & (
        sizes < 1.2 * habits.span
    )
    low, high = habits.ends
    values = steps.motion.values
    is_outside = np.maximum(low - values, values - high) > np.maximum(habits.span / 2, least / 6)
    leaves_its_range = (
        habits.shows_motion
        & (is_outside[1:] != is_outside[:-1])
        & (sizes > np.maximum(habits.span / 2, _FAR * habits.tolerance))
    )
    jumps = ((_leaps(steps) & (sizes > least)) | leaves_its_range) & ~wraps
    is_mirrored = jumps & (np.abs(values[1:] + values[:-1]) < 0.1 * sizes) & (sizes <= 2)
    jumps &= ~is_mirrored | (is_mirrored.sum(axis=1, keepdims=True) < 2)  # A quaternion's sign.
    found = np.zeros(is_wrong.shape, bool)
    for away, column in np.argwhere(jumps).tolist():
        own = changes[:, column]
        for back in range(away + 1, min(away + _LONGEST_GLITCH + 1, len(own))):
            returns = jumps[back, column] and abs(own[away] + own[back]) < 0.4 * abs(own[away])
            if returns:
                found[away + 1 : back + 1, column] = True
                break
    assert steps.rows.steps is not None
    mended = np.isin(steps.rows.steps, list(steps.rows.episode.findings.glitches))[: len(found)]
    is_wrong |= found
    flags = found.any(axis=1) | (mended & (STATE not in steps.rows.episode.signals))
    if flags.any():
        titles = steps.titles(np.flatnonzero(found.any(axis=0))) or ["A reading"]
        text = "{columns} jumps away and straight back at {steps}. A reading was garbled."
        yield _problem("glitch", steps, titles, runs_of(flags), text)


def _stuck(steps: Steps) -> Iterator[Problem]:
    """Measured columns that stay exactly as they are, while their commands go on."""
    partners = _partners(steps)
    if not partners:
        return
    measured, commanded = (list(columns) for columns in zip(*partners, strict=True))
    values = steps.motion.values
    tolerance = steps.habits.tolerance[commanded]
    told = values[:, commanded] / np.where(tolerance > 0, tolerance, np.inf)
    is_held = np.diff(values[:, measured], axis=0) == 0
    is_frozen = _frozen_alone(steps, measured, told, is_held) | _frozen_together(
        steps, told, is_held
    )
    is_dead = is_held.all(axis=0) & (np.ptp(told, axis=0) > 3 * _FAR)
    if is_frozen[-1, ~is_dead].any():  # Those had only not moved yet.
        is_dead[:] = False
    is_frozen[:, is_dead] = False
    if is_dead.any():
        text = "{columns} never changes, although its command does. The sensor is dead."
        titles = steps.titles(np.array(measured)[is_dead])
        yield _problem("dead_sensor", steps, titles, [(0, len(values))], text)
    if is_frozen.any():
        text = "The reading of {columns} is frozen at {steps}, while the command goes on."
        titles = steps.titles(np.array(measured)[is_frozen.any(axis=0)])
        yield _problem("state_frozen", steps, titles, runs_of(is_frozen.sum(axis=1) > 0), text)


def _frozen_alone(steps: Steps, measured: list[int], told: Array, is_held: Array) -> Array:
    """Fingers on an object, or a joint at its limit, stop one way only and go on smoothly."""
    habits = steps.habits
    leaps = _leaps(steps)
    is_frozen = np.zeros(told.shape, bool)
    for at, column in enumerate(measured):
        for first, last in runs_of(is_held[:, at], steps.motion.steps_in(_FROZEN_SECONDS)):
            to_ends = [abs(steps.motion.values[first, column] - end[column]) for end in habits.ends]
            since = told[first : last + 1, at] - told[first, at]
            catches_up = last < len(leaps) and leaps[last, column] and np.ptp(since) > _FAR
            goes_both_ways = min(since.max(), -since.min()) > _FAR
            if min(to_ends) > habits.tolerance[column] and (catches_up or goes_both_ways):
                is_frozen[first : last + 1, at] = True
    return is_frozen


def _frozen_together(steps: Steps, told: Array, is_held: Array) -> Array:
    """A whole arm stands, while several of its joints are told to go far."""
    is_frozen = np.zeros(told.shape, bool)
    shortest = steps.motion.steps_in(_FROZEN_SECONDS)
    lag = steps.motion.steps_in(_LAG_SECONDS)  # The command sets off first.
    for share, fewest, least in ((1, 2, _FAR / 2), (0.48, 3, 2 * _FAR)):
        for first, last in runs_of(is_held.mean(axis=1) >= share, shortest):
            goes_on = np.ptp(told[first : max(last - lag, first) + 1], axis=0) > least
            goes_on &= is_held[first:last].all(axis=0)
            if goes_on.sum() >= fewest:
                is_frozen[first : last + 1] |= goes_on
    return is_frozen


def _partners(steps: Steps) -> list[tuple[int, int]]:
    """By behaviour, and for a column that never moves by its name."""
    habits = steps.habits
    found = {pair.commanded: pair.measured for pair in habits.pairs}
    robot = steps.rows.episode.robot
    unmeasured = set()
    for arm in robot.arms if robot else ():
        if arm.measured.gripper is None and arm.commanded.gripper is not None:
            unmeasured |= {steps.motion.measured + at for _, at in arm.commanded.gripper.columns}
    are_named = f"{COMMAND}[0]" not in habits.titles
    twins = namesakes(habits.titles)
    are_in_line = 2 * len(found.items() & twins.items()) > len(found)
    for commanded, measured in twins.items():
        if not habits.span[measured] and commanded not in unmeasured and (are_named or are_in_line):
            found[commanded] = measured
    return [(measured, commanded) for commanded, measured in found.items()]


def _missing_steps(steps: Steps) -> Iterator[Problem]:
    episode = steps.rows.episode
    clock = next((name for name in _CLOCKS if name in episode.signals), None)
    if clock is None or steps.rows.steps is None or episode.signals[clock][0].size != 1:
        return
    times = episode.signals[clock].ravel()[: len(steps)].astype(np.float64)
    strides = np.diff(steps.rows.steps[: len(times)])
    usual = np.median(np.diff(times) / strides)
    if not usual > 0:
        return
    late = np.diff(times) / usual - strides
    jitter = 1.4826 * np.median(np.abs(late - np.median(late)))
    # A step that is only late is followed by one that is early.
    is_lost = (late > max(0.75, 8 * jitter)) & (late + np.append(late[1:], 0) > 0.5)
    runs = [(at, at + 2) for at in np.flatnonzero(is_lost).tolist()]
    if runs:
        lost = int(np.rint(late[is_lost]).sum())
        text = f"{{columns}} leaps at {{steps}}, where {counted(lost, 'step')} went missing."
        problem = _problem("missing_steps", steps, [clock], runs, text)
        yield problem._replace(values={"missing": lost})


def liveliness(episode: Episode) -> dict[str, float]:
    """By column of any signal, the share of its steps at which it changes."""
    shares: dict[str, float] = {}
    for signal in episode.declared:
        values = episode.signals[signal.name].reshape(len(episode.signals[signal.name]), -1)
        if len(values) > 1 and values.shape[1] <= MOST_COLUMNS and signal.name not in _CLOCKS:
            is_new = (values[1:] != values[:-1]) & (values[1:] == values[1:])
            shares |= zip(
                titles_of(signal, values.shape[1]), is_new.mean(axis=0).tolist(), strict=True
            )
    return shares


def judge_sensors(
    episodes: Sequence[dict[str, float]], lengths: Sequence[tuple[int, int]]
) -> Iterator[tuple[int, Problem]]:
    """A column that never changes in one episode, and at nearly every step in all the others."""
    by_title = defaultdict(list)
    for episode in episodes:
        for title, share in episode.items():
            by_title[title].append(share)
    lively = set()
    for title, shares in by_title.items():
        others = [share for share in shares if share]
        if len(others) >= max(2, 0.6 * len(shares)) and np.quantile(others, 0.1) > 0.8:
            lively.add(title)
    for at, episode in enumerate(episodes):
        dead = [title for title, share in episode.items() if title in lively and not share]
        dead = [title for title in dead if not title.startswith(f"{COMMAND}[")]
        if dead:
            message = f"{listing(dead, 4)} never changes, unlike in the other episodes."
            problem = Problem("dead_sensor", f"{message} The sensor is dead.", columns=dead)
            yield at, problem._replace(steps=[lengths[at]])

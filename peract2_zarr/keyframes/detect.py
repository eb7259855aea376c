"""Combine the rules into one list of keyframes."""

import itertools
import numbers
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from peract2_zarr.geometry.poses import POSITION
from peract2_zarr.keyframes.bounded import few_keyframes, fewest_keyframes
from peract2_zarr.keyframes.gripper import grips_of, has_two_values, keyframes_of, states_at
from peract2_zarr.keyframes.pose_change import next_pose_change
from peract2_zarr.keyframes.quality import motion, path_error
from peract2_zarr.keyframes.rests import has_moved, rest_steps, resting
from peract2_zarr.messages.errors import DataError, UsageError
from peract2_zarr.model.episode import Episode, Grip
from peract2_zarr.schema import Array
from peract2_zarr.settings import KeyframeSettings, Settings
from peract2_zarr.settings.groups.keyframes import PRESET_RULES

# No arm keeps this up from step to step at a camera's rate.
_HOP_METRES = 0.06
_HOP_DEGREES = 30.0


def holds_only_keyposes(episode: Episode) -> bool:
    """Whether the steps in between were never recorded, so that most steps are a leap."""
    metres, degrees = motion(episode.poses[:-1], episode.poses[1:])
    hops = np.maximum(metres / _HOP_METRES, degrees / _HOP_DEGREES).max(axis=1)
    return episode.arrivals is None and bool((hops > 1).mean() >= 0.5)


def published(episode: Episode, rest_speed: float) -> list[tuple[int, str]]:
    """The steps, with a reason, that 3D FlowMatch Actor's rule finds between first and last."""
    last = len(episode) - 1
    changed = np.zeros(last + 1, bool)
    changed[1:] = (episode.gripper_open[1:] != episode.gripper_open[:-1]).any(axis=1)
    # A rest does not count within one step of a gripper change, nor in the last two steps.
    quiet = resting(episode, rest_speed) & ~changed
    quiet[1:] &= ~changed[:-1]
    quiet[:-1] &= ~changed[1:]
    rests: list[int] = []
    for step in np.flatnonzero(quiet[: max(last - 1, 0)]).tolist():
        if not rests or step >= rests[-1] + 5:
            rests.append(step)
    found = [(step, "gripper") for step in np.flatnonzero(changed).tolist()]
    found += [(step, "rest") for step in rests]
    return [(step, reason) for step, reason in found if step not in (0, last - 1)]


Rule = Callable[[Episode], Iterable[int]]
"""A user's own rule. The first and the last step are added to those that it returns."""

_Marks = defaultdict[int, list[str]]
_STEPS_AT_ONCE = 64


@dataclass(frozen=True)
class Keyframe:
    """A step of the recording, and the names of the rules that chose it."""

    step: int
    reasons: tuple[str, ...]


def find_keyframes(
    episode: Episode,
    settings: Settings | None = None,
    rule: Rule | None = None,
    steps: Iterable[int] | None = None,
) -> list[Keyframe]:
    """Find the keyframes of an episode. K keyframes give K - 1 rows.

    Args:
        episode: The demonstration.
        settings: The preset and the thresholds. The default is `Settings()`.
        rule: A rule of your own. It replaces the preset's rules, or joins those that
            `settings.keyframes.rules` names.
        steps: The exact keyframes, which replace all rules.

    Returns:
        The keyframes in the order of time, each with its step and its reasons.
    """
    if not episode.hands:
        return _every_stride(episode, settings or Settings(), rule is not None or steps is not None)
    if len(episode) < 2:
        raise DataError(
            "the episode has one step, so it has no row to give: a row needs a later step as its "
            "target. Record at least two steps, or remove the episode."
        )
    if steps is not None:
        listed = _checked(steps, episode, "the list of keyframes")
        if len(listed) < 2:
            raise DataError("the list of keyframes has fewer than two steps. List at least two.")
        return [Keyframe(step, ("listed",)) for step in listed]

    if episode.keyposes is not None and rule is None:
        return [Keyframe(step, ("keypose",)) for step in episode.keyposes]

    settings = settings or Settings()
    limits = settings.keyframes_for(episode.task)
    names = rule_names(episode.task, settings, rule)
    grips = grips_of(episode, limits)
    progress = states_at(grips, np.arange(len(episode))).progress
    marks = _fixed_marks(episode, names, limits, rule, grips)
    if _seeks_rests(episode, names) and limits.version != 1 and holds_only_keyposes(episode):
        for step in range(1, len(episode) - 1):
            marks[step].append("keypose")
        marks[len(episode) - 1].append("last")
        return _as_keyframes(marks)
    _add_motion_marks(marks, episode, names, limits)
    _join_stops_to_moves(marks, episode, progress, limits)
    if rule is None and not {"published", "stride", "bounded"} & set(names):
        _end_without_idling(marks, episode, progress, limits, "path" in names)
        has_flips = episode.command is None and all(map(has_two_values, episode.gripper_open.T))
        if limits.version not in (1, 2) and not has_flips:
            _drop_idle_marks(marks, episode, progress, limits, "path" in names)
    else:
        marks[len(episode) - 1].append("last")
    for name, search in (("path", few_keyframes), ("bounded", fewest_keyframes)):
        if name in names:
            for a, b in itertools.pairwise(sorted(marks)):
                for step in search(
                    episode.poses[a : b + 1], limits.tolerance, limits.angle_tolerance
                ):
                    marks[a + step].append(name)
    return _as_keyframes(marks)


def check_needs_no_poses(task: str, settings: Settings, has_own_keyframes: bool = False) -> None:
    if has_own_keyframes or rule_names(task, settings, None) != ("stride",):
        raise UsageError(
            "Keyframes need the hands' poses and grippers, and these recordings have only the "
            "robot's own columns. Pass `preset='dense'` to take every step as it was recorded, "
            "which suits ACT, Diffusion Policy and pi0. Or describe the arms in a robot file, of "
            "which `peract2-zarr robot SOURCE -o robot.toml` writes a draft, and pass "
            "`robot='robot.toml'`."
        )
    if settings.action != "keyframe" or settings.observe_every is not None:
        raise UsageError(
            "`action=` and `observe_every=` are for poses, which these recordings lack. Leave them "
            "out: the loader makes chunks of any length."
        )


def _every_stride(episode: Episode, settings: Settings, has_own_keyframes: bool) -> list[Keyframe]:
    check_needs_no_poses(episode.task, settings, has_own_keyframes)
    steps = range(0, len(episode), settings.keyframes_for(episode.task).stride)
    return [Keyframe(step, ("stride" if step else "first",)) for step in steps]


def _as_keyframes(marks: _Marks) -> list[Keyframe]:
    return [Keyframe(step, tuple(dict.fromkeys(marks[step]))) for step in sorted(marks)]


def _seeks_rests(episode: Episode, names: tuple[str, ...]) -> bool:
    return "rest" in names or ("waypoint" in names and episode.arrivals is None)


def rule_names(task: str, settings: Settings, rule: Rule | None) -> tuple[str, ...]:
    """The built-in rules that apply to a task."""
    names = settings.keyframes_for(task).rules
    if names is not None:
        return names
    if rule:
        return ()
    return PRESET_RULES[settings.preset]


def _checked(steps: Iterable[int], episode: Episode, source: str) -> list[int]:
    steps = list(steps)
    for step in steps:
        whole = isinstance(step, numbers.Integral) and not isinstance(step, bool)
        if not whole or not 0 <= step < len(episode):
            raise DataError(
                f"{source} gives step {step!r}, but the steps are the whole numbers from 0 to "
                f"{len(episode) - 1}. Correct it."
            )
    return sorted(set(map(int, steps)))


def _fixed_marks(
    episode: Episode,
    names: tuple[str, ...],
    limits: KeyframeSettings,
    rule: Rule | None,
    grips: list[Grip],
) -> _Marks:
    found = [(0, "first")]
    if "gripper" in names:
        found += [(step, "gripper") for step in keyframes_of(grips)]
    if "published" in names:
        found += published(episode, limits.rest_speed)
    if "stride" in names:
        found += [(step, "stride") for step in range(limits.stride, len(episode), limits.stride)]
    else:  # Rows at a stride stay evenly spaced.
        found += [(step, "instruction") for step, _ in episode.text_changes]
    if rule is not None:
        found += [(step, "custom") for step in _checked(rule(episode), episode, "the rule")]
    marks: _Marks = defaultdict(list)
    for step, reason in found:
        marks[step].append(reason)
    return marks


def _first_away(
    poses: Array, steps: Array, start: int, end: int, limits: KeyframeSettings
) -> int | None:
    """The first of the sorted `steps` after `start`, up to `end`, at which a hand has moved."""
    first, stop = np.searchsorted(steps, [start, end], "right")
    if first < stop:  # Mostly the first will do, and its distance shows that without any angle.
        shift = poses[steps[first], :, POSITION] - poses[start, :, POSITION]
        if np.linalg.norm(shift, axis=-1).max() >= limits.min_distance:
            return int(steps[first])
    for at in range(first, stop, _STEPS_AT_ONCE):
        some = steps[at : min(at + _STEPS_AT_ONCE, stop)]
        moved = has_moved(poses[some], poses[start], limits)
        if moved.any():
            return int(some[moved.argmax()])
    return None


def _add_motion_marks(
    marks: _Marks, episode: Episode, names: tuple[str, ...], limits: KeyframeSettings
) -> None:
    """Add the keyframes that depend on how far the hands are from the keyframe before."""
    stops: dict[str, Array] = {}
    if "waypoint" in names and episode.arrivals is not None:
        stops["waypoint"] = np.array(episode.arrivals, int)
    if _seeks_rests(episode, names) and limits.version == 1:
        stops["rest"] = np.flatnonzero(resting(episode, limits.rest_speed))
    elif _seeks_rests(episode, names):
        stops["rest"] = np.array(rest_steps(episode, limits), int)
    if not stops and "pose_change" not in names:
        return
    poses = episode.poses
    at = 0
    for end in sorted({*marks, len(episode) - 1}):
        while at < end:
            found = []
            for reason, steps in stops.items():
                step = _first_away(poses, steps, at, end, limits)
                if step is not None:
                    found.append((step, reason))
            if "pose_change" in names:
                until = min([end, *(step for step, _ in found)])
                change = next_pose_change(poses[at : until + 1], limits, episode.fps)
                if change:
                    found.append((at + change[0], change[1]))
            at = min((step for step, _ in found), default=end)
            for reason in (reason for step, reason in found if step == at):
                marks[at].append(reason)


def _join_stops_to_moves(
    marks: _Marks, episode: Episode, progress: Array, limits: KeyframeSettings
) -> None:
    """A hand that stops just before or while it closes has one keyframe for both.

    Otherwise there would be an idle row, or a target with the gripper half closed.
    """
    for before, step in itertools.pairwise(sorted(marks)):
        is_stop = set(marks[before]) <= {"waypoint", "rest", "pose_change", "corner"}
        is_before_move = (progress[before] == progress[step]).all()
        is_within_move = (progress[before] % 1).any()
        if not (is_stop and "gripper" in marks[step] and (is_before_move or is_within_move)):
            continue
        between = episode.poses[before : step + 1]
        if has_moved(between[-1], between[0], limits):
            continue
        if path_error(between, [0, len(between) - 1]) <= limits.tolerance:
            marks[step] += marks.pop(before)


def _drop_idle_marks(
    marks: _Marks, episode: Episode, progress: Array, limits: KeyframeSettings, holds_path: bool
) -> None:
    """A gripper that starts to move before anything else has needs no keyframe for that."""
    before, *steps = sorted(marks)
    for step in steps:
        between = episode.poses[before : step + 1]
        is_idle = (progress[before] == progress[step]).all()
        is_idle = is_idle and not has_moved(between[-1], between[0], limits)
        if holds_path and path_error(between, [0, len(between) - 1]) > limits.tolerance:
            is_idle = False
        if is_idle and not {"instruction", "last"} & set(marks[step]):
            del marks[step]
        else:
            before = step


def _end_without_idling(
    marks: _Marks, episode: Episode, progress: Array, limits: KeyframeSettings, holds_path: bool
) -> None:
    """Add the last step, but not as the target of a row in which nothing happens."""
    last = len(episode) - 1
    previous = max(marks)
    tail = episode.poses[previous:]
    still = (progress[previous] == progress[last]).all() and not has_moved(
        tail[-1], tail[0], limits
    )
    if holds_path and path_error(tail, [0, len(tail) - 1]) > limits.tolerance:
        still = False  # The hand has been away, and has come back.
    if not still or previous in (0, last):
        marks[last].append("last")
    elif not {"gripper", "instruction"} & set(marks[previous]):
        marks[last] = [*marks.pop(previous), "last"]

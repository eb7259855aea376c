"""Episodes that differ from the others of their task. Each score is 1 at its threshold."""

import dataclasses
import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from peract2_zarr.inspection.audit.findings import Problem, UnusualKind
from peract2_zarr.keyframes.detect import find_keyframes
from peract2_zarr.keyframes.quality import motion, path_error
from peract2_zarr.rows.view import EpisodeRows
from peract2_zarr.schema import Array
from peract2_zarr.settings.settings import Settings

FEWEST_TO_JUDGE = 3
_ONE_IN = 15
_GROSS = 2.0  # An episode with such a score is listed however long the list is.
_LEAP_METRES = 0.15  # In one step: too far for any task.


class Shape(NamedTuple):
    """What is compared between episodes. NaN stands for what a store cannot tell."""

    task: str
    keyframes: int
    pattern: tuple[str, ...]
    seconds: float
    steps: float  # In their place, if the rate is unknown.
    metres: float
    detour: float
    jump: float
    twist: float


class Oddity(NamedTuple):
    at: int
    kind: UnusualKind
    score: float
    message: str
    value: float
    usual: float | None = None

    @property
    def problem(self) -> Problem:
        usual = {} if self.usual is None else {"usual": self.usual}
        return Problem(self.kind, self.message, {"value": self.value, **usual, "score": self.score})


def gripper_pattern(rows: EpisodeRows) -> list[str]:
    """For each hand, its states in turn: "oco" is open, closed, open."""
    patterns = []
    for is_open in rows.is_open.T:
        states = [state for state, _ in itertools.groupby(is_open.tolist())]
        patterns.append("".join("o" if state else "c" for state in states))
    return patterns


def measure_shape(rows: EpisodeRows) -> Shape:
    metres, degrees = motion(rows.episode.states[:-1], rows.episode.states[1:])
    steps = rows.steps
    length = seconds = detour = jump = twist = math.nan
    if steps is not None and rows.episode.fps:
        seconds = float(np.ptp(steps)) / rows.episode.fps
    elif steps is not None:
        length = float(np.ptp(steps))
    hands = rows.episode.hands
    if hands and steps is not None and len(metres) > 10 and (np.diff(steps) == 1).all():
        detour = _detour(rows)
        jump = float(metres.max())
        twist = float(degrees.max())
    return Shape(
        task=rows.episode.task,
        keyframes=len(rows.keyframes) if hands else 0,
        pattern=tuple(gripper_pattern(rows)),
        seconds=seconds,
        steps=length,
        metres=float(metres.sum()) if hands else math.nan,
        detour=detour,
        jump=jump,
        twist=twist,
    )


def _detour(rows: EpisodeRows) -> float:
    """Between the task's own stops, as most rules cut a detour up. A store does not know them."""
    settings = rows.settings
    if settings is None:
        return math.nan
    limits = dataclasses.replace(settings.keyframes_for(rows.episode.task), rules=None)
    stops = find_keyframes(rows.episode, Settings(preset="waypoints", keyframes=limits))
    return path_error(rows.episode.states, [stop.step for stop in stops])


def _spread(values: Array) -> float:
    """Three robust standard deviations."""
    return 3 * 1.4826 * float(np.median(np.abs(values - np.median(values))))


def odd_keyframes(counts: Sequence[int], patterns: Sequence[tuple[str, ...]]) -> Iterator[Oddity]:
    """Among one task's episodes: an outlying number of keyframes, or a rare gripper pattern."""
    if len(counts) < FEWEST_TO_JUDGE:
        return
    median = float(np.median(counts))
    allowed = max(_spread(np.array(counts)), 2)
    tally = Counter(patterns)
    usual, usual_count = tally.most_common(1)[0]
    for at, (count, pattern) in enumerate(zip(counts, patterns, strict=True)):
        score = abs(count - median) / allowed
        if score > 1:
            message = f"{count} keyframes, where {median:g} are usual"
            yield Oddity(at, "keyframes", score, message, count, median)
        if 2 * tally[pattern] <= usual_count:
            score = min(1 + math.log(usual_count / tally[pattern] / 2, 8), 1.9)
            message = f"grippers go {_spell(pattern)}, where {_spell(usual)} is usual"
            yield Oddity(at, "gripper_pattern", score, message, tally[pattern], usual_count)


def _spell(pattern: tuple[str, ...]) -> str:
    words = {"o": "open", "c": "closed"}
    hands = []
    for states in pattern:
        hands.append("-".join(words[state] for state in states))
    return " / ".join(hands)


def _ratio_scores(values: Array) -> Array:
    """A factor of 1.8 always counts, and one under 1.4 never."""
    logs = np.log(np.maximum(values, 1e-6))
    return np.abs(logs - np.median(logs)) / np.clip(_spread(logs), np.log(1.4), np.log(1.8))


def _detour_scores(metres: Array) -> Array:
    return (metres - np.median(metres)) / np.clip(_spread(metres), 0.12, 0.25)


def _jump_scores(metres: Array) -> Array:
    return metres / max(3 * np.median(metres), 0.06)


def _twist_scores(degrees: Array) -> Array:
    return degrees / max(4 * np.median(degrees), 30)


class _Measure(NamedTuple):
    kind: UnusualKind
    scores: Callable[[Array], Array]
    text: str


# By the field of `Shape`.
_MEASURES = {
    "seconds": _Measure("length", _ratio_scores, "it lasts {:.1f} s, where {:.1f} s is usual"),
    "steps": _Measure("length", _ratio_scores, "it lasts {:.0f} steps, where {:.0f} are usual"),
    "metres": _Measure(
        "path_length", _ratio_scores, "the hands travel {:.2f} m, where {:.2f} m is usual"
    ),
    "detour": _Measure(
        "detour", _detour_scores, "a hand strays {:.2f} m from its way, where {:.2f} m is usual"
    ),
    "jump": _Measure(
        "jump", _jump_scores, "a hand jumps {:.3f} m in one step, where {:.3f} m is usual"
    ),
    "twist": _Measure(
        "jump", _twist_scores, "a hand turns {:.0f} degrees in one step, where {:.0f} are usual"
    ),
}


def _odd_motion(shapes: Sequence[Shape]) -> Iterator[Oddity]:
    for field, measure in _MEASURES.items():
        values = np.array([getattr(shape, field) for shape in shapes])
        known = np.flatnonzero(np.isfinite(values))
        if len(known) >= FEWEST_TO_JUDGE:
            usual = float(np.median(values[known]))
            for at, score in zip(known.tolist(), measure.scores(values[known]), strict=True):
                if score > 1:
                    message = measure.text.format(values[at], usual)
                    yield Oddity(at, measure.kind, float(score), message, values[at], usual)
        elif field == "jump":
            for at in np.flatnonzero(values > _LEAP_METRES).tolist():
                message = f"a hand jumps {values[at]:.3f} m in one step"
                yield Oddity(at, measure.kind, _GROSS, message, values[at])


_LIKELY = {
    "keyframes": "a retry, or a demo that was cut short",
    "gripper_pattern": "a grasp that was missed or repeated",
    "length": "a long planned path, a retry, or a demo that was cut short",
    "path_length": "a long planned path, or a demo that was cut short",
    "detour": "a detour of the motion planner",
    "jump": "dropped steps, or a glitch in the poses",
}


def judge_shapes(shapes: Sequence[Shape | None]) -> tuple[list[Oddity], int]:
    """The oddities of the worst episode in fifteen, and how many more episodes have a mild one."""
    tasks = defaultdict(list)
    for at, shape in enumerate(shapes):
        if shape is not None:
            tasks[shape.task].append((at, shape))
    found = []
    worst = defaultdict[int, float](float)
    for members in tasks.values():
        places, own = zip(*members, strict=True)
        counts = [shape.keyframes for shape in own]
        patterns = [shape.pattern for shape in own]
        for odd in (*odd_keyframes(counts, patterns), *_odd_motion(own)):
            at = places[odd.at]
            message = f"{odd.message[0].upper()}{odd.message[1:]}. Likely {_LIKELY[odd.kind]}."
            found.append(odd._replace(at=at, message=message))
            worst[at] = max(worst[at], odd.score)
    ranked = sorted(worst, key=lambda at: -worst[at])
    room = max(len(shapes) // _ONE_IN, 1)
    listed = {at for rank, at in enumerate(ranked) if rank < room or worst[at] >= _GROSS}
    chosen = [odd for odd in found if odd.at in listed]
    chosen.sort(key=lambda odd: (-worst[odd.at], odd.at))
    return chosen, len(ranked) - len(listed)

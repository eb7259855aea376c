"""How each column usually behaves in a dataset, by which a wait or a fault is known in any unit."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from peract2_zarr.geometry import pose_to_matrix
from peract2_zarr.geometry.poses import GRIPPER, POSITION
from peract2_zarr.keyframes.swings import without_spikes
from peract2_zarr.model.episode import Episode
from peract2_zarr.model.signals import COMMAND, STATE, Signal
from peract2_zarr.schema import Array, hand_names

SAMPLES = 24  # How many episodes are enough to learn from.
USUAL_FPS = 30.0  # For durations, where the rate is unknown.
_STILL = 0.01  # Of a column's span.
_STILL_SECONDS = 0.5
_FOLLOWS = 0.85  # A correlation.
_NAMESAKE_FOLLOWS = 0.6
MOST_COLUMNS = 512


class Motion(NamedTuple):
    """An episode's numbers side by side: what was measured, and then what was commanded."""

    values: Array  # (steps, columns)
    titles: tuple[str, ...]
    measured: int  # How many of the columns were.
    fps: float | None

    def steps_in(self, seconds: float) -> int:
        return max(round(seconds * (self.fps or USUAL_FPS)), 2)


def titles_of(signal: Signal, width: int) -> list[str]:
    if width == 1 and not signal.columns:
        return [signal.name]
    return [f"{signal.name}[{column}]" for column in signal.columns or range(width)]


def motion_of(episode: Episode) -> Motion:
    """Its own state if it has one, and otherwise the hands' positions and grippers."""
    own = {signal.name: signal for signal in episode.declared}
    commanded = [signal for signal in episode.declared if signal.is_target]
    parts = []
    titles: list[str] = []
    if STATE in own:
        parts.append(episode.signals[STATE])
        titles += titles_of(own[STATE], parts[0].shape[1])
    else:
        for hand, states in zip(
            hand_names(episode.hands), episode.states.swapaxes(0, 1), strict=True
        ):
            axes = pose_to_matrix(states[:, :GRIPPER])[:, :3, :2].reshape(-1, 6)
            parts += [states[:, POSITION], axes, states[:, GRIPPER:]]
            titles += [f"{hand} {part}" for part in (*"xyz", *["rotation"] * 6, "gripper")]
    measured = len(titles)
    for signal in commanded:
        values = episode.signals[signal.name]
        if values[0].size <= MOST_COLUMNS:
            parts.append(values.reshape(len(values), -1))
            titles += titles_of(signal, values[0].size)
    steps = min(map(len, parts))
    values = np.concatenate([part[:steps] for part in parts], axis=1, dtype=np.float64)
    return Motion(np.nan_to_num(values, posinf=0, neginf=0), tuple(titles), measured, episode.fps)


class Pair(NamedTuple):
    """A measured column that follows a commanded one, and changes `slope` times as much."""

    measured: int
    commanded: int
    slope: float


@dataclass(frozen=True, eq=False)
class Habits:
    """Each array has a value for each column of a `Motion`."""

    titles: tuple[str, ...]
    usual: Array  # Its median.
    ends: tuple[Array, Array]  # The least and the most that it usually is.
    span: Array
    tolerance: Array  # Within which it stands still.
    fast_step: Array  # A change from one step to the next that is seldom exceeded.
    pairs: tuple[Pair, ...]
    shows_motion: Array  # A force, or a clock, does not.
    is_speed: Array  # A command that nothing follows, and that is mostly 0.

    @classmethod
    def of(cls, motions: Iterable[Motion]) -> "Habits":
        """From those that have the most common columns."""
        motions = list(motions)
        kinds = [motion.titles for motion in motions]
        usual = motions[kinds.index(max(kinds, key=kinds.count))]
        series = [motion.values for motion in motions if motion.titles == usual.titles]
        values = np.concatenate(series)
        low, high = np.quantile(values, [0.005, 0.995], axis=0)
        span = np.where(high > low, high - low, np.ptp(values, axis=0))
        steps = np.abs(_joined([np.diff(columns, axis=0) for columns in series]))
        pairs = _pairs([np.clip(columns, low, high) for columns in series], usual)
        is_commanded = np.arange(len(span)) >= usual.measured
        shows_motion = is_commanded | (not pairs)
        shows_motion[[pair.measured for pair in pairs]] = True
        tolerance = _tolerance(series, steps, span, shows_motion)
        median = np.median(values, axis=0)
        is_speed = is_commanded & (np.abs(median) <= tolerance)
        is_speed[[pair.commanded for pair in pairs]] = False
        is_speed &= (low < -tolerance) | ((values == 0).mean(axis=0) > 0.2)
        is_speed &= ((values != low) & (values != high)).any(axis=0) | (low < 0)
        fast_step = np.quantile(steps, 0.99, axis=0)
        return cls(
            usual.titles,
            median,
            (low, high),
            span,
            tolerance,
            fast_step,
            pairs,
            shows_motion,
            is_speed,
        )

    def fits(self, motion: Motion) -> bool:
        return motion.titles == self.titles

    def progress(self, motion: Motion) -> Array:
        """(steps, columns) of those that show motion, in units of their tolerance."""
        values = motion.values
        speeds = np.where(np.abs(values) > self.tolerance, values, 0)
        values = np.where(self.is_speed, speeds.cumsum(axis=0), values)
        shown = self.shows_motion & (self.tolerance > 0)
        return without_spikes(values[:, shown] / self.tolerance[shown])

    def standing(self, motion: Motion) -> Array:
        """(steps,) whether each lies in half a second in which nothing moves."""
        progress = self.progress(motion)
        length = motion.steps_in(_STILL_SECONDS)
        if len(progress) < length:
            return np.zeros(len(progress), bool)
        windows = np.lib.stride_tricks.sliding_window_view(progress, length, axis=0)
        starts = (np.ptp(windows, axis=2) <= 1).all(axis=1)
        return np.convolve(starts, np.ones(length)) > 0

    def moving_span(self, motion: Motion) -> tuple[int, int] | None:
        """The step from which it first moves, and that at which it has come to rest for good."""
        progress = self.progress(motion)
        leading = progress
        if self.pairs:  # An arm that catches up with a command at rest is still waiting.
            shown = np.flatnonzero(self.shows_motion & (self.tolerance > 0))
            leading = progress[:, shown >= motion.measured]
        first, last = _departure(leading), _departure(progress[::-1])
        if first is None or last is None:
            return None
        first, last = sorted((first, len(progress) - 1 - last))
        return first, last


def _joined(parts: Sequence[Array]) -> Array:
    """With a row of zeros, so that episodes of one step give something."""
    return np.concatenate([*parts, np.zeros((1, parts[0].shape[1]))])


def _tolerance(series: Sequence[Array], steps: Array, span: Array, counts: Array) -> Array:
    """Above a column's tremor, its sensor's resolution, and the drift of an arm that idles."""
    bends = np.abs(_joined([np.diff(columns, 2, axis=0) for columns in series]))
    tremor = np.median(bends, axis=0) / (0.6745 * 6**0.5)
    tick = np.where(steps > 0, steps, np.inf).min(axis=0)
    is_tick = (tick < 0.1 * span) | ((steps > 0).mean(axis=0) > 0.05)
    size = np.max([np.abs(columns).max(axis=0) for columns in series], axis=0)
    is_in_its_own_unit = (span > 0.3 * size) & (span > 20 * tremor)  # As a gripper may be.
    floor = np.where(is_in_its_own_unit, 0, _STILL * np.quantile(span[counts], 0.75) / 4)
    noise = np.maximum(8 * tremor, np.where(is_tick, 2.5 * tick, 0))
    return np.maximum.reduce(
        [_STILL * span, np.minimum(noise, np.where(is_in_its_own_unit, span / 4, np.inf)), floor]
    )


def namesakes(titles: Sequence[str]) -> dict[int, int]:
    """For columns of the command, those of the state. Numbers count only if the widths agree."""
    state, command = (
        {
            title.removeprefix(name): at
            for at, title in enumerate(titles)
            if title.startswith(f"{name}[")
        }
        for name in (STATE, COMMAND)
    )
    if "[0]" in command and len(state) != len(command):
        return {}
    return {at: state[column] for column, at in command.items() if column in state}


def _correlations(values: Array, measured: int) -> Array:
    """(commanded, measured), NaN where a column never changes."""
    spread = values.std(axis=0)
    scaled = (values - values.mean(axis=0)) / np.where(np.ptp(values, axis=0) > 0, spread, np.nan)
    return scaled[:, measured:].T @ scaled[:, :measured] / len(values)


def _pairs(series: Sequence[Array], like: Motion) -> tuple[Pair, ...]:
    """Each commanded column with its namesake, or with the measured one that is most like it.

    Most episodes decide, so that a fault in one does not hide a pair.
    """
    values = np.concatenate(series)
    each = np.ma.masked_invalid([_correlations(columns, like.measured) for columns in series])
    correlations = np.ma.median(each, axis=0).filled(0)
    if len(series) == 2:
        correlations = np.where(
            correlations < 0, each.min(axis=0).filled(0), each.max(axis=0).filled(0)
        )
    spread = values.std(axis=0)
    twins = namesakes(like.titles)
    pairs = []
    for commanded, row in enumerate(correlations, like.measured):
        distances = np.abs(values[:, : like.measured] - values[:, [commanded]]).mean(axis=0)
        at = twins.get(commanded, commanded)
        candidates = np.flatnonzero(np.abs(row) >= _FOLLOWS)
        if at == commanded or row[at] < _NAMESAKE_FOLLOWS:
            if not len(candidates):
                continue
            is_in_one_unit = distances[candidates].min() < spread[commanded]
            at = int(
                candidates[distances[candidates].argmin()]
                if is_in_one_unit
                else np.abs(row).argmax()
            )
        pairs.append(Pair(at, commanded, float(np.sign(row[at]) * spread[at] / spread[commanded])))
    return tuple(pairs)


def _departure(progress: Array) -> int | None:
    """The last step at which it is still where it began."""
    away = np.abs(progress - progress[0]).max(axis=1, initial=0)
    if not (away > 1).any():
        return None
    step = int((away > 1).argmax())
    while step and away[step - 1] < away[step]:
        step -= 1
    return step

"""How fast a dataset's robot follows and how long it waits, and the episodes that differ."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from peract2_zarr.inspection.audit.findings import Problem
from peract2_zarr.inspection.audit.steps import Steps, runs_of
from peract2_zarr.inspection.audit.unusual import FEWEST_TO_JUDGE
from peract2_zarr.messages.text import listing
from peract2_zarr.rows.habits import USUAL_FPS

_MOST_LAG_SECONDS = 1.0
_LONG_PAUSE_SECONDS = 3.0


class Pace(NamedTuple):
    """Of one episode. Durations are in steps."""

    steps: int
    fps: float | None
    idle: int
    pause: int  # The longest, other than a wait at an end.
    pause_steps: tuple[int, int]
    span: tuple[int, int]  # Its first and last step.
    lags: dict[str, int]  # By measured column that moves enough.


def measure_pace(steps: Steps) -> Pace:
    standing = steps.habits.standing(steps.motion)
    pauses = [run for run in runs_of(standing) if run[0] > 0 and run[1] < len(steps)]
    longest = max(pauses, key=lambda run: run[1] - run[0], default=(0, 1))
    pause_steps, span = steps.spans([longest, (0, len(steps))])
    pause = longest[1] - longest[0]
    return Pace(
        len(steps), steps.motion.fps, int(standing.sum()), pause, pause_steps, span, _lags(steps)
    )


def _lags(steps: Steps) -> dict[str, int]:
    values = steps.motion.values
    habits = steps.habits
    moves = np.ptp(values, axis=0) > 20 * habits.tolerance
    pairs = [pair for pair in habits.pairs if moves[pair.measured] and moves[pair.commanded]]
    if not pairs:
        return {}
    measured = values[:, [pair.measured for pair in pairs]]
    told = values[:, [pair.commanded for pair in pairs]] * [pair.slope for pair in pairs]
    most = min(steps.motion.steps_in(_MOST_LAG_SECONDS), len(values) // 4)
    errors = [(measured[lag:] - told[: len(told) - lag]).std(axis=0) for lag in range(most + 1)]
    best = np.argmin(errors, axis=0).tolist()
    return {habits.titles[pair.measured]: lag for pair, lag in zip(pairs, best, strict=True)}


def _duration(steps: float, fps: float | None) -> str:
    if fps is None:
        return f"{steps:.0f} steps"
    return f"{steps / fps:.{2 if steps < fps else 1}f} s"


def judge_paces(paces: Sequence[Pace | None]) -> Iterator[tuple[int, Problem]]:
    known = [pace for pace in paces if pace is not None]
    by_title = defaultdict(list)
    for own in known:
        for title, lag in own.lags.items():
            by_title[title].append(lag)
    usual = {t: np.median(lags) for t, lags in by_title.items() if len(lags) >= FEWEST_TO_JUDGE}
    usual_pause = float(np.median([pace.pause for pace in known] or [0]))
    for at, pace in enumerate(paces):
        if pace is None:
            continue
        fps = pace.fps or USUAL_FPS
        judged = [title for title in pace.lags if title in usual]
        late = [t for t in judged if pace.lags[t] - usual[t] >= max(3, 0.1 * fps, 0.75 * usual[t])]
        if len(late) >= max(2, 0.3 * len(judged)):
            found, expected = (
                float(np.median([lags[t] for t in late])) for lags in (pace.lags, usual)
            )
            message = (
                f"{listing(late, 4)} follows its command {_duration(found, pace.fps)} late, where "
                f"{_duration(expected, pace.fps)} is usual. Likely a busy recorder or a heavy load."
            )
            values = {"value": found, "usual": expected}
            yield at, Problem("lag", message, values, columns=late, steps=[pace.span])
        is_unlike_others = pace.pause > 2 * usual_pause or len(known) < FEWEST_TO_JUDGE
        if pace.pause >= _LONG_PAUSE_SECONDS * fps and is_unlike_others:
            first, last = pace.pause_steps
            message = (
                f"Nothing moves for {_duration(pace.pause, pace.fps)}, at steps {first} to {last}. "
                "Likely the operator was waiting."
            )
            values = {"value": pace.pause, "usual": usual_pause}
            yield at, Problem("pause", message, values, steps=[pace.pause_steps])


def overview_of(
    lengths: Sequence[tuple[int | None, float | None]],
    paces: Sequence[Pace],
    liveliness: Sequence[dict[str, float]],
) -> dict[str, Any]:
    """`lengths` are each episode's steps and rate. What is not known is None."""
    rates = sorted({fps for _, fps in lengths if fps})
    hours = None
    if lengths and all(steps and fps for steps, fps in lengths):
        hours = sum((steps or 0) / (fps or 1) for steps, fps in lengths) / 3600
    lags = [(lag, pace.fps) for pace in paces for lag in pace.lags.values()]
    seconds = [lag / fps for lag, fps in lags if fps]
    moving = {title for shares in liveliness for title, share in shares.items() if share}
    titles = dict.fromkeys(title for shares in liveliness for title in shares)
    return {
        "steps": sum(steps or 0 for steps, _ in lengths) or None,
        "hours": hours,
        "fps": rates[:1] + rates[1:][-1:],
        "lag_steps": float(np.median([lag for lag, _ in lags])) if lags else None,
        "lag_seconds": float(np.median(seconds)) if seconds else None,
        "idle_share": sum(p.idle for p in paces) / sum(p.steps for p in paces) if paces else None,
        "constant_columns": [title for title in titles if title not in moving and "[" in title],
    }

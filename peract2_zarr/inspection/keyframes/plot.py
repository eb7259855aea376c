"""One picture of an episode: speeds, grippers, paths and frames."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from peract2_zarr.geometry.poses import GRIPPER, POSITION
from peract2_zarr.messages.text import counted, one_line
from peract2_zarr.rows.shots import Shot, shots_at
from peract2_zarr.rows.view import EpisodeRows
from peract2_zarr.schema import hand_names
from peract2_zarr.store.publishing import publishing
from peract2_zarr.store.publishing.kinds import signed_file

_HAND_COLOURS = ("#1f77b4", "#e8710a")
_REASON_STYLES = {
    "gripper": ("#d62728", "D"),
    "waypoint": ("#2ca02c", "o"),
    "rest": ("#17becf", "s"),
    "pose_change": ("#9467bd", "^"),
    "corner": ("#e377c2", "<"),
    "bounded": ("#8c564b", "P"),
    "path": ("#8c564b", "P"),
}
_OTHER_STYLE = ("#555555", "|")
_MOST_COLUMNS = 12
_PLOT = signed_file("a plot", b"Software\0Matplotlib", ".png")


def plot_episode(
    rows: EpisodeRows, path: Path, compared: tuple[str, EpisodeRows] | None = None
) -> None:
    steps = list(rows.keyframes)
    places = np.unique(np.linspace(0, len(steps) - 1, _MOST_COLUMNS).round().astype(int))
    shown = [steps[at] for at in places]
    shots = {step: shots_at(rows, step) for step in shown}
    has_frames = any(shot.rgb is not None for row in shots.values() for shot in row)
    cell = min(13 / len(shown), 2.0)
    sheet = (len(shots[shown[0]]) * cell + 0.6) if has_frames else 0

    figure = Figure((14, 5.5 + sheet), layout="constrained")
    title = f"{one_line(rows.name)}: {counted(len(steps), 'keyframe')} in {len(rows.episode)} steps"
    figure.suptitle(title, parse_math=False)
    top: Any = figure
    if has_frames:
        top, bottom = top.subfigures(2, 1, height_ratios=[5.5, sheet])
        _contact_sheet(bottom, rows, shots)
    grid = top.add_gridspec(3, 2, width_ratios=[2, 1.1], height_ratios=[1.2, 2.5, 1.2])
    marks = top.add_subplot(grid[0, 0])
    speed = top.add_subplot(grid[1, 0], sharex=marks)
    grip = top.add_subplot(grid[2, 0], sharex=marks)
    _marks(marks, rows, compared)
    _curves(speed, grip, rows)
    _paths(top.add_subplot(grid[:, 1], projection="3d"), rows)
    with publishing([path], _PLOT) as (staging,), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # A name in another script.
        figure.savefig(staging.new, format="png", dpi=100)


def _marks(axes: Any, rows: EpisodeRows, compared: tuple[str, EpisodeRows] | None) -> None:
    lanes: dict[str, list[int]] = {}
    for step, reasons in rows.keyframes.items():
        for reason in reasons:
            lanes.setdefault("first, last" if reason in ("first", "last") else reason, []).append(
                step
            )
    if compared:
        lanes[f"preset {compared[0]}"] = list(compared[1].keyframes)
    for lane, (reason, steps) in enumerate(lanes.items()):
        colour, marker = _REASON_STYLES.get(reason, _OTHER_STYLE)
        axes.scatter(steps, [lane] * len(steps), c=colour, marker=marker)
    axes.set(yticks=range(len(lanes)), yticklabels=list(lanes), ylim=(len(lanes) - 0.4, -0.6))
    axes.tick_params(labelbottom=False)


def _curves(speed: Any, grip: Any, rows: EpisodeRows) -> None:
    states = rows.episode.states
    hands = hand_names(rows.episode.hands)
    speeds = np.linalg.norm(np.diff(states[..., POSITION], axis=0), axis=-1) * (
        rows.episode.fps or 1
    )
    for hand, (name, colour) in enumerate(zip(hands, _HAND_COLOURS, strict=False)):
        speed.plot(np.arange(1, len(states)), speeds[:, hand], color=colour, label=name)
        style = {"color": colour, "where": "post", "linestyle": "--" if hand else "-"}
        grip.step(np.arange(len(states)), states[:, hand, GRIPPER], **style)
    for step, reasons in rows.keyframes.items():
        for axes in (speed, grip):
            colour = _REASON_STYLES.get(reasons[0], _OTHER_STYLE)[0]
            axes.axvline(step, color=colour, linewidth=0.8, alpha=0.5)
    speed.set(ylabel="speed (m/s)" if rows.episode.fps else "speed (m/step)")
    speed.tick_params(labelbottom=False)
    speed.legend(loc="upper right")
    grip.set(xlabel="step", yticks=[0, 1], yticklabels=["closed", "open"], ylim=(-0.2, 1.2))


def _paths(axes: Any, rows: EpisodeRows) -> None:
    steps = list(rows.keyframes)
    for path, colour in zip(
        rows.episode.states[..., POSITION].swapaxes(0, 1), _HAND_COLOURS, strict=False
    ):
        axes.plot(*path.T, color=colour)
        axes.plot(*path[steps].T, color=colour, linestyle=":", marker="o", markersize=4)
        axes.text(*path[0], " start", fontsize=8)
    positions = rows.episode.states[..., POSITION].reshape(-1, 3)
    centre = (positions.min(axis=0) + positions.max(axis=0)) / 2
    reach = max(np.ptp(positions, axis=0).max() / 2, 0.05)
    for name, middle in zip("xyz", centre, strict=True):
        axes.set(**{f"{name}lim": (middle - reach, middle + reach), f"{name}label": f"{name} (m)"})
    axes.set_box_aspect((1, 1, 1), zoom=0.88)
    axes.locator_params(nbins=4)


def _contact_sheet(figure: Any, rows: EpisodeRows, shots: dict[int, list[Shot]]) -> None:
    if len(shots) < len(rows.keyframes):
        figure.suptitle(f"{len(shots)} of the {len(rows.keyframes)} keyframes", fontsize=9)
    grid = figure.subplots(len(next(iter(shots.values()))), len(shots), squeeze=False)
    for column, (step, row) in zip(grid.T, shots.items(), strict=True):
        column[0].set_title(f"{step}: {rows.keyframes[step][0]}", fontsize=9)
        for axes, shot in zip(column, row, strict=True):
            axes.set(xticks=[], yticks=[], box_aspect=shot.size[0] / shot.size[1])
            if shot.rgb is None:
                axes.text(0.5, 0.5, "no frame", ha="center", va="center", color="grey")
            else:
                axes.imshow(shot.rgb)
            if axes in grid[:, 0]:
                axes.set_ylabel(one_line(shot.camera), fontsize=9, parse_math=False)

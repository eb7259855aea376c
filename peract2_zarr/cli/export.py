"""`peract2-zarr export`."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import tyro

from peract2_zarr.cli.parsing import (
    EpisodeList,
    Names,
    Numbers,
    Output,
    StorePath,
    Switch,
    TaskNames,
    parse,
)
from peract2_zarr.cli.settings import ReadingFlags, ShowOptions, parse_with_settings
from peract2_zarr.export import export_dp3, export_lerobot, export_replay, export_rerun
from peract2_zarr.messages.errors import UsageError
from peract2_zarr.messages.text import printable


@dataclass(frozen=True, kw_only=True)
class Format:
    format: Annotated[Literal["replay", "rerun", "lerobot", "dp3"], tyro.conf.Positional]
    """replay: JSONL files for Unity and other tools. rerun: an .rrd with cameras and depth.
    lerobot and dp3 have options of their own: see `export lerobot --help`."""


@dataclass(frozen=True, kw_only=True)
class Options(ShowOptions, Format):
    """Export every step of a source, or the keyframes of a store."""

    out: Output
    """A folder for replay, an .rrd file for rerun."""
    overwrite: Switch = False
    """Replace an existing replay folder."""


@dataclass(frozen=True, kw_only=True)
class TrainingOptions:
    store: StorePath
    """The input, which is not changed."""
    out: Output
    """The new folder. It appears when it is complete."""
    overwrite: Switch = False
    """Replace an earlier export."""
    joints: Switch = False
    """States and actions are joint angles, not poses."""
    tasks: Names = None
    """Only these tasks."""
    variations: Numbers = None
    """Only these variations."""
    episodes: EpisodeList = None
    """Only the episodes with these paths or ids."""
    exclude: EpisodeList = None
    """Leave out these episodes."""
    exclude_file: Path | None = None
    """The same from a file with one path a line."""
    per_task: int | None = None
    """At most this many episodes of each task."""
    cameras: Names = None
    """Only these cameras, in this order, or none."""
    instructions: Annotated[Path | None, tyro.conf.arg(metavar="FILE.json")] = None
    """Instructions by task and variation. They replace the store's."""
    task_names: TaskNames = None
    workers: int | None = None
    """Processes. By default there is one for each core."""


@dataclass(frozen=True, kw_only=True)
class LeRobotOptions(TrainingOptions):
    """Write a store as a LeRobot dataset.

    Example: peract2-zarr export lerobot train.zarr -o lerobot/train
    """

    version: Literal["3.0", "2.1"] = "3.0"
    """LeRobot's format. openpi reads 2.1."""
    frames: Literal["video", "lossless"] = "video"
    """H.264 video, or PNG images."""
    depth: Switch = False
    """Add depth in metres. LeRobot's policies take it for further cameras."""
    calibration: Switch = False
    """Add each camera's extrinsics and intrinsics."""
    fps: int | None = None
    """The rate to declare. By default the true one if the rows are evenly spaced, or else 1."""


@dataclass(frozen=True, kw_only=True)
class Dp3Options(TrainingOptions):
    """Write a store as a replay buffer for DP3 and Diffusion Policy.

    Example: peract2-zarr export dp3 train.zarr -o dp3/train.zarr
    """

    points: int = 1024
    """Points in each cloud. With 0 there are no clouds."""
    box: Annotated[
        tuple[float, float, float, float, float, float] | None,
        tyro.conf.arg(metavar="X0 Y0 Z0 X1 Y1 Z1"),
    ] = None
    """Crop the clouds to these two corners. By default: the hands' workspace and a margin."""
    margin: float = 0.25
    """Metres around the hands' workspace."""
    colour_scale: Literal[1, 255] = 1
    """The largest value of a point's colour."""
    seed: int = 0
    """Decides where each row's sampling starts."""


_FOR_TRAINING: dict[str, tuple[type[TrainingOptions], Callable[..., Path]]] = {
    "lerobot": (LeRobotOptions, export_lerobot),
    "dp3": (Dp3Options, export_dp3),
}


def run(arguments: list[str]) -> None:
    if arguments and arguments[0] in _FOR_TRAINING:
        kind, export = _FOR_TRAINING[arguments[0]]
        given = vars(parse(kind, f"export {arguments[0]}", arguments[1:]))
        print(f"Wrote {printable(export(**given, progress=sys.stderr.isatty()))}.")
        return
    options, settings = parse_with_settings(Options, ReadingFlags, "export", arguments)
    if options.format in _FOR_TRAINING:
        raise UsageError(f"Name the format first: peract2-zarr export {options.format} STORE ...")
    shared: dict[str, Any] = {
        "episodes": options.episodes,
        "per_task": options.per_task,
        "config": settings,
        "progress": sys.stderr.isatty(),
    }
    if options.format == "replay":
        path = export_replay(options.input(), options.out, overwrite=options.overwrite, **shared)
    else:
        path = export_rerun(options.input(), options.out, **shared)
    print(f"Wrote {printable(path)}.")

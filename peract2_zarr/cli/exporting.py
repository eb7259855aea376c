"""The commands that write other tools' formats."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import peract2_zarr
from peract2_zarr.cli.arguments import Filters, Maybe, NamesTasks, OneStore, Out, Switch, shown_as
from peract2_zarr.cli.inspecting import ShowsEpisodes
from peract2_zarr.cli.parsing import shows_progress
from peract2_zarr.messages.text import printable

Corners = tuple[float, float, float, float, float, float]


@dataclass(kw_only=True)
class _ForTraining(NamesTasks):
    # The store to read. It is not changed.
    store: OneStore
    # The new folder. It appears only when it is complete.
    out: Out
    # Replace an earlier export.
    overwrite: Switch = False
    # Give states and actions as joint angles, not as poses.
    joints: Switch = False
    # Give the recording's own features back, as a store without poses does.
    recorded: Switch = False
    # Take at most this many episodes of each task.
    per_task: Maybe[int] = None
    # A JSON file of instructions by task and variation. They replace the store's own.
    instructions: Maybe[Path] = None
    # How many processes work at once. The default is one for each usable core.
    workers: Maybe[int] = None
    filters: Filters

    def keywords(self) -> dict[str, Any]:
        """Each flag is a keyword of the library's call."""
        keywords = vars(self) | vars(self.filters)
        del keywords["filters"]
        return keywords | {"progress": shows_progress()}


@dataclass(kw_only=True)
class Lerobot(_ForTraining):
    """Write a store as a LeRobot dataset.

    Example: peract2-zarr export lerobot data/sample.zarr -o data/lerobot
    """

    # The version of LeRobot's format. Its releases before 0.4 read 2.1.
    version: Literal["3.0", "2.1"] = "3.0"
    # Store the frames as H.264 video, or without loss as PNG images.
    frames: Literal["video", "lossless"] = "video"
    # Add the depth in metres. LeRobot's policies take it for further cameras.
    depth: Switch = False
    # Add each camera's extrinsics (camera to world) and intrinsics.
    calibration: Switch = False
    # The rate to declare. The default is the whole number nearest to a dense store's own, and 1 for
    # keyframes.
    fps: Maybe[int] = None

    def run(self) -> None:
        _report(peract2_zarr.export.export_lerobot(**self.keywords()))


@dataclass(kw_only=True)
class Dp3(_ForTraining):
    """Write a store as a replay buffer for DP3 and Diffusion Policy.

    Example: peract2-zarr export dp3 data/sample.zarr -o data/dp3.zarr --horizon 4
    """

    # The policy's horizon, if you have shortened it. It decides how many rows at an episode's end
    # are never sampled, and changes nothing in the buffer.
    horizon: int = 16
    # The policy's n_action_steps. The default is half its horizon.
    action_steps: Maybe[int] = None
    # The policy's n_obs_steps.
    observation_steps: int = 2
    # How many points each cloud has. With 0 there are no clouds, and no depth is needed.
    points: int = 1024
    # Crop the clouds to this box in the world. The default is the space that the hands visit in the
    # whole store, or for val.zarr in the train.zarr beside it, plus the --margin.
    box: Annotated[Corners | None, shown_as("X0 Y0 Z0 X1 Y1 Z1")] = None
    # How many metres the default box reaches beyond the hands.
    margin: float = 0.25
    # The largest value of a point's colour.
    colour_scale: Literal[1, 255] = 1
    # Decides where the sampling of each cloud starts.
    seed: int = 0

    def run(self) -> None:
        _report(peract2_zarr.export.export_dp3(**self.keywords()))


@dataclass(kw_only=True)
class Replay(ShowsEpisodes):
    """Write the hands' motion as a folder of JSONL files, for Unity and other replay tools.

    Example: peract2-zarr export replay data/sample -o data/replay
    """

    # The new folder.
    out: Out
    # Replace an earlier replay folder.
    overwrite: Switch = False

    def run(self) -> None:
        export = peract2_zarr.export.export_replay
        _report(export(out=self.out, overwrite=self.overwrite, **self.keywords()))


@dataclass(kw_only=True)
class Rerun(ShowsEpisodes):
    """Write poses, cameras and depth as a recording for the Rerun viewer.

    Example: peract2-zarr export rerun data/sample.zarr -o data/sample.rrd --per-task 1
    """

    # The .rrd file, in which the episodes follow one another.
    out: Out

    def run(self) -> None:
        _report(peract2_zarr.export.export_rerun(out=self.out, **self.keywords()))


def _report(path: Path) -> None:
    print(f"Wrote {printable(path)}.")

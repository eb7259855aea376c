"""The commands that look at the episodes of sources or stores."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import tyro

import peract2_zarr
from peract2_zarr.cli.arguments import (
    EpisodeList,
    Maybe,
    NameList,
    NamesTasks,
    Out,
    Sources,
    StoreOrSources,
    Switch,
)
from peract2_zarr.cli.parsing import print_json, shows_progress
from peract2_zarr.cli.settings import ReadsSources
from peract2_zarr.settings.groups.keyframes import Preset


@dataclass(kw_only=True)
class Audit(ReadsSources, NamesTasks):
    """Find swapped arms, wrong calibration, repeats and unusual episodes.

    The exit status is 1 if there is a fault.

    Example: peract2-zarr audit data/sample.zarr -o data/suspects.txt
    """

    # Stores, folders or archives. Give train and val together to find episodes in both.
    source: StoreOrSources
    # Write the suspects to this text file, in the form that --exclude-file takes.
    out: Annotated[
        Path | None, tyro.conf.arg(aliases=["-o"], metavar="OUT", help_behavior_hint="")
    ] = None
    # Report only these kinds of finding, such as camera_black, or only fault or unusual.
    kinds: NameList = None
    # Print JSON instead of text.
    json: Switch = False

    def run(self) -> int:
        inputs = [self.named_if_foreign(path) for path in self.source]
        report = peract2_zarr.audit(
            inputs, out=self.out, kinds=self.kinds, progress=shows_progress(), **self.settings()
        )
        if self.json:
            print_json(report.to_json())
        else:
            print(report)
        return int(not report.ok)


@dataclass(kw_only=True)
class Keyframes(ReadsSources):
    """List or plot a source's keyframes without converting it.

    Example: peract2-zarr keyframes data/sample --preset waypoints --compare 3dfa
    """

    # Folders or archives of demonstrations.
    source: Sources
    # Show a second preset, with its default thresholds, beside the first.
    compare: Maybe[Preset] = None
    # Draw each episode's speeds, grippers, paths and frames into this folder (extra plot).
    plot: Maybe[Path] = None
    # Print only the totals and the unusual episodes.
    summary: Switch = False
    # Print JSON instead of text.
    json: Switch = False

    def run(self) -> None:
        report = peract2_zarr.inspect_keyframes(
            self.source,
            compare=self.compare,
            plot=self.plot,
            progress=shows_progress(),
            **self.settings(),
        )
        if self.json:
            print_json(report.to_json())
        elif self.summary:
            print(report.summary())
        else:
            print(report)


@dataclass(kw_only=True)
class ShowsEpisodes(ReadsSources, NamesTasks):
    # A store, or folders or archives of demonstrations.
    source: StoreOrSources
    # Take only these episodes, given by name, by id in a store or by position in a source.
    episodes: EpisodeList = None
    # Take at most this many episodes of each task.
    per_task: Maybe[int] = None

    def keywords(self) -> dict[str, Any]:
        return self.settings() | {
            "source": [self.named(path) for path in self.source],
            "episodes": self.episodes,
            "per_task": self.per_task,
            "progress": shows_progress(),
        }


@dataclass(kw_only=True)
class View(ShowsEpisodes):
    """Write one HTML file that shows a store or a source in 2D and 3D.

    The file works offline.

    Example: peract2-zarr view data/sample.zarr -o data/sample.html
    """

    # The .html file.
    out: Out
    # The largest size of the file in megabytes. Frames are thinned to fit, and episodes with a
    # finding get more of them.
    max_mb: float = 50
    # Run the audit and mark its findings. For a source, this reads every episode.
    audit: bool = True

    def run(self) -> None:
        report = peract2_zarr.view(
            out=self.out, max_mb=self.max_mb, audit=self.audit, **self.keywords()
        )
        print(report)

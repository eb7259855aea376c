"""Export a store as a LeRobot dataset."""

import json
import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from typing_extensions import Unpack

from peract2_zarr.export.lerobot import features, meta
from peract2_zarr.export.lerobot.features import Frames
from peract2_zarr.export.lerobot.files import PATHS, DatasetWriter, Version
from peract2_zarr.export.lerobot.meta import choose_rate
from peract2_zarr.export.lerobot.statistics import describe
from peract2_zarr.export.policy_advice import describe_policies
from peract2_zarr.export.table import choose_table, exported_folder, write_provenance
from peract2_zarr.messages.errors import UsageError
from peract2_zarr.messages.extras import require
from peract2_zarr.messages.progress import notice, progress_bar
from peract2_zarr.messages.text import unknown
from peract2_zarr.model.fields import CALIBRATION
from peract2_zarr.sources.lerobot.exported import PROVENANCE
from peract2_zarr.store.publishing import publishing
from peract2_zarr.store.reading.opening import Selection
from peract2_zarr.store.reading.store import StoreLike
from peract2_zarr.workers.pool import in_parallel

_DATASET = exported_folder("a LeRobot export", PROVENANCE)
_MOST_FPS = 1000


def export_lerobot(
    store: StoreLike,
    out: str | os.PathLike[str],
    *,
    version: Version = "3.0",
    frames: Frames = "video",
    joints: bool = False,
    recorded: bool = False,
    depth: bool = False,
    calibration: bool = False,
    fps: int | None = None,
    per_task: int | None = None,
    workers: int | None = None,
    overwrite: bool = False,
    progress: bool = False,
    **selection: Unpack[Selection],
) -> Path:
    """Write a store as a dataset that `LeRobotDataset` opens (extra `lerobot`).

    Args:
        store: The store to read. It is not changed.
        out: The new folder. It appears only when it is complete.
        version: The version of LeRobot's format. Its releases before 0.4 read 2.1.
        frames: Store the frames as H.264 video, or without loss as PNG images.
        joints: Give states and actions as joint angles, not as poses.
        recorded: Give the recording's own features back, as a store without poses does.
        depth: Add the depth in metres. LeRobot's policies take it for further cameras.
        calibration: Add each camera's extrinsics (camera to world) and intrinsics.
        fps: The rate to declare. The default is the whole number nearest to a dense store's own,
            and 1 for keyframes.
        per_task: Take at most this many episodes of each task.
        workers: How many processes work at once. The default is one for each usable core.
        overwrite: Replace an earlier export.
        progress: Show a progress bar on stderr.
        **selection: Any keyword of `open_store`, such as `tasks`, `exclude` or `cameras`.

    Returns:
        The path of the dataset.
    """
    _check(version, frames, depth, fps)
    rows = choose_table(store, joints, recorded, per_task, selection)
    source = features.source_of(rows)
    if source.depths and rows.has("depth"):
        depth = version != "2.1"
        if not depth:
            notice("LeRobot's format 2.1 has no depth, so the export has none.")
    if depth:
        rows.require("`depth=True`", ["depth"], "Leave it out")
    if calibration:
        rows.require("`calibration=True`", CALIBRATION, "Leave it out")
    pictures = features.choose_pictures(rows, frames, depth)
    require("pyarrow.parquet")
    for picture in pictures:
        require("av" if picture.is_video else "PIL.Image")
    if rows.cameras and not rows.has("rgb"):
        notice(f"{rows.store.path.name} has no colour frames, so the export has none.")
    if not rows.knows_steps:
        notice(f"{rows.store.path.name} does not know its rows' steps, so the export has no step.")
    rate = choose_rate(rows, fps)
    fps = rate.fps
    texts, labels = features.label_rows(rows)
    columns, described = features.number_features(rows, labels, fps, calibration)
    with (
        publishing([out], _DATASET, [rows.store.path], overwrite) as (staging,),
        progress_bar(len(rows.store), staging.out.name, "row", progress) as bar,
    ):
        folder = staging.new / "meta"
        folder.mkdir(parents=True)
        dataset = DatasetWriter(staging.new, version, rows, columns, pictures, texts, fps)
        pixels = defaultdict[str, Any](int)
        with in_parallel(dataset.write, list(enumerate(_parts(dataset))), workers) as parts:
            for written in parts:
                for key, counts in written.pixels.items():
                    pixels[key] += counts
                for episode in written.episodes:
                    stats = {
                        "episode_index": episode["episode_index"],
                        "stats": episode.pop("stats"),
                    }
                    meta.add_lines(folder / "episodes_stats.jsonl", [stats])
                    meta.add_lines(folder / "episodes.jsonl", [episode])
                bar.update(written.rows)
        (folder / "stats.json").write_text(json.dumps(describe(columns, pixels, slice(None))))
        meta.write_tasks(dataset)
        meta.write_info(dataset, described, rate)
        timing: dict[str, Any] = {"timing": "nominal"}
        if rate.recorded is not None:
            timing = {"timing": "recorded", "rates": rate.recorded.tolist()}
        write_provenance(staging.new, PROVENANCE, rows, timing)
    if rate.recorded is not None:
        notice(rate.describe())
    notice(describe_policies(rows))
    return staging.out


def _check(version: str, frames: str, depth: bool, fps: int | None) -> None:
    if version not in PATHS:
        raise UsageError(unknown("version", version, PATHS))
    if frames not in ("video", "lossless"):
        raise UsageError(unknown("kind of frames", frames, ("video", "lossless")))
    if depth and version == "2.1":
        raise UsageError("LeRobot's format 2.1 has no depth. Leave out `depth=True`, or use 3.0.")
    if fps is not None and fps not in range(1, _MOST_FPS + 1):
        raise UsageError(f"`fps` is {fps}, but has to be a whole number from 1 to {_MOST_FPS:,}.")


def _parts(dataset: DatasetWriter) -> Iterator[range]:
    """The episodes of each file: enough files to share among cores, whatever their number."""
    ends = dataset.rows.ends
    first = 0
    if dataset.version == "2.1":
        enough = 1
    else:
        enough = min(max(int(ends[-1]) // 100, 128), 2048)
    for episode, end in enumerate(ends):
        if end - dataset.rows.rows(first).start >= enough or episode == len(ends) - 1:
            yield range(first, episode + 1)
            first = episode + 1

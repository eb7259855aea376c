"""Write episodes as a Rerun recording."""

import contextlib
import dataclasses
import os
import shutil
import threading
from collections.abc import Callable, Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np

from peract2_zarr.export.selection import chosen_episodes, times_of
from peract2_zarr.geometry import quat_xyzw_to_matrix
from peract2_zarr.geometry.poses import GRIPPER, POSITION, QUATERNION
from peract2_zarr.keyframes import Rule
from peract2_zarr.messages.extras import require
from peract2_zarr.messages.text import one_line, printable
from peract2_zarr.rows.opening import open_collection
from peract2_zarr.rows.shots import Shot, shots_at
from peract2_zarr.rows.view import EpisodeRows
from peract2_zarr.schema import Array, hand_names
from peract2_zarr.selection.names import Episodes
from peract2_zarr.settings.load import Config, GivenSettings
from peract2_zarr.sources.protocol import Source
from peract2_zarr.store.publishing import publishing
from peract2_zarr.store.publishing.kinds import signed_file
from peract2_zarr.store.reading.store import Store

_HAND_COLOURS = ((77, 171, 247), (255, 169, 77))
_AXIS_METRES = 0.08
_RECORDING = signed_file("a Rerun recording", b"\x0cperact2-zarr", ".rrd")


def export_rerun(
    source: Source | Store,
    out: str | os.PathLike[str],
    *,
    episodes: Episodes = None,
    per_task: int | None = None,
    config: Config = None,
    rule: Rule | None = None,
    progress: bool = False,
    **settings: Any,
) -> Path:
    """Write a Rerun recording with every pose and the keyframes' frames (extra `rerun`).

    Args:
        source: A store, or folders or archives of demonstrations.
        out: The .rrd file, in which the episodes follow one another.
        episodes: Take only these episodes, given by path, by id in a store or by position in a
            source.
        per_task: Take at most this many episodes of each task.
        config: A TOML file of settings, or a `Settings` object.
        rule: A keyframe rule of your own, which is a function from an `Episode` to steps.
        progress: Show a progress bar on stderr.
        **settings: Any field of `Settings`, as for `convert`.

    Returns:
        The path of the file.
    """
    rr = require("rerun")
    collection = open_collection(source, GivenSettings.read(config, settings), rule)
    with (
        publishing([out], _RECORDING, collection.paths) as (staging,),
        _through_a_pipe(staging.new) as (pipe, check),
    ):
        # Batched by size alone, so that the file does not depend on how busy the machine is.
        batching = rr.ChunkBatcherConfig(flush_tick=timedelta(days=1))
        stream = rr.RecordingStream("peract2-zarr", batcher_config=batching)
        stream.save(pipe)
        try:
            stream.log("world", rr.ViewCoordinates.RIGHT_HAND_Z_UP, static=True)
            start = 0.0
            frames = set[str]()
            for number, rows in enumerate(
                chosen_episodes(collection, episodes, per_task, progress)
            ):
                stream.set_time("episode", sequence=number)
                start = _log_episode(rr, stream, rows, start, frames) + 1
                stream.flush()
                check()
            stream.send_blueprint(_layout(frames))
        finally:
            stream.disconnect()
    return staging.out


@contextlib.contextmanager
def _through_a_pipe(path: Path) -> Iterator[tuple[str, Callable[[], None]]]:
    """A name for Rerun to write to, and a call that raises if `path` could not take it all.

    Rerun's own writer meets a full disk with a hang, a panic or silence, so the disk is ours.
    """
    failures: list[OSError] = []

    def check() -> None:
        if failures:
            raise failures[0]

    def copy() -> None:
        with open(source, "rb") as pipe:
            try:
                with open(path, "wb") as file:
                    shutil.copyfileobj(pipe, file)
            except OSError as error:
                failures.append(error)
            while pipe.read(1 << 20):
                pass

    source, sink = os.pipe()
    copier = threading.Thread(target=copy, daemon=True)
    copier.start()
    try:
        yield f"/dev/fd/{sink}", check
    finally:
        os.close(sink)
        copier.join()
    check()


def _layout(frames: set[str]) -> Any:
    """The 3D view beside a view for each frame. Left to itself, Rerun lays depth over colour."""
    rrb = require("rerun.blueprint")
    pictures = []
    for entity in sorted(frames):
        image, _, kind = entity.rpartition("/")
        camera = image.split("/")[-2]
        pictures.append(rrb.Spatial2DView(origin=image, contents=entity, name=f"{camera} {kind}"))
    below = rrb.Horizontal(
        rrb.TextDocumentView(origin="episode"), rrb.TimeSeriesView(origin="gripper_open")
    )
    left = rrb.Vertical(rrb.Spatial3DView(origin="world"), below, row_shares=[4, 1])
    whole = rrb.Horizontal(left, rrb.Grid(*pictures, grid_columns=2), column_shares=[2, 1])
    return rrb.Blueprint(whole if pictures else left, collapse_panels=True)


def _log_episode(rr: Any, stream: Any, rows: EpisodeRows, start: float, frames: set[str]) -> float:
    """Returns the time of its end, and adds the entities that got frames to `frames`."""
    times = start + times_of(rows)
    hands = hand_names(rows.episode.hands)
    for entity in sorted(frames):  # This episode may have other cameras, or none.
        stream.set_time("time", duration=start - 0.5)
        stream.log(entity, rr.Clear())
    stream.set_time("time", duration=times[0])
    texts = {0: rows.episode.instructions} | {
        step: (text,) for step, text in rows.episode.text_changes
    }
    paths = rows.episode.states[..., POSITION].swapaxes(0, 1)
    stream.log("world/paths", rr.LineStrips3D(list(paths), colors=_HAND_COLOURS[: len(hands)]))
    showing: set[str] = set()
    for at, states in enumerate(rows.episode.states):
        stream.set_time("time", duration=times[at])
        if at in texts:
            lines = [rows.name, f"identity {rows.episode.identity}", *texts[at]]
            stream.log("episode", rr.TextDocument(printable("\n".join(lines))))
        for hand, state in zip(hands, states, strict=True):
            rotation = quat_xyzw_to_matrix(state[QUATERNION])
            stream.log(
                f"world/hands/{hand}", rr.Transform3D(translation=state[POSITION], mat3x3=rotation)
            )
            if at == 0:
                axes = rr.Arrows3D(
                    vectors=np.eye(3) * _AXIS_METRES, colors=np.eye(3, dtype=np.uint8) * 255
                )
                stream.log(f"world/hands/{hand}/axes", axes)
            stream.log(f"gripper_open/{hand}", rr.Scalars(state[GRIPPER]))
        if at in rows.keyframes:
            stream.log("keyframes", rr.TextLog(", ".join(rows.keyframes[at]) or "keyframe"))
        if at in rows.keyframes or at in rows.observed:
            for shot in shots_at(rows, at):
                _log_shot(rr, stream, shot, showing)
    frames |= showing
    return float(times[-1])


def _log_shot(rr: Any, stream: Any, shot: Shot, showing: set[str]) -> None:
    """`showing` are the entities that have a frame now."""
    entity = f"cameras/{rr.escape_entity_path_part(one_line(shot.camera))}"
    if shot.is_calibrated:
        entity = f"world/{entity}"
        shot = with_positive_focals(shot)
        pose = shot.camera_to_world
        stream.log(
            entity, rr.Transform3D(translation=pose[:3, 3], mat3x3=nearest_rotation(pose[:3, :3]))
        )
        pinhole = rr.Pinhole(
            image_from_camera=shot.intrinsics,
            resolution=shot.size[::-1],
            camera_xyz=rr.ViewCoordinates.RDF,
            image_plane_distance=0.1,
        )
        stream.log(f"{entity}/image", pinhole)
    for kind, frame in (("rgb", shot.rgb), ("depth", shot.depth)):
        child = f"{entity}/image/{kind}"
        if frame is None:
            if child in showing:  # An old frame must not pass for the missing one.
                stream.log(child, rr.Clear())
            continue
        showing.add(child)
        if kind == "rgb":
            stream.log(child, rr.Image(np.ascontiguousarray(frame)))
        else:
            stream.log(child, rr.DepthImage(np.ascontiguousarray(frame, np.float32), meter=1.0))


def nearest_rotation(matrix: Array) -> Array:
    """In float64. Rerun refuses a camera whose axes are not orthonormal, as in float16."""
    left, _, right = np.linalg.svd(np.nan_to_num(matrix.astype(np.float64)))
    return left @ np.diag([1, 1, np.linalg.det(left @ right)]) @ right


def with_positive_focals(shot: Shot) -> Shot:
    """The same rays with x to the right and y down, as Rerun needs.

    Two negative focal lengths are half a turn about the optical axis. One alone is a mirror,
    which no rotation can express, so then the frames are mirrored.
    """
    intrinsics = shot.intrinsics.copy()
    if intrinsics[0, 0] * intrinsics[1, 1] < 0:
        intrinsics[0] = (shot.size[1] - 1) * intrinsics[2] - intrinsics[0]
        rgb = None if shot.rgb is None else shot.rgb[:, ::-1]
        depth = None if shot.depth is None else shot.depth[:, ::-1]
        shot = dataclasses.replace(shot, rgb=rgb, depth=depth)
    sign = np.sign(intrinsics[0, 0])
    return dataclasses.replace(
        shot,
        intrinsics=intrinsics * [sign, sign, 1],
        camera_to_world=shot.camera_to_world * [sign, sign, 1, 1],
    )

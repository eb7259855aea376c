"""Write episodes as a JSONL replay."""

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from peract2_zarr.export.replay import format as form
from peract2_zarr.export.selection import NOMINAL_SECONDS, chosen_episodes, times_of
from peract2_zarr.filetree.documents import Json
from peract2_zarr.geometry import quat_xyzw_to_wxyz
from peract2_zarr.geometry.poses import GRIPPER, POSITION, QUATERNION
from peract2_zarr.geometry.rotations import rotation_vector
from peract2_zarr.keyframes import Rule
from peract2_zarr.messages.errors import DataError
from peract2_zarr.rows.opening import open_collection
from peract2_zarr.rows.view import EpisodeRows
from peract2_zarr.schema import Array, hand_names
from peract2_zarr.selection.names import Episodes
from peract2_zarr.settings.load import Config, GivenSettings
from peract2_zarr.sources.protocol import Source
from peract2_zarr.store.publishing import publishing
from peract2_zarr.store.publishing.kinds import Kind, is_litter
from peract2_zarr.store.reading.store import Store


def _unknown_files(folder: Path) -> list[str]:
    """Other programs write this format too, but only ours gives each header a `u_scale`."""
    ours = set()
    with contextlib.suppress(DataError):
        for entry in form.read_manifest(folder)["episodes"]:
            with contextlib.suppress(DataError, StopIteration):
                meta = next(form.read_records(folder / entry["file"]))[1].get("meta")
                if isinstance(meta, dict) and {"u_scale", "timing"} <= meta.keys():
                    ours |= {form.MANIFEST, entry["file"]}
    return sorted(name for name in os.listdir(folder) if name not in ours and not is_litter(name))


def export_replay(
    source: Source | Store,
    out: str | os.PathLike[str],
    *,
    episodes: Episodes = None,
    per_task: int | None = None,
    overwrite: bool = False,
    config: Config = None,
    rule: Rule | None = None,
    progress: bool = False,
    **settings: Any,
) -> Path:
    """Write a JSONL replay with every step of a source, or with the keyframes of a store.

    Args:
        source: A store, or folders or archives of demonstrations.
        out: The new folder.
        episodes: Take only these episodes, given by path, by id in a store or by position in a
            source.
        per_task: Take at most this many episodes of each task.
        overwrite: Replace an earlier replay folder.
        config: A TOML file of settings, or a `Settings` object.
        rule: A keyframe rule of your own, which is a function from an `Episode` to steps.
        progress: Show a progress bar on stderr.
        **settings: Any field of `Settings`, as for `convert`.

    Returns:
        The folder, which `open_replay` reads.
    """
    collection = open_collection(source, GivenSettings.read(config, settings), rule)
    listed = []
    bounds = np.array(form.BOUNDS)
    step_seconds = np.inf
    with publishing([out], Kind("a replay", _unknown_files), collection.paths, overwrite) as (
        staging,
    ):
        folder = staging.new
        folder.mkdir()
        for number, rows in enumerate(chosen_episodes(collection, episodes, per_task, progress), 1):
            step_seconds = min(step_seconds, _step_seconds(rows))
            name = f"ep_{number:06d}"
            with open(folder / f"{name}.jsonl", "w") as file:
                file.writelines(json.dumps(record) + "\n" for record in _records(rows, name))
            listed.append(
                {
                    "id": name,
                    "file": f"{name}.jsonl",
                    "scenario": rows.episode.task,
                    "notes": rows.name,
                }
            )
            positions = rows.episode.states[..., POSITION].reshape(-1, 3)
            bounds[0] = np.minimum(bounds[0], np.floor(positions.min(axis=0)))
            bounds[1] = np.maximum(bounds[1], np.ceil(positions.max(axis=0)))
        manifest = {
            "schema_version": "1.0",
            "coord_frame": form.FRAME,
            "units": {"pos": "m", "vel": "m/s", "ang": "rad", "time": "s"},
            "dt_nominal": step_seconds,
            "gravity": [0.0, 0.0, -9.81],
            # A robot whose origin is its base can reach below z = 0, which the format does not.
            **({} if bounds.tolist() == form.BOUNDS else {"bounds": bounds.tolist()}),
            "episodes": listed,
        }
        (folder / form.MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n")
    return staging.out


def _step_seconds(rows: EpisodeRows) -> float:
    if rows.episode.fps is None:
        return NOMINAL_SECONDS
    return 1 / rows.episode.fps


def _numbers(values: Array) -> Any:
    return (np.round(values, 9) + 0.0).tolist()


def _records(rows: EpisodeRows, name: str) -> Iterator[Json]:
    states = rows.episode.states
    times = times_of(rows)
    last = len(rows.episode) - 1
    agents = [hand if hand == "arm" else f"{hand}_hand" for hand in hand_names(states.shape[1])]
    quats = states[..., QUATERNION]
    lengths = np.linalg.norm(quats, axis=-1, keepdims=True)
    quats = np.where(np.abs(lengths - 1) > form.UNIT_TOLERANCE / 2, quats / lengths, quats)
    shifts = np.diff(states[..., POSITION], axis=0)
    turns = rotation_vector(quats[:-1], quats[1:])
    metres = float(np.abs(shifts).max()) or 1.0
    radians = float(np.abs(turns).max()) or 1.0
    control = np.concatenate([shifts / metres, turns / radians], axis=-1)
    seconds = np.diff(times)[:, None, None]
    onward = np.minimum(np.arange(last + 1), last - 1)
    fields = {
        "p": _numbers(states[..., POSITION]),
        "q": _numbers(quat_xyzw_to_wxyz(quats)),
        "v": _numbers((shifts / seconds)[onward]),
        "w": _numbers((turns / seconds)[onward]),
        "u": _numbers(np.concatenate([control, np.zeros_like(control[:1])])),
        "gripper_open": _numbers(states[..., GRIPPER]),
    }
    meta = {
        "ep_id": name,
        "coord_frame": form.FRAME,
        "dt_nominal": _step_seconds(rows),
        "timing": "nominal" if rows.episode.fps is None else "recorded",
        "scenario": rows.episode.task,
        "variation": rows.episode.variation,
        "origin": rows.name,
        "identity": rows.episode.identity or None,
        "instructions": list(rows.episode.instructions),
        "u_scale": {"position_m": metres, "rotation_rad": radians, "frame": "world"},
    }
    yield {"t": 0.0, "meta": meta, "scene": {agent: {"type": "gripper"} for agent in agents}}

    is_open = rows.is_open
    text_changes = dict(rows.episode.text_changes)
    for at, time in enumerate(times.tolist()):
        events: list[Json] = []
        if at in rows.keyframes:
            step = {}
            if rows.steps is not None:
                step = {"step": int(rows.steps[at])}
            events.append({"type": "keyframe", **step, "reasons": list(rows.keyframes[at])})
        if at in text_changes:
            events.append({"type": "instruction", "text": text_changes[at]})
        for hand in np.flatnonzero(is_open[at] != is_open[max(at - 1, 0)]).tolist():
            events.append(
                {"type": "release" if is_open[at, hand] else "grasp", "agent": agents[hand]}
            )
        status = "finished" if at == last else "active"
        each = {}
        for hand, agent in enumerate(agents):
            each[agent] = {key: values[at][hand] for key, values in fields.items()}
            each[agent]["status"] = status
        yield {"t": time, "agents": each, "events": events}
    duration = round(float(times[-1] - times[0]), 9)
    counts = {"records": last + 1, "keyframes": len(rows.keyframes)}
    yield {"t": float(times[-1]), "summary": {"episode_duration": duration, **counts}}

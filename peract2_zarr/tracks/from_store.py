"""The tracks of a store's episodes."""

import functools
from collections import defaultdict
from collections.abc import Callable

import numpy as np

from peract2_zarr.config import Settings
from peract2_zarr.config.names import Named
from peract2_zarr.keyframes.stored import stored_grips
from peract2_zarr.messages.errors import DataError
from peract2_zarr.messages.text import spans
from peract2_zarr.rows.layout import nominal_size
from peract2_zarr.schema import CALIBRATION, POSE_ARRAYS, Array
from peract2_zarr.store.format.metadata import EpisodeRecord
from peract2_zarr.store.reading.checks import check_axes
from peract2_zarr.store.reading.store import Store
from peract2_zarr.tracks.track import NO_CALIBRATION, Shot, Track, TrackRef, Tracks


def store_tracks(whole: Store, settings: Settings) -> Tracks:
    store = whole.select(cameras=settings.cameras or None)
    if not len(store):
        raise DataError(f"{store.path} has no rows. Convert it again.")
    filmed = settings.cameras != ()
    check_axes(store, *POSE_ARRAYS, "proprioception_joints", "action_joints", "finger_positions")
    check_axes(store, *(("rgb", "depth", "extrinsics", "intrinsics") if filmed else ()))
    if store.has_episodes:
        groups = {episode.id: episode.rows for episode in store.episodes}
        names = {named.number: named for named in store._names().episodes}
    else:
        groups = {int(row): np.array([at]) for at, row in enumerate(store._source_rows)}
        names = {row: Named(f"row{row}", row) for row in groups}
    refs = []
    for number, rows in groups.items():
        record = store.record(number)
        ref = TrackRef(
            task=store.task_name(rows[0]),
            number=number,
            named=names[number],
            split=record.split if record else None,
            rows=len(rows),
            load=functools.partial(_store_track, store, number, names[number], rows, filmed),
        )
        refs.append(ref)
    return Tracks([store.path], refs, True, store.has_episodes, False)


def _store_track(store: Store, number: int, named: Named, rows: Array, filmed: bool) -> Track:
    def with_target(state: str, action: str) -> Array:
        target = store.take(rows[-1:])._next_keyframes(action)
        return np.concatenate([store.read(state, rows)[:, -1], target]).astype(np.float64)

    record = store.record(number)
    steps = None
    if record and record.last_step is not None and "frame_id" in store.arrays:
        steps = np.append(store.read("frame_id", rows), record.last_step)
    states, joints = with_target("proprioception", "action"), None
    if not (np.isfinite(states).all() and states[..., 3:7].any(axis=-1).all()):
        raise DataError(
            f"{store.path}: a pose in row {spans(store._source_rows[rows].tolist())} is NaN, "
            "infinite or has a zero quaternion. `peract2-zarr validate` names it."
        )
    if {"proprioception_joints", "action_joints"} <= set(store.arrays):
        joints = with_target("proprioception_joints", "action_joints")[..., :-1]
    is_key = np.ones(len(states), bool)
    if record and record.keyframes and steps is not None:
        is_key[1:-1] = np.isin(steps[1:-1], record.keyframes)

    def camera_poses(places: Array, wanted: Callable[[str], bool]) -> dict[str, Array]:
        if not (filmed and store._holds("extrinsics")):
            return {}
        poses = store.read("extrinsics", rows[places]).astype(np.float64)
        return {camera: poses[:, at] for at, camera in enumerate(store.cameras) if wanted(camera)}

    wrapped = [text for text in (record and record.warnings) or () if "mod255" in text]
    return Track(
        camera_poses=camera_poses,
        warnings=lambda: {"modulo": wrapped[0]} if wrapped else {},
        cropped=any(settings["cropped"] for settings in store.metadata.known_settings()),
        identity=named.identity(),
        length=record.steps if record else None,
        fingers=store.read("finger_positions", rows) if store._holds("finger_positions") else None,
        name=named.name,
        task=store.task_name(rows[0]),
        variation=int(store.read("variation", rows[:1])[0]),
        instructions=store.instructions(rows[0]),
        states=states,
        steps=steps,
        keyframes=_reasons(np.flatnonzero(is_key).tolist(), steps, record),
        observed=np.arange(len(rows)),
        shots=lambda at: _store_shots(store, rows[at]) if filmed and at < len(rows) else [],
        grips=stored_grips(store, rows, record),
        commands=store.take(rows)._next_keyframes() if store.metadata.commanded else None,
        fps=None if steps is None else store.metadata.rate_of(record),
        joints=joints,
        rows=store._source_rows[rows],
    )


def _reasons(
    keyframes: list[int], steps: Array | None, record: EpisodeRecord | None
) -> dict[int, tuple[str, ...]]:
    """Why each is a keyframe, as far as the store has recorded that."""
    if record is None or record.reasons is None or steps is None:
        return dict.fromkeys(keyframes, ())
    by_step = defaultdict(list)
    for reason, own in record.reasons.items():
        for step in own:
            by_step[step].append(reason)
    return {at: tuple(by_step.get(int(steps[at]), ["stride"])) for at in keyframes}


def _store_shots(store: Store, row: int) -> list[Shot]:
    real = [n for n in ("rgb", "depth") if n in store.arrays and n not in store.metadata.blank]
    calibration = CALIBRATION if set(CALIBRATION) <= set(store.arrays) else ()
    values = {name: store.read(name, [row])[0] for name in (*real, *calibration)}
    absence = "the store's frames are blank" if store.metadata.blank else "not in the store"
    shots = []
    for at, camera in enumerate(store.cameras if values else ()):
        own = {n: values[n][at] for n in values if camera not in store._cameras_without(n)}
        pose, intrinsics = NO_CALIBRATION
        if "extrinsics" in own:
            pose, intrinsics = (own[name].astype(np.float64) for name in CALIBRATION)
        size = values[real[0]].shape[-2:] if real else nominal_size(intrinsics)
        rgb = own["rgb"].transpose(1, 2, 0) if "rgb" in own else None
        shots.append(Shot(camera, pose, intrinsics, size, rgb, own.get("depth"), absence))
    return shots

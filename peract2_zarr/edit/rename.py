"""Give a store's tasks and cameras other names. Its episodes keep theirs."""

import dataclasses
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from peract2_zarr.edit.part import Part, with_metadata
from peract2_zarr.messages.errors import UsageError
from peract2_zarr.messages.text import unknown
from peract2_zarr.model.episode import Dataset
from peract2_zarr.settings.settings import ROBOT_FILE
from peract2_zarr.store.reading.provenance import pooled_instructions, records_of
from peract2_zarr.store.reading.store import Store

_BY_CAMERA = ("depth_scale", "depth_units", "calibrated_size")  # Settings that may be such tables.


def _check(store: Store, kind: str, names: Any, known: Collection[str]) -> None:
    if not isinstance(names, Mapping):
        raise UsageError(f"`rename_{kind}s` has to be a dict from the old names to the new.")
    for old, new in names.items():
        if old not in known:
            raise UsageError(f"{store.path}: {unknown(kind, old, known)}")
        if not isinstance(new, str) or not new.strip() or new == "none":
            raise UsageError(f"{new!r} is no name for the {kind} {old}. Choose another.")


def _keyed(table: Any, names: Mapping[str, str]) -> Any:
    if isinstance(table, dict):
        return {names.get(key, key): value for key, value in table.items()}
    return table


def with_renamed_cameras(part: Part, names: Mapping[str, str]) -> Part:
    store = part.store
    _check(store, "camera", names, store.cameras)
    metadata = store.metadata
    cameras = [names.get(camera, camera) for camera in metadata.cameras]
    if len(set(cameras)) < len(cameras):
        raise UsageError(f"Two cameras of {store.path} would have one name. Give each its own.")

    def listed(own: list[str] | None) -> Any:
        return own and [names.get(camera, camera) for camera in own]

    def settings_of(own: dict[str, Any] | None) -> Any:
        if not own:
            return own
        changes = {name: _keyed(own[name], names) for name in _BY_CAMERA}
        if ROBOT_FILE in own:
            cameras = _keyed(own[ROBOT_FILE]["cameras"], names)
            changes[ROBOT_FILE] = own[ROBOT_FILE] | {"cameras": cameras}
        return own | changes | {"cameras": listed(own["cameras"])}

    edits = []
    for edit in metadata.edits:
        inputs = [
            entry | {"settings": settings_of(entry.get("settings"))}
            for entry in edit.get("inputs", ())
        ]
        edits.append(edit | {"inputs": inputs})
    robot = metadata.robot
    renamed = dataclasses.replace(
        metadata,
        robot=robot and dataclasses.replace(robot, turns=_keyed(robot.turns, names)),
        cameras=cameras,
        lacking={name: listed(cameras) for name, cameras in (metadata.lacking or {}).items()}
        or None,
        settings=settings_of(metadata.settings),
        edits=edits,
        episodes=[
            dataclasses.replace(r, depth_units=_keyed(r.depth_units, names))
            for r in metadata.episodes
        ],
        dataset=metadata.dataset and _without_features(metadata.dataset, names),
    )
    return dataclasses.replace(part, store=with_metadata(store, renamed))


def _without_features(dataset: Dataset, names: Mapping[str, str]) -> Dataset:
    """An export then names their features for the new names, and GR00T's file points at those."""
    modality = dataset.modality
    if modality is not None and isinstance(modality.get("video"), dict):
        features = {
            dataset.pictures.get(old): f"observation.images.{new}" for old, new in names.items()
        }
        videos = {}
        for key, entry in modality["video"].items():
            feature = entry.get("original_key", f"observation.images.{key}")
            videos[key] = entry | {"original_key": features.get(feature, feature)}
        modality = modality | {"video": videos}
    pictures = {name: feature for name, feature in dataset.pictures.items() if name not in names}
    depths = {name: feature for name, feature in dataset.depths.items() if name not in names}
    return dataclasses.replace(dataset, pictures=pictures, depths=depths, modality=modality)


def with_renamed_tasks(part: Part, names: Mapping[str, str]) -> Part:
    """Tasks that get one name become one, in which a variation still means one text."""
    store = part.store
    _check(store, "task", names, store.tasks)
    whole = store.whole().replaced(supplied=store.supplied)
    tasks = [names.get(task, task) for task in store.tasks]
    joined = {task for task in tasks if tasks.count(task) > 1}
    records = records_of(whole)
    numbers: dict[str, dict[tuple[str, ...] | int, int]] = {task: {} for task in joined}
    variations = store.read("variation").astype(np.int64)
    for episode, record in zip(whole.episodes, records, strict=True):
        known = numbers.get(names.get(record.task, record.task))
        if known is not None:
            texts = tuple(sorted(record.instructions or ())) or record.variation
            is_free = record.variation not in known.values()
            number = known.setdefault(
                texts, record.variation if is_free else max(known.values()) + 1
            )
            variations[store.episode_ids() == episode.id] = number
            part.records.setdefault(episode.id, {})["variation"] = number
    dtype = np.promote_types(store.spec("variation").dtype, np.min_scalar_type(variations.max()))
    part.replace("variation", variations.astype(dtype))
    pooled = _keyed(pooled_instructions(whole), names)
    settings = store.metadata.settings
    if settings:
        settings = settings | {"task_keyframes": _keyed(settings["task_keyframes"], names)}
    by_id = dict(zip((episode.id for episode in whole.episodes), records, strict=True))
    renamed = dataclasses.replace(
        store.metadata,
        tasks=tasks,
        settings=settings,
        instructions={task: texts for task, texts in pooled.items() if task not in joined},
        episodes=[by_id.get(at, records[0]) for at in range(max(by_id) + 1)],
    )
    return dataclasses.replace(part, store=with_metadata(store.replaced(supplied=None), renamed))

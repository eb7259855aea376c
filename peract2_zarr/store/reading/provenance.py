"""A selection's episodes, texts and content, in the form in which they are recorded or compared."""

import dataclasses
import functools
import hashlib
from collections.abc import Hashable

import numpy as np

from peract2_zarr.geometry.poses import GRIPPER
from peract2_zarr.model.fields import IMAGE_ARRAYS
from peract2_zarr.selection.instructions import Label
from peract2_zarr.store.duplicates import Contents, Traits, digest_of, keyframes_digest
from peract2_zarr.store.format.metadata import (
    EpisodeRecord,
    Instructions,
    StoreMetadata,
    label_of,
    unite_instructions,
)
from peract2_zarr.store.reading.episodes import StoredEpisode
from peract2_zarr.store.reading.store import Store


def records_of(store: Store) -> list[EpisodeRecord]:
    """The provenance of each of its episodes, with the labels and rows that it has now."""
    records = []
    for episode in store.episodes:
        record = store.record(episode.id) or EpisodeRecord(episode.task, episode.variation, 0)
        texts = record.instructions
        if texts is None:  # So that they are not pooled with those of episodes yet to come.
            pooled = store.metadata.instructions.get(episode.task, {})
            texts = pooled.get(str(episode.variation), [] if record.fingerprint else None)
        if store.supplied is not None:
            given = store.supplied.texts(episode.task, episode.variation, record.name)
            if given is not None:
                texts = list(given)
                record = dataclasses.replace(record, text_changes=None)
        record = dataclasses.replace(
            record,
            task=episode.task,
            variation=episode.variation,
            rows=len(episode.rows),
            instructions=texts,
            identity=episode.identity,
            alias=record.alias if record.path else episode.path,
        )
        records.append(record)
    return records


def traits_of(store: Store, episode: StoredEpisode) -> Traits:
    record = store.record(episode.id)
    digest = None
    if store.hands:
        states = store.track(episode.rows)[store.is_keyframe(episode)]
        digest = keyframes_digest(states, record.last_step if record else None)
    contents = functools.partial(_contents, store, episode)
    if record is None:
        return Traits(episode.identity, None, digest, contents)
    return Traits(episode.identity, record.steps, digest, contents, record.former_identities)


def _contents(store: Store, episode: StoredEpisode) -> Contents:
    """Its frames and grippers, row by row."""
    contents: dict[Hashable, bytes] = {}
    grippers = store.track(episode.rows)[..., GRIPPER]
    steps = np.arange(-len(episode.rows), 0)
    if store.holds("frame_id"):
        steps = store.read("frame_id", episode.rows)
    for at, (row, step) in enumerate(zip(episode.rows, steps.tolist(), strict=True)):
        parts = {name: store.read(name, [row]) for name in IMAGE_ARRAYS if name in store}
        for name, values in (parts | {"grippers": grippers[at]}).items():
            form, digest = digest_of(values)
            qualities = tuple(store.metadata.jpeg) if name == "rgb" else ()
            contents[name, step, form, qualities] = digest
    return contents


def without_settings(record: EpisodeRecord, metadata: StoreMetadata) -> EpisodeRecord:
    """A record that takes over what is needed of its store's settings."""
    limits = metadata.gripper_limits(record.task, record)
    threshold = limits.get("gripper_threshold")
    return dataclasses.replace(record, gripper_threshold=threshold)


def still_removed(gone: list[EpisodeRecord], kept: list[EpisodeRecord]) -> list[EpisodeRecord]:
    """Each once, without those that another input has brought back."""
    records = {(record.name, record.identity): record for record in gone}
    for record in kept:
        records.pop((record.name, record.identity), None)
    return list(records.values())


def labels_of(store: Store) -> list[Label]:
    """Of its episodes, or where those have no records, of its tasks and variations."""
    if store.record(0):
        return [label_of(record) for record in records_of(store)]
    ids = np.column_stack([store.read("task_id"), store.read("variation")])
    pairs = np.unique(ids, axis=0).tolist()
    records = [EpisodeRecord(store.tasks[int(task)], int(number), 0) for task, number in pairs]
    return [label_of(record) for record in records]


def has_supplied_texts(store: Store) -> bool:
    return store.supplied is not None and bool(store.supplied.table)


def pooled_instructions(store: Store) -> Instructions:
    """By task and variation, with those given to `open_store` in place of the store's own."""
    own = store.metadata.instructions
    if store.supplied is None:
        if store.files.is_foreign:
            return store.files.pooled_instructions
        return own
    tables = []
    for label in labels_of(store):
        variation = label.variation() or 0
        texts = store.supplied.texts(label.task, variation, label.path)
        if texts is None and not store.record(0):
            texts = tuple(own.get(label.task, {}).get(str(variation), ()))
        if texts:
            tables.append({label.task: {str(variation): list(texts)}})
    return unite_instructions(tables)


def fingerprint_of(store: Store) -> str:
    """Tells this selection of this data from any other, wherever and however it is stored.

    It covers the poses and ids, the recordings' own fingerprints, and one row of all the rest.
    Loaders' saved states hold it, so it must not change.
    """
    digest = hashlib.blake2b(store.row_numbers.astype("<i8").tobytes(), digest_size=8)
    used = []
    if store.record(0):
        used = np.unique(store.episode_ids()).tolist()
    records = filter(None, map(store.record, used))
    recordings = [record.fingerprint for record in records]
    digest.update(ascii((store.cameras, sorted(store.arrays), recordings)).encode())
    required = store.metadata.required_arrays
    for name in sorted({*store.arrays, *required}):
        values = store.read(name, slice(None if name in required else 1))
        is_text = values.dtype.kind in "OU"
        digest.update(ascii(values.tolist()).encode() if is_text else values.tobytes())
    return digest.hexdigest()

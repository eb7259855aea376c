"""Stream parts of stores into a new one."""

import dataclasses
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from peract2_zarr.edit.attributes import array_attributes, group_attributes
from peract2_zarr.edit.chunking import Chunking
from peract2_zarr.edit.output import EditReport
from peract2_zarr.edit.part import Part
from peract2_zarr.messages.progress import progress_bar
from peract2_zarr.messages.text import listing
from peract2_zarr.model.fields import FIELDS, ID_ARRAYS, IMAGE_ARRAYS, is_small
from peract2_zarr.schema import JPEG_QUALITY, ArraySpec
from peract2_zarr.selection.tasks import extend_tasks
from peract2_zarr.settings.settings import binding
from peract2_zarr.store.format.array_meta import DIMENSIONS, ArrayMeta
from peract2_zarr.store.format.metadata import EpisodeRecord, StoreMetadata, unite_instructions
from peract2_zarr.store.publishing.staging import Staging
from peract2_zarr.store.reading.foreign import TASK_NAMES
from peract2_zarr.store.reading.joining import with_what_all_share
from peract2_zarr.store.reading.provenance import pooled_instructions, still_removed
from peract2_zarr.store.reading.store import Store
from peract2_zarr.store.writing.arrays import ArrayWriter, finish_group
from peract2_zarr.workers.pool import usable_cores

_BLOCK_BYTES = 8 << 20


def write_parts(
    staging: Staging,
    parts: Sequence[Part],
    edit: dict[str, Any],
    progress: bool,
    chunking: Chunking | None = None,
    notes: Sequence[str] = (),
) -> EditReport:
    """Write the parts one after another. `edit` is the entry for the store's history."""
    chunking = chunking or Chunking()
    notes = list(notes)
    metadata = _metadata(parts, edit)
    stores = [part.store for part in parts]
    first = stores[0]
    zarr_format = chunking.zarr_format or first.files.zarr_format
    metas = {}
    for name in parts[0].names:
        if name in ("episode_id", "frame_id") and not metadata.episodes and len(parts) > 1:
            continue
        dtype = np.result_type(*(part.spec(name).dtype for part in parts))
        if name in ID_ARRAYS and dtype.kind == "f":  # As of uint64 and a signed type.
            dtype = np.dtype(np.int64)
        like = dataclasses.replace(
            first.files.stored("task_id").meta, attributes={}, fill_value=0, dimension_names=None
        )
        if first.holds(name):
            old = first.files.stored(name).meta
        else:
            old = like
        spec = ArraySpec(parts[0].spec(name).shape, dtype)
        old = dataclasses.replace(old, attributes=array_attributes(stores, name))
        metas[name] = chunking.meta(name, spec, old, zarr_format)
        if first.holds(name):
            shape = first.files.stored(name).spec.shape
        else:
            shape = ()
        is_cut = list(first.cameras) != first.metadata.cameras
        may_be_by_camera = name not in FIELDS and shape[:1] == (len(first.metadata.cameras),)
        if is_cut and may_be_by_camera and first.is_as_stored(name):
            notes.append(
                f"{name} is kept whole. If its first axis is the cameras, say so with the "
                f'attribute {DIMENSIONS} = ["row", "camera", ...].'
            )
        if metas[name].spec != spec:
            notes.append(f"{name} has the same texts, now as strings of any length.")
    _write_arrays(staging, parts, metas, progress)
    metadata = _with_jpeg(metadata, stores, metas.get("rgb"))

    for store in stores:
        others = store.files.other_members
        if others:
            why = "having no value for each row or an unusual type"
            notes.append(f"Not carried along, {why}: {listing(others)}.")
    own_names = {TASK_NAMES: metadata.tasks, "camera_names": metadata.cameras}
    attributes, conflicts = group_attributes(stores, own_names)
    if conflicts:
        notes.append(f"Now a list of each input's value, since they differ: {listing(conflicts)}.")
    if not metadata.episodes:
        notes.append("The store has no episode ids: an input's could not be recovered.")
    finish_group(staging.new, metadata, attributes, zarr_format)
    rows = sum(len(part.store) for part in parts)
    return EditReport(staging.out, rows, len(metadata.episodes) or None, tuple(notes))


def _metadata(parts: Sequence[Part], edit: dict[str, Any]) -> StoreMetadata:
    """The new store's metadata. The parts' task and episode ids are changed to fit it."""
    stores = [part.store for part in parts]
    tasks: list[str] = []
    for store in stores:
        tasks = extend_tasks(tasks, store.tasks)
    for part in parts:
        if list(part.store.tasks) != tasks[: len(part.store.tasks)]:
            old = part.store.read("task_id")
            dtype = np.promote_types(old.dtype, np.min_scalar_type(len(tasks) - 1))
            part.replace(
                "task_id", np.array([tasks.index(t) for t in part.store.tasks], dtype)[old]
            )
    known = [store.metadata for store in stores]
    same = all(binding(metadata.settings) == binding(known[0].settings) for metadata in known)
    settings = None
    if same and not any(map(edit.get, ("drop_idle", "rename_tasks", "rename_cameras"))):
        settings = known[0].settings
    records: list[EpisodeRecord] = []
    if all(store.has_episodes for store in stores):
        for part in parts:
            records += part.number_episodes(len(records), settings is not None)
        has_text_changes = any(record.text_changes for record in records)  # They go by the step.
        if has_text_changes or any("frame_id" in store.arrays for store in stores):
            for part in parts:
                part.keep_order()

    used = {record.task for record in records} or set(tasks)
    own = [{r.task: {str(r.variation): r.instructions}} for r in records if r.instructions]
    instructions = unite_instructions([*(pooled_instructions(store) for store in stores), *own])
    inputs = [_input_entry(store) for store in stores]
    if settings is None:
        inputs = [i | {"settings": m.settings} for i, m in zip(inputs, known, strict=True)]
    earlier = []
    skipped: dict[str, dict[str, Any]] = {}
    left_out: list[str] = []
    excluded: list[EpisodeRecord] = []
    for metadata in known:
        earlier += metadata.edits
        skipped |= {str(entry): entry for entry in metadata.skipped}
        left_out += metadata.left_out or ()
        excluded += metadata.excluded
    are_known = all(metadata.left_out is not None for metadata in known)
    combined = dataclasses.replace(
        with_what_all_share(known[0].with_rows(stores[0].row_spec()), known),
        left_out=list(dict.fromkeys(left_out)) if are_known or left_out else None,
        tasks=tasks,
        cameras=list(stores[0].cameras),
        settings=settings,
        removed=_removed(parts, records),
        excluded=still_removed(excluded, records),
        instructions={task: texts for task, texts in instructions.items() if task in used},
        episodes=records,
        skipped=list(skipped.values()),
        edits=[*earlier, edit | {"inputs": inputs}],
    )
    return combined.with_names()


def _with_jpeg(
    metadata: StoreMetadata, stores: Sequence[Store], rgb: ArrayMeta | None
) -> StoreMetadata:
    """Frames stay lossy whatever holds them now, and an append stores its own as these are."""
    if rgb is None:
        return dataclasses.replace(metadata, jpeg=[])
    qualities = max((store.metadata.jpeg for store in stores), key=len)
    quality = rgb.jpeg_quality
    if quality == stores[0].files.stored("rgb").meta.jpeg_quality:
        return dataclasses.replace(metadata, jpeg=qualities)
    changes = {"frames": "jpeg" if quality else "blosc", "jpeg_quality": quality or JPEG_QUALITY}
    settings = metadata.settings and metadata.settings | changes
    qualities = [*qualities, quality] if quality else qualities
    return dataclasses.replace(metadata, jpeg=qualities, settings=settings)


def _input_entry(store: Store) -> dict[str, Any]:
    """The episodes' fingerprints cover the frames that it had, also those that are left behind."""
    whole = store.whole()
    entry: dict[str, Any] = {"name": store.path.name, "rows": len(whole)}
    frames = [name for name in IMAGE_ARRAYS if name in whole and not whole.is_blank(name)]
    if store.cameras != whole.cameras or not set(frames) <= set(store.arrays):
        entry |= {"cameras": list(whole.cameras), "frames": frames}
    return entry


def _removed(parts: Sequence[Part], kept: list[EpisodeRecord]) -> list[EpisodeRecord] | None:
    gone = []
    for part in parts:
        records = part.left_out()
        if records is None:
            return None
        gone += records
    return still_removed(gone, kept)


def _write_arrays(
    staging: Staging, parts: Sequence[Part], metas: dict[str, ArrayMeta], progress: bool
) -> None:
    stop = threading.Event()
    lock = threading.Lock()
    total = len(metas) * sum(len(part.store) for part in parts)

    def advance(rows: int) -> bool:
        with lock:
            bar.update(rows)
        return not stop.is_set()

    def write(names: Sequence[str]) -> None:
        try:
            for name in names:
                writer = ArrayWriter(staging.new / name, metas[name])
                for part in parts:
                    _copy(part, name, metas[name], writer, len(parts) == 1, advance)
                writer.finish()
        except BaseException:
            stop.set()
            raise

    # Frames are copied mostly outside Python, so they gain from threads; small chunks do not.
    small = [name for name, meta in metas.items() if is_small(name, meta.spec)]
    jobs = [[name] for name in metas if name not in small] + [small]
    with (
        progress_bar(total, staging.out.name, "value", progress) as bar,
        ThreadPoolExecutor(min(usable_cores(), 4)) as pool,
    ):
        try:
            list(pool.map(write, jobs))
        finally:
            stop.set()


def _copy(
    part: Part,
    name: str,
    meta: ArrayMeta,
    writer: ArrayWriter,
    alone: bool,
    advance: Callable[[int], bool],
) -> None:
    """`advance` is told of rows done, and answers whether to go on."""
    if name in part.replaced:
        writer.add_rows(part.replaced[name])
        advance(len(part.store))
        return
    store = part.store
    size = meta.chunk_rows
    array = store.files.stored(name)
    source_rows = store.row_numbers
    old = array.meta
    if old.jpeg_quality and old.jpeg_quality == meta.jpeg_quality:
        cameras = list(map(store.metadata.cameras.index, store.cameras))
        for row in source_rows.tolist():
            writer.add_jpegs(array.jpegs(row, cameras))
            if not advance(1):
                break
        return
    whole = alone and np.array_equal(source_rows, np.arange(old.rows))
    unchanged = (old.spec, old.codecs, old.chunk_rows) == (meta.spec, meta.codecs, size)
    verbatim = old.direct and unchanged and store.is_as_stored(name) and (size == 1 or whole)
    verbatim = verbatim and name not in part.changes
    change = part.changes.get(name, np.asarray)
    block = size * max(1, min(_BLOCK_BYTES // max(size * meta.spec.row_bytes, 1), 256))
    for start in range(0, len(part.store), block):
        rows = range(start, min(start + block, len(store)))
        if not verbatim:
            writer.add_rows(change(store.read(name, rows)))
        if verbatim:
            for at in rows[::size]:
                count = min(size, len(store) - at)
                packed = array.packed(int(source_rows[at]) // size)
                if packed is None:
                    writer.add_rows(store.read(name, range(at, at + count)))
                else:
                    writer.add_chunk(packed, count)
        if not advance(len(rows)):
            return

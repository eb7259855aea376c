"""Compare a conversion with the finished store that is already at its output."""

import dataclasses
import functools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import deflate
import numpy as np

from peract2_zarr.conversion.append import MadeWith, disagreements
from peract2_zarr.conversion.job import Converter, Failed, is_unchanged
from peract2_zarr.filetree import FolderTree
from peract2_zarr.messages.errors import DataError, UsageError
from peract2_zarr.messages.text import bullets, listing, one_line
from peract2_zarr.model.fields import FIELDS
from peract2_zarr.model.row_spec import RowSpec, are_alike
from peract2_zarr.rows.choose_spec import side_of
from peract2_zarr.selection.tasks import current_name
from peract2_zarr.settings.coerce import update
from peract2_zarr.sources.protocol import EpisodeRef
from peract2_zarr.store.duplicates import Traits, is_same_recording, repeats
from peract2_zarr.store.format.metadata import EpisodeRecord, StoreMetadata
from peract2_zarr.store.publishing.kinds import STORE
from peract2_zarr.store.publishing.paths import check_free
from peract2_zarr.store.reading.group import is_group, read_own_attribute
from peract2_zarr.store.reading.opening import open_store
from peract2_zarr.store.reading.provenance import records_of
from peract2_zarr.store.reading.store import Store
from peract2_zarr.workers.pool import Workers

_MERGE = "Convert to a new store, and join the two with `peract2-zarr merge`"


def identity(base: Store | None) -> int | None:
    """Changes whenever the store that is being added to does."""
    if base is None:
        return None
    return deflate.crc32((base.files.folder / ".zattrs").read_bytes())


def open_existing(out: Path, append: bool) -> Store:
    """The store at `out`, if it is one that a conversion can be compared with, and is whole."""
    if not is_group(out) or read_own_attribute(FolderTree(out)) is None:
        check_free(out, STORE, overwrite=True)
    try:
        store = open_store(out)
        if store.metadata.settings is not None and store.files.zarr_format == 2:
            _check_whole(store)
            return store
    except DataError as error:
        raise DataError(f"{error} Pass `overwrite=True` to replace it.") from error
    if append:
        raise UsageError(
            f"{out} was not written by `convert`, or was edited since, so nothing can be "
            f"appended. {_MERGE}."
        )
    raise UsageError(f"{out} already exists. Pass `overwrite=True` to replace it.")


def _check_whole(store: Store) -> None:
    """Go by the arrays as they are now: plain zarr changes them without a word in the metadata."""
    listed = store.metadata.episodes
    written = sum(record.rows for record in listed)
    if len(store) != written or not written:
        raise DataError(
            f"{store.path} has {len(store):,} rows, but was written with {written:,}: other code "
            "has cut or extended it. `peract2-zarr merge` can join it with another store."
        )
    for array in map(store.files.stored, store.arrays):
        for chunk in range(array.meta.chunks):
            array.probe(chunk)
    found = [(episode.id, len(episode.rows)) for episode in store.episodes]
    if found != [(number, record.rows) for number, record in enumerate(listed)]:
        raise DataError(f"{store.path}: episode_id no longer agrees with its list of episodes.")
    if len(store.tasks) > len(store.metadata.tasks):
        raise DataError(f"{store.path}: task_id has ids that its list of tasks lacks.")


def open_unchanged(base: Store) -> Store:
    """`base` as it is now, with whatever attributes and files its user has added since."""
    now = open_store(base.path)
    if (now.metadata, len(now)) != (base.metadata, len(base)):
        raise DataError(
            f"{base.path} was changed while episodes were being added to it. Run the same "
            "command again, or open the writer again with resume=True."
        )
    check_extendable(now)
    return now


def check_extendable(base: Store) -> None:
    own = [name for name in base.arrays if name not in _written_arrays(base)]
    if own:
        raise UsageError(
            f"{base.path} has your own {listing(own)}, for which the new rows would have no "
            f"value, so nothing can be appended. {_MERGE} once both have the same arrays."
        )


def as_in_stores(bases: Sequence[Store], spec: RowSpec) -> RowSpec:
    """New episodes' quaternions start on the side of a store's first, and have its usual rate."""
    if bases and spec.reference_quaternion is not None and bases[0].hands:
        first = bases[0].read("proprioception", [0])[0, -1]
        spec = dataclasses.replace(spec, reference_quaternion=side_of(first))
    spacing = bases[0].metadata.spacing if bases else None
    if isinstance(spacing, float) and are_alike(spacing, spec.spacing):
        return dataclasses.replace(spec, spacing=spacing)
    return spec


def _written_arrays(base: Store) -> list[str]:
    signals = [signal.name for signal in base.metadata.signals]
    return [name for name in base.arrays if name in FIELDS or name in signals]


def check_same_settings(base: Store, converter: Converter) -> None:
    names = _written_arrays(base)
    metas = {name: base.files.stored(name).meta for name in names}
    old = MadeWith.of(base.metadata.settings, base.row_spec(names), metas)
    new = MadeWith.of(converter.metadata().settings, converter.spec, converter.metas)
    found = disagreements(old, new, base.metadata.episodes)
    held, given = base.spec("task_id").dtype, converter.spec.arrays["task_id"].dtype
    if not np.can_cast(held, given):  # An append may widen the ids, and no more.
        found.append(f"id_dtype: {held} before, {given} now")
    if found:
        raise UsageError(
            f"{base.path} already exists, and was made in another way:{bullets(found)}"
            "Use the same settings, choose another output, or pass `overwrite=True` to replace it."
        )


def metadata_to_extend(
    base: Store, converter: Converter, refs: Sequence[EpisodeRef] = (), left_out: Sequence[str] = ()
) -> StoreMetadata:
    """With any labels edited by hand, and without the skips of `refs`, which are tried again."""
    again = {ref.origin for ref in refs}
    skipped = [entry for entry in base.metadata.skipped if entry["origin"] not in again]
    paths = {ref.name for ref in refs} | {record.name for record in base.metadata.episodes}
    earlier = base.metadata.left_out
    unchosen = [path for path in dict.fromkeys([*(earlier or ()), *left_out]) if path not in paths]
    settings = (base.metadata.settings or {}) | (converter.metadata().settings or {})
    return dataclasses.replace(
        base.metadata,
        left_out=unchosen or (None if earlier is None else []),
        settings=settings,
        skipped=skipped,
        robot=converter.spec.robot or base.metadata.robot,
        episodes=records_of(base),
    )


class _RecordsByName:
    """Records by their episodes' names."""

    def __init__(self, records: Sequence[EpisodeRecord]) -> None:
        self.unclaimed: defaultdict[str, list[EpisodeRecord]] = defaultdict(list)
        for record in records:
            self.unclaimed[self.key(record.origin or "")].append(record)

    @staticmethod
    def key(origin: str) -> str:
        task, _, below = origin.partition("/")
        return f"{current_name(task)}/{below}"

    def of(self, ref: EpisodeRef) -> list[EpisodeRecord]:
        records = self.unclaimed[self.key(ref.origin)]
        return [r for r in records if r.split == ref.split or None in (r.split, ref.split)]

    def same_as(
        self, ref: EpisodeRef, result: EpisodeRecord | Failed | None
    ) -> EpisodeRecord | None:
        return next((record for record in self.of(ref) if is_unchanged(record, result)), None)


def _with_earlier_frames(base: Store, converter: Converter) -> Iterator[Converter]:
    """The fingerprints of a store that was cut to some of its frames still cover the others."""
    for cameras, frames in base.metadata.earlier_frames():
        changes: dict[str, Any] = {"cameras": cameras, "size": converter.spec.size}
        if frames is not None:
            pictures = [kind for kind in frames if kind != "mask"] or ["none"]
            changes["images"] = pictures[0] if len(pictures) == 1 else "auto"
            changes["masks"] = "mask" in frames
        yield dataclasses.replace(converter, settings=update(converter.settings, changes))


def find_new(
    base: Store, refs: Sequence[EpisodeRef], converter: Converter, workers: Workers
) -> tuple[list[EpisodeRef], list[EpisodeRecord]]:
    """The episodes that the store lacks, and those in the store that the source lacks."""
    _check_splits(base, refs, converter)
    held = _RecordsByName(base.metadata.episodes)
    known = [at for at, ref in enumerate(refs) if held.of(ref)]
    signatures = workers.map(converter.signature, [refs[at] for at in known])
    results = dict(zip(known, signatures, strict=True))
    for earlier in _with_earlier_frames(base, converter):
        unmatched = [at for at in known if not held.same_as(refs[at], results[at])]
        job = functools.partial(earlier.signature, own_frames=True)
        signatures = workers.map(job, [refs[at] for at in unmatched])
        for at, result in zip(unmatched, signatures, strict=True):
            if held.same_as(refs[at], result):
                results[at] = result
    lacking = []
    for at, ref in enumerate(refs):
        same = held.same_as(ref, results.get(at))
        if same:
            held.unclaimed[held.key(ref.origin)].remove(same)
        else:
            lacking.append(at)
    changed = []
    for at in lacking:
        changed += [describe_change(refs[at], results[at], old) for old in held.of(refs[at])[:1]]
    if changed:
        raise UsageError(
            f"{base.path} already exists, and holds other recordings under these names:"
            f"{bullets(changed)}Pass `overwrite=True` to replace it. Or: {_MERGE}."
        )
    gone = []
    for records in held.unclaimed.values():
        gone.extend(records)
    return [refs[at] for at in lacking], gone


def not_to_append(
    base: Store,
    refs: Sequence[EpisodeRef],
    gone: Sequence[EpisodeRecord],
    converter: Converter,
    workers: Workers,
) -> dict[EpisodeRef, str]:
    """Those of `refs` that an edit took out, or that the store has under a name that is `gone`."""
    metadata = base.metadata
    commands = {edit["command"] for edit in metadata.edits}
    if refs and metadata.removed is None and commands & {"subset", "split"}:
        raise UsageError(
            f"{base.path} is part of a larger store, and does not record which episodes were left "
            f"out, so an append could bring them back. {_MERGE}."
        )
    removed = list(metadata.removed or ())
    for edit in metadata.edits:
        if edit["command"] == "split":  # The other side may have been appended to since.
            side = "train.zarr"
            if edit.get("side") == "train":
                side = "val.zarr"
            other = read_own_attribute(FolderTree(base.files.folder.with_name(side)))
            if other and side != base.path.name:
                removed += other.episodes
    known = [*removed, *gone]
    if not known:
        return {}
    taken_out = "an edit took it out of this store, so it stays out"
    found = {}
    new = []
    for ref, result in zip(refs, workers.map(converter.signature, refs), strict=True):
        if isinstance(result, EpisodeRecord):
            new.append((ref, result))
        elif _RecordsByName(removed).of(ref):  # It cannot be read, so only its name tells.
            found[ref] = taken_out
    records = [*known, *(record for _, record in new)]

    def counts(earlier: int, later: int) -> bool:
        labels = [(records[at].task, records[at].variation) for at in (earlier, later)]
        is_removed = earlier < len(removed)
        return earlier < len(known) <= later and (is_removed or labels[0] == labels[1])

    traits = list(map(Traits.of_record, records))
    moved = repeats(traits, lambda earlier, later: len(removed) <= earlier < len(known) <= later)
    for later, earlier in moved.items():
        old, now = records[earlier], records[later]
        if old.task != now.task and Path(old.origin or "").name == Path(now.origin or "").name:
            raise UsageError(
                f"{base.path} has the recording {one_line(now.name)} as {one_line(old.name)}, "
                "under another task. Use the `task_level=` or `as_task=` that it was made with, "
                f"or pass `overwrite=True`. Or: {_MERGE}."
            )
    for later, earlier in repeats(traits, counts).items():
        renamed = "the store has its recording under another name, so it is not added again"
        found[new[later - len(known)][0]] = taken_out if earlier < len(removed) else renamed
    return found


def describe_change(ref: EpisodeRef, result: EpisodeRecord | Failed, old: EpisodeRecord) -> str:
    cause = "its files or keyframes have changed"
    if isinstance(result, Failed):
        cause = result.reason
    elif (
        old.instructions not in (None, result.instructions)
        or old.text_changes != result.text_changes
    ):
        cause = "its instructions differ from the store's"
    elif old.fps not in (None, result.fps):
        cause = f"its rate was {old.fps:g} steps a second, and is now {result.fps}"
    elif old.task != result.task:
        cause = f"its task was {one_line(old.task)}, and is now {one_line(result.task)}"
    return f"{one_line(ref.name)}: {cause}"


def excluded_records(
    refs: Sequence[EpisodeRef], converter: Converter, workers: Workers
) -> list[EpisodeRecord]:
    """What tells them from later recordings. One that cannot be read has no steps."""
    records = []
    for ref, result in zip(refs, workers.map(converter.signature, refs), strict=True):
        if isinstance(result, Failed):
            result = EpisodeRecord(ref.task, 0, 0, ref.origin, ref.split, steps=0)
        records.append(result)
    return records


def excluded_before(
    base: Store, refs: Sequence[EpisodeRef], converter: Converter, workers: Workers
) -> list[EpisodeRef]:
    """Those of `refs` that an earlier run has excluded, also if they are called otherwise now."""
    excluded = base.metadata.excluded
    if not excluded:
        return []
    by_name = _RecordsByName(excluded)
    by_identity = {
        name: traits for traits in map(Traits.of_record, excluded) for name in traits.identities
    }
    found = []
    for ref, result in zip(refs, workers.map(converter.signature, refs), strict=True):
        identity = None if isinstance(result, Failed) else result.identity
        # The name alone decides if nothing else was recorded, or if it cannot be read.
        is_named = any(record.steps is None or identity is None for record in by_name.of(ref))
        is_same = False
        if isinstance(result, EpisodeRecord):
            traits = Traits.of_record(result)
            twins = [by_identity[name] for name in traits.identities if name in by_identity]
            is_same = any(is_same_recording(twin, traits) for twin in twins)
        if is_named or is_same:
            found.append(ref)
    return found


def _check_splits(base: Store, refs: Sequence[EpisodeRef], converter: Converter) -> None:
    held = {record.split for record in base.metadata.episodes if record.split}
    other_splits = {ref.split for ref in refs if ref.split} - held
    if held and other_splits and not converter.settings.mix_splits:
        raise UsageError(
            f"{base.path} already exists and holds the split {min(held)}, but the source is "
            f"{min(other_splits)}. Choose another output, or pass `overwrite=True`, or "
            "`append=True` with `mix_splits=True`."
        )

"""Compare a conversion with the finished store that is already at its output."""

import dataclasses
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import deflate

from peract2_zarr.conversion.job import Failed, Recipe
from peract2_zarr.errors import DataError, UsageError
from peract2_zarr.sources.reference import EpisodeRef
from peract2_zarr.store.array_meta import ArrayMeta, Json
from peract2_zarr.store.group import Group, open_group
from peract2_zarr.store.metadata import EpisodeRecord, StoreMetadata
from peract2_zarr.store.staging import check_replaceable
from peract2_zarr.text import bullets, differences
from peract2_zarr.workers import Workers


def describe(metadata: StoreMetadata, metas: Mapping[str, ArrayMeta]) -> Json:
    """All that has to be equal for two runs to write into one store."""
    arrays = {}
    for name, meta in metas.items():
        codecs = "+".join(str(codec.get("cname", codec["id"])) for codec in meta.codecs)
        arrays[name] = f"{meta.spec} in {codecs} chunks of {meta.chunk_rows}"
    shape = {"cameras": metadata.cameras, "blank": metadata.blank, "array": arrays}
    return (metadata.settings or {}) | shape


def identity(base: Group | None) -> int | None:
    """Changes whenever the store that is being added to does."""
    return None if base is None else deflate.crc32(base.tree.read(".zattrs"))


def open_existing(out: Path, append: bool) -> Group:
    """The store at `out`, if it is one that a conversion can be compared with."""
    check_replaceable(out)
    group = open_group(out)
    if group.metadata.settings is None or group.zarr_format != 2 or not out.is_dir():
        if append:
            raise UsageError(
                f"{out} was not written by `convert`, or was edited since, so nothing can be "
                "appended. Convert to a new store, and join the two with `peract2-zarr merge`."
            )
        raise UsageError(f"{out} already exists. Pass --overwrite to replace it.")
    return group


def check_same_settings(group: Group, recipe: Recipe) -> None:
    old = describe(group.metadata, {name: array.meta for name, array in group.arrays.items()})
    if found := differences(old, describe(recipe.metadata(), recipe.metas)):
        raise UsageError(
            f"{group.path} already exists, and was made in another way:{bullets(found)}"
            "Use the same settings, choose another output, or pass --overwrite to replace it."
        )


def check_whole(group: Group) -> None:
    for name, array in group.arrays.items():
        keys = set(os.listdir(group.path / name))
        lost = next((i for i in range(array.meta.chunks) if array.meta.key(i) not in keys), None)
        if lost is not None:
            raise DataError(f"{array.missing(lost)} Pass --overwrite to replace it.")


def find_new(
    group: Group, refs: Sequence[EpisodeRef], recipe: Recipe, workers: Workers
) -> tuple[list[EpisodeRef], list[EpisodeRecord]]:
    """The episodes that the store lacks, and those in the store that the source lacks."""
    unclaimed: defaultdict[str, list[EpisodeRecord]] = defaultdict(list)
    for record in group.metadata.episodes:
        unclaimed[_key(record.task, record.origin or "")].append(record)
    _check_splits(group, refs, recipe)

    def namesakes(ref: EpisodeRef) -> list[EpisodeRecord]:
        records = unclaimed[_key(ref.task, ref.origin)]
        return [r for r in records if r.split == ref.split or None in (r.split, ref.split)]

    known = [at for at, ref in enumerate(refs) if namesakes(ref)]
    results = dict(
        zip(known, workers.map(recipe.fingerprint, [refs[at] for at in known]), strict=True)
    )
    lacking = []
    for at, ref in enumerate(refs):
        same = [record for record in namesakes(ref) if record.fingerprint == results.get(at)]
        if same:
            unclaimed[_key(ref.task, ref.origin)].remove(same[0])
        else:
            lacking.append(at)
    if changed := [describe_change(refs[at], results[at]) for at in lacking if namesakes(refs[at])]:
        raise UsageError(
            f"{group.path} already exists, and holds other recordings under these names:"
            f"{bullets(changed)}Pass --overwrite to replace it, or convert to a new store and "
            "join the two with `peract2-zarr merge`."
        )
    return [refs[at] for at in lacking], [r for records in unclaimed.values() for r in records]


def describe_change(ref: EpisodeRef, result: object) -> str:
    cause = result.reason if isinstance(result, Failed) else "its files or keyframes have changed"
    return f"{ref.name}: {cause}"


def _key(task: str, origin: str) -> str:
    return f"{task}/{origin.partition('/')[2]}"


def _check_splits(group: Group, refs: Sequence[EpisodeRef], recipe: Recipe) -> None:
    held = {record.split for record in group.metadata.episodes if record.split}
    strangers = {ref.split for ref in refs if ref.split} - held
    if held and strangers and not recipe.settings.mix_splits:
        raise UsageError(
            f"{group.path} already exists and holds the split {min(held)}, but the source is "
            f"{min(strangers)}. Choose another output, or pass --overwrite, or --append "
            "--mix-splits."
        )


def without_skips(metadata: StoreMetadata, refs: Sequence[EpisodeRef]) -> StoreMetadata:
    """Forget that `refs` were skipped: they are about to be tried again."""
    again = {ref.origin for ref in refs}
    skipped = [entry for entry in metadata.skipped if entry["origin"] not in again]
    return dataclasses.replace(metadata, skipped=skipped)

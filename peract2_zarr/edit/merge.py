"""Join stores."""

import os
from collections.abc import Iterable

import numpy as np

from peract2_zarr.edit.copy import write_parts
from peract2_zarr.edit.output import EditReport, PathLike, open_input
from peract2_zarr.edit.part import Part
from peract2_zarr.messages.errors import DataError, UsageError
from peract2_zarr.messages.text import bullets, counted, differences, one_line
from peract2_zarr.model.row_spec import row_differences
from peract2_zarr.settings.settings import binding
from peract2_zarr.store.duplicates import repeats
from peract2_zarr.store.publishing import publishing
from peract2_zarr.store.publishing.kinds import STORE
from peract2_zarr.store.reading.provenance import records_of, traits_of
from peract2_zarr.store.reading.store import Store, StoreLike


def merge(
    stores: Iterable[StoreLike],
    out: PathLike,
    *,
    drop_repeats: bool = False,
    overwrite: bool = False,
    fill_missing: bool = False,
    progress: bool = True,
) -> EditReport:
    """Join stores in the given order. Tasks are matched by name, and episodes numbered afresh.

    Args:
        stores: Two or more stores with the same arrays and cameras. They are not changed.
        out: The new store. It appears only when it is complete.
        drop_repeats: Leave out a recording that an earlier store has too, with the same task,
            variation and pictures. Otherwise it is kept and reported.
        overwrite: Replace an existing store.
        fill_missing: Read a missing frame or pose as zeros. Use it only for a store in which zarr 3
            left out frames that were all zeros.
        progress: Show a progress bar on stderr.

    Returns:
        An `EditReport` with the new store's path, and its numbers of rows and episodes.
    """
    if isinstance(stores, str | os.PathLike | Store):
        stores = [stores]
    paths = list(stores)
    if len(paths) < 2:
        raise UsageError("merge needs two stores or more.")
    inputs = [open_input(path, fill_missing) for path in paths]
    first = inputs[0].row_spec(checked=True)
    found = []
    for store in inputs[1:]:
        words = f"in {inputs[0].path}", f"in {store.path}"
        found += row_differences(first, store.row_spec(checked=True), words)
        found += differences(_object_codecs(inputs[0]), _object_codecs(store), words)
    if found:
        raise DataError(
            f"The stores cannot be merged:{bullets(found, 100)}Convert them with the same "
            "settings; `peract2-zarr subset --cameras` can choose and order cameras."
        )
    qualities = [
        source.files.stored("rgb").meta.jpeg_quality for source in inputs if "rgb" in source
    ]
    if len(set(qualities)) > 1:
        found = [
            f"{source.path}: {f'JPEG {q}' if q else 'Blosc'}"
            for source, q in zip(inputs, qualities, strict=True)
        ]
        raise DataError(
            f"The stores hold their frames in different ways:{bullets(found)}Make them alike with "
            "`peract2-zarr rechunk --frames`, or load them as a list."
        )
    parts, repeated = _parts(inputs, drop_repeats)
    notes = []
    if repeated:
        fate = "kept (`drop_repeats=True` leaves them out)"
        if drop_repeats:
            fate = "left out"
        count = counted(len(repeated), "repeated episode")
        notes.append(f"{count}, {fate}:{bullets(repeated).rstrip()}")
    settings = [binding(store.metadata.settings) for store in inputs]
    if settings.count(settings[0]) < len(settings):
        notes.append("The inputs' keyframe rules or other settings differ, or are not recorded.")
    with publishing([out], STORE, [store.path for store in inputs], overwrite) as (staging,):
        edit = {"command": "merge", "drop_repeats": drop_repeats}
        return write_parts(staging, parts, edit, progress, notes=notes)


def _object_codecs(store: Store) -> dict[str, str]:
    """Objects other than text keep the codec that turns them into bytes."""
    codecs = {}
    for name in store.arrays:
        meta = store.files.stored(name).meta
        if meta.spec.dtype.kind == "O" and not meta.holds_text:
            codecs[f"codec of {name}"] = meta.codecs[0]["id"] if meta.codecs else "none"
    return codecs


def _parts(inputs: list[Store], drop_repeats: bool) -> tuple[list[Part], list[str]]:
    """What each input gives, and a line for each episode that repeats one of an earlier input."""
    episodes = []
    for number, store in enumerate(inputs):
        if store.has_episodes:
            episodes += [(number, episode) for episode in store.episodes]

    def counts(earlier: int, later: int) -> bool:
        first, one = episodes[earlier]
        second, other = episodes[later]
        return first != second and (one.task, one.variation) == (other.task, other.variation)

    def describe(at: int) -> str:
        number, episode = episodes[at]
        return one_line(f"{episode.path} of {inputs[number].path.name}")

    found = repeats([traits_of(inputs[number], episode) for number, episode in episodes], counts)
    are_kept = [np.ones(len(store), bool) for store in inputs]
    if drop_repeats:
        for at in found:
            number, episode = episodes[at]
            are_kept[number][episode.rows] = False
    pairs = zip(inputs, are_kept, strict=True)
    parts = [Part(store.take(np.flatnonzero(kept))) for store, kept in pairs if kept.any()]
    dropped = [records_of(inputs[episodes[at][0]].take(episodes[at][1].rows))[0] for at in found]
    parts[0].dropped = dropped if drop_repeats else []
    return parts, [f"{describe(at)} repeats {describe(first)}" for at, first in found.items()]

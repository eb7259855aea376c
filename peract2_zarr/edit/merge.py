"""Join stores."""

import hashlib
import os
from collections.abc import Iterable

import numpy as np

from peract2_zarr.config.recorded import binding
from peract2_zarr.edit.copy import write_parts
from peract2_zarr.edit.output import EditReport, PathLike, open_input
from peract2_zarr.edit.part import Part
from peract2_zarr.messages.errors import DataError, UsageError
from peract2_zarr.messages.text import bullets, counted, differences
from peract2_zarr.store.publishing import publishing
from peract2_zarr.store.publishing.kinds import STORE
from peract2_zarr.store.reading.forms import form_of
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
        drop_repeats: Leave out an episode that an earlier store has too. Otherwise it is kept and
            reported.
        overwrite: Replace an existing store.
        fill_missing: Read a missing frame or pose as zeros. Use it only for a store in which zarr 3
            left out frames that were all zeros.
        progress: Show a progress bar on stderr.

    Returns:
        An `EditReport` with the new store's path, and its numbers of rows and episodes.
    """
    paths = [stores] if isinstance(stores, str | os.PathLike | Store) else list(stores)
    if len(paths) < 2:
        raise UsageError("merge needs two stores or more.")
    inputs = [open_input(path, fill_missing) for path in paths]
    forms = [form_of(store, store.arrays) for store in inputs]
    found = []
    for store, form in zip(inputs[1:], forms[1:], strict=True):
        found += differences(forms[0], form, (f"in {inputs[0].path}", f"in {store.path}"))
    if found:
        raise DataError(
            f"The stores cannot be merged:{bullets(found, 100)}Convert them with the same "
            "settings; `peract2-zarr subset --cameras` can choose and order cameras."
        )
    parts, repeats = _parts(inputs, drop_repeats)
    notes = []
    if repeats:
        fate = "left out" if drop_repeats else "kept (`drop_repeats=True` leaves them out)"
        notes.append(
            f"{counted(len(repeats), 'repeated episode')}, {fate}:{bullets(repeats).rstrip()}"
        )
    settings = [binding(store.metadata.settings) for store in inputs]
    if settings.count(settings[0]) < len(settings):
        notes.append("The inputs' keyframe rules or other settings differ, or are not recorded.")
    with publishing([out], STORE, [store.path for store in inputs], overwrite) as (staging,):
        edit = {"command": "merge", "drop_repeats": drop_repeats}
        return write_parts(staging, parts, edit, progress, notes=notes)


def _parts(inputs: list[Store], drop_repeats: bool) -> tuple[list[Part], list[str]]:
    parts, repeats, seen = [], [], dict[bytes, str]()
    for store in inputs:
        keep, own = np.ones(len(store), bool), {}
        for episode in store.episodes if store.has_episodes else ():
            digest = hashlib.blake2b(
                f"{episode.task} {episode.variation}".encode(errors="surrogatepass")
            )
            for name in ("proprioception", "action"):
                digest.update(store.read(name, episode.rows).tobytes())
            name = f"episode {episode.id} ({episode.origin or episode.task}) of {store.path.name}"
            own[digest.digest()] = name
            if digest.digest() in seen:
                repeats.append(f"{name} repeats {seen[digest.digest()]}")
                keep[episode.rows] = not drop_repeats
        seen = own | seen
        if keep.any():
            parts.append(Part(store.take(np.flatnonzero(keep))))
    return parts, repeats

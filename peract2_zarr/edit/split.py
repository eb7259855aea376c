"""Divide a store into train and val by whole episodes."""

import hashlib
from collections import defaultdict
from pathlib import Path

import numpy as np

from peract2_zarr.edit.copy import write_parts
from peract2_zarr.edit.output import EditReport, PathLike, open_input
from peract2_zarr.edit.part import Part
from peract2_zarr.messages.errors import UsageError
from peract2_zarr.messages.text import listing
from peract2_zarr.schema import Array
from peract2_zarr.selection.names import MARK_LENGTH
from peract2_zarr.store.duplicates import Traits, motion_groups
from peract2_zarr.store.publishing import publishing
from peract2_zarr.store.publishing.kinds import STORE
from peract2_zarr.store.reading.provenance import traits_of
from peract2_zarr.store.reading.store import Store, StoreLike


def split(
    store: StoreLike,
    out: PathLike,
    *,
    val_fraction: float = 0.1,
    seed: int = 0,
    overwrite: bool = False,
    fill_missing: bool = False,
    progress: bool = True,
) -> tuple[EditReport, EditReport]:
    """Divide a store into train and val by whole episodes, task by task.

    Copies of one motion stay on one side, and count as one episode. An episode's side follows from
    its identity, so leaving one out moves at most one other.

    Args:
        store: The store to read. It is not changed.
        out: A folder, which gets train.zarr and val.zarr.
        val_fraction: The share of each task's episodes that goes to val. Each side gets at least
            one, unless the task has only one.
        seed: Decides which episodes go to val.
        overwrite: Replace an existing store.
        fill_missing: Read a missing frame or pose as zeros. Use it only for a store in which zarr 3
            left out frames that were all zeros.
        progress: Show a progress bar on stderr.

    Returns:
        An `EditReport` for train, and one for val.
    """
    if seed < 0:
        raise UsageError(f"`seed` is {seed}, but has to be 0 or more.")
    if not 0 < val_fraction < 1:
        raise UsageError(f"`val_fraction` is {val_fraction}, but has to be between 0 and 1.")
    whole = open_input(store, fill_missing)
    groups = _motions_by_task(whole, seed)
    in_val = np.zeros(len(whole), bool)
    for motions in groups.values():
        count = max(int(val_fraction * len(motions) + 0.5), 1)
        for rows in motions[: min(count, len(motions) - 1)]:
            in_val[rows] = True
    single = [task for task, group in groups.items() if len(group) == 1]
    if not in_val.any():
        raise UsageError(
            f"{whole.path} cannot be split: each task has one episode, or only copies of one "
            f"({listing(single)}). "
            "Choose episodes with `peract2-zarr subset` instead."
        )
    notes = []
    if single:
        notes = [f"Only in train, having one episode: {listing(single)}."]
    edit = {"command": "split", "val_fraction": val_fraction, "seed": seed}
    sides = [Path(out) / "train.zarr", Path(out) / "val.zarr"]
    with publishing(sides, STORE, [whole.path], overwrite) as (train, val):
        rest = Part(whole.take(np.flatnonzero(~in_val)))
        held_out = Part(whole.take(np.flatnonzero(in_val)))
        return (
            write_parts(train, [rest], edit | {"side": "train"}, progress),
            write_parts(val, [held_out], edit | {"side": "val"}, progress, notes=notes),
        )


def _rank_key(identity: str, traits: Traits) -> str:
    return (traits.steps and identity[MARK_LENGTH:]) or identity[:MARK_LENGTH]


def _motions_by_task(store: Store, seed: int) -> dict[str, list[Array]]:
    """The rows of each motion, in an order on which no other motion has any effect."""
    episodes = store.episodes
    traits = [traits_of(store, episode) for episode in episodes]
    ranked = []
    for group in motion_groups(traits):
        identity = min(_rank_key(episodes[at].identity, traits[at]) for at in group)
        rank = hashlib.blake2b(f"{seed} {identity}".encode()).digest()
        task = min(episodes[at].task for at in group)
        ranked.append((rank, task, np.concatenate([episodes[at].rows for at in group])))
    by_task = defaultdict(list)
    for _, task, rows in sorted(ranked, key=lambda entry: entry[0]):
        by_task[task].append(rows)
    return by_task

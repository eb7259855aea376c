"""Put right the grippers and the depth of a store whose recordings cannot be converted again."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from peract2_zarr.edit.copy import write_parts
from peract2_zarr.edit.output import EditReport, PathLike, open_input
from peract2_zarr.edit.part import Part, with_metadata
from peract2_zarr.geometry.poses import GRIPPER
from peract2_zarr.messages.errors import DataError, UsageError
from peract2_zarr.model.signals import JOINT_ARRAYS, POSE_ARRAYS
from peract2_zarr.schema import GRIPPER_THRESHOLD, Array, Flaw
from peract2_zarr.settings import Settings
from peract2_zarr.sources.grippers import as_shares
from peract2_zarr.store.format.upgrade import hole_values
from peract2_zarr.store.publishing import publishing
from peract2_zarr.store.publishing.kinds import STORE
from peract2_zarr.store.reading.store import Store, StoreLike


def mend(
    store: StoreLike,
    out: PathLike,
    *,
    gripper_range: Sequence[Any] | None = None,
    overwrite: bool = False,
    fill_missing: bool = False,
    progress: bool = True,
) -> EditReport:
    """Copy a store in which `info` finds holes as distances, or a gripper in another unit.

    Args:
        store: The store to read. It is not changed.
        out: The new store. It appears only when it is complete.
        gripper_range: What a gripper reads when it is closed and when it is open. Give one pair,
            or one for each hand with the left first.
        overwrite: Replace an existing store.
        fill_missing: Read a missing frame or pose as zeros. Use it only for a store in which zarr 3
            left out frames that were all zeros.
        progress: Show a progress bar on stderr.

    Returns:
        An `EditReport` with the new store's path, and its numbers of rows and episodes.
    """
    whole = open_input(store, fill_missing)
    flaws = whole.backend.flaws
    if not flaws:
        raise UsageError(f"{whole.path} has nothing to mend. Use it as it is.")
    if (Flaw.GRIPPER_UNIT in flaws) != (gripper_range is not None):
        remedy = "are shares already. Leave out `gripper_range=`"
        if gripper_range is None:
            remedy = (
                "are in another unit. Give their readings when closed and open as `gripper_range=`"
            )
        raise UsageError(f"The grippers of {whole.path} {remedy}.")
    part = Part(whole)
    if Flaw.HOLES_AS_DISTANCES in flaws:
        known = whole.metadata.known_settings()
        part.changes["depth"] = lambda depth: np.where(hole_values(depth, known), 0, depth)
    if gripper_range is not None:
        settings = Settings(gripper_range=tuple(gripper_range))
        part = _with_shares(part, flaws[Flaw.GRIPPER_UNIT], settings)
    with publishing([out], STORE, [whole.path], overwrite) as (staging,):
        return write_parts(staging, [part], {"command": "mend"}, progress)


def _with_shares(part: Part, episode_ids: list[int], settings: Settings) -> Part:
    """The store then has that range, and the threshold that shares have."""
    store = part.store
    rows = np.isin(store.episode_ids(), episode_ids)
    for name in filter(store.__contains__, (*POSE_ARRAYS, *JOINT_ARRAYS)):
        values = store.read(name)
        readings: Array = values[rows][..., GRIPPER]
        try:
            shares = as_shares(readings.reshape(-1, store.hands), settings, "gripper")
        except DataError as error:
            raise UsageError(f"{store.path}: {error}") from error
        values[rows, ..., GRIPPER] = shares.reshape(readings.shape)
        part.replace(name, values)
    return dataclasses.replace(part, store=_with_range(store, settings))


def _with_range(store: Store, settings: Settings) -> Store:
    metadata = store.metadata
    own = metadata.settings
    if own is not None:
        rules = own["keyframes"] | {"gripper_threshold": GRIPPER_THRESHOLD}
        own = own | {"gripper_range": settings.recorded()["gripper_range"], "keyframes": rules}
    records = [dataclasses.replace(r, gripper_threshold=None) for r in metadata.episodes]
    return with_metadata(store, dataclasses.replace(metadata, settings=own, episodes=records))

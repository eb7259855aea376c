"""Make one `Store` of several, and tell from which of them its rows come."""

import dataclasses
import itertools
from collections.abc import Sequence

import numpy as np

from peract2_zarr.model.robot import Robot
from peract2_zarr.schema import Array
from peract2_zarr.settings.settings import binding
from peract2_zarr.store.format.metadata import EpisodeRecord, StoreMetadata, unite_instructions
from peract2_zarr.store.reading.joined import JoinedStores, Member, check_alike
from peract2_zarr.store.reading.provenance import records_of, still_removed, without_settings
from peract2_zarr.store.reading.store import Store


def join(stores: Sequence[Store]) -> Store:
    """The selected rows of each store in turn. Any of them may be joined itself."""
    stores = list(itertools.chain.from_iterable(map(parts_of, stores)))
    stores = [_in_order_of(stores[0], store) for store in stores]
    check_alike(
        [store.path for store in stores], [store.row_spec(checked=True) for store in stores]
    )
    members = [Member(store.files, store.cameras, store.supplied) for store in stores]
    backend = JoinedStores(members, _metadata([store.replaced(rows=None) for store in stores]))
    rows = [s.row_numbers + start for s, start in zip(stores, backend.starts, strict=False)]
    arrays = [name for name in stores[0].arrays if all(name in store for store in stores)]
    return Store(backend, np.concatenate(rows), arrays)


def _in_order_of(first: Store, store: Store) -> Store:
    if set(store.cameras) == set(first.cameras):
        return store.replaced(cameras=first.cameras)
    return store


def with_what_all_share(metadata: StoreMetadata, known: Sequence[StoreMetadata]) -> StoreMetadata:
    """For rows that go together. Their robots may differ, and some may not know their spacing."""
    spacings = [metadata.spacing for metadata in known if metadata.spacing is not None]
    spacing = next(
        (spacing for spacing in spacings if spacing != "steps"), next(iter(spacings), None)
    )
    jpeg = max((metadata.jpeg for metadata in known), key=len)
    robots = [metadata.robot for metadata in known]
    robot = robots[0]
    if robots.count(robot) < len(robots):
        turns = [robot.turns if robot else {} for robot in robots]
        robot = Robot(turns=turns[0] if turns.count(turns[0]) == len(turns) else {}, is_one=False)
    return dataclasses.replace(metadata, spacing=spacing, robot=robot, jpeg=jpeg)


def _metadata(parts: Sequence[Store]) -> StoreMetadata:
    """As a merge of the parts would have it."""
    known = [part.metadata for part in parts]
    records = []
    if all(part.record(0) or part.has_episodes for part in parts):
        for part in parts:
            own_records = part.metadata.episodes if part.record(0) else records_of(part)
            records += [without_settings(record, part.metadata) for record in own_records]
    inputs = []
    removed: list[EpisodeRecord] = []
    skipped = []
    left_out: list[str] = []
    for member in known:
        inputs += [{"settings": settings} for settings in member.known_settings()]
        removed += member.removed or ()
        skipped += member.skipped
        left_out += member.left_out or ()
    are_alike = all(binding(metadata.settings) == binding(known[0].settings) for metadata in known)
    joined = dataclasses.replace(
        known[0],
        cameras=list(parts[0].cameras),
        settings=known[0].settings if are_alike else None,
        instructions=unite_instructions(metadata.instructions for metadata in known),
        episodes=records,
        removed=still_removed(removed, records),
        skipped=skipped,
        left_out=left_out,
        edits=[{"command": "merge", "inputs": inputs}],
    )
    return with_what_all_share(joined, known).with_names()


def describe_row(store: Store, row: int) -> str:
    """Such as `row 7 of train.zarr (lift/episode2)`, with its number in its own store."""
    table, number = store.backend.locate(int(store.row_numbers[row]))
    record = table.record_at(number)
    if record and record.name:
        episode = record.name
    else:
        episode = table.task_of(number)
    return f"row {number} of {table.path} ({episode})"


def store_numbers(store: Store) -> Array:
    """(rows,) from which of the joined stores each row comes."""
    if isinstance(store.backend, JoinedStores):
        return store.backend.member_numbers(store.row_numbers)
    return np.zeros(len(store), int)


def parts_of(store: Store) -> list[Store]:
    """For each of the joined stores, what is selected of it."""
    table = store.backend
    if not isinstance(table, JoinedStores):
        return [store]
    numbers = store_numbers(store)
    parts = []
    for number, member in enumerate(table.members):
        part = Store(member.files, cameras=member.cameras, supplied=member.supplied)
        rows = store.row_numbers[numbers == number] - table.starts[number]
        own_ids = [name for name in part.arrays if name not in table.names]
        if set(store.cameras) <= set(part.cameras):
            cameras = store.cameras
        else:
            cameras = part.cameras
        arrays = [*store.arrays, *own_ids]
        supplied = store.supplied or part.supplied
        parts.append(part.replaced(rows=rows, arrays=arrays, cameras=cameras, supplied=supplied))
    return parts

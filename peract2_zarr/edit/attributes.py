"""The user's attributes of several stores, as those of one."""

import itertools
import json
from collections.abc import Sequence

from peract2_zarr.filetree.documents import Json
from peract2_zarr.messages.errors import UsageError
from peract2_zarr.store.format.array_meta import DIMENSIONS
from peract2_zarr.store.reading.store import Store


def _unite(tables: Sequence[Json]) -> tuple[Json, list[str]]:
    """Every attribute, and the names of those whose values differ."""
    united = {}
    conflicts = []
    for name in dict.fromkeys(itertools.chain(*tables)):
        values = [table[name] for table in tables if name in table]
        united[name] = values[0]
        if len({json.dumps(value, sort_keys=True) for value in values}) > 1:
            conflicts.append(name)
    return united, conflicts


def group_attributes(stores: Sequence[Store], own: Json) -> tuple[Json, list[str]]:
    """One that differs becomes a list by input, and its name is returned. `own` replace theirs."""
    tables = [store.files.attributes for store in stores]
    united, conflicts = _unite(tables)
    conflicts = [name for name in conflicts if name not in own]
    for name in conflicts:
        united[name] = [table.get(name) for table in tables]
    return united | {name: value for name, value in own.items() if name in united}, conflicts


def array_attributes(stores: Sequence[Store], array: str) -> Json:
    """These may say what the values mean, such as their unit, so they have to agree."""
    holders = [store for store in stores if store.holds(array)]
    united, conflicts = _unite([store.files.stored(array).meta.attributes for store in holders])
    for name in conflicts:
        if name != DIMENSIONS:
            paths = " and ".join(str(store.path) for store in holders)
            raise UsageError(
                f"The attribute {name} of the array {array} differs between {paths}. Make it the "
                "same in copies of them, or select the other arrays."
            )
    return united

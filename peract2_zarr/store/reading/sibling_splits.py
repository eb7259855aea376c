"""The stores beside a store that are other splits of its dataset."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from peract2_zarr.filetree import open_tree
from peract2_zarr.filetree.places import Place
from peract2_zarr.messages.errors import DataError
from peract2_zarr.selection.names import Named
from peract2_zarr.selection.splits import family_of
from peract2_zarr.store.format.metadata import StoreMetadata
from peract2_zarr.store.reading.group import read_own_attribute


def other_splits(store: Place) -> Iterator[tuple[Path, StoreMetadata]]:
    """Those of ours, in folders or packed."""
    if not isinstance(store, Path) or family_of(store) is None:
        return
    for path in sorted(store.parent.glob("*")):
        is_kin = path != store and family_of(path) == family_of(store)
        if not is_kin or ".aside-" in path.name or not (path.is_dir() or path.suffix == ".zip"):
            continue
        metadata = None
        with contextlib.suppress(DataError, OSError):
            metadata = read_own_attribute(open_tree(path))
        if metadata is not None:
            yield path, metadata


def episodes_beside(store: Place) -> tuple[list[Named], set[str]]:
    """Those that the other splits have or have left out, and the splits of which these are all."""
    episodes: list[Named] = []
    splits = set()
    for _, metadata in other_splits(store):
        episodes += [record.named() for record in metadata.episodes]
        episodes += metadata.absent_episodes()
        if metadata.left_out is not None:
            splits |= {record.split for record in metadata.episodes if record.split}
    return episodes, splits

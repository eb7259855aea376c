"""The box to which a DP3 export crops its clouds, the same for a training store and its others."""

import re
from pathlib import Path

import numpy as np

from peract2_zarr.schema import Array
from peract2_zarr.store.reading.group import is_group
from peract2_zarr.store.reading.opening import open_store
from peract2_zarr.store.reading.store import Store
from peract2_zarr.transforms.step import as_box

_HELD_OUT = re.compile(r"(?<![a-z])(validation|valid|val|test|eval)(?![a-z])", re.IGNORECASE)


def training_store(store: Store) -> Store:
    """For val.zarr the train.zarr beside it, and otherwise the store with nothing selected."""
    if isinstance(store.path, Path) and _HELD_OUT.search(store.path.name):
        for word in ("train", "training"):
            name = _HELD_OUT.sub(word, store.path.name).removesuffix(".zip")
            for path in (store.path.with_name(name), store.path.with_name(f"{name}.zip")):
                if path.exists() and is_group(path) and _are_alike(open_store(path), store):
                    return open_store(path)
    return store.whole()


def _are_alike(one: Store, other: Store) -> bool:
    return one.hands == other.hands and one.metadata.cameras == other.metadata.cameras


def workspace(store: Store, margin: float) -> Array:
    """Rounded outwards to centimetres, so that it can be typed again for another store."""
    poses = [store.read("proprioception")[:, -1], store.next_targets()]
    positions = np.concatenate(poses)[..., :3].reshape(-1, 3).astype(np.float64)
    positions = positions[np.isfinite(positions).all(axis=1)]
    low = positions.min(axis=0) - margin
    high = positions.max(axis=0) + margin
    return as_box("the hands' workspace", [np.floor(100 * low) / 100, (100 * high // 1 + 1) / 100])

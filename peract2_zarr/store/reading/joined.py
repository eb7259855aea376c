"""Several stores read as one, without merging them on disk."""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from peract2_zarr.config.tasks import extend_tasks
from peract2_zarr.messages.errors import UsageError
from peract2_zarr.messages.text import bullets, differences
from peract2_zarr.schema import ID_ARRAYS, Array, ArraySpec
from peract2_zarr.store.reading.store import Store, StoreLike, open_store, select_in_each


class JoinedStores:
    """The rows of each store in turn. Tasks are matched by name, and episode ids count on."""

    def __init__(self, stores: Sequence[Store]) -> None:
        self.stores, first = tuple(stores), stores[0]
        for other in stores[1:]:
            places = f"in {first.path}", f"in {other.path}"
            if found := differences(first.form(), other.form(), places):
                raise UsageError(
                    f"The stores cannot be loaded together:{bullets(found)}Choose what they share "
                    "with arrays= and cameras=, or convert them alike."
                )
        self.path, self.cameras, self.hands = first.path, first.cameras, first.hands
        self.arrays = tuple(n for n in first.arrays if all(n in store for store in stores))
        self.tasks = tuple(extend_tasks((), (task for store in stores for task in store.tasks)))
        self._starts = np.cumsum([0, *map(len, stores)])
        offsets = np.cumsum([0, *(len(store.whole()) for store in stores)])
        rows = zip(stores, offsets, strict=False)
        self.source_rows = np.concatenate([store.source_rows + offset for store, offset in rows])

    def __len__(self) -> int:
        return len(self.source_rows)

    def holds(self, name: str) -> bool:
        return all(store.holds(name) for store in self.stores)

    def is_blank(self, name: str) -> bool:
        return any(store.is_blank(name) for store in self.stores)

    def check_for_clouds(self) -> None:
        for store in self.stores:
            store.check_for_clouds()

    def check_axes(self, *names: str) -> None:
        for store in self.stores:
            store.check_axes(*names)

    def spec(self, name: str) -> ArraySpec:
        specs = [store.spec(name) for store in self.stores]
        if name in ID_ARRAYS:
            return ArraySpec((), np.dtype(np.int64))
        if len(set(specs)) > 1:
            raise UsageError(f"{name} differs between the stores: {' and '.join(map(str, specs))}.")
        return specs[0]

    def _place(self, row: int) -> tuple[Store, int]:
        at = int(np.searchsorted(self._starts, row, "right")) - 1
        return self.stores[at], int(row - self._starts[at])

    def read(self, name: str, rows: Any = slice(None), out: Array | None = None) -> Array:
        spec, wanted = self.spec(name), np.arange(len(self))[rows]
        out = np.empty((len(wanted), *spec.shape), spec.dtype) if out is None else out
        owners, episodes = np.searchsorted(self._starts, wanted, "right") - 1, 0
        for at, store in enumerate(self.stores):
            places = np.flatnonzero(owners == at)
            own = wanted[places] - self._starts[at]
            if name == "task_id":
                out[places] = np.array([*map(self.tasks.index, store.tasks)])[store.read(name, own)]
            elif name == "episode_id":
                ids = store.whole().episode_ids()
                out[places] = ids[store.source_rows[own]].astype(np.int64) + episodes
                episodes += int(ids.max()) + 1
            elif store.is_small(name):
                out[places] = store.read(name, own)
            else:
                for place, row in zip(places.tolist(), own.tolist(), strict=True):
                    store.read(name, [row], out[place : place + 1])
        return out

    def is_small(self, name: str) -> bool:
        return all(store.is_small(name) for store in self.stores)

    def task_name(self, row: int) -> str:
        store, own = self._place(row % len(self))
        return store.task_name(own)

    def instructions(self, row: int) -> tuple[str, ...]:
        store, own = self._place(row % len(self))
        return store.instructions(own)

    def fingerprint(self) -> str:
        parts = " ".join(store.fingerprint() for store in self.stores)
        return hashlib.blake2b(parts.encode(), digest_size=8).hexdigest()


Stores = Store | JoinedStores


def open_stores(paths: StoreLike | Sequence[StoreLike], **selection: Any) -> Stores:
    """One store, or a list of them."""
    if not isinstance(paths, list | tuple):
        return open_store(paths, **selection)  # type: ignore[arg-type]
    if len(paths) == 1:
        return open_store(paths[0], **selection)
    if not paths or selection.get("episodes") is not None:
        raise UsageError("Give one store or more, and choose episodes in each with open_store.")
    selection["cache_mb"] = (selection.get("cache_mb") or 0) / len(paths)
    each = [selection.pop(name, None) for name in ("tasks", "exclude", "exclude_file")]
    texts = selection.pop("instructions", None)
    opened = [open_store(path, **selection) for path in paths]
    stores = select_in_each(opened, *each)
    if texts is not None:
        stores = [store.with_instructions(texts, opened) for store in stores]
    return JoinedStores(stores)

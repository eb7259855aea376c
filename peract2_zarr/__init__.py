"""RLBench and PerAct2 demonstrations as keyframe Zarr datasets.

The public names are those in `__all__` here and in `training`, `transforms`, `geometry`,
`keyframes` and `export`. Each is imported on first use, so importing the package costs nothing.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from peract2_zarr.config import KeyframeSettings, Settings
    from peract2_zarr.conversion.api import convert
    from peract2_zarr.conversion.writer import StoreWriter
    from peract2_zarr.edit import annotate, merge, pack, rechunk, split, subset
    from peract2_zarr.episode import Episode
    from peract2_zarr.errors import (
        DataError,
        EpisodesUnknownError,
        MissingExtraError,
        Peract2ZarrError,
        RemoteError,
        UsageError,
    )
    from peract2_zarr.inspection.audit.run import audit
    from peract2_zarr.inspection.keyframes.analyse import inspect_keyframes
    from peract2_zarr.inspection.statistics import stats
    from peract2_zarr.inspection.summary import info
    from peract2_zarr.inspection.viewer import view
    from peract2_zarr.policy import PolicyAdapter
    from peract2_zarr.sample import make_sample
    from peract2_zarr.store.reading.store import Store, open_store
    from peract2_zarr.tasks import TASKS
    from peract2_zarr.validation import validate

__all__ = [
    "TASKS",
    "DataError",
    "Episode",
    "EpisodesUnknownError",
    "KeyframeSettings",
    "MissingExtraError",
    "Peract2ZarrError",
    "PolicyAdapter",
    "RemoteError",
    "Settings",
    "Store",
    "StoreWriter",
    "UsageError",
    "annotate",
    "audit",
    "convert",
    "info",
    "inspect_keyframes",
    "make_sample",
    "merge",
    "open_store",
    "pack",
    "rechunk",
    "split",
    "stats",
    "subset",
    "validate",
    "view",
]

_HOMES = {
    "config": "KeyframeSettings Settings",
    "conversion.api": "convert",
    "conversion.writer": "StoreWriter",
    "edit": "annotate merge pack rechunk split subset",
    "episode": "Episode",
    "errors": "DataError EpisodesUnknownError MissingExtraError Peract2ZarrError RemoteError "
    "UsageError",
    "inspection.audit.run": "audit",
    "inspection.keyframes.analyse": "inspect_keyframes",
    "policy": "PolicyAdapter",
    "sample": "make_sample",
    "inspection.statistics": "stats",
    "store.reading.store": "Store open_store",
    "inspection.summary": "info",
    "tasks": "TASKS",
    "validation": "validate",
    "inspection.viewer": "view",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("peract2-zarr")
    if name in ("export", "geometry", "keyframes", "training", "transforms"):
        return importlib.import_module(f"{__name__}.{name}")
    for module, names in _HOMES.items():
        if name in names.split():
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})

"""Check a store or a replay folder."""

import os
from pathlib import Path

from peract2_zarr.export.replay_format import MANIFEST
from peract2_zarr.store.group import is_group
from peract2_zarr.validation.replay import validate_replay
from peract2_zarr.validation.report import ValidationReport
from peract2_zarr.validation.store import validate_store

__all__ = ["validate"]


def validate(
    path: str | os.PathLike[str], *, deep: bool = False, progress: bool = False
) -> ValidationReport:
    """Find every fault; the report's `ok` says whether there was none.

    `deep` also decodes every frame of a store, and compares the checksums recorded at writing.
    """
    path = Path(path).expanduser()
    is_replay = (path / MANIFEST).is_file() or (path.is_dir() and any(path.glob("*.jsonl")))
    if is_replay and not is_group(path):
        return validate_replay(path)
    return validate_store(path, deep, progress)

"""Check a store or a replay folder."""

from pathlib import Path

from peract2_zarr.export.replay.checker import validate_replay
from peract2_zarr.export.replay.format import MANIFEST
from peract2_zarr.filetree.places import Url, place_of
from peract2_zarr.inspection.validation.store import validate_store
from peract2_zarr.messages.faults import ValidationReport
from peract2_zarr.store.reading.group import is_group
from peract2_zarr.store.reading.store import Store, StoreLike

__all__ = ["validate"]


def validate(path: StoreLike, *, deep: bool = False, progress: bool = False) -> ValidationReport:
    """Check that a store or a replay folder is intact, and find every fault.

    Args:
        path: The store or the replay folder.
        deep: Also decode every frame, and compare it with its checksum.
        progress: Show a progress bar on stderr.

    Returns:
        A `ValidationReport`, whose `ok` says whether there was no fault.
    """
    if isinstance(path, Store):  # All of it, whatever is selected.
        path.files.check_current()
        return validate_store(
            path.path, deep, progress, path.metadata.tasks if path.files.is_foreign else None
        )
    place = place_of(path)
    if isinstance(place, Url):
        return validate_store(place, deep, progress)
    path = Path(path).expanduser()  # type: ignore[arg-type]
    is_replay = (path / MANIFEST).is_file() or (path.is_dir() and any(path.glob("*.jsonl")))
    if is_replay and not is_group(path):
        return validate_replay(path)
    return validate_store(path, deep, progress)

"""A run that goes on with a store takes that store's settings wherever the caller gives none."""

from pathlib import Path
from typing import NamedTuple

from peract2_zarr.config import Settings
from peract2_zarr.config.load import Given
from peract2_zarr.filetree import FolderTree
from peract2_zarr.filetree.documents import Json
from peract2_zarr.model.row_spec import RowSpec
from peract2_zarr.rows.layout import NOT_RECORDED
from peract2_zarr.store.reading.arrays import staging_folder
from peract2_zarr.store.reading.group import read_own_attribute
from peract2_zarr.store.writing.journal import peek_at_journal


class Inheritance(NamedTuple):
    settings: Json
    cameras: tuple[str, ...]  # Those that it has, whether or not a setting chose them.


def of_store(out: Path) -> Inheritance | None:
    """From the finished store at `out`, if there is one that has settings."""
    metadata = read_own_attribute(FolderTree(out))
    if metadata is None or metadata.settings is None:
        return None
    found = _inheritance(metadata.settings, metadata.cameras, metadata.arrays, metadata.blank)
    reasons = [metadata.absent.get(name) for name in ("rgb", "depth")]
    if reasons == ["images is none"] * 2:
        found.settings["images"] = "none"
    elif NOT_RECORDED in reasons:  # Nobody chose to leave it out.
        found.settings.pop("images", None)
    return found


def of_unfinished_run(out: Path, live: bool) -> Inheritance | None:
    """A run that stopped at a bad episode has none to give: its message asked for a change."""
    header, entries = peek_at_journal(staging_folder(out))
    if header is None or live != (header["sources"] is None):
        return None
    if not entries or any("stopped" in entry for entry in entries):
        return None
    rows = RowSpec.from_json(header["rows"])
    found = _inheritance(header["made"], list(rows.cameras), list(rows.arrays), list(rows.blank))
    if "chosen images" in header:
        found.settings["images"] = header["chosen images"]
    return found


def _inheritance(
    recorded: Json, cameras: list[str], arrays: list[str], blank: list[str]
) -> Inheritance:
    """With the settings that the arrays show by themselves, also after an edit."""
    settings = recorded | {"blank_images": bool(blank)}
    if recorded["cameras"] is not None:
        settings["cameras"] = cameras
    filmed = [name for name in ("rgb", "depth") if name in arrays and name not in blank]
    if len(filmed) == 1:
        settings["images"] = filmed[0]
    return Inheritance(settings, tuple(cameras))


def settings_for(given: Given, inheritance: Inheritance | None) -> Settings:
    if inheritance is None:
        return given.settings
    return given.over(inheritance.settings)

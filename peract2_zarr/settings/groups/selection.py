"""Settings that choose what is read, and how the work is run."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from peract2_zarr.settings.marks import Count, Use


@dataclass(frozen=True, kw_only=True)
class SelectionSettings:
    """Which episodes and cameras are taken."""

    tasks: Annotated[tuple[str, ...] | None, Use.UNRECORDED] = None
    """Take only these tasks."""
    splits: Annotated[tuple[str, ...] | None, Use.UNRECORDED] = None
    """Take only these splits of a source, such as train."""
    cameras: Annotated[tuple[str, ...] | None, Use.CHANGEABLE] = None
    """Take these cameras in this order, or none. The default is front, wrist_left and wrist_right
    if two arms have them, and otherwise all that were recorded."""
    exclude: Annotated[tuple[str, ...], Use.UNRECORDED] = ()
    """Leave out the episodes with these paths."""
    exclude_file: Annotated[Path | None, Use.UNRECORDED] = None
    """Leave out the episodes that this file lists, one path a line, as the audit writes them."""


@dataclass(frozen=True, kw_only=True)
class RunSettings:
    """How the episodes are worked through."""

    workers: Annotated[Count | None, Use.UNRECORDED] = None
    """How many processes work at once. The default is one for each usable core."""
    on_error: Annotated[Literal["stop", "skip"], Use.UNRECORDED] = "stop"
    """Whether to stop at a bad episode, or to leave it out and list it."""

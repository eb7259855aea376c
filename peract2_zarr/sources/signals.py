"""What recorded series are called in a store, and which of them it gets."""

import re
from collections.abc import Sequence

from peract2_zarr.config import Settings
from peract2_zarr.messages.errors import DataError
from peract2_zarr.messages.text import listing, unknown
from peract2_zarr.model.fields import RESERVED_NAMES
from peract2_zarr.model.signals import COMMAND, STATE, Signal


def signal_name(array: str) -> str:
    """A folder's name on any system, which no array of ours has."""
    name = re.sub(r"[^\w.-]", "_", array.replace("/", "."))[:100].rstrip(".")
    if name.lower() in RESERVED_NAMES or not name[:1].isalnum():
        return f"recorded.{name or '_'}"
    return name


def chosen_signals(
    recorded: Sequence[Signal], settings: Settings, has_poses: bool
) -> tuple[tuple[Signal, ...], list[str]]:
    """With a note on any that are left out. The setting may use the source's names too."""
    if settings.signals is None:
        return tuple(recorded), []
    names = {own.recorded_as[0]: own.name for own in recorded if len(own.recorded_as) == 1}
    names |= {own.name: own.name for own in recorded}
    wanted = set() if has_poses else {STATE, COMMAND}
    for name in settings.signals:
        if name not in names:
            known = [*(own.name for own in recorded), "none"]
            raise DataError(f"In `signals`: {unknown('signal', name, known, 12)}")
        wanted.add(names[name])
    others = [own.name for own in recorded if own.name not in wanted]
    notes = (
        [f"{listing(others, 12)} is left out, since `signals` does not name it"] if others else []
    )
    return tuple(own for own in recorded if own.name in wanted), notes

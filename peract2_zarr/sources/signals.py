"""What recorded series are called in a store, and which of them it gets."""

import re
from collections.abc import Sequence

from peract2_zarr.messages.errors import DataError
from peract2_zarr.messages.text import listing, unknown
from peract2_zarr.model.fields import RESERVED_NAMES
from peract2_zarr.model.signals import COMMAND, STATE, Signal
from peract2_zarr.settings import Settings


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
    names = {
        signal.recorded_as[0]: signal.name for signal in recorded if len(signal.recorded_as) == 1
    }
    names |= {signal.name: signal.name for signal in recorded}
    wanted = set() if has_poses else {STATE, COMMAND}
    for name in settings.signals:
        if name not in names:
            known = [*(signal.name for signal in recorded), "none"]
            raise DataError(f"In `signals`: {unknown('signal', name, known, 12)}")
        wanted.add(names[name])
    others = [signal.name for signal in recorded if signal.name not in wanted]
    notes = (
        [f"{listing(others, 12)} is left out, since `signals` does not name it"] if others else []
    )
    return tuple(signal for signal in recorded if signal.name in wanted), notes

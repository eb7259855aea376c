"""The settings that a store has recorded."""

from collections.abc import Mapping
from typing import Any

from peract2_zarr.config.marks import Use, marked
from peract2_zarr.config.settings import Settings

ROBOT_FILE = "robot_file"  # The key of what that file said, in a store that was made with one.


def binding(recorded: Mapping[str, Any] | None) -> dict[str, Any]:
    """Those in which all of a store's rows have to agree."""
    changeable = marked(Settings, Use.CHANGEABLE)
    return {name: value for name, value in (recorded or {}).items() if name not in changeable}


def for_live_depth(settings: dict[str, Any]) -> dict[str, Any]:
    """Live floats are metres, so a source's `depth_scale` is left only for whole numbers."""

    def unscaled(unit: str) -> str:
        if unit == "scaled":
            return "auto"
        return unit

    units = {camera: unscaled(unit) for camera, unit in settings.get("depth_units", {}).items()}
    unit = unscaled(settings.get("embedded_depth", "auto"))
    return settings | {"embedded_depth": unit, "depth_units": units}

"""Settings, from defaults, a TOML file and keyword arguments."""

from peract2_zarr.settings.groups.keyframes import KeyframeSettings, Preset
from peract2_zarr.settings.load import load_settings
from peract2_zarr.settings.settings import Settings

__all__ = ["KeyframeSettings", "Preset", "Settings", "load_settings"]

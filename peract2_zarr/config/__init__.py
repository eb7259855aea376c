"""Settings, from defaults, a TOML file and keyword arguments."""

from peract2_zarr.config.groups.keyframes import KeyframeSettings, Preset
from peract2_zarr.config.load import load_settings
from peract2_zarr.config.settings import Settings

__all__ = ["KeyframeSettings", "Preset", "Settings", "load_settings"]

"""Import optional dependencies, or say how to install them."""

import importlib
from typing import Any

from peract2_zarr.messages.errors import MissingExtraError

_EXTRAS = {
    "torch": ("torch", "torch"),
    "matplotlib": ("plot", "matplotlib"),
    "PIL": ("view", "pillow"),
    "pyarrow": ("lerobot", "pyarrow"),
    "av": ("lerobot", "av"),
    "h5py": ("robots", "h5py"),
    "mujoco": ("robots", "mujoco"),
    "requests": ("remote", "requests"),
    "tenacity": ("remote", "tenacity"),
    "fsspec": ("remote", "fsspec"),
    "rerun": ("rerun", "rerun-sdk"),
    "fpsample": ("points", "fpsample"),
    "distributed": ("dask", "distributed"),
}


def require(module: str) -> Any:
    """Return `module`, which belongs to one of the package's extras."""
    extra, package = _EXTRAS[module.partition(".")[0]]
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"This needs {package}, which could not be imported ({error}). Run "
            f'`pip install {package}`, or `pip install ".[{extra}]"` in a clone of peract2-zarr.'
        ) from error

"""Look at a source's keyframes without converting it."""

from peract2_zarr.inspection.analyse import inspect_keyframes

__all__ = ["inspect_keyframes"]

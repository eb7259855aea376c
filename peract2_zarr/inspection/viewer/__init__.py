"""One HTML file that shows a store or a source, and works offline."""

from peract2_zarr.inspection.viewer.page import view

__all__ = ["view"]

"""How rows become a model's input, and its output becomes targets. It needs no torch."""

from peract2_zarr.recipe.recipe import Recipe

__all__ = ["Recipe"]

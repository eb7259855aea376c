"""Make a new store from others. An input is never touched, and the output appears when complete."""

from peract2_zarr.edit.merge import merge
from peract2_zarr.edit.pack import pack
from peract2_zarr.edit.rechunk import rechunk
from peract2_zarr.edit.split import split
from peract2_zarr.edit.subset import subset

__all__ = ["merge", "pack", "rechunk", "split", "subset"]

"""Make a new store from others, which are never touched; or add an array of one's own."""

from peract2_zarr.edit.annotate import annotate
from peract2_zarr.edit.mend import mend
from peract2_zarr.edit.merge import merge
from peract2_zarr.edit.pack import pack
from peract2_zarr.edit.rechunk import rechunk
from peract2_zarr.edit.split import split
from peract2_zarr.edit.subset import subset

__all__ = ["annotate", "mend", "merge", "pack", "rechunk", "split", "subset"]

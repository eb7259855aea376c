"""Steps on whole batches of NumPy arrays or torch tensors.

Each random step is called as `step(batch, random)` and goes into a loader's `augment`. Each other
step is called as `step(batch)`, has an `inverse`, and stands behind one of the loader's options.
"""

from peract2_zarr.transforms.colour import ColourJitter
from peract2_zarr.transforms.formats import ConvertRotation, PointClouds, RelativeActions
from peract2_zarr.transforms.mirror import Mirror
from peract2_zarr.transforms.points import SamplePoints
from peract2_zarr.transforms.rigid import RandomRigid
from peract2_zarr.transforms.zoom import RandomZoom

__all__ = [
    "ColourJitter",
    "ConvertRotation",
    "Mirror",
    "PointClouds",
    "RandomRigid",
    "RandomZoom",
    "RelativeActions",
    "SamplePoints",
]

"""A small synthetic source in PerAct2's layout, in which depth, calibration and poses agree."""

from peract2_zarr.sample.tree import make_sample

__all__ = ["make_sample"]

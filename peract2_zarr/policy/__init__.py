"""From a live observation to a model's input, and from its output to the robot."""

from peract2_zarr.policy.adapter import PolicyAdapter

__all__ = ["PolicyAdapter"]

"""Write the draft of a robot file from what a source holds."""

from peract2_zarr.inspection.drafting.run import Draft, draft_robot

__all__ = ["Draft", "draft_robot"]

"""Export episodes for other tools, and read replays back."""

from peract2_zarr.export.dp3 import export_dp3
from peract2_zarr.export.lerobot.run import export_lerobot
from peract2_zarr.export.replay.reader import Replay, open_replay, to_unity
from peract2_zarr.export.replay.writer import export_replay
from peract2_zarr.export.rerun import export_rerun

__all__ = [
    "Replay",
    "export_dp3",
    "export_lerobot",
    "export_replay",
    "export_rerun",
    "open_replay",
    "to_unity",
]

"""Whether a conversion can fit on the disk. Video grows some eighty times in a store."""

import dataclasses
import shutil
from collections.abc import Sequence
from pathlib import Path

from peract2_zarr.config.selection import spread
from peract2_zarr.conversion.job import Converted
from peract2_zarr.conversion.plan import Plan
from peract2_zarr.messages.text import byte_size
from peract2_zarr.sources.protocol import EpisodeRef
from peract2_zarr.workers.pool import Workers

_TRIALS = 4
_SAFETY = 2  # Other episodes may have so many times the rows of those that were looked at.


def free_bytes(out: Path) -> int | None:
    """None on a file system that does not tell."""
    usage = shutil.disk_usage(next(folder for folder in out.parents if folder.exists()))
    if usage.total:
        return usage.free
    return None


def most_bytes(plan: Plan, refs: Sequence[EpisodeRef]) -> int:
    """A bound that takes no work: the rows with no compression."""
    row = sum(meta.spec.row_bytes for meta in plan.converter.metas.values())
    return _SAFETY * len(refs) * plan.usual_rows * row


def likely_bytes(plan: Plan, refs: Sequence[EpisodeRef], workers: Workers) -> int:
    """From converting a few of the episodes, and dropping their chunks."""
    filmed = [ref for ref in refs if ref.recording.has_frames]
    refs = filmed if filmed and plan.converter.spec.kinds else refs
    trials = spread(refs, _TRIALS)
    results = workers.map(dataclasses.replace(plan.converter, keep=False).convert, trials)
    size = sum(result.encoded.size for result in results if isinstance(result, Converted))
    return size * len(refs) // max(len(trials), 1)


def describe_lack(plan: Plan, needed: int, free: int) -> str:
    spec = plan.converter.spec
    remedy = "Choose fewer episodes"
    if spec.kinds:
        share = min((free / needed) ** 0.5, 0.5)
        smaller = [max(int(side * share) // 8 * 8, 8) for side in spec.size]
        remedy = f"Pass `size={smaller}` for smaller frames than {spec.size[1]}x{spec.size[0]}"
    return (
        f"{plan.out} needs about {byte_size(needed)}, but its disk has {byte_size(free)} free. "
        f"{remedy}, or choose another disk"
    )

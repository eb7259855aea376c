"""Whether a conversion can fit on the disk. Video grows some eighty times in a store."""

import contextlib
import dataclasses
import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from peract2_zarr.conversion.job import Converted
from peract2_zarr.conversion.plan import Plan
from peract2_zarr.messages.errors import DataError
from peract2_zarr.messages.text import byte_size
from peract2_zarr.rows.build import observed_rows
from peract2_zarr.schema import JPEG_QUALITY
from peract2_zarr.selection.filters import spread
from peract2_zarr.sources.protocol import EpisodeRef
from peract2_zarr.store.writing.encoded import encode_rows
from peract2_zarr.workers.pool import Workers

_TRIALS = 4
_SIZED = 64
_MANY_TIMES = 10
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
    with_frames = [ref for ref in refs if ref.recording.has_frames]
    refs = with_frames if with_frames and plan.converter.spec.kinds else refs
    trials = spread(refs, _TRIALS)
    results = workers.map(dataclasses.replace(plan.converter, keep=False).convert, trials)
    size = sum(result.encoded.size for result in results if isinstance(result, Converted))
    return size * len(refs) // max(len(trials), 1)


def describe_jpeg(plan: Plan, refs: Sequence[EpisodeRef], size: int) -> str | None:
    """What JPEG would make of rows of `size` bytes, if those are many times their source."""
    converter = plan.converter
    spec = converter.spec
    if spec.jpeg or "rgb" not in spec.kinds:
        return None
    with_frames = [ref for ref in refs if ref.recording.has_frames]
    trials = spread(with_frames or refs, _TRIALS)
    sizes = [ref.recording.packed_bytes or 0 for ref in spread(with_frames or refs, _SIZED)]
    source = len(with_frames or refs) * sum(sizes) / max(len(sizes), 1)
    if not source or size <= _MANY_TIMES * source:
        return None
    other = dataclasses.replace(converter, spec=dataclasses.replace(spec, jpeg=(JPEG_QUALITY,)))
    totals = np.zeros(2)
    for ref in trials:
        with contextlib.suppress(DataError):  # Reported when its turn comes.
            episode = ref.load(converter.settings)
            steps = spread(range(len(episode)), _TRIALS)
            for name, rows in observed_rows(episode, steps, spec, converter.settings):
                for at, candidate in enumerate((converter, other)):
                    totals[at] += encode_rows([(name, rows)], candidate.metas, keep=False).size
    if not totals.all() or totals[1] > totals[0] / 2:
        return None
    smaller = byte_size(round(size * totals[1] / totals[0]))
    return (
        f"The rows take {size / source:.0f} times the room of their source. With `frames='jpeg'`, "
        f"which is lossy, they would take about {smaller}."
    )


def describe_lack(plan: Plan, refs: Sequence[EpisodeRef], needed: int, free: int) -> str:
    spec = plan.converter.spec
    remedy = "Choose fewer episodes"
    if spec.kinds:
        share = min((free / needed) ** 0.5, 0.5)
        smaller = [max(int(side * share) // 8 * 8, 8) for side in spec.size]
        remedy = f"Pass `size={smaller}` for smaller frames than {spec.size[1]}x{spec.size[0]}"
    lack = f"{plan.out} needs about {byte_size(needed)}, but its disk has {byte_size(free)} free."
    advice = describe_jpeg(plan, refs, needed)
    return " ".join(filter(None, (lack, advice, f"{remedy}, or choose another disk")))

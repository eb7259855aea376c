"""Settle the unit of depth in floats for a whole source, since one episode may not show it."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterator, Sequence

from peract2_zarr.config import Settings
from peract2_zarr.messages.errors import DataError, UsageError
from peract2_zarr.rows.layout import usual_cameras
from peract2_zarr.sources.frames import describe_open_unit
from peract2_zarr.sources.garbage import one_recording
from peract2_zarr.sources.protocol import EpisodeRef


def with_proven_units(
    refs: Sequence[EpisodeRef], settings: Settings, every_camera: bool = False
) -> list[EpisodeRef]:
    """Each with the cameras that its source proves to be metric. Raises if others stay open."""
    is_read = settings.images in ("auto", "depth") and settings.cameras != ()
    if not is_read or settings.embedded_depth != "auto":
        return list(refs)
    if not next(_evidence(refs, settings, every_camera), None):  # As with PNGs.
        return list(refs)
    by_source = defaultdict(list)
    for ref in refs:
        by_source[ref.source].append(ref)
    metric = {source: _prove(own, settings, every_camera) for source, own in by_source.items()}
    return [dataclasses.replace(ref, metric_cameras=metric[ref.source]) for ref in refs]


def _prove(refs: Sequence[EpisodeRef], settings: Settings, every_camera: bool) -> tuple[str, ...]:
    proven: dict[str, bool] = {}
    for evidence in _evidence(refs, settings, every_camera):
        for camera, exceeds_one in evidence.items():
            proven[camera] = exceeds_one or proven.get(camera, False)
        if all(proven.values()):
            break
    still_open = [camera for camera in proven if not proven[camera]]
    if still_open:
        raise UsageError(f"In {refs[0].source}, {describe_open_unit(still_open, settings)}")
    return tuple(proven)


def _evidence(
    refs: Sequence[EpisodeRef], settings: Settings, every_camera: bool
) -> Iterator[dict[str, bool]]:
    """For each episode, the cameras whose unit is open, and whether it proves them metric."""
    for ref in refs:
        try:
            with one_recording():
                episode = ref.load(settings)
                if every_camera:
                    usual = episode.cameras.names
                else:
                    usual = usual_cameras(episode)
                found = {c: episode.cameras.proves_metres(c) for c in settings.cameras or usual}
                del episode
        except DataError:  # Reported when its turn comes.
            continue
        yield {camera: proof for camera, proof in found.items() if proof is not None}

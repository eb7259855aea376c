"""Settle the unit of depth in floats for a whole source, since one episode may not show it."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterator, Sequence

from peract2_zarr.messages.errors import DataError, UsageError
from peract2_zarr.model.episode import Episode
from peract2_zarr.settings import Settings
from peract2_zarr.sources.frames import describe_open_unit
from peract2_zarr.sources.gc_pause import one_recording
from peract2_zarr.sources.protocol import EpisodeRef
from peract2_zarr.sources.rlbench.cameras import RecordedFrames
from peract2_zarr.sources.rlbench.recording import EpisodeFolder


def with_proven_units(
    refs: Sequence[EpisodeRef], settings: Settings, every_camera: bool = False
) -> list[EpisodeRef]:
    """Each with the cameras that its source proves to be metric. Raises if others stay open."""
    is_read = settings.images in ("auto", "depth") and settings.cameras != ()
    if not is_read or settings.embedded_depth != "auto":
        return list(refs)
    own = [ref for ref in refs if isinstance(ref.recording, EpisodeFolder)]
    if not next(_evidence(own, settings, every_camera), None):  # As with PNGs.
        return list(refs)
    by_source = defaultdict(list)
    for ref in own:
        by_source[ref.source].append(ref)
    metric = {
        source: _prove(its_refs, settings, every_camera) for source, its_refs in by_source.items()
    }
    proven = []
    for ref in refs:
        if isinstance(ref.recording, EpisodeFolder):
            recording = dataclasses.replace(ref.recording, metric_cameras=metric[ref.source])
            ref = dataclasses.replace(ref, recording=recording)
        proven.append(ref)
    return proven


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
                    usual = episode.usual_cameras
                found = {c: _proves_metres(episode, c) for c in settings.cameras or usual}
                del episode
        except DataError:  # Reported when its turn comes.
            continue
        yield {camera: proof for camera, proof in found.items() if proof is not None}


def _proves_metres(episode: Episode, camera: str) -> bool | None:
    source = episode.cameras.sources.get((camera, "depth"))
    if isinstance(source, RecordedFrames):
        return source.recorded.proves_metres(camera)
    return None
